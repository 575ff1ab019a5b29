//! Resizing and sampling images, and cutting them into windows.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{Builder, DType, Error, Expr, Result, Value};
use tensmith_ops::check::dims_of_ranks;
use tensmith_ops::{
    self as ops, Arithmetic, Coordinates, Filter, GridPadding, Interpolation, ResizedAxis, Scale,
};

use super::{Row, batched, many, one};
use crate::node::Node;

/// Up to this sum of the result's height and width, PyTorch has another kernel for nearest elements.
const SMALL_IMAGE: i64 = 128;

pub(super) const ROWS: &[Row] = &[
    one("upsample_nearest1d upsample_nearest2d upsample_nearest3d", |b, n| nearest(b, n, false)),
    one("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d", |b, n| {
        nearest(b, n, true)
    }),
    one("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", |b, n| {
        smooth(b, n, Filter::Linear)
    }),
    one("upsample_bicubic2d", |b, n| smooth(b, n, Filter::Cubic)),
    one("_upsample_bilinear2d_aa", |b, n| antialiased(b, n, Filter::Linear)),
    one("_upsample_bicubic2d_aa", |b, n| antialiased(b, n, Filter::Cubic)),
    one("_upsample_inter_area2d", |b, n| {
        let (x, axes) = (floats(b, n)?, resized_axes(b, n)?);
        ops::resize_by_area(b, x, &axes)
    }),
    one("grid_sampler grid_sampler_2d grid_sampler_3d", |b, n| {
        let filter =
            numbered(n, "interpolation_mode", [Filter::Linear, Filter::Nearest, Filter::Cubic])?;
        let paddings = [GridPadding::Zeros, GridPadding::Border, GridPadding::Reflection];
        let (padding, align_corners) =
            (numbered(n, "padding_mode", paddings)?, n.get("align_corners")?);
        let op = ops::GridSample {
            filter,
            padding,
            align_corners,
            pads_points: filter != Filter::Cubic,
        };
        let inputs = n.first::<_, 2>()?;
        // The last bit of a position shows only where it picks an element.
        match filter == Filter::Nearest && b.rank(inputs[0])? == 4 {
            true => op.sample(b, inputs, true),
            false => b.op(op, &inputs),
        }
    }),
    one("affine_grid_generator", |b, n| {
        let sizes = n.get::<Vec<Expr>>("size")?.into_iter().skip(2).collect();
        b.op(ops::AffineGrid { sizes, align_corners: n.get("align_corners")? }, &[n.input()?])
    }),
    many("im2col", |b, n| batched(b, n.input()?, 2, |b, x| Ok(vec![windows(b, n, x)?]))),
    many("col2im", |b, n| {
        let op = ops::Col2Im {
            sizes: n.list("output_size", 2)?,
            kernel: n.list("kernel_size", 2)?,
            strides: n.list("stride", 2)?,
            dilations: n.list("dilation", 2)?,
            pads_before: n.list("padding", 2)?,
            pads_after: n.list("padding", 2)?,
        };
        batched(b, n.input()?, 1, |b, x| Ok(vec![b.op(op, &[x])?]))
    }),
];

/// The choice that the argument `name` gives the number of.
pub(super) fn numbered<T: Copy, const N: usize>(
    n: &Node<'_, '_>,
    name: &str,
    choices: [T; N],
) -> Result<T> {
    let number: usize = n.get(name)?;
    choices
        .get(number)
        .copied()
        .ok_or_else(|| Error::invalid(format!("there is no `{name}` {number}")))
}

fn smooth(b: &mut Builder, n: &Node<'_, '_>, filter: Filter) -> Result<Value> {
    let coordinates =
        if n.get("align_corners")? { Coordinates::AlignCorners } else { Coordinates::HalfPixel };
    resize(b, n, Interpolation::new(filter, coordinates))
}

fn antialiased(b: &mut Builder, n: &Node<'_, '_>, filter: Filter) -> Result<Value> {
    let mut how = Interpolation::new(filter, Coordinates::HalfPixel);
    (how.antialias, how.excludes_outside, how.cubic_slope) = (true, true, -0.5);
    resize(b, n, how)
}

/// The image, which a filter needs to be of floats.
fn floats(b: &Builder, n: &Node<'_, '_>) -> Result<Value> {
    let dtype = b.dtype(n.input()?)?;
    if !dtype.is_float() {
        return Err(Error::unsupported(format!(
            "PyTorch's fixed-point filters for {dtype} are not supported"
        ))
        .with_remedy("convert the image to floats"));
    }
    n.input()
}

