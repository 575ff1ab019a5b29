//! **Unstable.** What the pass `fuse` makes of computations: groups, each of which becomes a kernel.
//!
//! A [`Group`] says what a kernel computes and what it keeps to itself, but nothing of vectors,
//! tiles or tasks. Those are for a back end to [`Plan`] and to write.

use std::any::Any;
use std::fmt::{Debug, Display};
use std::sync::Arc;

use tensmith_arith::{Expr, Sym};

use crate::axes::{Axis, facts_of, lookup, volume};
use crate::scalar::{Access, Body};
use crate::symbols::{self, Role};
use crate::{Packing, Reduction, TensorType};

/// The input of a stage's element that stands for the total of its reduction.
pub const TOTAL: usize = usize::MAX;

/// The number of a panel, in the term of a packed contraction.
pub fn panel() -> Sym {
    Role::Panel.size(0)
}

/// The position of a column in its panel, in the term of a packed contraction.
pub fn panel_column() -> Sym {
    Role::PanelColumn.size(0)
}

/// Stages that become one kernel.
#[derive(Clone, Debug)]
pub struct Group {
    /// What the stages read and write, by number: the node's inputs, then its results, and then
    /// the tensors that never leave the kernel.
    pub tensors: Vec<GroupTensor>,
    /// How many of the tensors are the node's inputs and results.
    pub arguments: usize,
    /// The stages, each after those that it reads.
    pub stages: Vec<Stage>,
    /// If the stages read each other: a number of rows into which the leading axes of all can be
    /// cut, so that each reads only its own row of the others' results.
    pub rows: Option<Expr>,
    /// How a back end means to compute it, after the pass `plan-kernels`.
    pub plan: Option<Arc<dyn Plan>>,
}

/// A back end's choices for one group. It is plain data, and names no symbol of the graph, since
/// passes rename those.
pub trait Plan: Any + Debug + Display + Send + Sync {}

impl<T: Any + Debug + Display + Send + Sync> Plan for T {}

/// A tensor that stages read or write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupTensor {
    /// Its dtype and dims.
    pub ty: TensorType,
    /// Whether it follows from constants alone, as weights do.
    pub is_constant: bool,
}

impl GroupTensor {
    /// Its size.
    pub fn bytes(&self) -> Expr {
        self.ty.elements() * self.ty.dtype().size()
    }

    /// The elements in each of so many rows, if they are a whole number.
    pub fn row_length(&self, rows: Expr) -> Option<Expr> {
        self.ty.elements().exact_div(rows)
    }
}

/// A computation as loops over flat buffers. A load has one index, which is a row-major offset.
///
/// ```text
/// for each point of `axes` and `unrolled`:
///     total = the reduction of `reduce.term` over `reduce.axes`      (if it has one)
///     if guard: tensors[output][offset] = element                    (which may read the total)
/// ```
#[derive(Clone, Debug)]
pub struct Stage {
    /// The loops, outermost first. The output is consecutive along the last.
    pub axes: Vec<Axis>,
    /// Short axes that pick between formulas, and are best written out inside all loops.
    pub unrolled: Vec<Axis>,
    /// Its reduction.
    pub reduce: Option<Reduce>,
    /// What is stored. After a reduction this is its epilogue, and reads the total as [`TOTAL`].
    pub element: Body,
    /// The number of the tensor that it writes.
    pub output: usize,
    /// Where the element goes.
    pub offset: Expr,
    /// Whether the element exists.
    pub guard: Expr,
    /// What it was made from.
    pub origin: Origin,
}

/// The reduction of a stage.
#[derive(Clone, Debug)]
pub struct Reduce {
    /// How terms are combined.
    pub kind: Reduction,
    /// The reduced axes, outermost first.
    pub axes: Vec<Axis>,
    /// One term.
    pub term: Body,
    /// Set if this is a packed contraction. The term then has [`panel`] and [`panel_column`] in
    /// place of the stage's last axis.
    pub packing: Option<Packing>,
}

/// The computation that a stage began as. Tuning records know a stage by these sizes.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// Its result's dims.
    pub dims: Vec<Expr>,
    /// Its reduced extents.
    pub extents: Vec<Expr>,
    /// The model's nodes that the stage computes.
    pub source: String,
}

impl Group {
    /// The graph's symbols that it uses.
    pub fn free_symbols(&self) -> Vec<Sym> {
        let dims = self.tensors.iter().flat_map(|tensor| tensor.ty.dims()).copied();
        let in_stages = self.stages.iter().flat_map(|stage| {
            stage.all_axes().into_iter().map(|(_, extent)| extent).chain(stage.exprs())
        });
        let exprs = dims.chain(in_stages).chain(self.rows);
        let mut free: Vec<Sym> = exprs.flat_map(|e| e.symbols()).copied().collect();
        free.retain(|&symbol| !symbols::is_kernel_local(symbol));
        free.sort();
        free.dedup();
        free
    }

