//! Choosing the best of overlapping boxes.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{Builder, DType, Expr, Result, Type, Value};

use crate::check::{Takes, call, dims_of_rank, same_dims, single};
use crate::widen;

/// **Unstable.** Takes boxes in order of score, for each image and class, and drops any whose
/// intersection over union with one already taken is above `overlap`. Gives `i64[taken, 3]`: image,
/// class and box.
///
/// `boxes` is `[images, boxes, 4]`, two opposite corners each, and `scores` is `[images, classes,
/// boxes]`. Only scores above `least_score` count, at most `limit` boxes are taken of one class in
/// one image, and of equal scores the earlier box wins. Only `boxes` and `overlap` may be `f64`,
/// and then both are.
pub fn non_max_suppression(
    b: &mut Builder,
    boxes: Value,
    scores: Value,
    limit: Expr,
    overlap: Value,
    least_score: Option<Value>,
) -> Result<Value> {
    let dims = dims_of_rank(b, "the scores", scores, 3)?;
    let what = "the dims of the boxes and those that the scores imply";
    same_dims(b, what, &b.dims(boxes)?, &[dims[0], dims[2], 4.into()])?;
    let mut inputs = vec![boxes, scores];
    for threshold in [overlap].into_iter().chain(least_score) {
        inputs.push(single(b, "a threshold", threshold)?);
    }
    let corners = compute_type(Takes::Floats.check(b, &[boxes])?);
    for (input, dtype) in inputs.iter_mut().zip([corners, DType::F32, corners, DType::F32]) {
        *input = widen(b, *input)?;
        if b.dtype(*input)? != dtype {
            return Err(b.invalid(format!("expected {dtype}, found {}", b.dtype(*input)?)));
        }
    }
    let taken = Type::tensor(DType::I64, [b.fresh_size().into(), Expr::from(3)]);
    call(b, "boxes.suppress", &inputs, &[limit], taken)
}
