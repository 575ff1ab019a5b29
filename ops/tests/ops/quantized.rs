use tensmith_ir::DType::{F8E4M3FN, F32, I4, I8, I32, U8};
use tensmith_ir::{DType, Tensor};
use tensmith_ops::*;

use crate::harness::*;

fn quantize(to: DType, axis: usize, block: Option<usize>) -> Quantize {
    Quantize { to, axis, block, precision: F32, saturate: true }
}

#[test]
fn codes_round_to_even_before_the_zero_point_and_saturate() {
    let inputs =
        [f32s(&[5], &[1.0, 3.0, 5.0, 1e30, -1e30]), f32s(&[], &[2]), tensor(U8, &[], &[1])];
    check(apply(quantize(U8, 0, None)), &inputs, &[tensor(U8, &[5], &[1, 3, 3, 255, 0])]);
    check(apply(quantize(I4, 0, None)), &inputs[..2], &[tensor(I4, &[5], &[0, 2, 2, 7, -8])]);
    let floats = tensor(F8E4M3FN, &[5], &[0.5, 1.5, 2.5, 448.0, -448.0]);
    check(apply(quantize(F8E4M3FN, 0, None)), &inputs[..2], &[floats]);
    refused(apply(quantize(I8, 0, None)), &inputs, "zero point is u8");
}

#[test]
fn scales_vary_along_an_axis_or_by_blocks() {
    let codes = tensor(I8, &[2, 3], &[1, 2, 3, 4, 5, 6]);
    let dequantize = |axis, block| apply(Dequantize { to: F32, axis, block });
    let rows = [codes.clone(), f32s(&[2], &[1, 10]), tensor(I8, &[2], &[0, -1])];
    check(dequantize(0, None), &rows, &[f32s(&[2, 3], &[1, 2, 3, 50, 60, 70])]);
    let blocks = [codes, f32s(&[2, 2], &[1, 2, 3, 4])];
    check(dequantize(1, Some(2)), &blocks, &[f32s(&[2, 3], &[1, 2, 6, 12, 15, 24])]);
    refused(dequantize(1, None), &rows, "dims of a scale");
    refused(dequantize(1, Some(3)), &blocks, "dims of a scale");
}

#[test]
fn a_parameter_of_dynamic_length_may_have_one_element() {
    let dequantize = || apply(Dequantize { to: F32, axis: 0, block: None });
    let (scale, zero) = (f32s(&[1], &[2]), tensor(I8, &[1], &[1]));
    let whole = [tensor(I8, &[3], &[1, 2, 3]), scale.clone(), zero.clone()];
    check_symbolic(dequantize(), &whole, 3, &[f32s(&[3], &[0, 2, 4])]);
    let number = [tensor(I8, &[], &[3]), scale, zero.clone()];
    check_symbolic(dequantize(), &number, 3, &[f32s(&[], &[4])]);
    let each = [whole[0].clone(), f32s(&[3], &[1, 2, 3]), tensor(I8, &[3], &[0, 1, 0])];
    check_symbolic(dequantize(), &each, 3, &[f32s(&[3], &[1, 2, 9])]);
    let short = [whole[0].clone(), f32s(&[2], &[1, 2])];
    assert!(run(&dequantize(), &short, 2).unwrap_err().to_string().contains("are 2 and 3"));

    let (pads_before, pads_after) = (exprs([0]), exprs([0]));
    let op = Conv { strides: vec![1], dilations: vec![1], pads_before, pads_after, groups: 1 };
    let convolve = one(|b, x| integer_conv(b, &op, [x[1], x[2]], [None, Some(x[0])]));
    let inputs = [zero, tensor(U8, &[1, 1, 1], &[5]), tensor(I8, &[2, 1, 1], &[2, 3])];
    check(convolve, &inputs, &[tensor(I32, &[1, 2, 1], &[5, 10])]);
}

#[test]
fn a_dynamic_range_always_holds_zero() {
    let dynamic = || |b: &mut tensmith_ir::Builder, x: &[_]| Ok(dynamic_quantize(b, x[0])?.into());
    let results = |codes: &[i32], scale: i32, zero: i32| {
        [tensor(U8, &[codes.len()], codes), f32s(&[], &[scale]), tensor(U8, &[], &[zero])]
    };
    check(dynamic(), &[f32s(&[2], &[-510, -10])], &results(&[0, 250], 2, 255));
    check(dynamic(), &[f32s(&[2], &[0, 0])], &results(&[0, 0], 1, 0));
    check(dynamic(), &[counting(&[0])], &results(&[], 1, 0));
}

