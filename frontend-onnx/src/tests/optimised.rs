//! What onnxruntime's optimisers and quantisers write, and the retired operators, on values that can
//! be checked by hand.

use super::microsoft::{assert_gives, own};
use super::*;

/// Every score is 0, so each query gets the mean of the tokens that it sees.
fn attention(more: &str, outputs: &str, rest: &[Tensor]) -> (NodeProto, Vec<Tensor>) {
    let (x, weights) = (floats(&[1, 3, 1], &[1.0, 2.0, 6.0]), floats(&[1, 3], &[0.0, 2.0, 1.0]));
    let node = own("Attention", &format!("x w {more}"), outputs).with("num_heads", 1);
    (node, [&[x, weights], rest].concat())
}

#[test]
fn a_mask_is_ends_or_ends_and_starts_or_a_flag_for_each_key() {
    let masks = [of(&[1], &[2_i32]), of(&[2], &[3_i32, 1]), of(&[1, 3], &[1_i32, 0, 1])];
    for (mask, mean) in masks.into_iter().zip([1.5, 4.0, 3.5]) {
        let (node, inputs) = attention("_ mask", "y", &[mask]);
        assert_gives(&node, &inputs, &[&[mean; 3]]);
    }
    let (node, inputs) = attention("_ mask", "y", &[of(&[3], &[1_i32; 3])]);
    assert_mentions(evaluate(&node, 21, &inputs).unwrap_err(), &["3 lengths", "batch of 1"]);
}

#[test]
fn the_present_is_the_past_with_the_new_keys_and_values() {
    let (node, inputs) =
        attention("_ _ past", "y present", &[floats(&[2, 1, 1, 1, 1], &[0.0, 3.0])]);
    let present = [0.0, 2.0, 4.0, 12.0, 3.0, 1.0, 2.0, 6.0];
    assert_gives(&node.with("unidirectional", 1), &inputs, &[&[2.0, 2.0, 3.0], &present]);
}

#[test]
fn a_query_in_the_padding_sees_later_keys_only_under_the_least_penalty() {
    let (node, inputs) = attention("_ mask", "y", &[of(&[1, 3], &[0_i32, 1, 1])]);
    let causal = node.with("unidirectional", 1);
    assert_gives(&causal, &inputs, &[&[1.0, 2.0, 4.0]]);
    assert_gives(&causal.with("mask_filter_value", f32::MIN), &inputs, &[&[3.0, 2.0, 4.0]]);
}

#[test]
fn embeddings_are_summed_and_normed_and_the_mask_is_counted() {
    let node = own("EmbedLayerNormalization", "ids _ words places _ scale shift mask", "y n sum");
    let inputs = |id: i32| {
        let tables = [floats(&[2, 2], &[0.0, 2.0, 8.0, 0.0]), counting(&[3, 2])];
        let vectors = [floats(&[2], &[1.0, 2.0]), floats(&[2], &[0.0, 10.0])];
        [&[of(&[1, 2], &[id, 0])][..], &tables, &vectors, &[of(&[1, 2], &[1_i32, 0])]].concat()
    };
    assert_gives(&node, &inputs(1), &[&[1.0, 8.0, -1.0, 12.0], &[1.0], &[8.0, 1.0, 2.0, 5.0]]);
    for id in [-1, 2] {
        assert_mentions(evaluate(&node, 21, &inputs(id)).unwrap_err(), &["out of range"]);
    }
}

fn bytes(shape: &[usize], codes: &[u8], scale: f32, zero: u8) -> Vec<Tensor> {
    vec![of(shape, codes), scalar(scale), scalar(zero)]
}

#[test]
fn sums_of_codes_round_and_saturate() {
    let operands = [bytes(&[3], &[10, 13, 255], 0.5, 10), bytes(&[], &[4], 1.0, 2)].concat();
    let inputs = [operands, vec![scalar(0.4_f32), scalar(1_u8)]].concat();
    assert_gives(&own("QLinearAdd", "a s z b t y u x", "c"), &inputs, &[&[6.0, 10.0, 255.0]]);
}

#[test]
fn a_pool_of_codes_that_counts_padding_counts_its_whole_window() {
    let inputs = [bytes(&[1, 4, 1], &[90; 4], 1.0, 0), vec![scalar(1_f32), scalar(0_u8)]].concat();
    let pool = own("QLinearAveragePool", "x s z t w", "y").with("channels_last", 1);
    let pool = pool.with("kernel_shape", vec![3]).with("strides", vec![2]).with("ceil_mode", 1);
    assert_gives(&pool, &inputs, &[&[90.0, 90.0]]);
    assert_gives(&pool.with("count_include_pad", 1), &inputs, &[&[90.0, 60.0]]);
}

