//! Orders a contraction's reduced axes for its left factor. The right one is about to be copied,
//! so any order suits it.

use tensmith_ir::axes::{Axis, divisors, facts_of, linearize, lookup};
use tensmith_ir::scalar::{Body, InstId};
use tensmith_ir::{Builder, Compute, Expr, Reduction, Sym, Value, symbols};

use crate::analysis::strides::stride;

/// Axes are not split beyond this many, which bounds the depth of the loops.
const MAX_REDUCED_AXES: usize = 8;

/// `compute` with its reduced axes split where indices divide them, and sorted so that the
/// innermost takes the shortest steps through the `left` factor. Instructions keep their positions.
pub(crate) fn ordered(b: &Builder, compute: &Compute, left: InstId, inputs: &[Value]) -> Compute {
    let mut parallel = compute.axes();
    let reduced = parallel.split_off(compute.dims().len());
    let mut depth = Depth { parallel, reduced, body: compute.body().clone() };
    depth.split();
    let first_load = depth.body.loads_of(left).next();
    let offset = first_load.map(|load| linearize(load.indices, &b.ty(inputs[load.input]).sizes()));
    depth.sort(offset.unwrap_or(0.into()));

    let extents = depth.reduced.iter().map(|&(_, extent)| extent).collect();
    Compute::new(compute.dims().to_vec(), Some((Reduction::Sum, extents)), depth.body)
        .with_contraction(compute.contraction())
}

struct Depth {
    parallel: Vec<Axis>,
    reduced: Vec<Axis>,
    body: Body,
}

impl Depth {
    fn all_axes(&self) -> Vec<Axis> {
        [&self.parallel[..], &self.reduced].concat()
    }

    fn replace_axes(&mut self, pairs: &[(Sym, Expr)]) {
        let facts = facts_of(&self.all_axes());
        self.body = self.body.map_exprs(&mut |e| facts.simplify(e.substitute(&lookup(pairs))));
    }

    /// Splits each axis that an inlined reshape divides, so that its loops need no division.
    fn split(&mut self) {
        let mut at = 0;
        while at < self.reduced.len() && self.reduced.len() < MAX_REDUCED_AXES {
            let (axis, extent) = self.reduced[at];
            let divisors = divisors(self.body.exprs(), axis).into_iter();
            let mut exact = divisors.filter_map(|inner| Some((extent.exact_div(inner)?, inner)));
            let Some((outer_extent, inner_extent)) = exact.find(|(a, b)| !a.is(1) && !b.is(1))
            else {
                at += 1;
                continue;
            };
            let inner = symbols::reduced_axis(self.reduced.len());
            self.reduced.splice(at..=at, [(axis, outer_extent), (inner, inner_extent)]);
            self.replace_axes(&[(axis, axis * inner_extent + inner)]);
        }
    }

    /// Sorts the axes by how far they move `offset`, and numbers them anew. Those that do not move
    /// it go first.
    fn sort(&mut self, offset: Expr) {
        let axes = self.all_axes();
        let distance = |&(axis, extent): &Axis| match stride(offset, axis, &axes) {
            distance if distance > 0.0 && !extent.is(1) => distance,
            _ => f64::INFINITY,
        };
        self.reduced.sort_by(|x, y| distance(y).total_cmp(&distance(x)));
        let mut renamed = Vec::new();
        for (n, (axis, _)) in self.reduced.iter_mut().enumerate() {
            let new = symbols::reduced_axis(n);
            renamed.push((std::mem::replace(axis, new), new.into()));
        }
        self.replace_axes(&renamed);
    }
}