#[test]
fn zero_points_apply_to_rows_and_columns() {
    let product = || one(|b, x| integer_matmul(b, [x[0], x[1]], [Some(x[2]), Some(x[3])]));
    let (left, right) =
        (tensor(U8, &[2, 2], &[255, 255, 1, 2]), tensor(I8, &[2, 2], &[-128, 1, -128, 2]));
    let inputs = [left, right.clone(), tensor(U8, &[2], &[0, 3]), tensor(I8, &[2], &[127, 1])];
    check(product(), &inputs, &[tensor(I32, &[2, 2], &[-130_050, 255, 765, -1])]);
    let vector = [tensor(U8, &[2], &[1, 2]), right, tensor(U8, &[], &[3]), inputs[3].clone()];
    check(product(), &vector, &[tensor(I32, &[2], &[765, -1])]);
}

#[test]
fn a_convolution_pads_with_the_zero_point() {
    let pads = exprs([1]);
    let op = Conv {
        strides: vec![1],
        dilations: vec![1],
        pads_before: pads.clone(),
        pads_after: pads,
        groups: 2,
    };
    let inputs = [
        tensor(U8, &[1, 2, 2], &[11, 12, 13, 14]),
        tensor(I8, &[2, 1, 2], &[2, 3, 2, 3]),
        tensor(U8, &[], &[10]),
        tensor(I8, &[2], &[1, 2]),
    ];
    let convolve = one(|b, x| integer_conv(b, &op, [x[0], x[1]], [Some(x[2]), Some(x[3])]));
    check(convolve, &inputs, &[tensor(I32, &[1, 2, 3], &[2, 5, 2, 3, 4, 0])]);
}

#[test]
fn a_packed_block_gives_its_low_nibbles_first() {
    // The scale is 2 as an `f16`.
    let bytes: Vec<u8> = [0x00, 0x40].into_iter().chain((0..16).map(|n| 0xf0 | n)).collect();
    let bytes = [Tensor::from_slice(&[18], &bytes).unwrap()];
    let op =
        |length| DequantizePacked { format: PackedFormat::Q4_0, dims: exprs([length]), to: F32 };
    let expected: Vec<i32> = (0..16).map(|n| 2 * (n - 8)).chain([14; 16]).collect();
    check(apply(op(32)), &bytes, &[f32s(&[32], &expected)]);
    refused(apply(op(64)), &bytes, "number of bytes");
}

/// Bytes whose every `f16` is a small number.
fn block_bytes(count: usize) -> Tensor {
    let byte = |n: usize| (n * n / 7 + 31 * n) as u8 & if n % 2 == 1 { 0xb7 } else { 0xff };
    Tensor::from_vec(&[count], (0..count).map(byte).collect()).unwrap()
}

#[test]
fn block_weights_hold_what_their_format_decodes_to() {
    use PackedFormat::{Q4_0, Q4_1, Q4K, Q5_0, Q5_1, Q5K, Q6K, Q8_0};
    for format in [Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4K, Q5K, Q6K] {
        let (elements, size) = format.block_sizes();
        let (bytes, columns) = ([block_bytes(6 * size)], 2 * elements);
        let op = DequantizePacked { format, dims: exprs([3, columns as i64]), to: F32 };
        let expected = run(&apply(op), &bytes, 0).unwrap();
        let decoded = one(|b, x| format.blocks(b, x[0], 3, columns)?.decode(b));
        check_symbolic(decoded, &bytes, 0, &expected);
    }
    let non_linear = one(|b, x| PackedFormat::Iq4Nl.blocks(b, x[0], 1, 32)?.decode(b));
    refused(non_linear, &[block_bytes(18)], "iq4_nl");
}

#[test]
fn quantised_blocks_are_within_a_step_of_their_weights() {
    let mut weights: Vec<f64> = (0..128).map(|n| f64::from(n * n % 37 - 20) / 16.0).collect();
    weights[32..64].fill(0.0);
    for bits in [4, 6, 8] {
        let round_trip = one(|b, x| quantize_blocks(b, x[0], bits)?.decode(b));
        let found = run(&round_trip, &[f32s(&[2, 64], &weights)], 0).unwrap()[0].to_f64s();
        let step = 1.25 / f64::from(1 << (bits - 1));
        assert!(found.iter().zip(&weights).all(|(x, y)| (x - y).abs() <= step), "{found:?}");
        assert_eq!(found[32..64], [0.0; 32]);
    }
}
