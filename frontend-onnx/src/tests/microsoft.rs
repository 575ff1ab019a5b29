//! onnxruntime's own operators, on values that can be checked by hand.

use tensmith_ir::{Builder, NodeKind};

use super::*;

pub(super) fn own(op: &str, inputs: &str, outputs: &str) -> NodeProto {
    NodeProto { domain: "com.microsoft".to_owned(), ..node(op, inputs, outputs) }
}

#[track_caller]
pub(super) fn assert_gives(node: &NodeProto, inputs: &[Tensor], expected: &[&[f64]]) {
    let found: Vec<_> = evaluate(node, 21, inputs).unwrap().iter().map(Tensor::to_f64s).collect();
    let near = |(found, expected): (&Vec<f64>, &&[f64])| {
        found.len() == expected.len()
            && found.iter().zip(*expected).all(|(x, y)| (x - y).abs() < 1e-4)
    };
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(near), "{found:?}");
}

#[test]
fn a_skip_norm_also_gives_its_sum() {
    let inputs = [[1.0, 2.0], [-1.0, 4.0], [1.0, 10.0], [1.0, 1.0]].map(|x| floats(&[1, 2], &x));
    let [x, skip, scale, last] = inputs;
    let inputs = [x, skip, scale.reshaped(&[2]).unwrap(), last.reshaped(&[2]).unwrap()];
    let norm = |op| own(op, "x skip scale last", "y mean factor sum");
    // The fourth input is added before the one norm, and after the other.
    let simplified: [&[f64]; 4] = [&[0.2, 14.0], &[0.0], &[0.2], &[1.0, 7.0]];
    assert_gives(&norm("SkipSimplifiedLayerNormalization"), &inputs, &simplified);
    let centred: [&[f64]; 4] = [&[0.0, 11.0], &[3.0], &[1.0 / 3.0], &[0.0, 6.0]];
    assert_gives(&norm("SkipLayerNormalization"), &inputs, &centred);
}

#[test]
fn one_position_is_where_the_tokens_start() {
    let tables = [floats(&[3, 1], &[9.0, 1.0, 0.0]), floats(&[3, 1], &[9.0, 0.0, 1.0])];
    let inputs = |start| [[counting(&[1, 2, 2]), ints(&[start])], tables.clone()].concat();
    let rotary = own("RotaryEmbedding", "x positions cos sin", "y");
    assert_gives(&rotary, &inputs(1), &[&[0.0, 1.0, -3.0, 2.0]]);
    for start in [-1, 2] {
        assert_mentions(evaluate(&rotary, 21, &inputs(start)).unwrap_err(), &["out of range"]);
    }
}

/// One row of two blocks, whose codes are 9, 10, 9, 10 and so on.
fn quantized_row() -> [Tensor; 2] {
    [of(&[1, 2, 8], &[0xa9_u8; 16]), floats(&[2], &[1.0, 100.0])]
}

fn four_bits(inputs: &str, depth: i64) -> NodeProto {
    own("MatMulNBits", inputs, "y").with("K", depth).with("N", 1).with("block_size", 16)
}

#[test]
fn a_short_last_block_is_padded_and_each_block_may_have_its_own_zero() {
    let inputs = [&[floats(&[1, 17], &[1.0; 17])][..], &quantized_row()].concat();
    assert_gives(&four_bits("x codes scales", 17), &inputs, &[&[124.0]]);
    for zeros in [of(&[1], &[0xb9_u8]), floats(&[1, 2], &[9.0, 11.0])] {
        let inputs = [&inputs[..], &[zeros, floats(&[1], &[0.5])]].concat();
        assert_gives(&four_bits("x codes scales zeros _ bias", 17), &inputs, &[&[-191.5]]);
    }
    let error = evaluate(&four_bits("x codes scales", 17).with("bits", 8), 21, &inputs);
    assert_mentions(error.unwrap_err(), &["weights have 16 elements", "32"]);
}

#[test]
fn a_row_that_a_quantised_table_lacks_is_zeros() {
    let [codes, scales] = quantized_row();
    let inputs = [codes.reshaped(&[1, 16]).unwrap(), ints(&[-1, 1]), scales];
    let row = [[1.0, 2.0].repeat(8), [100.0, 200.0].repeat(8), vec![0.0; 32]].concat();
    let gather = own("GatherBlockQuantized", "codes ids scales", "y").with("block_size", 16);
    let model = graph("", [gather], "y").constant("codes", inputs[0].clone());
    let model = model.constant("scales", inputs[2].clone()).input("ids", DType::I64, "n").model();
    assert_eq!(model.run(&inputs[1..2]).unwrap()[0].to_f64s(), row);
}

fn grouped(inputs: &str) -> NodeProto {
    own("GroupQueryAttention", inputs, "y keys values").with("num_heads", 1).with("kv_num_heads", 1)
}

/// A step in which every key has the same score, so that each query gets the mean of the values
/// that it sees.
fn step(past: &[f32], new: &[f32], length: i32) -> Vec<Tensor> {
    let packed: Vec<f32> = new.iter().flat_map(|&value| [0.0, value, value]).collect();
    let (packed, past) =
        (floats(&[1, new.len(), 3], &packed), floats(&[1, 1, past.len(), 1], past));
    vec![packed, past.clone(), past, of(&[1], &[length - 1]), scalar(length)]
}