fn resize(b: &mut Builder, n: &Node<'_, '_>, mut how: Interpolation) -> Result<Value> {
    let (x, mut axes) = (floats(b, n)?, resized_axes(b, n)?);
    let (dims, dtype) = (b.dims(x)?, b.dtype(x)?);
    how.arithmetic = Arithmetic::Stepping(compute_type(dtype));
    let skips_unchanged = how.antialias || how.filter == Filter::Linear;
    for axis in &mut axes {
        let (size, from) = (axis.size, dims[axis.axis]);
        axis.scale = match axis.scale {
            // With antialiasing, aligned corners change the scale but not where the centres lie.
            _ if how.antialias && n.get("align_corners")? => {
                Scale::Computed(b.compute_unchecked(&[], |k, _| {
                    let [to, from] = [(size - 1).maximum(1), (from - 1) * size.greater(1)];
                    k.index(to).cast(DType::F64) / k.index(from).cast(DType::F64)
                })?)
            }
            Scale::Constant(factor) if skips_unchanged && factor.fract() != 0.0 => {
                Scale::Computed(b.compute_unchecked(&[], |k, _| {
                    k.condition(size.differs(from)).select(k.constant(DType::F64, factor), 1.0)
                })?)
            }
            scale => scale,
        };
    }
    ops::resize(b, x, &how, &axes)
}

/// The result's spatial sizes, and the scales that were given.
fn resized_axes(b: &mut Builder, n: &Node<'_, '_>) -> Result<Vec<ResizedAxis>> {
    let rank = n.spatial_rank();
    let dims = dims_of_ranks(b, n.input()?, rank + 2..=rank + 2)?;
    let names = [&["scales"][..], &["scales_h", "scales_w"], &["scales_d", "scales_h", "scales_w"]]
        [rank - 1];
    let (sizes, factors) = (
        n.get_or::<Vec<Expr>>("output_size", Vec::new())?,
        n.get_or::<Vec<f64>>("scale_factors", Vec::new())?,
    );
    let mut axes = Vec::new();
    for (place, &from) in dims[2..].iter().enumerate() {
        let factor =
            factors.get(place).copied().or(n.get(names[place])?).filter(|factor| *factor > 0.0);
        let scale = factor.map_or(Scale::OfSizes, Scale::Constant);
        let size = match (sizes.get(place), factor) {
            (Some(&size), _) => size,
            (None, Some(_)) => ops::scaled_size(b, from, scale, DType::F64)?,
            (None, None) => return Err(Error::invalid("it has neither a size nor a scale")),
        };
        axes.push(ResizedAxis { axis: place + 2, size, scale, region: None });
    }
    Ok(axes)
}

/// PyTorch has two kernels, which round differently. That for small images computes in `f32`
/// whatever the dtype and, unless it is `exact`, ignores the scale of a size that stays or doubles.
fn nearest(b: &mut Builder, n: &Node<'_, '_>, exact: bool) -> Result<Value> {
    let (x, axes) = (n.input()?, resized_axes(b, n)?);
    let dims = b.dims(x)?;
    let dtype = if b.dtype(x)? == DType::F64 { DType::F64 } else { DType::F32 };
    let is_small = match axes[..] {
        [down, across] => b.simplify((down.size + across.size).less_eq(SMALL_IMAGE)),
        _ => false.into(),
    };
    ops::resize_by_copying(b, x, &axes, true, |k, place, i| {
        let (ResizedAxis { size, scale, .. }, from) = (axes[place], dims[place + 2]);
        let float = |index: Expr| k.index(index).cast(DType::F64);
        let step = match scale {
            Scale::Constant(factor) => k.constant(DType::F64, 1.0 / factor),
            _ => float(from) / float(size),
        };
        let (at, own_step) = (float(i).cast(dtype), step.cast(dtype));
        let (small, large) = if exact {
            let centre = (at + 0.5).mul_add(own_step, -0.5).max(0);
            ((float(i) + 0.5) * step.cast(DType::F32).cast(DType::F64), centre + 0.5)
        } else {
            let is_plain = k.condition(size.equals(from).or(size.equals(from * 2)));
            let step = is_plain.select(float(from) / float(size), step);
            (float(i).cast(DType::F32) * step.cast(DType::F32), at * own_step)
        };
        k.condition(is_small).select(small.cast(DType::F32), large.cast(DType::F32)).floor()
    })
}

/// Each window of `[n, c, h, w]` as a column of `[n, c * taps, windows]`.
fn windows(b: &mut Builder, n: &Node<'_, '_>, x: Value) -> Result<Value> {
    let [kernel, dilations, pads, strides] =
        ["kernel_size", "dilation", "padding", "stride"].map(|name| n.list::<Expr>(name, 2));
    let (dims, kernel, dilations, pads, strides) =
        (b.dims(x)?, kernel?, dilations?, pads?, strides?);
    let count = |n: usize| {
        (dims[n + 2] + pads[n] * 2 - (kernel[n] - 1) * dilations[n] - 1) / strides[n] + 1
    };
    let taps = b.compute_unchecked(
        &[dims[0], dims[1], kernel[0], kernel[1], count(0), count(1)],
        |k, i| {
            let at = |n: usize| i[n + 4] * strides[n] + i[n + 2] * dilations[n] - pads[n];
            k.load_or_zero(x, &[i[0], i[1], at(0), at(1)])
        },
    )?;
    b.reshape(taps, &[dims[0], dims[1] * kernel[0] * kernel[1], count(0) * count(1)])
}
