//! `Resize`, and `Upsample` before it.

use tensmith_ir::{Builder, DType, Expr, Result, Value};
use tensmith_ops::{
    self as ops, Coordinates, Filter, Interpolation, NearestRounding, ResizedAxis, Scale,
};

use super::{Row, row};
use crate::node::Node;

/// onnxruntime takes a position that is this close to a half for a tie.
const TIE_MARGIN: f64 = 1e-6;

pub(super) const ROWS: &[Row] = &[
    row("Resize", 10, upsample).until(10),
    row("Resize", 11, resize),
    row("Upsample", 7, upsample).until(9),
];

fn upsample(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let filters =
        [("nearest", Filter::Nearest), ("linear", Filter::Linear), ("bilinear", Filter::Linear)];
    let mut how = Interpolation::new(n.choice("mode", &filters)?, Coordinates::Asymmetric);
    how.rounding = NearestRounding::CeilIfShrinking;
    let axes: Vec<usize> = (0..b.rank(x)?).collect();
    let scales = match n.opset {
        ..9 => n.required::<Vec<f64>>("scales")?.into_iter().map(Scale::Constant).collect(),
        _ => scale_list(b, n.input(1)?, axes.len())?,
    };
    let mut axes = by_scales(b, x, &axes, &scales)?;
    copy_if_unchanged(b, x, &mut axes)?;
    Ok(vec![ops::resize(b, x, &how, &axes)?])
}

fn resize(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let (how, crops) = interpolation(n)?;
    let axes = match n.get::<Vec<i64>>("axes")? {
        Some(axes) => ops::normalize_axes(b, &axes, b.rank(x)?)?,
        None => (0..b.rank(x)?).collect(),
    };
    // Before opset 13, an input that is not used had to be there, and empty.
    let is_given = |&list: &Value| !b.tensor(list).is_ok_and(|ty| ty.elements().is(0));
    let [region, scales, sizes] = [1, 2, 3].map(|at| n.optional_input(at).filter(is_given));
    let policies = [("stretch", None), ("not_larger", Some(false)), ("not_smaller", Some(true))];
    let covers = n.choice("keep_aspect_ratio_policy", &policies)?;
    let mut resized = match (scales, sizes) {
        (Some(scales), None) => {
            let scales = scale_list(b, scales, axes.len())?;
            by_scales(b, x, &axes, &scales)?
        }
        (None, Some(sizes)) => by_sizes(b, x, &axes, sizes, covers)?,
        _ => return Err(b.invalid("it must have either scales or sizes, and not both")),
    };
    if crops {
        let region = region.ok_or_else(|| b.invalid("\"tf_crop_and_resize\" needs a region"))?;
        let bounds = elements(b, "the region", region, 2 * axes.len())?;
        for (position, axis) in resized.iter_mut().enumerate() {
            let region = [bounds[position], bounds[position + axes.len()]];
            let is_whole = region.map(|bound| constant(b, bound)) == [Some(0.0), Some(1.0)];
            let is_unchanged = is_whole && axis.size == b.dims(x)?[axis.axis];
            axis.region = (!is_unchanged).then_some(region);
        }
    } else {
        copy_if_unchanged(b, x, &mut resized)?;
    }
    Ok(vec![ops::resize(b, x, &how, &resized)?])
}

/// Makes the scales 1 where they change no size, since onnxruntime then copies the image.
fn copy_if_unchanged(b: &mut Builder, x: Value, axes: &mut [ResizedAxis]) -> Result<()> {
    let dims = b.dims(x)?;
    let is_unchanged = b.simplify(Expr::all(axes.iter().map(|to| to.size.equals(dims[to.axis]))));
    if b.holds(!is_unchanged) {
        return Ok(());
    }
    for axis in axes {
        let scale = match axis.scale {
            // Any other scale changes every size but 0.
            Scale::Constant(scale) if 1.0 < scale && scale < 2.0 => b.number(DType::F32, scale)?,
            Scale::Computed(scale) => scale,
            _ => continue,
        };
        let is_changed = !is_unchanged;
        let scale = b.compute_unchecked(&[], |k, _| {
            k.condition(is_changed).select(k.load(scale, &[]), 1.0)
        })?;
        axis.scale = Scale::Computed(scale);
    }
    Ok(())
}

