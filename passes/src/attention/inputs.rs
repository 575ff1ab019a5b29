//! Turns an attention's formulas into computations of the new function.

use tensmith_ir::axes::{Axis, facts_of, lookup};
use tensmith_ir::scalar::{Access, Body};
use tensmith_ir::{
    Builder, Compute, Expr, Reduction, Result, Rewriter, Scope, Sym, Value, symbols,
};

/// What the loads of formulas stand for.
pub(crate) struct Inputs<'a> {
    pub rewriter: &'a Rewriter<'a>,
    /// The old function's values, by [`Value::index`].
    pub values: &'a [Value],
    /// The formulas hold only if this does. A copy of the keys is made even if there is no query.
    pub has_scores: Expr,
}

impl Inputs<'_> {
    pub fn value(&self, input: usize) -> Result<Value> {
        self.rewriter.value(self.values[input])
    }

    /// A tensor of what `formula` gives at each point of `axes`.
    pub fn store(&self, b: &mut Builder, formula: &Body, axes: &[Axis]) -> Result<Value> {
        self.add(b, formula, axes, None)
    }

    /// Likewise, but reduced over one more axis.
    pub fn reduce(
        &self,
        b: &mut Builder,
        term: &Body,
        axes: &[Axis],
        kind: Reduction,
        reduced: Axis,
    ) -> Result<Value> {
        self.add(b, term, axes, Some((kind, reduced)))
    }

    fn add(
        &self,
        b: &mut Builder,
        formula: &Body,
        axes: &[Axis],
        reduction: Option<(Reduction, Axis)>,
    ) -> Result<Value> {
        let parallel = axes.iter().enumerate().map(|(n, &axis)| (axis, symbols::axis(n)));
        let all = parallel.chain(reduction.map(|(_, axis)| (axis, symbols::reduced_axis(0))));
        let (renamed, own): (Vec<(Sym, Expr)>, Vec<Axis>) =
            all.map(|((old, extent), new)| ((old, new.into()), (new, extent))).unzip();
        let facts = facts_of(&own);
        let body = formula.map_exprs(&mut |e| facts.simplify(e.substitute(&lookup(&renamed))));
        let (body, inputs) = body.renumber_inputs();
        let inputs =
            inputs.into_iter().map(|input| self.value(input)).collect::<Result<Vec<_>>>()?;
        let (mut known, scope) = (b.facts().clone(), Scope::default());
        own.iter().for_each(|&(axis, extent)| known.bind(axis, extent));
        let body = scope.finish(scope.splice(&body, &|_| None, &|e| e, &mut |load| {
            let is_safe = load.stays_inside(&b.ty(inputs[load.input]).sizes(), &known);
            scope.read(Access {
                guard: load.guard.and(known.simplify(self.has_scores).or(is_safe)),
                ..load
            })
        }))?;
        let dims = axes.iter().map(|&(_, extent)| extent).collect();
        let reduction = reduction.map(|(kind, (_, extent))| (kind, vec![extent]));
        b.structured(Compute::new(dims, reduction, body), &inputs)
    }
}
