use tensmith_ir::{DType, Expr, Tensor};
use tensmith_ops::*;

use crate::harness::*;

#[test]
fn matmul_takes_vectors_and_batches() {
    let product = |left: &[usize], right: &[usize], expected: Tensor| {
        check_symbolic(apply(MatMul), &[counting(left), counting(right)], 2, &[expected]);
    };
    product(&[2], &[2], f32s(&[], &[5]));
    product(&[2], &[2, 2, 1], f32s(&[2, 1], &[5, 11]));
    product(&[2, 2], &[2], f32s(&[2], &[5, 11]));
    product(&[2, 1, 2], &[1, 2, 2], f32s(&[2, 1, 2], &[7, 10, 15, 22]));
    product(&[1, 0], &[0, 2], f32s(&[1, 2], &[0, 0]));
    refused(apply(MatMul), &[counting(&[2, 3]), counting(&[2, 3])], "inner dims");
}

#[test]
fn a_bias_is_added_before_rounding() {
    let half = |shape: &[usize], values: &[i32]| tensor(DType::F16, shape, values);
    let inputs = [half(&[1, 2], &[2048, 1]), half(&[1, 2], &[1, 1]), half(&[1], &[-2048])];
    check(one(|b, x| linear(b, x[0], x[1], Some(x[2]))), &inputs, &[half(&[1, 1], &[1])]);
}

/// Compares both convolutions along one axis with a sum over every pair of input and tap.
fn check_convolutions(
    groups: usize,
    [depth, width]: [usize; 2],
    window: [usize; 3],
    pads: [i64; 2],
) {
    let ([kernel, stride, dilation], size) = (window, 7);
    let padded = (size as i64 + pads[0] + pads[1]) as usize;
    let span = (kernel - 1) * dilation + 1;
    let (windows, overhang) = ((padded - span) / stride + 1, (padded - span) % stride);
    let (image, filter) = ([1, groups * depth, size], [groups * width, depth, kernel]);
    let features = [1, groups * width, windows];
    let (mut forward, mut backward) = (vec![0; features[1] * windows], vec![0; image[1] * size]);
    for (feature, total) in forward.iter_mut().enumerate() {
        let (output, window) = (feature / windows, feature % windows);
        for (channel, tap) in (0..depth * kernel).map(|n| (n / kernel, n % kernel)) {
            let at = usize::try_from((window * stride + tap * dilation) as i64 - pads[0]);
            let Some(at) = at.ok().filter(|&at| at < size) else { continue };
            let pixel = (output / width * depth + channel) * size + at;
            let weight = (output * depth + channel) * kernel + tap + 1;
            *total += ((pixel + 1) * weight) as i32;
            backward[pixel] += ((feature + 1) * weight) as i32;
        }
    }
    let (strides, dilations, pads_before) = (vec![stride], vec![dilation], exprs([pads[0]]));
    let op = Conv { strides, dilations, pads_before, pads_after: exprs([pads[1]]), groups };
    check(apply(op.clone()), &[counting(&image), counting(&filter)], &[f32s(&features, &forward)]);
    let Conv { strides, dilations, pads_before, .. } = op;
    let pads_after = exprs([pads[1] - overhang as i64]);
    let op = ConvTranspose { strides, dilations, pads_before, pads_after, groups };
    check(apply(op), &[counting(&features), counting(&filter)], &[f32s(&image, &backward)]);
}

#[test]
fn convolutions_match_their_definition() {
    for (groups, channels) in [(1, [2, 3]), (3, [1, 1]), (2, [1, 2]), (2, [2, 1])] {
        for window in [[1, 1, 1], [3, 1, 2], [4, 2, 1], [3, 2, 1], [2, 3, 1], [3, 2, 2], [2, 2, 3]]
        {
            for pads in [[0, 0], [3, 1], [-1, 2]] {
                check_convolutions(groups, channels, window, pads);
            }
        }
    }
}

