//! Operators from outside.

use tensmith_ir::DType::{Bool, F16, F32, I64};

use super::*;
use crate::proto::FunctionProto;

/// Adds `bias` to each row, and also gives the rows' sums.
const SHIFT: &str = "func shift(%x: f32[n, m], %bias: f32[] = constant f32[] {1.0}) {
  %y = compute f32[n, m] { %x[i0, i1] + %bias[] }
  %sums = compute f32[n] sum [m] { %y[i0, r0] }
  return %y, %sums
}";

fn shift(inputs: &str, outputs: &str) -> NodeProto {
    NodeProto { domain: "acme".into(), ..node("Shift", inputs, outputs) }
}

fn defining(name: &str, text: &str) -> Options {
    Options::default().with_definition(name, "own.tsir", text)
}

fn run(model: &ModelProto, options: &Options, inputs: &[Tensor]) -> Vec<Vec<f64>> {
    let function = model.import_with(options).unwrap();
    tensmith_ir::verify(&function).unwrap();
    let inputs: Vec<Value> = inputs.iter().cloned().map(Value::from).collect();
    let outputs = interpret(&function, &inputs).unwrap();
    outputs.iter().map(|output| output.as_tensor().unwrap().to_f64s()).collect()
}

#[test]
fn dims_are_bound_afresh_at_each_node() {
    let nodes = [
        shift("x", "y rows").with("bias", 10_f32),
        node("Transpose", "x", "t"),
        shift("t", "_ columns"),
    ];
    // The model has the definition's names for its dims, the other way round.
    let model = graph("", nodes, "rows columns").input("x", F32, "m,n").model();
    let options = defining("acme.Shift", SHIFT);
    assert_eq!(run(&model, &options, &[counting(&[2, 3])]), [&[33., 42.][..], &[5., 7., 9.]]);
    let function = model.import_with(&options).unwrap();
    let types = function.outputs().map(|(_, value)| function.ty(value).to_string());
    assert_eq!(types.collect::<Vec<_>>(), ["f32[m]", "f32[n]"]);
}

#[test]
fn a_definition_serves_branches_loops_and_functions() {
    let bias = AttributeProto { ref_attr_name: "gain".into(), ..0_f32.into() };
    let function = FunctionProto {
        name: "Wrapped".into(),
        input: names("x"),
        output: names("y"),
        attribute: names("gain"),
        node: vec![shift("x", "y").with("bias", bias)],
        ..FunctionProto::default()
    };
    let branch = node("If", "c", "next")
        .with("then_branch", graph("", [node("Wrapped", "row", "a").with("gain", 5_f32)], "a"))
        .with("else_branch", graph("", [shift("row", "b")], "b"));
    let looped =
        node("Loop", "trips _ x", "y").with("body", graph("i go row", [branch], "go next"));
    let main = graph("", [looped], "y").input("x", F32, "n,2").input("c", Bool, "");
    let model = ModelProto { functions: vec![function], ..main.input("trips", I64, "").model() };
    let options = defining("acme::Shift", SHIFT);
    let after = |c| run(&model, &options, &[counting(&[1, 2]), scalar(c), scalar(3_i64)]);
    assert_eq!([after(true), after(false)], [[[15., 16.]], [[3., 4.]]]);
}

#[test]
fn an_input_that_is_left_out_takes_its_default() {
    let text = "func f(%x: f16[n], %low: f16[] = constant f16[] {1.0}, %high: f16[]) {
      %y = compute f16[n] { min(max(%x[i0], %low[]), %high[]) }
      return %y
    }";
    // The importer holds the result of `Neg` in `f32`, which the definition must not see.
    let nodes = [node("Neg", "x", "negated"), node("Bound", "negated _ high", "y")];
    let half = |shape: &[usize], values: &[f64]| {
        Tensor::from_bits(F16, shape, values.iter().map(|&value| F16.encode(value))).unwrap()
    };
    let model =
        graph("", nodes, "y").input("x", F16, "3").constant("high", half(&[], &[3.])).model();
    let results = run(&model, &defining("ai.onnx.Bound", text), &[half(&[3], &[0., -2., -4.])]);
    assert_eq!(results, [[1., 2., 3.]]);
}

#[test]
fn a_binding_reads_a_tensor_attribute() {
    let options = Options::default().with_binding("acme.Shift", |b, node| {
        let ([x], by) = (node.inputs()?, node.attributes().required("by")?);
        Ok(vec![b.op(tensmith_ops::Add, &[x, by])?])
    });
    let nodes = [shift("x", "y").with("by", floats(&[2], &[10.0, 20.0]))];
    let model = graph("", nodes, "y").input("x", F32, "2").model();
    assert_eq!(run(&model, &options, &[counting(&[2])]), [[10., 21.]]);
}

#[test]
fn a_name_must_be_that_of_a_node() {
    let model =
        graph("", [node("Neg", "x", "a"), shift("a", "y")], "y").input("x", F32, "1,1").model();
    let refusal = |name| model.import_with(&defining(name, SHIFT)).unwrap_err();
    assert_mentions(refusal("Shift"), &["own.tsir", "no node", "\"acme.Shift\""]);
    assert_mentions(model.refusal(), &["--operator acme.Shift=FILE.tsir"]);
}

#[test]
fn a_result_must_have_the_dtype_that_the_file_declares() {
    let mut main = graph("", [shift("x", "y")], "y").input("x", F32, "1,1");
    main.output[0].ty = Some(tensor_type(I64, "1,1"));
    let error = main.model().import_with(&defining("acme.Shift", SHIFT)).unwrap_err();
    assert_mentions(error, &["Shift \"y\" (own.tsir)", "as i64, but it is given f32"]);
}

#[test]
fn a_definition_goes_before_the_importers_own_operator() {
    let model = graph("", [node("Neg", "x", "y")], "y").input("x", F32, "1,1").model();
    let own = "func f(%x: f32[a, b]) {\n %y = abs(%x)\n return %y\n}";
    let imported = model.import_with(&defining("Neg", own)).unwrap().to_string();
    assert!(imported.contains("abs(") && !imported.contains("neg("), "{imported}");
}
