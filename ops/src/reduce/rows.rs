//! A tensor seen as rows that are each reduced to one element.

use tensmith_ir::{Builder, Expr, Reduction, Result, Scalar, Scope, Value};

use crate::axis_mask;

/// The split of a tensor's axes into those that pick a row and those that run along it. An axis
/// whose part is decided at run time is in both groups, with an extent of 1 in one of them.
pub(crate) struct Rows {
    dims: Vec<Expr>,
    reduced: Vec<Expr>,
    keep_dims: bool,
}

impl Rows {
    /// `reduced` has a condition for each of `dims`. With `keep_dims`, results have the full rank.
    pub(crate) fn new(dims: Vec<Expr>, reduced: Vec<Expr>, keep_dims: bool) -> Self {
        Self { dims, reduced, keep_dims }
    }

    /// The rows of `x` that run along `axes`.
    pub(crate) fn along(
        b: &mut Builder,
        x: Value,
        axes: &[usize],
        keep_dims: bool,
    ) -> Result<Self> {
        let dims = b.dims(x)?;
        let reduced = axis_mask(b, axes, dims.len())?;
        Ok(Self::new(dims, reduced, keep_dims))
    }

    /// The dims of the whole tensor.
    pub(crate) fn dims(&self) -> &[Expr] {
        &self.dims
    }

    fn outer_axes(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.dims.len()).filter(|&n| self.keep_dims || !self.reduced[n].is_true())
    }

    fn inner_axes(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.dims.len()).filter(|&n| !self.reduced[n].is_false())
    }

    /// The dims of a tensor with one element for each row.
    pub(crate) fn outer_dims(&self) -> Vec<Expr> {
        self.outer_axes().map(|n| self.reduced[n].select(1, self.dims[n])).collect()
    }

    fn extents(&self) -> Vec<Expr> {
        self.inner_axes().map(|n| self.reduced[n].select(self.dims[n], 1)).collect()
    }

    /// The number of elements in a row.
    pub(crate) fn length(&self) -> Expr {
        self.extents().iter().product()
    }

    /// The row that the element at `index` is in.
    pub(crate) fn row(&self, index: &[Expr]) -> Vec<Expr> {
        self.outer_axes().map(|n| index[n] * !self.reduced[n]).collect()
    }

    /// Combines, in each row, what `term` gives for an element's index and the row's.
    pub(crate) fn reduce(
        &self,
        b: &mut Builder,
        kind: Reduction,
        term: impl for<'s> FnOnce(&'s Scope<'s>, &[Expr], &[Expr]) -> Scalar<'s>,
    ) -> Result<Value> {
        b.reduce_unchecked(kind, &self.outer_dims(), &self.extents(), |k, row, along| {
            let mut index = vec![Expr::from(0); self.dims.len()];
            let outer = self.outer_axes().zip(row).filter(|(n, _)| !self.reduced[*n].is_true());
            outer.chain(self.inner_axes().zip(along)).for_each(|(n, at)| index[n] += at);
            term(k, &index, row)
        })
    }

    /// The mean of each row of `x`, widened.
    pub(crate) fn mean(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let sum = self.reduce(b, Reduction::Sum, |k, i, _| k.load(x, i).widen())?;
        b.compute_unchecked(&self.outer_dims(), |k, row| per(k.load(sum, row), self.length()))
    }

    /// The sum, in each row of `x`, of the squared distances from `centre` or from zero, widened.
    pub(crate) fn squares(
        &self,
        b: &mut Builder,
        x: Value,
        centre: Option<Value>,
    ) -> Result<Value> {
        self.reduce(b, Reduction::Sum, |k, i, row| {
            let element = k.load(x, i).widen();
            let distance = centre.map_or(element, |centre| element - k.load(centre, row));
            distance * distance
        })
    }
}

/// `total / count`.
pub(crate) fn per(total: Scalar<'_>, count: Expr) -> Scalar<'_> {
    // The mean of no integers is 0, as their sum is.
    let count = if total.dtype().is_float() { count } else { count.maximum(1) };
    total / total.scope().index(count).cast(total.dtype())
}
