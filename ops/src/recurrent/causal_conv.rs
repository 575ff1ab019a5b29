//! Convolution over a stream that arrives in pieces.

use tensmith_ir::{Builder, Result, Value};

use crate::check::{Takes, dims_of_rank, positive, same_dims};
use crate::{Conv, concat, conv, fill, narrow};

/// **Unstable.** Convolves each channel of `[batch, channels, steps]` with its own filter in
/// `[channels, 1, taps]`, looking only back. `history` holds the `(taps - 1) * dilation` steps
/// before, else they are zeros. Gives the result and the next history.
pub fn causal_conv(
    b: &mut Builder,
    x: Value,
    weight: Value,
    bias: Option<Value>,
    history: Option<Value>,
    dilation: usize,
) -> Result<[Value; 2]> {
    let dtype = Takes::Floats.check(b, &[x, weight])?;
    let dims = dims_of_rank(b, "the input", x, 3)?;
    let filter = dims_of_rank(b, "the weight", weight, 3)?;
    positive(b, "a kernel's size or a dilation", &[filter[2], dilation.into()])?;
    let kept = [dims[0], dims[1], (filter[2] - 1) * dilation];
    let history = history.map_or_else(|| fill(b, dtype, 0.0, &kept), Ok)?;
    same_dims(b, "the dims of the history and those needed", &b.dims(history)?, &kept)?;
    let stream = concat(b, &[history, x], 2)?;
    let Some(groups) = filter[0].as_const().or(dims[1].as_const()) else {
        let error = b.invalid("the number of channels is not known");
        return Err(error.with_remedy("pin the inputs' shapes with --shape"));
    };
    let what = "the dims of the weight and those needed";
    same_dims(b, what, &filter[..2], &[dims[1], 1.into()])?;
    let op = Conv {
        strides: vec![1],
        dilations: vec![dilation],
        pads_before: vec![0.into()],
        pads_after: vec![0.into()],
        groups: groups as usize,
    };
    Ok([conv(b, op, stream, weight, bias)?, narrow(b, stream, 2, dims[2], kept[2])?])
}
