//! A computation as a schedule sees it: loops over flat buffers.

use tensmith_ir::scalar::{Access, Body, Inst};
use tensmith_ir::{Compute, DType, Expr, Facts, Reduction, Result, Scope, Sym, Value, symbols};

use crate::schedule::choices::lanes;
use crate::structured::axes::{self, Axis, facts_of, linearize, lookup, position};
use crate::structured::dataflow::Dataflow;
use crate::structured::integer_run::{narrow_factors, sums_four};
use crate::structured::pack::{Packing, packing_of};

/// The input of a stage's `value` that stands for the result of its reduction.
pub(crate) const ACCUMULATOR: usize = usize::MAX;

/// The position of a column in its panel, in the term of a packed contraction.
pub(crate) fn panel_column() -> Sym {
    tensmith_ir::symbols::Role::PanelColumn.size(0)
}

/// The number of a panel, in the term of a packed contraction.
pub(crate) fn panel() -> Sym {
    tensmith_ir::symbols::Role::Panel.size(0)
}

/// The reduction of a stage.
#[derive(Clone, Debug)]
pub(crate) struct Reduce {
    pub kind: Reduction,
    pub axes: Vec<Axis>,
    pub term: Body,
    /// The width of the right factor's panels, if this is a packed contraction. The term then has
    /// [`panel`] and [`panel_column`] in place of the stage's last axis.
    pub panel_width: Option<i64>,
    /// How many consecutive terms a packed contraction takes at once.
    pub run: i64,
}

/// At each point of its axes, a stage stores one element. A load's input is a [`Value::index`],
/// and its one index is a row-major offset.
#[derive(Clone, Debug)]
pub(crate) struct Stage {
    /// The positions of the nodes that it computes.
    pub nodes: Vec<usize>,
    pub axes: Vec<Axis>,
    /// Short axes that pick between formulas, and are written out inside all loops.
    pub unrolled: Vec<Axis>,
    pub reduce: Option<Reduce>,
    /// The element.
    pub value: Body,
    pub output: Value,
    /// Where the element goes.
    pub offset: Expr,
    /// Whether the element exists.
    pub guard: Expr,
}

impl Stage {
    /// The stage of the node at `at`, which is `compute`.
    pub fn new(
        flow: &Dataflow<'_>,
        at: usize,
        compute: &Compute,
        target: &tensmith_ir::Target,
    ) -> Result<Self> {
        let node = flow.nodes[at];
        let dims_of = |input: usize| flow.dims(node.inputs()[input]).to_vec();
        let all = compute.axes();
        let (parallel, reduced) = all.split_at(compute.dims().len());
        let packing =
            packing_of(compute, &dims_of).filter(|&(contraction, Packing { width, run })| {
                let factors = narrow_factors(compute, contraction, &dims_of, run);
                let has_instruction = match run {
                    1 => true,
                    2 => factors.is_some_and(|(left, _)| left.dtype == DType::I16),
                    4 => factors.is_some_and(|(left, right)| {
                        sums_four(
                            target,
                            [left.dtype, right.dtype],
                            flow.tensor(node.inputs()[right.input]),
                        )
                    }),
                    _ => false,
                };
                has_instruction
                    && (1..=3)
                        .any(|vectors| width == vectors * lanes(target, compute.body().dtype()))
            });
        let (width, run) = (
            packing.map(|(_, packing)| packing.width),
            packing.map_or(1, |(_, packing)| packing.run),
        );
        let units: Vec<(Sym, Expr)> =
            all.iter().filter(|(_, e)| e.is(1)).map(|&(axis, _)| (axis, 0.into())).collect();
        let facts = compute.facts(&Facts::default());
        let scope = Scope::default();
        let result = scope.splice(compute.body(), &lookup(&units), &|e| e, &mut |access| {
            let mut indices = access.indices.to_vec();
            if let Some(width) = width {
                let column = symbols::axis(parallel.len() - 1);
                for index in indices.iter_mut().filter(|index| index.uses(column)) {
                    *index = if *index == column % width { panel_column() } else { panel() }.into();
                }
            }
            let offset = facts.simplify(linearize(&indices, &dims_of(access.input)));
            scope.read(Access {
                input: node.inputs()[access.input].index(),
                indices: &[offset],
                ..access
            })
        });
        let body = scope.finish(result)?;
        let proper = |axes: &[Axis]| {
            axes.iter().copied().filter(|(_, extent)| !extent.is(1)).collect::<Vec<_>>()
        };
        let (value, reduce) = match compute.reduction() {
            Some(kind) => (
                accumulator(body.dtype())?,
                Some(Reduce { kind, axes: proper(reduced), term: body, panel_width: width, run }),
            ),
            None => (body, None),
        };
        let axes = proper(parallel);
        let (output, offset) = (node.outputs()[0], position(&axes));
        Ok(Self {
            nodes: vec![at],
            axes,
            unrolled: Vec::new(),
            reduce,
            value,
            output,
            offset,
            guard: true.into(),
        })
    }

    /// The width of its panels, if it is a packed contraction.
    pub fn panel_width(&self) -> Option<i64> {
        self.reduce.as_ref()?.panel_width
    }

    pub fn reduced_axes(&self) -> &[Axis] {
        self.reduce.as_ref().map_or(&[], |reduce| &reduce.axes)
    }

    pub fn bodies(&self) -> impl Iterator<Item = &Body> {
        self.reduce.iter().map(|reduce| &reduce.term).chain([&self.value])
    }

    /// Its loads from memory.
    pub fn loads(&self) -> impl Iterator<Item = Access<'_>> {
        self.bodies().flat_map(Body::loads).filter(|load| load.input != ACCUMULATOR)
    }

    pub fn exprs(&self) -> Vec<Expr> {
        self.bodies().flat_map(Body::exprs).chain([self.offset, self.guard]).collect()
    }

    /// Its axes of every kind.
    pub fn all_axes(&self) -> Vec<Axis> {
        [&self.axes, &self.unrolled, self.reduced_axes()].concat()
    }

    /// How many terms or elements it computes.
    pub fn points(&self) -> Expr {
        axes::volume(&self.all_axes())
    }

    /// Replaces symbols everywhere, after the axes have been changed to match.
    pub fn substitute(&mut self, pairs: &[(Sym, Expr)]) {
        // The element is stored even if it has no terms, so it cannot rely on their ranges.
        let in_term = facts_of(&self.all_axes());
        let in_element = facts_of(&[&self.axes[..], &self.unrolled].concat());
        let mut change = |e: Expr| in_element.simplify(e.substitute(&lookup(pairs)));
        self.value = self.value.map_exprs(&mut change);
        if let Some(Reduce { term, .. }) = &mut self.reduce {
            *term = term.map_exprs(&mut |e| in_term.simplify(e.substitute(&lookup(pairs))));
        }
        (self.offset, self.guard) = (change(self.offset), change(self.guard));
    }

    /// Whether `axis` decides a condition of the element's formula.
    pub fn selects_by(&self, axis: Sym) -> bool {
        let decides = |(inst, dtype): &(Inst, DType)| matches!(inst, Inst::Index(e) if *dtype == DType::Bool && e.symbols() == [axis]);
        self.reduce.is_none() && self.value.insts().iter().any(decides)
    }
}

fn accumulator(dtype: DType) -> Result<Body> {
    let scope = Scope::default();
    scope.finish(scope.read(Access { input: ACCUMULATOR, indices: &[], guard: true.into(), dtype }))
}