const STEP: &str = "qkv _ _ past_keys past_values last total";

#[test]
fn the_length_places_new_rows_and_not_the_shape_of_the_past() {
    let grown: &[f64] = &[2.0, 4.0, 9.0];
    assert_gives(&grouped(STEP), &step(&[2.0], &[4.0, 9.0], 3), &[&[3.0, 5.0], grown, grown]);
    let (buffer, used): (_, &[f64]) = ([2.0, 7.0, f32::NAN], &[2.0, 4.0, 0.0]);
    assert_gives(&grouped(STEP), &step(&buffer, &[4.0], 2), &[&[3.0], used, used]);
    let gap = evaluate(&grouped(STEP), 21, &step(&[2.0], &[4.0], 3));
    assert_mentions(gap.unwrap_err(), &["GroupQueryAttention", "out of range"]);
}

#[test]
fn a_window_counts_the_own_key_and_a_sink_takes_a_share() {
    let (inputs, all): (_, &[f64]) = (step(&[2.0], &[4.0, 10.0], 3), &[2.0, 4.0, 10.0]);
    let window = grouped(STEP).with("local_window_size", 2);
    assert_gives(&window, &inputs, &[&[3.0, 7.0], all, all]);
    assert_gives(&grouped(STEP).with("smooth_softmax", 1), &inputs, &[&[2.0, 4.0], all, all]);
}

#[test]
fn a_sliding_cache_makes_way_when_it_is_full_and_grows_while_it_is_short() {
    let sliding = grouped(STEP).with("local_window_size", 2).with("sliding_window_cache", 1);
    let kept: &[f64] = &[3.0, 5.0, 0.0];
    assert_gives(&sliding, &step(&[1.0, 2.0, 3.0], &[5.0], 4), &[&[4.0], kept, kept]);
    let grown: &[f64] = &[1.0, 3.0, 5.0];
    assert_gives(&sliding, &step(&[], &[1.0, 3.0, 5.0], 3), &[&[1.0, 2.0, 4.0], grown, grown]);
}

#[test]
fn what_is_not_implemented_is_refused_by_name() {
    let inputs = step(&[2.0], &[4.0], 2);
    let refusal = |node, inputs: &[Tensor]| evaluate(&node, 21, inputs).unwrap_err();
    let quantized = grouped(STEP).with("k_quant_type", "PER_TENSOR");
    assert_mentions(refusal(quantized, &inputs), &["k_quant_type", "cache of floats"]);
    let padded = grouped(&format!("{STEP} _ _ _ _ _ _ _ _ _ lengths"));
    let more = [&inputs[..], &[of(&[1], &[1_i32])]].concat();
    assert_mentions(refusal(padded, &more), &["query_seqlens"]);
    let groups = of(&[32], &[1_i32; 32]);
    let inputs = [&[counting(&[1, 32])][..], &quantized_row(), &[groups]].concat();
    assert_mentions(refusal(four_bits("x codes scales _ groups", 32), &inputs), &["g_idx"]);
}

#[test]
fn a_query_whose_keys_are_all_masked_sees_them_all() {
    let attention = own("MultiHeadAttention", "q k v _ mask", "y").with("num_heads", 1);
    let operands = [floats(&[1, 1, 1], &[0.0]), counting(&[1, 3, 1]), counting(&[1, 3, 1])];
    let masks = [of(&[1, 3], &[0_i32, 1, 1]), of(&[1], &[2_i32]), of(&[1], &[0_i32])];
    for (mask, mean) in masks.into_iter().zip([1.5, 0.5, 1.0]) {
        assert_gives(&attention, &[&operands[..], &[mask]].concat(), &[&[mean]]);
    }
}

#[test]
fn a_merged_decoder_folds_to_the_branch_that_its_caller_chooses() {
    let cached = graph("", [node("Concat", "past new", "joined").with("axis", 0)], "joined");
    let first = graph("", [node("Identity", "new", "alone")], "alone");
    let choice = node("If", "use_cache_branch", "present").with("then_branch", cached);
    let merged = graph("", [choice.with("else_branch", first)], "present")
        .input("past", DType::F32, "p")
        .input("new", DType::F32, "s")
        .input("use_cache_branch", DType::Bool, "1");
    let function = merged.model().import().unwrap();
    let mut b = Builder::new("caller");
    let mut input = |n: usize| {
        let input = &function.inputs()[n];
        b.input(input.name(), function.ty(input.value()).clone()).unwrap()
    };
    let arguments = [input(0), input(1), b.constant(of(&[1], &[true])).unwrap()];
    let present = b.call(&function, &arguments).unwrap()[0];
    assert_eq!(b.ty(present).to_string(), "f32[p + s]");
    let caller = b.finish([("present".to_owned(), present)]).unwrap();
    let nodes = caller.body().nodes();
    assert!(nodes.iter().all(|node| !matches!(node.kind(), NodeKind::If(_))));
    assert!(nodes.iter().any(|node| node.op::<tensmith_ops::Concat>().is_some()));
}
