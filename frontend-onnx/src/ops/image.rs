//! Sampling images, and the operators of object detection.

use tensmith_ir::{Builder, DType, Expr, Result, Value};
use tensmith_ops::lists::exprs;
use tensmith_ops::{self as ops, Filter, GridPadding};

use super::linear::conv;
use super::window::sizes;
use super::{Row, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("AffineGrid", 20, affine_grid),
    row("Col2Im", 18, col2im),
    row("DeformConv", 19, deform_conv),
    row("GridSample", 16, grid_sample),
    row("MaxRoiPool", 1, max_roi_pool),
    row("NonMaxSuppression", 10, non_max_suppression),
    row("RoiAlign", 10, roi_align),
];

fn affine_grid(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [maps, size] = n.inputs()?;
    let [batch, _, ref sizes @ ..] = b.read_ints(size)?[..] else {
        return Err(b.invalid("the size lacks a batch and channels"));
    };
    let align_corners = n.get_or("align_corners", false)?;
    let grid = b.op(ops::AffineGrid { sizes: sizes.to_vec(), align_corners }, &[maps])?;
    let count = b.dims(grid)?[0];
    b.require(count.equals(batch), "there are {} maps for a batch of {}", &[count, batch])?;
    Ok(vec![grid])
}

fn col2im(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x, image, kernel] = n.inputs()?;
    let (image, kernel) = (b.read_ints(image)?, b.read_ints(kernel)?);
    let rank = image.len();
    let mut pads_before = exprs(&sizes(n, "pads", 2 * rank, 0)?);
    let pads_after = pads_before.split_off(rank);
    let (strides, dilations) = (sizes(n, "strides", rank, 1)?, sizes(n, "dilations", rank, 1)?);
    let op = ops::Col2Im { sizes: image, kernel, strides, dilations, pads_before, pads_after };
    Ok(vec![b.op(op, &[x])?])
}

fn deform_conv(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x, weight, offsets] = n.inputs()?;
    let ops::Conv { strides, dilations, pads_before, pads_after, groups } = conv(b, n, x, weight)?;
    let offset_groups = n.get_or("offset_group", 1)?;
    let op = ops::DeformConv { strides, dilations, pads_before, pads_after, groups, offset_groups };
    let operands: Vec<Value> =
        [x, weight, offsets].into_iter().chain(n.optional_input(4)).collect();
    Ok(vec![ops::deform_conv(b, op, &operands, n.optional_input(3))?])
}

fn grid_sample(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [linear, cubic] = if n.opset < 20 { ["bilinear", "bicubic"] } else { ["linear", "cubic"] };
    let filters = [(linear, Filter::Linear), ("nearest", Filter::Nearest), (cubic, Filter::Cubic)];
    let paddings = [
        ("zeros", GridPadding::Zeros),
        ("border", GridPadding::Border),
        ("reflection", GridPadding::Reflection),
    ];
    let op = ops::GridSample {
        filter: n.choice("mode", &filters)?,
        padding: n.choice("padding_mode", &paddings)?,
        align_corners: n.get_or("align_corners", false)?,
        pads_points: false,
    };
    Ok(vec![b.op(op, &n.inputs::<2>()?)?])
}

fn max_roi_pool(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x, regions] = n.inputs()?;
    let [height, width] = n.required::<Vec<Expr>>("pooled_shape")?[..] else {
        return Err(b.invalid("attribute \"pooled_shape\" needs 2 entries"));
    };
    let [images, boxes] = ops::split(b, regions, 1, &[1.into(), 4.into()])?[..] else {
        return Err(b.invalid("a region must be an image's number and a box"));
    };
    let images = ops::pick(b, images, 1, 0)?;
    let images = ops::cast(b, images, DType::I64)?;
    let op = ops::MaxRoiPool { height, width, scale: n.float("spatial_scale", 1.0)? };
    Ok(vec![b.op(op, &[x, boxes, images])?])
}

fn roi_align(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let transforms = [("half_pixel", true), ("output_half_pixel", false)];
    let op = ops::RoiAlign {
        height: n.get_or::<i64>("output_height", 1)?.into(),
        width: n.get_or::<i64>("output_width", 1)?.into(),
        scale: n.float("spatial_scale", 1.0)?,
        samples: n.get_or::<i64>("sampling_ratio", 0)?.try_into().unwrap_or(0),
        half_pixel: n.opset >= 16 && n.choice("coordinate_transformation_mode", &transforms)?,
        takes_max: n.choice("mode", &[("avg", false), ("max", true)])?,
    };
    Ok(vec![b.op(op, &n.inputs::<3>()?)?])
}

fn non_max_suppression(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [mut boxes, scores] = n.inputs()?;
    if n.get_or("center_point_box", false)? {
        let parts = ops::split(b, boxes, 2, &[2.into(); 2])?;
        let mut corner = |side: f64| ops::map_wide(b, &parts, |_, v| v[0] + v[1].max(0) * side);
        let corners = [corner(-0.5)?, corner(0.5)?];
        boxes = ops::concat(b, &corners, 2)?;
    }
    let is_given = |&input: &Value| !b.tensor(input).is_ok_and(|ty| ty.elements().is(0));
    let [limit, overlap, least_score] = [2, 3, 4].map(|at| n.optional_input(at).filter(is_given));
    let limit = limit.map_or(Ok(0.into()), |limit| b.read_int(limit))?;
    let overlap = overlap.map_or_else(|| b.number(DType::F32, 0.0), Ok)?;
    Ok(vec![ops::non_max_suppression(b, boxes, scores, limit, overlap, least_score)?])
}
