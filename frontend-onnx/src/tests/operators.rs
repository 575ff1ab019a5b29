use super::*;

/// The first output of `node` at `opset`.
#[track_caller]
fn first(node: NodeProto, opset: i64, inputs: &[Tensor]) -> Tensor {
    evaluate(&node, opset, inputs).unwrap().remove(0)
}

#[track_caller]
fn assert_close(actual: &Tensor, expected: &[f64]) {
    let actual = actual.to_f64s();
    let is_close = |(a, e): (&f64, &f64)| a == e || (a - e).abs() <= 1e-5 * e.abs();
    assert!(
        actual.len() == expected.len() && actual.iter().zip(expected).all(is_close),
        "{actual:?}"
    );
}

#[test]
fn a_convolutional_block_keeps_its_operators_names() {
    let nodes = [
        node("Conv", "x w bias", "c").with("pads", vec![1; 4]).with("strides", vec![2, 2]),
        node("Relu", "c", "r"),
        node("MaxPool", "r", "p").with("kernel_shape", vec![2, 2]),
        node("GlobalAveragePool", "p", "g"),
        node("Flatten", "g", "f"),
        node("Gemm", "f dense bias", "y").with("transB", 1),
    ];
    let model = graph("", nodes, "y")
        .input("x", DType::F32, "batch,1,8,8")
        .constant("w", counting(&[2, 1, 3, 3]))
        .constant("bias", counting(&[2]))
        .constant("dense", counting(&[2, 2]));
    insta::assert_snapshot!(model.model().import().unwrap());
}

#[test]
fn softmax_covers_all_later_axes_before_opset_13() {
    let zeros = [Tensor::zeros(DType::F32, &[1, 2, 4]).unwrap()];
    assert_close(&first(node("Softmax", "x", "y"), 11, &zeros), &[0.125; 8]);
    assert_close(&first(node("Softmax", "x", "y").with("axis", 1), 13, &zeros), &[0.5; 8]);
    let hard = first(node("Hardmax", "x", "y"), 11, &[counting(&[1, 2, 2])]);
    assert_close(&hard, &[0.0, 0.0, 0.0, 1.0]);
}

#[test]
fn integer_division_truncates_and_mod_follows_its_attribute() {
    let inputs = [ints(&[13, -13, 13, -13]), ints(&[5, 5, -5, -5])];
    assert_eq!(first(node("Div", "a b", "y"), 21, &inputs), ints(&[2, -2, -2, 2]));
    assert_eq!(first(node("Mod", "a b", "y"), 21, &inputs), ints(&[3, 2, -2, -3]));
    assert_eq!(first(node("Mod", "a b", "y").with("fmod", 1), 21, &inputs), ints(&[3, -3, 3, -3]));
    assert!(evaluate(&node("Div", "a b", "y"), 21, &[ints(&[1]), ints(&[0])]).is_err());
}

#[test]
fn operands_are_never_promoted_except_by_pow() {
    let mixed = [floats(&[2], &[-2.0, 3.0]), ints(&[3])];
    assert_mentions(evaluate(&node("Add", "a b", "y"), 21, &mixed).unwrap_err(), &["f32", "i64"]);
    assert_close(&first(node("Pow", "a b", "y"), 21, &mixed), &[-8.0, 27.0]);
    assert_eq!(first(node("Pow", "a b", "y"), 21, &[ints(&[9]), scalar(0.5_f32)]), ints(&[3]));
}

#[test]
fn a_bound_that_clip_leaves_out_is_the_largest_finite_number() {
    let x = floats(&[3], &[f32::NEG_INFINITY, -1.0, f32::INFINITY]);
    let low_only = first(node("Clip", "x low", "y"), 13, &[x.clone(), scalar(0_f32)]);
    assert_eq!(low_only, floats(&[3], &[0.0, 0.0, f32::MAX]));
    assert_eq!(first(node("Clip", "x", "y"), 13, &[x]), floats(&[3], &[f32::MIN, -1.0, f32::MAX]));
}

#[test]
fn old_opsets_keep_their_attributes() {
    let x = counting(&[2, 2]);
    let add = node("Add", "a b", "y").with("broadcast", 1).with("axis", 0);
    assert_close(&first(add, 6, &[x.clone(), counting(&[2])]), &[0.0, 1.0, 3.0, 4.0]);
    let x = [x];
    assert_close(&first(node("Clip", "x", "y").with("max", 1_f32), 7, &x), &[0.0, 1.0, 1.0, 1.0]);
    let slice = node("Slice", "x", "y").with("starts", vec![1]).with("ends", vec![9]);
    assert_close(&first(slice, 9, &x), &[2.0, 3.0]);
    let pad = node("Pad", "x", "y").with("pads", vec![0, 1, -1, 0]).with("value", 7_f32);
    assert_close(&first(pad, 10, &x), &[7.0, 0.0, 1.0]);
    assert_close(&first(node("ReduceSum", "x", "y").with("axes", vec![1]), 12, &x), &[1.0, 5.0]);
    assert!(evaluate(&node("ReduceSum", "x", "y").with("axes", vec![1]), 13, &x).is_err());
}