    /// This group with every symbol of the graph that `lookup` knows replaced.
    #[must_use]
    pub fn substitute(&self, lookup: &dyn Fn(Sym) -> Option<Expr>) -> Self {
        let change = |e: Expr| e.substitute(lookup);
        let mut group = self.clone();
        group.rows = self.rows.map(change);
        for GroupTensor { ty, .. } in &mut group.tensors {
            *ty = TensorType::new(ty.dtype(), ty.dims().iter().copied().map(change));
        }
        for stage in &mut group.stages {
            let Stage { axes, unrolled, reduce, element, offset, guard, origin, .. } = stage;
            let reduced = reduce.iter_mut().flat_map(|reduce| &mut reduce.axes);
            let extents = axes.iter_mut().chain(unrolled).chain(reduced).map(|axis| &mut axis.1);
            let sizes = extents.chain(&mut origin.dims).chain(&mut origin.extents);
            sizes.chain([offset, guard]).for_each(|e| *e = change(*e));
            let bodies = reduce.iter_mut().map(|reduce| &mut reduce.term).chain([element]);
            bodies.for_each(|body| *body = body.map_exprs(&mut |e| change(e)));
        }
        group
    }
}

impl Stage {
    /// The axes of its reduction; none if it is a map.
    pub fn reduced_axes(&self) -> &[Axis] {
        self.reduce.as_ref().map_or(&[], |reduce| &reduce.axes)
    }

    /// Its axes of every kind.
    pub fn all_axes(&self) -> Vec<Axis> {
        [&self.axes, &self.unrolled, self.reduced_axes()].concat()
    }

    /// How many terms it computes or, if it is a map, how many elements.
    pub fn points(&self) -> Expr {
        volume(&self.all_axes())
    }

    /// Its term, if it has one, and its element.
    pub fn bodies(&self) -> impl Iterator<Item = &Body> {
        self.reduce.iter().map(|reduce| &reduce.term).chain([&self.element])
    }

    /// Its loads from memory.
    pub fn loads(&self) -> impl Iterator<Item = Access<'_>> {
        self.bodies().flat_map(Body::loads).filter(|load| load.input != TOTAL)
    }

    /// Every index and condition.
    pub fn exprs(&self) -> Vec<Expr> {
        self.bodies().flat_map(Body::exprs).chain([self.offset, self.guard]).collect()
    }

    /// How many of the leading axes make `rows` rows, if any number does.
    pub fn row_axes(&self, rows: Expr) -> Option<usize> {
        (0..=self.axes.len()).rev().find(|&count| volume(&self.axes[..count]) == rows)
    }

    /// Replaces axes in every index, after the lists of axes have been changed to match.
    pub fn replace_axes(&mut self, pairs: &[(Sym, Expr)]) {
        // The element is stored even if it has no terms, so it cannot rely on their ranges.
        let in_term = facts_of(&self.all_axes());
        let in_element = facts_of(&[&self.axes[..], &self.unrolled].concat());
        let mut change = |e: Expr| in_element.simplify(e.substitute(&lookup(pairs)));
        self.element = self.element.map_exprs(&mut change);
        if let Some(Reduce { term, .. }) = &mut self.reduce {
            *term = term.map_exprs(&mut |e| in_term.simplify(e.substitute(&lookup(pairs))));
        }
        (self.offset, self.guard) = (change(self.offset), change(self.guard));
    }

    /// How its right factor is stored, if it is a packed contraction.
    pub fn packing(&self) -> Option<Packing> {
        self.reduce.as_ref()?.packing
    }

    /// Whether it is a contraction whose tasks pack the right factor for themselves.
    pub fn packs_in_place(&self) -> bool {
        self.packing().is_some_and(|packing| packing.is_in_place)
    }

    /// Its loads of a packed right factor.
    pub fn packed_loads(&self) -> impl Iterator<Item = Access<'_>> {
        self.loads().filter(|load| is_packed(*load))
    }

    /// Whether a packed right factor is the same all along `axis`.
    pub fn shares_panels_along(&self, axis: Sym) -> bool {
        self.packed_loads().all(|load| !load.indices[0].uses(axis))
    }
}

/// Whether a stage's load is of a packed right factor.
pub fn is_packed(load: Access<'_>) -> bool {
    load.indices.iter().any(|index| index.uses(panel_column()))
}
