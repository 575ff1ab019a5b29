//! Files that depart from the standard's letter. The expected values are onnxruntime's.

use DType::{F16, F32};

use super::*;

fn halves(values: &[f64]) -> Tensor {
    Tensor::from_bits(F16, &[values.len()], values.iter().map(|&value| F16.encode(value))).unwrap()
}

#[test]
fn halves_stay_wide_between_operators_until_they_are_cast() {
    let nodes = [
        node("Mul", "x x", "squares"),
        node("Concat", "squares x", "moved").with("axis", 0),
        node("Sqrt", "moved", "roots"),
        node("Cast", "squares", "single").with("to", 1),
        node("Cast", "single", "rounded").with("to", 10),
        node("Sqrt", "rounded", "lost"),
    ];
    let model = graph("", nodes, "roots single lost squares").input("x", F16, "1").model();
    let infinite = halves(&[f64::INFINITY]);
    let expected = [halves(&[400.0, 20.0]), floats(&[1], &[160_000.0]), infinite.clone(), infinite];
    assert_eq!(model.run(&[halves(&[400.0])]).unwrap(), expected);
}

#[test]
fn halves_that_are_only_moved_are_not_widened() {
    let model = graph("", [node("Concat", "past new", "y").with("axis", 0)], "y");
    let function = model.input("past", F16, "n").input("new", F16, "1").model().import().unwrap();
    assert_eq!(function.body().nodes().len(), 1);
}

#[test]
fn the_last_opset_and_the_last_initializer_count() {
    let model = graph("", [node("Softmax", "x", "y").with("axis", 0)], "y");
    let mut model =
        model.constant("x", counting(&[2])).constant("x", floats(&[1, 2], &[3.0; 2])).at_opset(11);
    model.opset_import.push(OperatorSetId { domain: "ai.onnx".to_owned(), version: 13 });
    assert_eq!(model.run(&[]).unwrap(), [floats(&[1, 2], &[1.0; 2])]);
    model.opset_import.reverse();
    assert_eq!(model.run(&[]).unwrap(), [floats(&[1, 2], &[0.5; 2])]);
}

#[test]
fn names_need_not_be_utf8() {
    let nodes = [node("Neg", "x", "~"), node("Abs", "x", "|"), node("Sub", "~ |", "y")];
    let mut bytes = graph("", nodes, "y").input("x", F32, "").model().encode_to_vec();
    for byte in bytes.iter_mut().filter(|byte| b"~|".contains(byte)) {
        *byte += 0x80;
    }
    let function = import_bytes(bytes, &Options::default()).unwrap();
    let results = interpret(&function, &[scalar(2_f32).into()]).unwrap();
    assert_eq!(results, [scalar(-4_f32).into()]);
}

#[test]
fn lists_of_axes_may_repeat_or_be_empty() {
    let x = counting(&[1, 2, 1]);
    let sum = node("ReduceSum", "x axes", "y").with("keepdims", 0);
    let constant = |node: &NodeProto, axes: &[i64]| {
        let model = graph("", [node.clone()], "y").constant("x", x.clone());
        model.constant("axes", ints(axes)).model().run(&[]).unwrap().remove(0)
    };
    assert_eq!(constant(&sum, &[1, -2]), floats(&[1, 1], &[1.0]));
    assert_eq!(constant(&node("Squeeze", "x axes", "y"), &[2, -1]), counting(&[1, 2]));
    assert_eq!(constant(&node("Squeeze", "x axes", "y"), &[]), counting(&[2]));
}

#[test]
fn a_backward_slice_to_the_largest_integer_reaches_the_start() {
    let slice = node("Slice", "x starts ends axes steps", "y");
    for end in [i64::MAX, i32::MAX.into()] {
        let inputs = [ints(&[1, 2, 3]), ints(&[-1]), ints(&[end]), ints(&[0]), ints(&[-1])];
        assert_eq!(evaluate(&slice, 13, &inputs).unwrap(), [ints(&[3, 2, 1])]);
    }
}

#[test]
fn a_pool_prefers_automatic_padding_to_its_pads() {
    let pool = |mode| {
        let pool = node("MaxPool", "x", "y").with("kernel_shape", vec![2]).with("pads", vec![1, 0]);
        evaluate(&pool.with("auto_pad", mode), 13, &[counting(&[1, 1, 3])]).unwrap().remove(0)
    };
    assert_eq!(pool("SAME_UPPER"), floats(&[1, 1, 3], &[1.0, 2.0, 2.0]));
    assert_eq!(pool("VALID"), floats(&[1, 1, 2], &[1.0, 2.0]));
}

#[test]
fn a_computed_zero_copies_a_dim_where_the_elements_then_fit() {
    let nodes = [
        node("Shape", "like", "rows"),
        node("Concat", "rows rest", "shape").with("axis", 0),
        node("Reshape", "x shape", "y"),
    ];
    let model = graph("", nodes, "y").input("x", F32, "a,b").input("like", F32, "n");
    let model = model.constant("rest", ints(&[-1])).model();
    let run = |like| model.run(&[counting(&[2, 3]), counting(&[like])]).unwrap().remove(0);
    assert_eq!([run(3), run(0)], [counting(&[3, 2]), counting(&[2, 3])]);
}