#[test]
fn a_backward_slice_clamps_its_start_into_the_tensor() {
    let slice = |start, end| {
        let inputs = [ints(&[1, 2, 3]), ints(&[start]), ints(&[end]), ints(&[-1])];
        first(node("Slice", "x start end _ step", "y"), 21, &inputs)
    };
    assert_eq!(slice(40, i64::MIN), ints(&[3, 2, 1]));
    assert_eq!(slice(1, 40), ints(&[]));
    assert_eq!(slice(-40, -50), ints(&[1]));
}

#[test]
fn a_reduction_over_no_axes_may_still_map() {
    let inputs = [floats(&[2], &[-3.0, 4.0]), ints(&[])];
    let reduce = node("ReduceSumSquare", "x axes", "y");
    assert_close(&first(reduce.clone(), 21, &inputs), &[25.0]);
    assert_close(&first(reduce.with("noop_with_empty_axes", 1), 21, &inputs), &[9.0, 16.0]);
}

#[test]
fn casts_to_8_bit_floats_saturate_unless_told_not_to() {
    let x = [floats(&[3], &[1e6, f32::NEG_INFINITY, 3.0])];
    let cast = |to: i64| node("Cast", "x", "y").with("to", to);
    assert_close(&first(cast(19), 24, &x), &[57344.0, -57344.0, 3.0]);
    let unbounded = first(cast(19).with("saturate", 0), 24, &x);
    assert_close(&unbounded, &[f64::INFINITY, f64::NEG_INFINITY, 3.0]);
    let x = [floats(&[3], &[2.5, 3.0, 4.0])];
    for (mode, expected) in
        [("up", [4.0; 3]), ("down", [2.0, 2.0, 4.0]), ("nearest", [2.0, 4.0, 4.0])]
    {
        assert_close(&first(cast(24).with("round_mode", mode), 24, &x), &expected);
    }
}

#[test]
fn a_float_too_large_for_a_narrow_integer_gives_zero() {
    let x = [floats(&[4], &[-9.0, -8.5, 7.4, 23.0])];
    assert_close(&first(node("Cast", "x", "y").with("to", 22), 21, &x), &[0.0, -8.0, 7.0, 0.0]);
}

#[test]
fn log_softmax_keeps_a_tiny_loss() {
    let x = [floats(&[2, 2], &[0.0, -18.0, 3.0, 3.0])];
    let expected = [-1.522_998e-8, -18.0, -2_f64.ln(), -2_f64.ln()];
    assert_close(&first(node("LogSoftmax", "x", "y"), 21, &x), &expected);
}

#[test]
fn running_sums_take_their_axis_from_data() {
    let inputs = [counting(&[2, 3]), scalar(-1_i64)];
    let sums = first(node("CumSum", "x axis", "y").with("reverse", 1), 21, &inputs);
    assert_close(&sums, &[3.0, 3.0, 2.0, 12.0, 9.0, 5.0]);
    let x = [floats(&[5], &[f32::NEG_INFINITY, -900.0, -900.0, 900.0, f32::INFINITY])];
    let expected = [f64::NEG_INFINITY, -900.0, 2_f64.ln() - 900.0, 900.0, f64::INFINITY];
    assert_close(&first(node("LogCumSumExp", "x", "y"), 29, &x), &expected);
}

#[test]
fn a_scattered_mean_counts_the_old_value_and_rounds_down() {
    let inputs = [ints(&[1, 5]), ints(&[0, -2]), ints(&[-2, -3])];
    let scatter = node("ScatterElements", "x at new", "y").with("reduction", "mean");
    assert_eq!(first(scatter, 29, &inputs), ints(&[-2, 5]));
}

#[test]
fn a_cache_is_overrun_only_if_it_is_circular() {
    let inputs = [counting(&[1, 3, 1]), floats(&[1, 2, 1], &[8.0, 9.0]), ints(&[2])];
    let write = node("TensorScatter", "cache new at", "y");
    assert!(evaluate(&write, 24, &inputs).is_err());
    assert_close(&first(write.with("mode", "circular"), 24, &inputs), &[9.0, 1.0, 8.0]);
}

