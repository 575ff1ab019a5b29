//! Resizing and cropping images, whose channels are last.

use tensmith_ir::{Builder, DType, Error, Result, Value};
use tensmith_ops::{self as ops, Coordinates, Filter, Interpolation, NearestRounding};

use super::window::Layout;
use super::{Row, dims_of, ints_of, row};
use crate::node::Node;

/// TensorFlow looks a cubic's weights up in a table with this many entries to an element.
const CUBIC_TABLE_SIZE: f64 = 1024.0;

pub(super) const ROWS: &[Row] = &[
    row("ResizeBicubic", |b, n| resize(b, n, Filter::Cubic)),
    row("ResizeBilinear", |b, n| resize(b, n, Filter::Linear)),
    row("ResizeNearestNeighbor", |b, n| resize(b, n, Filter::Nearest)),
    row("CropAndResize", crop_and_resize),
];

fn interpolation(n: &Node<'_>, filter: Filter) -> Result<Interpolation> {
    let (aligns, is_centred) = (n.flag("align_corners")?, n.flag("half_pixel_centers")?);
    let coordinates = match (aligns, is_centred) {
        (true, true) => return Err(Error::invalid("aligned corners exclude half-pixel centres")),
        (true, false) => Coordinates::AlignCorners,
        (false, true) if filter == Filter::Nearest => Coordinates::HalfPixelUnshifted,
        (false, true) => Coordinates::HalfPixel,
        (false, false) => Coordinates::Asymmetric,
    };
    let mut how = Interpolation::new(filter, coordinates);
    how.arithmetic = ops::Arithmetic::Stepping(DType::F32);
    how.position_parts = (filter == Filter::Cubic).then_some(CUBIC_TABLE_SIZE);
    if aligns {
        how.rounding = NearestRounding::HalfUp;
    }
    if is_centred && filter == Filter::Cubic {
        (how.cubic_slope, how.excludes_outside) = (-0.5, true);
    }
    Ok(how)
}

/// Interpolating gives `f32`, whatever the images are.
fn resize(b: &mut Builder, n: &Node<'_>, filter: Filter) -> Result<Value> {
    let (mut x, sizes) = (n.input(0)?, ints_of::<2>(b, n, 1)?);
    dims_of::<4>(b, x)?;
    if filter != Filter::Nearest {
        x = ops::cast(b, x, DType::F32)?;
    }
    let scale = ops::Scale::OfSizes;
    let axes =
        [0, 1].map(|n| ops::ResizedAxis { axis: n + 1, size: sizes[n], scale, region: None });
    ops::resize(b, x, &interpolation(n, filter)?, &axes)
}

fn crop_and_resize(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    let ([x, boxes, images, _], [height, width]) = (n.inputs()?, ints_of(b, n, 3)?);
    let nearest = n.choice("method", &[("bilinear", false), ("nearest", true)])?;
    let extrapolation = n.float("extrapolation_value", 0.0)?;
    let op = ops::CropAndResize { height, width, nearest, extrapolation };
    Layout::ChannelsLast.around(b, x, |b, x| b.op(op, &[x, boxes, images]))
}