#[test]
fn the_computed_zero_of_an_empty_tensor_copies_unless_a_product_would_pay_for_it() {
    let model = |last| {
        let nodes = [
            node("Shape", "x", "steps").with("start", 1),
            node("Concat", "steps rest", "shape").with("axis", 0),
            node("Reshape", "x shape", "rows"),
            node("Transpose", "rows", "columns"),
            last,
        ];
        graph("", nodes, "y").input("x", F32, "n,steps").constant("rest", ints(&[-1])).model()
    };
    let empty = [counting(&[2, 0])];
    assert_eq!(model(node("Neg", "rows", "y")).run(&empty).unwrap(), empty);
    let product = model(node("MatMul", "rows columns", "y"));
    assert_eq!(output_types(&product), ["f32[steps, steps]"]);
    assert_mentions(product.run(&empty).unwrap_err(), &["Reshape \"rows\"", "allowzero"]);
}

#[test]
fn a_split_into_single_rows_heeds_keepdims() {
    let nodes = [
        node("SplitToSequence", "x one", "rows").with("keepdims", 0),
        node("SequenceAt", "rows one", "y"),
    ];
    for dims in ["2,2", "n,2"] {
        let model =
            graph("", nodes.clone(), "y").input("x", F32, dims).constant("one", scalar(1_i64));
        assert_eq!(model.model().run(&[counting(&[2, 2])]).unwrap(), [floats(&[2], &[2.0, 3.0])]);
    }
}

#[test]
fn so_does_a_split_whose_one_piece_is_a_single_row() {
    let split = node("SplitToSequence", "x three", "rows").with("keepdims", 0);
    let model =
        graph("", [split, node("SequenceAt", "rows zero", "y")], "y").input("x", F32, "1,n");
    let model = model.constant("three", scalar(3_i64)).constant("zero", scalar(0_i64)).model();
    assert_eq!(model.run(&[counting(&[1, 2])]).unwrap(), [counting(&[2])]);
}

#[test]
fn a_pool_without_padding_heeds_ceil_mode() {
    let pool = node("MaxPool", "x", "y").with("kernel_shape", vec![2]).with("strides", vec![2]);
    let pool = pool.with("auto_pad", "VALID").with("ceil_mode", 1).with("__note", 1);
    assert_eq!(
        evaluate(&pool, 13, &[counting(&[1, 1, 3])]).unwrap(),
        [floats(&[1, 1, 2], &[1.0, 2.0])]
    );
}

#[test]
fn an_empty_placeholder_joins_any_tensor() {
    let model =
        graph("", [node("Concat", "none x", "y").with("axis", 1)], "y").input("x", F32, "n,m");
    let model = model.constant("none", counting(&[1, 0])).model();
    assert_eq!(model.run(&[counting(&[2, 3])]).unwrap(), [counting(&[2, 3])]);
}

#[test]
fn a_cast_of_halves_to_halves_rounds_nothing() {
    let nodes = [
        node("Mul", "x x", "square"),
        node("Cast", "square", "same").with("to", 10),
        node("CastLike", "same x", "still"),
        node("Sqrt", "still", "y"),
    ];
    let model = graph("", nodes, "y").input("x", F16, "1").model();
    assert_eq!(model.run(&[halves(&[400.0])]).unwrap(), [halves(&[400.0])]);
}

#[test]
fn statistics_beside_halves_keep_their_own_dtype() {
    let norm =
        node("BatchNormalization", "x one one one one", "y mean variance").with("training_mode", 1);
    let model =
        graph("", [norm], "y mean").input("x", F16, "n,1").constant("one", floats(&[1], &[1.0]));
    assert_eq!(output_types(&model.model()), ["f16[n, 1]", "f32[1]"]);
}

#[test]
fn the_mean_of_nothing_is_zero() {
    let mean = node("ReduceMean", "x", "y").with("axes", vec![0]).with("keepdims", 0);
    assert_eq!(evaluate(&mean, 13, &[counting(&[0, 2])]).unwrap(), [floats(&[2], &[0.0; 2])]);
    assert_eq!(evaluate(&mean, 13, &[ints(&[])]).unwrap(), [scalar(0_i64)]);
    assert_eq!(evaluate(&mean, 13, &[counting(&[2, 2])]).unwrap(), [floats(&[2], &[1.0, 2.0])]);
}

#[test]
fn gemm_takes_a_squeezed_batch_for_one_row() {
    let model = graph("", [node("Squeeze", "x", "rows"), node("Gemm", "rows w", "y")], "y");
    let model = model.input("x", F32, "n,2").constant("w", floats(&[2, 1], &[1.0; 2])).model();
    assert_eq!(output_types(&model), ["f32[n, 1]"]);
    assert_eq!(model.run(&[counting(&[1, 2])]).unwrap(), [floats(&[1, 1], &[1.0])]);
}
