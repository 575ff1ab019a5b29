//! The copy that holds a right factor, or one part of it, as panels.

use tensmith_ir::axes::{Axis, facts_of, lookup};
use tensmith_ir::scalar::{Access, Inst, InstId};
use tensmith_ir::{Builder, Compute, DType, Expr, Packing, Result, Scope, Sym, Value, symbols};

use crate::structured::operands::{Operands, copy_part};

/// A part of a contraction's term, packed.
pub(crate) struct Panels {
    /// The instruction whose results it holds.
    pub part: InstId,
    pub value: Value,
    /// Where the contraction reads it.
    pub indices: Vec<Expr>,
}

/// The dims of the copy, and how its axes and the contraction's stand for each other.
#[derive(Default)]
struct Arrangement {
    /// The copy's axes.
    axes: Vec<Axis>,
    /// Their values, in the contraction's axes.
    indices: Vec<Expr>,
    /// The values of the contraction's axes, in the copy's.
    originals: Vec<(Sym, Expr)>,
}

impl Arrangement {
    /// `[batch.., panel, depth.., column in panel, term in lane]`, without the batch and depth axes
    /// that are not `used`. The last dim is there only if a lane takes several terms.
    fn new(compute: &Compute, used: &[Sym], packing: Packing) -> Self {
        let Packing { width, terms_per_lane: terms, .. } = packing;
        let mut batch = compute.axes();
        let mut depth = batch.split_off(compute.dims().len());
        let (column, columns) = batch.remove(batch.len() - 1);
        let grouped = depth.pop_if(|_| terms > 1);

        let mut arrangement = Self::default();
        arrangement.add_whole_axes(&batch, used);
        let panel = arrangement.add_dim(column / width, columns.ceil_div(width));
        arrangement.add_whole_axes(&depth, used);
        let step = grouped.map(|(axis, extent)| arrangement.add_dim(axis / terms, extent / terms));
        let in_panel = arrangement.add_dim(column % width, width.into());
        arrangement.originals.push((column, panel * width + in_panel));
        if let (Some((axis, _)), Some(step)) = (grouped, step) {
            let in_lane = arrangement.add_dim(axis % terms, terms.into());
            arrangement.originals.push((axis, step * terms + in_lane));
        }
        arrangement
    }

    /// Adds a dim that the contraction reads at `index`, and gives the copy's axis for it.
    fn add_dim(&mut self, index: Expr, extent: Expr) -> Expr {
        let axis = symbols::axis(self.axes.len());
        self.axes.push((axis, extent));
        self.indices.push(index);
        axis.into()
    }

    fn add_whole_axes(&mut self, axes: &[Axis], used: &[Sym]) {
        for &(axis, extent) in axes.iter().filter(|(axis, _)| used.contains(axis)) {
            let own = self.add_dim(axis.into(), extent);
            self.originals.push((axis, own));
        }
    }
}

impl Panels {
    /// Adds the copy of one `part` of a contraction's term, in the dtype `stored_as` if one is given.
    /// It has zeros for the terms that do not exist.
    pub fn pack(
        b: &mut Builder,
        compute: &Compute,
        inputs: &[Value],
        (part, term_exists): (InstId, Expr),
        packing: Packing,
        stored_as: Option<DType>,
    ) -> Result<Self> {
        let (body, used) = (compute.body(), compute.body().symbols_of(part));
        let Arrangement { axes, indices, originals } = Arrangement::new(compute, &used, packing);
        let facts = facts_of(&axes);
        let in_copy = |e: Expr| facts.simplify(e.substitute(&lookup(&originals)));
        let last = compute.dims().len() - 1;
        let exists =
            in_copy(Expr::from(symbols::axis(last)).less(compute.dims()[last]).and(term_exists));
        // The copy is made even if an axis that it lacks is empty. The contraction would then have
        // read nothing, so what it would have read need not exist.
        let unused = compute.axes().into_iter().filter(|(axis, _)| !used.contains(axis));
        let has_terms = Expr::all(unused.map(|(_, extent)| extent.greater(0)));

        let (scope, operands) = (Scope::default(), Operands::default());
        let mut element = copy_part(&scope, body, part, &in_copy, &mut |id, inst| {
            let Inst::Load { input, indices, guard } = inst else { return None };
            let (dtype, dims) = (body.insts()[id].1, b.ty(inputs[*input]).sizes());
            let load = Access { input: 0, indices, guard: guard.and(exists), dtype };
            let surely_exists =
                dims.iter().all(|dim| dim.as_const().is_some()) || load.stays_inside(&dims, &facts);
            let guard = load.guard.and(has_terms.or(surely_exists));
            Some(operands.read(&scope, inputs[*input], Access { guard, ..load }))
        });
        // A guarded load is zero already, but a formula of it need not be.
        if body.load(part).is_none() {
            element = scope.condition(exists).select(element, 0);
        }
        let element = scope.finish(element.cast(stored_as.unwrap_or(element.dtype())))?;
        let dims = axes.iter().map(|&(_, extent)| extent).collect();
        Ok(Self { part, value: operands.emit(b, dims, None, element, None)?, indices })
    }
}