#[test]
fn a_softmax_of_codes_has_a_whole_number_of_steps() {
    let result = vec![scalar(1.0_f32 / 40.9), scalar(3_u8)];
    let inputs = [bytes(&[2, 2], &[7, 7, 255, 0], 0.1, 0), result].concat();
    let softmax = own("QLinearSoftmax", "x s z t w", "y").with("opset", 13);
    assert_gives(&softmax, &inputs, &[&[23.0, 23.0, 43.0, 3.0]]);
}

#[test]
fn the_addend_of_a_product_of_codes_is_scaled_with_it() {
    let weights = [of(&[2, 2], &[1_i8, 1, 0, -1]), floats(&[2], &[1.0, 4.0]), of(&[2], &[0_i8; 2])];
    let inputs = [&bytes(&[1, 2], &[3, 5], 2.0, 1)[..], &weights, &[of(&[2], &[10_i32, 20])]];
    let gemm = own("QGemm", "a s z b t w c", "y").with("alpha", 0.5).with("transB", 1);
    assert_gives(&gemm, &inputs.concat(), &[&[16.0, 64.0]]);
}

#[test]
fn a_fused_bias_may_have_dims_of_one_before_its_own() {
    let product = own("MatMulIntegerToFloat", "a b s t _ _ bias", "y");
    let inputs = |shape: &[usize]| {
        let (left, right) = (of(&[1, 1], &[3_u8]), of(&[1, 2], &[1_i8, -1]));
        [left, right, scalar(2_f32), scalar(1_f32), floats(shape, &[10.0, 20.0])]
    };
    assert_gives(&product, &inputs(&[1, 1, 2]), &[&[16.0, 14.0]]);
    assert_mentions(evaluate(&product, 21, &inputs(&[2, 1])).unwrap_err(), &["dim of 2"]);
}

#[test]
fn four_bit_floats_have_their_first_code_in_the_high_bits() {
    let inputs =
        [floats(&[1, 3], &[1.0, 10.0, 100.0]), of(&[2], &[0x35_u8, 0xf0]), floats(&[1], &[2.0])];
    let product = own("MatMulBnb4", "x codes scales", "y").with("K", 3).with("N", 1);
    let product = product.with("block_size", 16);
    assert_gives(&product.clone().with("quant_type", 0), &inputs, &[&[-38.0]]);
    assert_gives(&product.with("quant_type", 1), &inputs, &[&[195.514_696]]);
}

#[test]
fn a_fused_convolution_adds_before_it_activates() {
    let inputs = [
        floats(&[1, 1, 2], &[-1.0, 2.0]),
        floats(&[1, 1, 1], &[3.0]),
        floats(&[1, 1, 2], &[1.0; 2]),
    ];
    let conv = |activation| own("FusedConv", "x w _ z", "y").with("activation", activation);
    assert_gives(&conv("Relu"), &inputs, &[&[0.0, 7.0]]);
    assert_mentions(evaluate(&conv("Clip"), 21, &inputs).unwrap_err(), &["two parameters"]);
    assert_mentions(evaluate(&conv("Bend"), 21, &inputs).unwrap_err(), &["no activation \"Bend\""]);
}

#[test]
fn retired_operators_keep_their_meanings() {
    let image = [counting(&[1, 1, 3, 3])];
    let crop = node("Crop", "x", "y").with("border", vec![1, 0, 0, 2]);
    assert_gives(&crop, &image, &[&[1.0, 2.0]]);
    assert_gives(&crop.clone().with("scale", vec![2, 1]), &image, &[&[1.0, 4.0]]);
    let beyond = evaluate(&crop.with("scale", vec![2, 3]), 7, &image);
    assert_mentions(beyond.unwrap_err(), &["do not fit in a dim of 3"]);
    let affine = node("Affine", "x", "y").with("alpha", 2.0).with("beta", 1.0);
    assert_gives(&affine, &[counting(&[2])], &[&[1.0, 3.0]]);
    let centred = node("MeanVarianceNormalization", "x", "y").with("normalize_variance", 0);
    let found = evaluate(&centred, 7, &[counting(&[2, 1, 1, 1])]).unwrap();
    assert_eq!(found[0].to_f64s(), [-0.5, 0.5]);
}

#[test]
fn the_own_domain_need_not_be_listed() {
    let mut model = graph("", [own("Gelu", "x", "y")], "y").input("x", DType::F32, "1").model();
    model.opset_import.truncate(1);
    assert_eq!(model.run(&[floats(&[1], &[9.0])]).unwrap(), [floats(&[1], &[9.0])]);
}

#[test]
fn a_file_that_was_laid_out_for_one_cpu_is_refused_with_the_level_to_use() {
    let domain = "com.microsoft.nchwc".to_owned();
    let reorder = NodeProto { domain, ..node("ReorderInput", "x", "y") };
    let model = graph("", [reorder], "y").input("x", DType::F32, "1,8,2,2").model();
    assert_mentions(model.refusal(), &["ORT_ENABLE_ALL", "original", "ORT_ENABLE_EXTENDED"]);
}
