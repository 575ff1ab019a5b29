//! Writing at indices from data, or into a slice. The input is updated in place if nothing else
//! needs it. A negative index counts from the end, and every index is checked.

use tensmith_ir::{Builder, DType, Expr, Op, Reduction, Result, Value, arity, op};

use crate::check::{Takes, call, dims_of_rank, dims_with_axis, entries, same_dims, same_size};
use crate::{
    Span, cast, coordinate_dims, coordinates, element_index_dims, expand, flat_offset, position,
    positions, replaced, slice_spans, widen,
};

op! {
    /// On the inputs `x, indices, updates` of one rank: `x` with each update written where
    /// [`GatherElements`](crate::GatherElements) would read. Updates beyond the indices' dims are unused.
    pub struct ScatterElements = "scatter_elements" {
        /// The indexed axis.
        axis: usize,
        /// How an update is combined with what is there. With none, the last update wins.
        combine: Option<Reduction>,
    }
}

impl Op for ScatterElements {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let ([x, indices, updates], axis) = (arity(inputs)?, self.axis);
        let (dims, index_dims) = element_index_dims(b, x, indices, axis)?;
        for (&has, &needs) in
            dims_of_rank(b, "the updates", updates, dims.len())?.iter().zip(&index_dims)
        {
            let message = "the indices have a dim of {} where the updates have only {}";
            b.require(needs.less_eq(has), message, &[needs, has])?;
        }
        let updates = slice_spans(
            b,
            updates,
            &index_dims.iter().copied().map(Span::whole).collect::<Vec<_>>(),
        )?;
        let offsets = b.compute_unchecked(&index_dims, |k, i| {
            k.index(flat_offset(&replaced(i, axis, position(k, indices, i, dims[axis])), &dims))
        })?;
        Ok(vec![scatter(b, [x, offsets, updates], 1.into(), self.combine)?])
    }
}

op! {
    /// On the inputs `x, indices, updates`: `x` with each slice of the updates written where
    /// [`GatherNd`](crate::GatherNd) would read it.
    pub struct ScatterNd = "scatter_nd" {
        /// How an update is combined with what is there. With none, the last update wins.
        combine: Option<Reduction>,
    }
}

impl Op for ScatterNd {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x, mut indices, updates] = arity(inputs)?;
        let dims = b.dims(x)?;
        // The ranks tell how many coordinates a point has, where the indices' type does not.
        let mut index_dims = dims_with_axis(b, indices, 0)?;
        let implied = (dims.len() + index_dims.len() - 1).checked_sub(b.rank(updates)?);
        if let (Some(last), Some(implied)) = (index_dims.last_mut(), implied)
            && last.as_const().is_none()
        {
            same_size(
                b,
                "the indices' last dim and the axes that they name",
                *last,
                implied.into(),
            )?;
            *last = implied.into();
            indices = b.reshape(indices, &index_dims)?;
        }
        let (points, depth) = coordinate_dims(b, indices, dims.len())?;
        let (indexed, inner) = dims.split_at(depth);
        let what = "the dims of the updates and of the indexed slices";
        same_dims(b, what, &b.dims(updates)?, &[&points, inner].concat())?;
        let length: Expr = inner.iter().product();
        let offsets = b.compute_unchecked(&points, |k, i| {
            k.index(flat_offset(&coordinates(k, indices, i, indexed), indexed) * length)
        })?;
        Ok(vec![scatter(b, [x, offsets, updates], length, self.combine)?])
    }
}

/// **Unstable.** `x` with `update`, stretched to fit, in place of its slice at one span for each
/// axis.
pub fn write_slice(b: &mut Builder, x: Value, spans: &[Span], update: Value) -> Result<Value> {
    Takes::Any.check(b, &[x, update])?;
    let dims = b.dims(x)?;
    entries(b, "spans", spans, dims.len())?;
    spans.iter().zip(&dims).try_for_each(|(span, &dim)| span.require_within(b, dim))?;
    let lengths: Vec<Expr> = spans.iter().map(|span| b.simplify(span.length())).collect();
    let update = expand(b, update, &lengths)?;
    let is_partial = |&n: &usize| !spans[n].step().is(1) || lengths[n] != dims[n];
    let Some(last) = (0..dims.len()).rfind(is_partial) else { return Ok(update) };
    // From this axis on, the slice's elements are neighbours in memory.
    let contiguous = if spans[last].step().is(1) { last } else { last + 1 };
    let offsets = b.compute_unchecked(&lengths[..contiguous], |k, i| {
        let mut first = i.to_vec();
        first.resize(dims.len(), 0.into());
        k.index(flat_offset(&positions(spans, &first), &dims))
    })?;
    scatter(b, [x, offsets, update], lengths[contiguous..].iter().product(), None)
}

/// Writes a run of `length` updates at each of the flat offsets.
fn scatter(
    b: &mut Builder,
    [x, offsets, updates]: [Value; 3],
    length: Expr,
    combine: Option<Reduction>,
) -> Result<Value> {
    let dtype = Takes::Any.check(b, &[x, updates])?;
    let Some(combine) = combine else {
        return call(b, "scatter.replace", &[x, offsets, updates], &[length], b.ty(x).clone());
    };
    let combine = match (combine, dtype) {
        (Reduction::Sum, DType::Bool) => Reduction::Max,
        (Reduction::Product, DType::Bool) => Reduction::Min,
        _ => combine,
    };
    let (x, updates) = (widen(b, x)?, widen(b, updates)?);
    let name = format!("scatter.{}", combine.word());
    let result = call(b, &name, &[x, offsets, updates], &[length], b.ty(x).clone())?;
    cast(b, result, dtype)
}
