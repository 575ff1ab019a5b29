//! Operators on images, most of which have their channels last.

use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Value};
use tensmith_ops::check::{Takes, dims_of, dims_with_axis, require_dims};
use tensmith_ops::lists::replaced;
use tensmith_ops::{self as ops, ReduceKind};

use super::{biased, standard};
use crate::node::Node;
use crate::ops::linear::conv_transpose;
use crate::ops::window::read_window;

/// `op`, which takes and gives images with their channels first, on images that may have them last.
pub(super) fn in_layout(
    b: &mut Builder,
    x: Value,
    channels_last: bool,
    op: impl FnOnce(&mut Builder, Value) -> Result<Value>,
) -> Result<Value> {
    if !channels_last {
        return op(b, x);
    }
    let last = dims_with_axis(b, x, 1)?.len() - 1;
    let x = ops::move_axis(b, x, last, 1)?;
    let y = op(b, x)?;
    ops::move_axis(b, y, 1, last)
}

pub(super) fn conv(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x, weight] = n.inputs()?;
    let weight = ops::move_axis(b, weight, dims_with_axis(b, weight, 1)?.len() - 1, 1)?;
    Ok(vec![in_layout(b, x, true, |b, x| {
        standard(b, n, "Conv", &[Some(x), Some(weight), n.optional_input(2)])
    })?])
}

pub(super) fn max_pool(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    Ok(vec![in_layout(b, n.input(0)?, true, |b, x| standard(b, n, "MaxPool", &[Some(x)]))?])
}

pub(super) fn conv_with_dynamic_pads(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let count = 2 * b.rank(n.input(0)?)?.saturating_sub(2);
    n.expect_length(b, 2..3, Some(count))?;
    let pads = n.read_ints(b, 2)?;
    pads.iter().try_for_each(|pads| ops::check::entries(b, "Pads", pads, count))?;
    conv_transpose(b, n, pads, n.optional_input(3))
}

/// The group norm of `x`, and then perhaps SiLU.
pub(super) fn group_norm(b: &mut Builder, n: &Node<'_>, x: Value) -> Result<Value> {
    let groups = Expr::from(n.required::<usize>("groups")?);
    let norm = ops::GroupNorm { groups, epsilon: n.float("epsilon", 1e-5)? };
    let parameters = [n.input(1)?, n.input(2)?];
    let y = in_layout(b, x, n.get_or("channels_last", true)?, |b, x| {
        b.op(norm, &[x, parameters[0], parameters[1]])
    })?;
    match n.required("activation")? {
        0_i64 => Ok(y),
        1 => b.op(ops::Silu, &[y]),
        other => Err(b.invalid(format!("\"activation\" must be 0 or 1, but is {other}"))),
    }
}

/// The skip has its channels last, whichever way the images have theirs.
pub(super) fn group_norm_after_sum(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    if !n.get_or("channels_last", true)? {
        return Err(super::unsupported("\"channels_last\" of 0", "use the original model"));
    }
    let (x, mut skip) = (n.input(0)?, n.input(3)?);
    let dims = dims_of::<4>(b, x)?;
    if b.rank(skip)? == 2 {
        skip = ops::unsqueeze(b, skip, &[1, 2])?;
    }
    let skip = ops::expand(b, skip, &dims)?;
    let sum = b.op(ops::Add, &[x, skip])?;
    let sum = biased(b, sum, n.optional_input(4))?;
    Ok(vec![group_norm(b, n, sum)?, sum])
}

pub(super) fn crop_and_resize(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    n.expect_length(b, 3..4, Some(2))?;
    let [height, width] = b.read_ints(n.input(3)?)?[..] else {
        return Err(b.invalid("\"crop_size\" needs 2 entries"));
    };
    let nearest = n.choice("mode", &[("bilinear", false), ("nearest", true)])?;
    let extrapolation = n.float("extrapolation_value", 0.0)?;
    Ok(vec![b.op(ops::CropAndResize { height, width, nearest, extrapolation }, &n.inputs::<3>()?)?])
}

/// Each line of a window, along the last axis, ends at the first element whose mask is 0. Unless
/// the image is a single line, its very first element always counts.
pub(super) fn max_pool_with_mask(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x, mask] = n.inputs()?;
    let (dtype, dims) = (Takes::Floats.check(b, &[x])?, dims_with_axis(b, x, 2)?);
    Takes::Integers.check(b, &[mask])?;
    // onnxruntime looks for the masks of other images and channels in the wrong places.
    let planes: Expr = dims_with_axis(b, mask, 2)?[..2].iter().product();
    b.require(planes.equals(1), "only one mask for all channels is supported, not {}", &[planes])?;
    require_dims(b, mask, &[&[1.into(); 2], &dims[2..]].concat())?;
    let mask = b.reshape(mask, &dims[2..])?;
    n.ignore("storage_order");
    let pooled = standard(b, n, "MaxPool", &[Some(x)])?;
    let (window, last) = (read_window(b, n, x, None)?, dims.len() - 3);
    let place = |windows: &[Expr], taps: &[Expr]| -> Vec<Expr> {
        let along = window.slides().zip(windows).zip(taps);
        along
            .map(|((slide, &at), &tap)| at * slide.stride + tap * slide.dilation - slide.before)
            .collect()
    };
    let pooled = b.dims(pooled)?;
    let taps = [&pooled[2..], &window.kernel].concat();
    let is_hidden =
        b.compute_unchecked(&[&taps[..], &window.kernel[last..]].concat(), |k, i| {
            let (windows, taps) = i[..i.len() - 1].split_at(last + 1);
            let earlier = i[i.len() - 1];
            let at = place(windows, &replaced(taps, last, earlier));
            let is_first = Expr::all(at.iter().map(|at| at.equals(0))).and(last > 0);
            let counts = earlier.less_eq(taps[last]).and(k.in_bounds(mask, &at));
            let is_zero = k.load_if(mask, &at, counts).eq(0);
            (is_zero & k.condition(counts) & !k.condition(is_first)).cast(DType::U8)
        })?;
    let is_hidden = ops::reduce(b, ReduceKind::Max, is_hidden, &[taps.len()], false)?;
    let least = -ops::largest_finite(dtype);
    Ok(vec![b.reduce_unchecked(Reduction::Max, &pooled, &window.kernel, |k, i, r| {
        let at = [&i[..2], &place(&i[2..], r)].concat();
        let exists = k.in_bounds(x, &at);
        let is_seen = k.condition(exists) & k.load(is_hidden, &[&i[2..], r].concat()).eq(0);
        is_seen.select(k.load_if(x, &at, exists), least)
    })?])
}