/// What the attributes say, and whether they ask for a region to be cut out.
fn interpolation(n: &Node<'_>) -> Result<(Interpolation, bool)> {
    let filters =
        [("nearest", Filter::Nearest), ("linear", Filter::Linear), ("cubic", Filter::Cubic)];
    let transforms = [
        ("half_pixel", (Coordinates::HalfPixel, false)),
        ("half_pixel_symmetric", (Coordinates::HalfPixelCentred, false)),
        ("pytorch_half_pixel", (Coordinates::HalfPixelOrFirst, false)),
        ("tf_half_pixel_for_nn", (Coordinates::HalfPixelUnshifted, false)),
        ("asymmetric", (Coordinates::Asymmetric, false)),
        ("align_corners", (Coordinates::AlignCorners, false)),
        ("tf_crop_and_resize", (Coordinates::AlignCorners, true)),
    ];
    let roundings = [
        ("round_prefer_floor", NearestRounding::HalfDown),
        ("round_prefer_ceil", NearestRounding::HalfUp),
        ("floor", NearestRounding::Floor),
        ("ceil", NearestRounding::Ceil),
    ];
    let (coordinates, crops) = n.choice("coordinate_transformation_mode", &transforms)?;
    let mut how = Interpolation::new(n.choice("mode", &filters)?, coordinates);
    how.rounding = n.choice("nearest_mode", &roundings)?;
    how.tie_margin = TIE_MARGIN;
    how.cubic_slope = n.float("cubic_coeff_a", -0.75)?;
    how.antialias = n.get_or("antialias", false)?;
    how.excludes_outside = n.get_or("exclude_outside", false)?;
    how.extrapolation = n.float("extrapolation_value", 0.0)?;
    Ok((how, crops))
}

/// Each element of a vector that must have `count` of them, with rank 0.
fn elements(b: &mut Builder, what: &str, list: Value, count: usize) -> Result<Vec<Value>> {
    let length = b.tensor(list)?.elements();
    let message = format!("{what} must have {count} elements, but has {{}}");
    b.require(length.equals(count), &message, &[length])?;
    let list = b.reshape(list, &[count.into()])?;
    (0..count).map(|position| ops::pick(b, list, 0, position)).collect()
}

fn constant(b: &Builder, number: Value) -> Option<f64> {
    b.as_constant(number)?.to_f64s().first().copied()
}

fn scale_list(b: &mut Builder, scales: Value, count: usize) -> Result<Vec<Scale>> {
    let scales = elements(b, "the list of scales", scales, count)?.into_iter();
    Ok(scales.map(|x| constant(b, x).map_or(Scale::Computed(x), Scale::Constant)).collect())
}

fn by_scales(
    b: &mut Builder,
    x: Value,
    axes: &[usize],
    scales: &[Scale],
) -> Result<Vec<ResizedAxis>> {
    if scales.len() != axes.len() {
        return Err(b.invalid(format!("it has {} scales for {} axes", scales.len(), axes.len())));
    }
    let dims = b.dims(x)?;
    let resized = axes.iter().zip(scales).map(|(&axis, &scale)| {
        Ok(ResizedAxis {
            axis,
            size: ops::scaled_size(b, dims[axis], scale, DType::F32)?,
            scale,
            region: None,
        })
    });
    resized.collect()
}

/// If `covers` is given, one scale serves all axes: the least that covers `sizes`, or else the
/// greatest that fits in them.
fn by_sizes(
    b: &mut Builder,
    x: Value,
    axes: &[usize],
    sizes: Value,
    covers: Option<bool>,
) -> Result<Vec<ResizedAxis>> {
    let (dims, sizes) = (b.dims(x)?, b.read_ints(sizes)?);
    if sizes.len() != axes.len() {
        return Err(b.invalid(format!("it has {} sizes for {} axes", sizes.len(), axes.len())));
    }
    let wanted = axes.iter().copied().zip(sizes);
    let Some(covers) = covers else {
        let stretched =
            |(axis, size)| ResizedAxis { axis, size, scale: Scale::OfSizes, region: None };
        return Ok(wanted.map(stretched).collect());
    };
    let scale = b.compute_unchecked(&[], |k, _| {
        let real = |size: Expr| k.index(size).cast(DType::F32);
        let ratios = wanted.map(|(axis, size)| real(size) / real(dims[axis]));
        ratios.reduce(|x, y| if covers { x.max(y) } else { x.min(y) }).unwrap_or(real(1.into()))
    })?;
    let resized = axes.iter().map(|&axis| {
        let size = b.compute_unchecked(&[], |k, _| {
            let size = k.load(scale, &[]) * k.index(dims[axis]).cast(DType::F32);
            (size.cast(DType::F64) + 0.5).cast(DType::I64)
        })?;
        Ok(ResizedAxis {
            axis,
            size: b.read_int(size)?,
            scale: Scale::Computed(scale),
            region: None,
        })
    });
    resized.collect()
}
