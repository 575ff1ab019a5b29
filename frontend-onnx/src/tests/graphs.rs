use DType::{Bool, F32, I64};

use super::*;
use crate::proto::FunctionProto;
use crate::supported_ops;

/// A model of `nodes` from the vector `x` to `y`.
fn chain(nodes: impl Into<Vec<NodeProto>>) -> ModelProto {
    graph("", nodes, "y").input("x", F32, "n").model()
}

fn choose(condition: &str, then: GraphProto, otherwise: GraphProto, outputs: &str) -> NodeProto {
    node("If", condition, outputs).with("then_branch", then).with("else_branch", otherwise)
}

fn function(name: &str, inputs: &str, node: impl Into<Vec<NodeProto>>) -> FunctionProto {
    let (name, input, output) = (name.to_owned(), names(inputs), names("y"));
    FunctionProto { name, input, output, node: node.into(), ..FunctionProto::default() }
}

fn reference(name: &str) -> AttributeProto {
    AttributeProto { ref_attr_name: name.to_owned(), ..AttributeProto::default() }
}

#[test]
fn nodes_are_sorted_by_inputs_and_captures() {
    let nodes = [
        choose("c", graph("", [node("Neg", "twice", "t")], "t"), graph("", [], "size"), "y"),
        node("Add", "x x", "twice"),
        node("Abs", "x", "size"),
    ];
    let model = graph("", nodes, "y").input("x", F32, "").input("c", Bool, "").model();
    assert_eq!(model.run(&[scalar(-2_f32), scalar(true)]).unwrap(), [scalar(4_f32)]);
    assert_eq!(model.run(&[scalar(-2_f32), scalar(false)]).unwrap(), [scalar(2_f32)]);
}

#[test]
fn a_long_reversed_chain_needs_no_stack() {
    let link = |n: usize| node("Identity", &format!("v{}", n + 1), &format!("v{n}"));
    let model = graph("", Vec::from_iter((0..50_000).map(link)), "v0").input("v50000", F32, "");
    assert_eq!(model.model().run(&[scalar(1_f32)]).unwrap(), [scalar(1_f32)]);
}

#[test]
fn malformed_graphs_are_refused() {
    for (nodes, cause) in [
        (vec![node("Neg", "y", "a"), node("Neg", "a", "y")], "cycle"),
        (vec![node("Neg", "nowhere", "y")], "defines \"nowhere\""),
        (vec![node("Neg", "x", "y"), node("Abs", "x", "y")], "defined twice"),
        (vec![node("Neg", "x x", "y")], "no input 1"),
        (vec![node("Add", "x _", "y")], "input 1 is missing"),
        (vec![node("Neg", "x", "y z")], "names 2 outputs"),
        (vec![node("Neg", "x", "y").with("colour", 3)], "attribute \"colour\""),
        (vec![node("Elu", "x", "y").with("alpha", 3)], "must be a float"),
    ] {
        assert_mentions(chain(nodes).refusal(), &[cause]);
    }
    let bytes = chain([node("Neg", "x", "y")]).encode_to_vec();
    for length in 0..bytes.len() {
        assert!(import_bytes(bytes[..length].to_vec(), &Options::default()).is_err());
    }
}

#[test]
fn one_error_lists_every_unsupported_operator() {
    let branch = graph("", [node("InBranch", "x", "t")], "t");
    let mut model = chain([
        NodeProto { domain: "acme".into(), ..node("Relu", "x", "a") },
        node("Swish", "a", "b"),
        choose("b", branch.clone(), branch, "c"),
        node("Local", "c", "y"),
    ]);
    model.functions.push(function("Local", "x", [node("InFunction", "x", "y")]));
    let all = ["Relu (domain acme)", "Swish (opset 21)", "InBranch", "InFunction"];
    assert_mentions(model.refusal(), &all);
    assert_mentions(graph("", [], "x").at_opset(1000).refusal(), &["opset 1000"]);
}

#[test]
fn the_table_has_one_meaning_for_each_opset() {
    let ops = supported_ops();
    for pair in ops.windows(2) {
        let same_op = (pair[0].domain, pair[0].name) == (pair[1].domain, pair[1].name);
        assert!(!same_op || pair[0].opsets.end() < pair[1].opsets.start(), "{pair:?}");
    }
    assert_eq!(ops.iter().find(|op| op.name == "Scan").unwrap().opsets.start(), &8);
}

#[test]
fn declared_output_dims_are_hints_but_dtypes_are_checked() {
    let declaring = |dtype| {
        let mut model = chain([node("Neg", "x", "y")]);
        model.graph.as_mut().unwrap().output[0].ty = Some(tensor_type(dtype, "9,9"));
        model
    };
    assert_eq!(declaring(F32).run(&[floats(&[1], &[2.0])]).unwrap(), [floats(&[1], &[-2.0])]);
    assert_mentions(declaring(I64).refusal(), &["output \"y\"", "i64", "f32"]);
}

#[test]
fn stale_shapes_change_nothing() {
    let fresh = chain([node("Neg", "x", "a"), node("Concat", "a x", "y").with("axis", 0_i64)]);
    let mut stale = fresh.clone();
    let hint = |name: &str| ValueInfo { name: name.into(), ty: Some(tensor_type(F32, "1,old")) };
    let graph = stale.graph.as_mut().unwrap();
    (graph.value_info, graph.output) = (vec![hint("a"), hint("removed")], vec![hint("y")]);
    assert_eq!(stale.import().unwrap().to_string(), fresh.import().unwrap().to_string());
}

#[test]
fn functions_pass_attributes_and_absent_inputs_on() {
    let leaky = node("LeakyRelu", "x", "a").with("alpha", reference("slope"));
    let mut inner = function("Inner", "x low high", [leaky, node("Clip", "a low high", "y")]);
    inner.attribute_proto.push(AttributeProto { name: "slope".into(), ..0.5_f32.into() });
    let call = node("Inner", "x _ high", "y").with("slope", reference("gain"));
    let outer = FunctionProto { attribute: names("gain"), ..function("Outer", "x high", [call]) };
    let calls = [node("Outer", "x", "p"), node("Outer", "x one", "q").with("gain", 0.25_f32)];
    let model = graph("", calls, "p q").input("x", F32, "2").constant("one", scalar(1_f32)).model();
    let model = ModelProto { functions: vec![outer, inner], ..model };
    let expected = [floats(&[2], &[-4.0, 3.0]), floats(&[2], &[-2.0, 1.0])];
    assert_eq!(model.run(&[floats(&[2], &[-8.0, 3.0])]).unwrap(), expected);
}

#[test]
fn functions_that_expand_without_bound_are_refused() {
    // Each calls the next `calls` times, and the last calls `last`.
    let nested = |depth: usize, calls: usize, last: &str| {
        let level = |n: usize| {
            let callee = if n + 1 == depth { last.to_owned() } else { format!("F{}", n + 1) };
            let body = ["y", "z"][..calls].iter().map(|output| node(&callee, "x", output));
            function(&format!("F{n}"), "x", Vec::from_iter(body))
        };
        ModelProto { functions: (0..depth).map(level).collect(), ..chain([node("F0", "x", "y")]) }
    };
    assert!(nested(60, 1, "Neg").import().is_ok());
    assert_mentions(nested(3, 1, "F0").refusal(), &["recursive"]);
    assert_mentions(nested(50, 2, "Neg").refusal(), &["inlining"]);
    assert_mentions(nested(10_000, 1, "Neg").refusal(), &["nested"]);
}
