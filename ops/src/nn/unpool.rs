//! Uses of the positions that a max pool gives.

use tensmith_ir::{Builder, Expr, Result, Value};

use crate::check::{Takes, dims_of_rank, dims_with_axis, same_dims};
use crate::{ScatterElements, fill, flat_offset, flatten, non_negative_indices};

/// **Unstable.** An image with spatial dims `sizes` that holds each element of `x` at its entry of
/// `indices`, an offset into its channel's plane, and zeros elsewhere.
pub fn max_unpool(b: &mut Builder, x: Value, indices: Value, sizes: &[Expr]) -> Result<Value> {
    let dims = dims_of_rank(b, "the input", x, sizes.len() + 2)?;
    same_dims(b, "the dims of the input and the indices", &dims, &b.dims(indices)?)?;
    let indices = non_negative_indices(b, indices)?;
    let (x, indices) = (flatten(b, x, 2..dims.len())?, flatten(b, indices, 2..dims.len())?);
    let zeros = fill(b, b.dtype(x)?, 0.0, &[dims[0], dims[1], sizes.iter().product()])?;
    let planes = b.op(ScatterElements { axis: 2, combine: None }, &[zeros, indices, x])?;
    b.reshape(planes, &[&dims[..2], sizes].concat())
}

/// A max pool's `indices` into the planes of `image`, as offsets into the whole of it. With
/// `column_major`, each plane is numbered with its first axis running fastest.
#[doc(hidden)]
pub fn tensor_offsets(
    b: &mut Builder,
    indices: Value,
    image: Value,
    column_major: bool,
) -> Result<Value> {
    Takes::Integers.check(b, &[indices])?;
    let dims = dims_with_axis(b, image, 1)?;
    let (sizes, pooled) = (&dims[2..], dims_of_rank(b, "the indices", indices, dims.len())?);
    let plane: Expr = sizes.iter().product();
    b.compute_unchecked(&pooled, |k, i| {
        let mut offset = k.checked_index(k.load(indices, i), plane);
        if column_major {
            let part = |n: usize| {
                let coordinate = offset / sizes[n + 1..].iter().product::<Expr>() % sizes[n];
                coordinate * sizes[..n].iter().product::<Expr>()
            };
            offset = (0..sizes.len()).map(part).sum();
        }
        k.index(flat_offset(&i[..2], &dims) * plane + offset)
    })
}
