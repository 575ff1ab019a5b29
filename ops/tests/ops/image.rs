use tensmith_ir::{Builder, DType, Expr, Sym, Tensor, Type};
use tensmith_ops::*;

use crate::harness::*;

fn resized(how: Interpolation, size: usize) -> impl Build {
    let axis = ResizedAxis { axis: 0, size: size.into(), scale: Scale::OfSizes, region: None };
    one(move |b, x| resize(b, x[0], &how, &[axis]))
}

#[test]
fn linear_resizing_follows_its_coordinates() {
    let linear = |coordinates| resized(Interpolation::new(Filter::Linear, coordinates), 4);
    let x = [f32s(&[2], &[0, 12])];
    check(linear(Coordinates::HalfPixel), &x, &[f32s(&[4], &[0, 3, 9, 12])]);
    check(linear(Coordinates::AlignCorners), &x, &[f32s(&[4], &[0, 4, 8, 12])]);
    check(linear(Coordinates::Asymmetric), &x, &[f32s(&[4], &[0, 6, 12, 12])]);
    refused(linear(Coordinates::HalfPixel), &[counting(&[0])], "empty axis");
}

#[test]
fn an_element_of_no_weight_does_not_spread_its_nan() {
    let how = Interpolation::new(Filter::Cubic, Coordinates::HalfPixel);
    let x = [f32s(&[3], &[1.0, f64::NAN, f64::INFINITY])];
    check(resized(how, 3), &x, &x);
}

#[test]
fn antialiasing_reads_every_element() {
    let mut how = Interpolation::new(Filter::Linear, Coordinates::HalfPixel);
    (how.antialias, how.excludes_outside) = (true, true);
    check(resized(how, 2), &[f32s(&[4], &[7, 0, 14, 0])], &[f32s(&[2], &[5, 6])]);
}

#[test]
fn interpolated_integers_round_and_saturate() {
    let how = Interpolation::new(Filter::Cubic, Coordinates::HalfPixel);
    let bytes = |values: &[i32]| [tensor(DType::U8, &[values.len()], values)];
    check(resized(how, 4), &bytes(&[0, 255]), &bytes(&[0, 58, 197, 255]));
}

#[test]
fn nearest_ties_follow_the_rounding() {
    let mut how = Interpolation::new(Filter::Nearest, Coordinates::HalfPixel);
    for (rounding, expected) in
        [(NearestRounding::HalfDown, [1, 3]), (NearestRounding::HalfUp, [2, 4])]
    {
        how.rounding = rounding;
        check(resized(how, 2), &[counting(&[4])], &[f32s(&[2], &expected)]);
        check(resized(how, 4), &[counting(&[2])], &[f32s(&[4], &[1, 1, 2, 2])]);
    }
}

#[test]
fn a_constant_scale_keeps_a_dynamic_size_simple() {
    let (mut b, n) = (Builder::new("sizes"), Expr::from(Sym::size("n")));
    b.input("x", Type::tensor(DType::F32, [n])).unwrap();
    let mut scaled = |scale: f32| scaled_size(&mut b, n, Scale::Constant(scale.into()), DType::F32);
    assert_eq!([scaled(2.0), scaled(0.75)], [Ok(n * 2), Ok(n * 3 / 4)]);
    assert!(scaled(0.0).is_err() && scaled(f32::NAN).is_err());
}

#[test]
fn a_grid_sees_what_its_padding_says() {
    let inputs = [f32s(&[1, 1, 3], &[2, 4, 8]), f32s(&[1, 4, 1], &[0.5, 1.5, -3.0, 1e30])];
    let sample = |padding| {
        apply(GridSample {
            filter: Filter::Linear,
            padding,
            align_corners: true,
            pads_points: false,
        })
    };
    check(sample(GridPadding::Zeros), &inputs, &[f32s(&[1, 1, 4], &[6, 4, 0, 0])]);
    check(sample(GridPadding::Border), &inputs, &[f32s(&[1, 1, 4], &[6, 8, 2, 8])]);
    let inputs = [inputs[0].clone(), f32s(&[1, 3, 1], &[0.5, 1.5, -3.0])];
    check(sample(GridPadding::Reflection), &inputs, &[f32s(&[1, 1, 3], &[6, 6, 8])]);
}