#[test]
fn convolutions_take_images_and_a_bias() {
    let (dilations, none) = (vec![1, 1], exprs([0, 0]));
    let op = ConvTranspose {
        strides: vec![2, 1],
        dilations,
        pads_before: none.clone(),
        pads_after: none,
        groups: 1,
    };
    let biased = || one(|b, x| conv(b, op.clone(), x[0], x[1], Some(x[2])));
    let inputs = [counting(&[1, 1, 1, 2]), counting(&[1, 1, 2, 2]), f32s(&[1], &[100])];
    check(biased(), &inputs, &[f32s(&[1, 1, 2, 3], &[101, 104, 104, 103, 110, 108])]);
    refused(biased(), &[counting(&[1, 2, 1, 2]), inputs[1].clone(), inputs[2].clone()], "channels");
    refused(biased(), &[inputs[0].clone(), inputs[1].clone(), counting(&[2])], "the bias");
}

#[test]
fn same_padding_puts_the_odd_one_last() {
    assert_eq!(same_padding(6.into(), 3, 2, 1), (0.into(), 1.into()));
    assert_eq!(same_padding(7.into(), 3, 2, 2), (2.into(), 2.into()));
    assert_eq!(same_padding(6.into(), 1, 3, 1), (0.into(), 0.into()));
}

macro_rules! pool {
    ($op:ident, [$kernel:expr, $stride:expr, $pad:expr], $($rest:tt)*) => {
        apply($op {
            kernel: exprs([$kernel]),
            strides: exprs([$stride]),
            dilations: exprs([1]),
            pads_before: exprs([$pad]),
            pads_after: exprs([$pad]),
            $($rest)*
        })
    };
}

#[test]
fn padding_never_wins_a_max_pool() {
    let x = [f32s(&[1, 1, 4], &[-3, -1, -1, -2])];
    let expected = [f32s(&[1, 1, 3], &[-3, -1, -2]), i64s(&[1, 1, 3], &[0, 1, 3])];
    check(pool!(MaxPool, [2, 2, 1], ceil_mode: false, with_indices: true), &x, &expected);
    refused(pool!(MaxPool, [2, 0, 1], ceil_mode: false, with_indices: false), &x, "a stride");
}

#[test]
fn an_average_counts_what_it_is_told_to() {
    let average = |count_include_pad, divisor| pool!(AveragePool, [3, 2, 1], ceil_mode: true, count_include_pad, divisor);
    let x = [counting(&[1, 1, 4])];
    check(average(false, None), &x, &[f32s(&[1, 1, 3], &[1.5, 3.0, 4.0])]);
    check(average(true, None), &x, &[f32s(&[1, 1, 3], &[1, 3, 2])]);
    check(average(true, Some(1)), &x, &[f32s(&[1, 1, 3], &[3, 9, 4])]);
    // A third window would start in the padding.
    let last_dropped = pool!(LpPool, [2, 2, 1], ceil_mode: true, p: 2.0);
    check(last_dropped, &[f32s(&[1, 1, 3], &[1, 3, -4])], &[f32s(&[1, 1, 2], &[1, 5])]);
}

#[test]
fn adaptive_windows_overlap() {
    let average = |size| apply(AdaptiveAveragePool { sizes: exprs([size]) });
    check(average(3), &[counting(&[1, 1, 5])], &[f32s(&[1, 1, 3], &[1.5, 3.0, 4.5])]);
    check(average(3), &[counting(&[1, 1, 2])], &[f32s(&[1, 1, 3], &[1.0, 1.5, 2.0])]);
    check(average(2), &[counting(&[1, 1, 4])], &[f32s(&[1, 1, 2], &[1.5, 3.5])]);
}

#[test]
fn pooled_positions_lead_back() {
    let there_and_back = |b: &mut _, x: &[_]| {
        let pooled = apply(AdaptiveMaxPool { sizes: exprs([1, 1]), with_indices: true })(b, x)?;
        let image = max_unpool(b, pooled[0], pooled[1], &exprs([2, 2]))?;
        Ok(vec![image, tensor_offsets(b, pooled[1], x[0], true)?])
    };
    let expected = [f32s(&[1, 2, 2, 2], &[0, 9, 0, 0, 0, 0, 8, 0]), i64s(&[1, 2, 1, 1], &[2, 5])];
    check(there_and_back, &[f32s(&[1, 2, 2, 2], &[1, 9, 2, 3, 4, 5, 8, 6])], &expected);
}