#[test]
fn automatic_padding_puts_the_odd_element_on_the_named_side() {
    let inputs = [floats(&[1, 1, 3], &[1.0, 2.0, 4.0]), floats(&[1, 1, 2], &[1.0, 1.0])];
    let conv = |mode| first(node("Conv", "x w", "y").with("auto_pad", mode), 21, &inputs);
    assert_close(&conv("SAME_UPPER"), &[3.0, 6.0, 4.0]);
    assert_close(&conv("SAME_LOWER"), &[1.0, 3.0, 6.0]);
    assert_close(&conv("VALID"), &[3.0, 6.0]);
    let spread =
        |mode| first(node("ConvTranspose", "x w", "y").with("auto_pad", mode), 21, &inputs);
    assert_close(&spread("SAME_UPPER"), &[1.0, 3.0, 6.0]);
    assert_close(&spread("SAME_LOWER"), &[3.0, 6.0, 4.0]);
}

#[test]
fn an_average_counts_padding_but_not_overhang() {
    let pool = node("AveragePool", "x", "y")
        .with("kernel_shape", vec![3])
        .with("strides", vec![2])
        .with("pads", vec![1, 0])
        .with("ceil_mode", 1);
    let x = [floats(&[1, 1, 3], &[2.0, 4.0, 8.0])];
    assert_close(&first(pool.clone(), 21, &x), &[3.0, 6.0]);
    assert_close(&first(pool.with("count_include_pad", 1), 21, &x), &[2.0, 6.0]);
}

#[test]
fn unpooling_takes_the_indices_that_pooling_gives() {
    let window = |node: NodeProto| node.with("kernel_shape", vec![2]).with("strides", vec![2]);
    let x = floats(&[1, 2, 2], &[5.0, 1.0, 2.0, 6.0]);
    let pooled = evaluate(&window(node("MaxPool", "x", "y at")), 21, &[x]).unwrap();
    assert_eq!(pooled[1], of(&[1, 2, 1], &[0_i64, 3]));
    assert_close(
        &first(window(node("MaxUnpool", "y at", "x")), 21, &pooled),
        &[5.0, 0.0, 0.0, 6.0],
    );
}

#[test]
fn gemm_ignores_its_addend_when_beta_is_zero() {
    let inputs = [counting(&[1, 2]), counting(&[2, 1]), scalar(f32::NAN)];
    let gemm = node("Gemm", "a b c", "y").with("alpha", 3_f32).with("beta", 0_f32);
    assert_close(&first(gemm, 21, &inputs), &[3.0]);
}

#[test]
fn packed_codes_cross_word_boundaries() {
    let codes = of(&[2, 3], &[1_u8, 2, 3, 31, 0, 16]);
    let packed = first(node("Pack", "x", "y").with("bits", 5), 29, std::slice::from_ref(&codes));
    assert_eq!(packed, of(&[2, 2], &[65_u8, 12, 31, 64]));
    let unpack = node("Unpack", "x count", "y").with("bits", 5);
    assert_eq!(first(unpack, 29, &[packed, scalar(3_i64)]), codes);
}

#[test]
fn the_ranks_tell_how_many_axes_a_scatter_indexes() {
    let scatter = graph("", [node("ScatterND", "x at new", "y")], "y");
    let scatter = scatter.input("x", DType::F32, "2,2").input("at", DType::I64, "n,depth");
    let model = scatter.input("new", DType::F32, "n,2").model();
    let run = |at: Tensor| model.run(&[counting(&[2, 2]), at, floats(&[1, 2], &[7.0, 8.0])]);
    assert_eq!(run(of(&[1, 1], &[1_i64])).unwrap(), [floats(&[2, 2], &[0.0, 1.0, 7.0, 8.0])]);
    assert_mentions(run(of(&[1, 2], &[1_i64, 0])).unwrap_err(), &["last dim"]);
}

#[test]
fn instance_norm_takes_a_dynamic_number_of_channels_that_is_zero() {
    let norm = graph("", [node("InstanceNormalization", "x scale scale", "y")], "y");
    let norm = norm.constant("scale", counting(&[0])).input("x", DType::F32, "2,n,3").model();
    let empty = counting(&[2, 0, 3]);
    assert_eq!(norm.run(std::slice::from_ref(&empty)).unwrap(), [empty]);
}

#[test]
fn a_cast_to_four_bits_rounds_to_nearest_even() {
    const INT4: i64 = 22;
    let x = floats(&[5], &[0.7, -0.7, 2.5, 3.5, -7.6]);
    let codes = first(node("Cast", "x", "y").with("to", INT4), 21, &[x]);
    assert_eq!(codes.to_f64s(), [1.0, -1.0, 2.0, 4.0, -8.0]);
}

#[test]
fn hardmax_takes_an_empty_axis() {
    let hardmax = |x: Tensor| first(node("Hardmax", "x", "y"), 21, &[x]);
    assert_eq!(hardmax(counting(&[2, 0])), counting(&[2, 0]));
    assert_eq!(hardmax(counting(&[1, 2])), floats(&[1, 2], &[0.0, 1.0]));
}