#[test]
fn an_affine_grid_lists_the_last_axis_first() {
    let op = AffineGrid { sizes: exprs([1, 2]), align_corners: false };
    let maps = [f32s(&[1, 2, 3], &[2, 0, 0, 0, 1, 5])];
    check(apply(op), &maps, &[f32s(&[1, 1, 2, 2], &[-1, 5, 1, 5])]);
}

fn regions(corners: &[f64], images: &[i64]) -> [Tensor; 3] {
    [counting(&[1, 1, 2, 4]), f32s(&[images.len(), 4], corners), i64s(&[images.len()], images)]
}

#[test]
fn each_box_takes_as_many_samples_as_it_needs() {
    let (height, width) = (1.into(), 1.into());
    let op = RoiAlign { height, width, scale: 1.0, samples: 0, half_pixel: true, takes_max: false };
    let corners = [0.0, 0.0, 4.0, 2.0, 3.0, 1.0, 4.0, 2.0, 1.0, 1.0, 1.0, 1.0];
    let means = f32s(&[3, 1, 1, 1], &[4.5, 8.0, 0.0]);
    check(apply(op.clone()), &regions(&corners, &[0; 3]), &[means]);
    check(apply(op.clone()), &regions(&[], &[]), &[counting(&[0, 1, 1, 1])]);
    refused(apply(op.clone()), &regions(&corners[..4], &[1]), "out of range");
    refused(apply(op), &regions(&[0.0, 0.0, 1e12, 1.0], &[0]), "samples");
}

#[test]
fn boxes_are_pooled_and_cropped() {
    let (height, width) = (1.into(), 2.into());
    let pool = MaxRoiPool { height, width, scale: 1.0 };
    check(apply(pool), &regions(&[2.0, 0.0, 5.0, 0.0], &[0]), &[f32s(&[1, 1, 1, 2], &[4, 0])]);
    let crop = CropAndResize { height, width, nearest: false, extrapolation: -1.0 };
    check(apply(crop), &regions(&[0.0, 0.5, 1.0, 2.0], &[0]), &[f32s(&[1, 1, 1, 2], &[4.5, -1.0])]);
}

#[test]
fn deformed_taps_are_moved_and_scaled() {
    let (strides, dilations, pads_before, pads_after) = (vec![1], vec![1], exprs([0]), exprs([0]));
    let op =
        DeformConv { strides, dilations, pads_before, pads_after, groups: 1, offset_groups: 1 };
    let inputs = [
        counting(&[1, 1, 3]),
        f32s(&[1, 1, 2], &[1, 10]),
        f32s(&[1, 2, 2], &[0.5, 0.0, 0.0, 0.5]),
        f32s(&[1, 2, 2], &[2, 1, 1, 1]),
    ];
    check(apply(op), &inputs, &[f32s(&[1, 1, 2], &[23, 17])]);
}

#[test]
fn overlapping_windows_add_up() {
    let (strides, dilations, pads_before, pads_after) = (vec![2], vec![1], exprs([1]), exprs([0]));
    let op = Col2Im {
        sizes: exprs([4]),
        kernel: exprs([3]),
        strides,
        dilations,
        pads_before,
        pads_after,
    };
    check(apply(op.clone()), &[counting(&[1, 3, 2])], &[f32s(&[1, 1, 4], &[3, 7, 4, 6])]);
    refused(apply(op), &[counting(&[1, 3, 3])], "number of windows");
}

#[test]
fn suppression_keeps_the_best_and_then_the_earliest() {
    let best = |limit: i64| {
        one(move |b, x| non_max_suppression(b, x[0], x[1], limit.into(), x[2], Some(x[3])))
    };
    let inputs = [
        f32s(&[1, 4, 4], &[0, 0, 2, 2, 2, 2, 0, 0, 0, 0, 2, 1, 5, 5, 6, 6]),
        f32s(&[1, 1, 4], &[2, 2, 3, 1]),
        f32s(&[], &[0.5]),
        f32s(&[], &[1]),
    ];
    check(best(9), &inputs, &[i64s(&[2, 3], &[0, 0, 2, 0, 0, 0])]);
    check(best(-1), &inputs, &[i64s(&[0, 3], &[])]);
}