#[test]
fn norms_keep_their_digits_far_from_zero() {
    let x = f32s(&[1, 2, 2], &[1e6, 1e6 + 2.0, 5.0, 1.0]);
    let (scale, bias) = (f32s(&[2], &[2, 3]), f32s(&[2], &[10, 20]));
    let inputs = [x.clone(), scale.clone(), bias.clone()];
    check(
        apply(LayerNorm { axis: 2, epsilon: 0.0 }),
        &inputs,
        &[f32s(&[1, 2, 2], &[8, 23, 12, 17])],
    );
    let instance = GroupNorm { groups: Expr::from(2), epsilon: 0.0 };
    check(apply(instance), &inputs, &[f32s(&[1, 2, 2], &[8, 12, 23, 17])]);
    let inputs = [x, scale, bias, f32s(&[2], &[1e6, 1.0]), f32s(&[2], &[8, 3])];
    let expected = f32s(&[1, 2, 2], &[10.0, 11.333_333, 26.0, 20.0]);
    check(apply(BatchNorm { axis: 1, epsilon: 1.0 }), &inputs, &[expected]);
}

#[test]
fn norms_divide_as_named() {
    let x = [f32s(&[2, 2], &[3, -4, 0, 0])];
    check(apply(LpNormalize { axis: 1, p: 2.0 }), &x, &[f32s(&[2, 2], &[0.6, -0.8, 0.0, 0.0])]);
    check(apply(RmsNorm { axis: 0, epsilon: 18.75 }), &x, &[f32s(&[2, 2], &[0.6, -0.8, 0.0, 0.0])]);
    let lrn = Lrn { axis: 1, size: 2, alpha: 2.0, beta: 0.5, bias: 0.0 };
    check(apply(lrn), &[f32s(&[1, 2], &[3, -4])], &[f32s(&[1, 2], &[0.6, -1.0])]);
    let pairs = GroupNorm { groups: Expr::from(2), epsilon: 0.0 };
    check(apply(pairs.clone()), &[f32s(&[1, 4], &[1, 3, 9, 5])], &[f32s(&[1, 4], &[-1, 1, 1, -1])]);
    refused(apply(pairs), &[counting(&[1, 3])], "multiple of 2");
}

#[test]
fn a_transposed_convolution_carries_a_nan_only_as_far_as_its_kernel() {
    // The weights are 1, 2, 3, and each input reaches the outputs that its taps land on.
    let nan = f32::NAN;
    for (stride, dilation, expected) in [
        (2, 1, &[1.0, 2.0, nan, nan, nan, 2.0, 3.0][..]),
        (4, 1, &[1.0, 2.0, 3.0, 0.0, nan, nan, nan, 0.0, 1.0, 2.0, 3.0]),
        (3, 2, &[1.0, 0.0, 2.0, nan, 3.0, nan, 1.0, nan, 2.0, 0.0, 3.0]),
    ] {
        let (strides, dilations, pads) = (vec![stride], vec![dilation], exprs([0]));
        let op = ConvTranspose {
            strides,
            dilations,
            pads_before: pads.clone(),
            pads_after: pads,
            groups: 1,
        };
        let inputs = [f32s(&[1, 1, 3], &[1.0, nan, 1.0]), counting(&[1, 1, 3])];
        let found = run(&apply(op), &inputs, 1).unwrap().remove(0);
        assert_eq!(format!("{:?}", found.as_slice::<f32>().unwrap()), format!("{expected:?}"));
    }
}

#[test]
fn each_group_of_rows_has_its_own_matrix() {
    let matrices = f32s(&[3, 2, 1], &[1.0, 10.0, f64::NAN, f64::NAN, 100.0, 0.0]);
    let inputs = |ends| [counting(&[4, 2]), matrices.clone(), i64s(&[3], ends)];
    check(apply(GroupedMatMul), &inputs(&[1, 1, 3]), &[f32s(&[4, 1], &[21, 300, 500, 0])]);
    refused(apply(GroupedMatMul), &inputs(&[2, 1, 3]), "not one that the operator accepts");
}
