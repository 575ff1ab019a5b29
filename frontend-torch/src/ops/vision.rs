//! torchvision's operators.

use tensmith_ir::{Builder, DType, Expr, Result, Value};
use tensmith_ops::check::{dims_of, require_dims};
use tensmith_ops::{self as ops, DeformConv, MaxRoiPool, RoiAlign};

use super::{Row, one};
use crate::node::Node;

/// The exporter takes it that `nms` keeps this many boxes, and asserts so. torchvision does not.
const TRACED_BOXES: i64 = 2;

// The pools' second results serve only their gradients.
pub(super) const ROWS: &[Row] = &[
    one("torchvision::nms", suppress),
    one("torchvision::roi_align", |b, n| {
        let inputs = regions(b, n)?;
        b.op(alignment(n)?, &inputs)
    }),
    one("torchvision::ps_roi_align", |b, n| {
        let inputs = regions(b, n)?;
        alignment(n)?.by_position(b, &inputs)
    }),
    one("torchvision::roi_pool", |b, n| {
        let [x, boxes, images] = regions(b, n)?;
        // torchvision starts from this and moves on to greater elements, so it skips NaN.
        let least = f64::from(f32::MIN);
        let x = ops::map_wide(b, &[x], |_, v| v[0].gt(least).select(v[0], least))?;
        b.op(pool(n)?, &[x, boxes, images])
    }),
    one("torchvision::ps_roi_pool", |b, n| {
        let inputs = regions(b, n)?;
        pool(n)?.means_by_position(b, &inputs)
    }),
    one("torchvision::deform_conv2d", |b, n| {
        let pads = vec![n.get("pad_h")?, n.get("pad_w")?];
        let op = DeformConv {
            strides: vec![n.get("stride_h")?, n.get("stride_w")?],
            dilations: vec![n.get("dilation_h")?, n.get("dilation_w")?],
            pads_before: pads.clone(),
            pads_after: pads,
            groups: n.get("groups")?,
            offset_groups: n.get("offset_groups")?,
        };
        let inputs = n.first::<_, 4>()?;
        ops::deform_conv(b, op, &inputs[..if n.get("use_mask")? { 4 } else { 3 }], n.get("bias")?)
    }),
];

fn suppress(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let [boxes, scores] = n.first()?;
    let [count] = dims_of(b, scores)?;
    require_dims(b, boxes, &[count, 4.into()])?;
    // Sorting here takes scores of any dtype, and puts NaN first as PyTorch does.
    let (_, order) = ops::sort(b, scores, 0, true)?;
    let sorted = ops::gather(b, boxes, order, 0)?;
    // A box whose corners are the wrong way round overlaps nothing.
    let corners = b.compute(&[1.into(), count, 4.into()], |k, i| {
        k.load(sorted, &i[1..]).widen().max(k.load(sorted, &[i[1], i[2] % 2]).widen())
    })?;
    let (threshold, dtype) = (n.get::<f64>("iou_threshold")?, b.dtype(corners)?);
    // Overlaps are compared with it in `f64`, which is as if it were rounded down.
    let overlap = match threshold as f32 {
        near if dtype == DType::F32 && f64::from(near) > threshold => near.next_down().into(),
        _ => threshold,
    };
    let (overlap, ties) =
        (b.number(dtype, overlap)?, ops::fill(b, DType::F32, 0.0, &[1.into(), 1.into(), count])?);
    let taken = ops::non_max_suppression(b, corners, ties, count, overlap, None)?;
    n.symbols.waive(b.dims(taken)?[0].greater_eq(TRACED_BOXES));
    ops::pick(b, taken, 1, 2).and_then(|places| ops::gather(b, order, places, 0))
}

/// The images, the boxes, and each box's image, which is the first column of `rois`.
fn regions(b: &mut Builder, n: &Node<'_, '_>) -> Result<[Value; 3]> {
    let [x, rois] = n.first()?;
    let [count, _] = dims_of(b, rois)?;
    require_dims(b, rois, &[count, 5.into()])?;
    let images = ops::pick(b, rois, 1, 0).and_then(|images| ops::cast(b, images, DType::I64))?;
    Ok([x, ops::narrow(b, rois, 1, Expr::from(1), Expr::from(4))?, images])
}

fn pool(n: &Node<'_, '_>) -> Result<MaxRoiPool> {
    let (height, width) = (n.get("pooled_height")?, n.get("pooled_width")?);
    Ok(MaxRoiPool { height, width, scale: n.get("spatial_scale")? })
}

fn alignment(n: &Node<'_, '_>) -> Result<RoiAlign> {
    let MaxRoiPool { height, width, scale } = pool(n)?;
    let samples = n.get::<i64>("sampling_ratio")?.try_into().unwrap_or(0);
    let half_pixel = n.get_or("aligned", true)?;
    Ok(RoiAlign { height, width, scale, samples, half_pixel, takes_max: false })
}
