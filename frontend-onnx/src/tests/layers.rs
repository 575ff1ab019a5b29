//! What ONNX adds to the larger operators: defaults, orders and the changes between opsets.

use super::*;

#[track_caller]
fn outputs(node: NodeProto, opset: i64, inputs: &[Tensor]) -> Vec<Vec<f64>> {
    evaluate(&node, opset, inputs).unwrap().iter().map(Tensor::to_f64s).collect()
}

#[test]
fn resize_has_other_coordinates_before_opset_11() {
    let inputs = [counting(&[2]), floats(&[1], &[2.0])];
    let linear = |inputs| node("Resize", inputs, "y").with("mode", "linear");
    assert_eq!(outputs(linear("x scales"), 10, &inputs), [[0.0, 0.5, 1.0, 1.0]]);
    assert_eq!(outputs(linear("x _ scales"), 13, &inputs), [[0.0, 0.25, 0.75, 1.0]]);
    let negative = [counting(&[2]), floats(&[1], &[-0.1])];
    assert_mentions(evaluate(&linear("x scales"), 10, &negative).unwrap_err(), &["positive"]);
}

#[test]
fn a_scale_reaches_the_sizes_that_its_decimal_does() {
    let inputs = [counting(&[10]), floats(&[1], &[0.7])];
    assert_eq!(outputs(node("Resize", "x _ scales", "y"), 19, &inputs)[0].len(), 7);
}

#[test]
fn an_aspect_ratio_is_kept_inside_or_around_the_sizes() {
    let shape = |policy: &'static str| {
        let resize = node("Resize", "x _ _ sizes", "y").with("keep_aspect_ratio_policy", policy);
        evaluate(&resize, 19, &[counting(&[2, 4]), ints(&[6, 6])]).unwrap()[0].shape().to_vec()
    };
    assert_eq!([shape("not_larger"), shape("not_smaller")], [[3, 6], [6, 12]]);
}

#[test]
fn one_scale_needs_no_axis_and_gives_bytes() {
    let inputs = [floats(&[3], &[-1.0, 5.0, 999.0]), scalar(2.0_f32)];
    let codes = evaluate(&node("QuantizeLinear", "x scale", "y"), 13, &inputs).unwrap();
    assert_eq!(codes, [of(&[3], &[0_u8, 2, 255])]);
}

#[test]
fn a_format_with_a_codebook_is_refused_by_name() {
    let decode = node("DequantizePacked", "x", "y").with("format", "gguf:iq2_xs");
    let error = evaluate(&decode.with("shape", vec![256]), 29, &[of(&[74], &[0_u8; 74])]);
    assert_mentions(error.unwrap_err(), &["gguf:iq2_xs", "q4_0"]);
}

#[test]
fn an_lstm_orders_its_gates_input_output_forget() {
    let mut lstm = node("LSTM", "x w r _ lengths _ c", "_ h memory");
    lstm.attribute.push(AttributeProto {
        name: "activations".to_owned(),
        kind: kind::STRINGS,
        strings: vec!["Relu".into(); 3],
        ..AttributeProto::default()
    });
    let model = graph("", [lstm], "h memory")
        .constant("x", floats(&[1, 2, 1], &[1.0; 2]))
        .constant("w", floats(&[1, 4, 1], &[2.0, 3.0, 5.0, 7.0]))
        .constant("r", counting(&[1, 4, 1]))
        .constant("lengths", of(&[2], &[1_i32, 0]))
        .constant("c", floats(&[1, 2, 1], &[10.0; 2]));
    let expected = [floats(&[1, 2, 1], &[192.0, 0.0]), floats(&[1, 2, 1], &[64.0, 0.0])];
    assert_eq!(model.model().run(&[]).unwrap(), expected);
}

#[test]
fn a_short_attention_mask_hides_the_other_keys_since_opset_24() {
    let (keys, values) = (counting(&[1, 1, 2, 1]), floats(&[1, 1, 2, 1], &[2.0, 4.0]));
    let inputs = [counting(&[1, 1, 1, 1]), keys, values, of(&[1, 1], &[true])];
    assert_eq!(outputs(node("Attention", "q k v mask", "y"), 23, &inputs), [[3.0]]);
    assert_eq!(outputs(node("Attention", "q k v mask", "y"), 24, &inputs), [[2.0]]);
    let wide = node("Attention", "q k v", "y").with("left_window_size", i64::MAX);
    assert_eq!(outputs(wide, 25, &inputs[..3]), [[3.0]]);
}

#[test]
fn the_axis_of_a_transform_may_arrive_at_run_time() {
    let real = |axis: i64| {
        let parts =
            outputs(node("DFT", "x _ axis", "y"), 20, &[counting(&[2, 2, 1]), scalar(axis)]);
        parts[0].iter().copied().step_by(2).collect::<Vec<_>>()
    };
    assert_eq!([real(0), real(-2)], [[2.0, 4.0, -2.0, -2.0], [1.0, -1.0, 5.0, -1.0]]);
}

#[test]
fn dropout_does_nothing_unless_training() {
    let dropout = || node("Dropout", "x ratio training", "y mask");
    let inputs = |training: bool| [counting(&[2]), scalar(1.0_f32), scalar(training)];
    assert_eq!(outputs(dropout(), 13, &inputs(false)), [[0.0, 1.0], [1.0, 1.0]]);
    assert_eq!(outputs(dropout(), 13, &inputs(true)), [[0.0, 0.0], [0.0, 0.0]]);
}
