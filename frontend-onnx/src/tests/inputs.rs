//! The names of dims, and initializers that are inputs too.

use DType::{F32, I64};

use super::*;

#[test]
fn dims_of_one_name_share_a_symbol_only_where_the_graph_joins_them() {
    let nodes = [
        node("Transpose", "source", "keys").with("perm", vec![0, 2, 1]),
        node("MatMul", "target keys", "y"),
    ];
    let model = graph("", nodes, "y").input("target", F32, "batch,seq,2");
    let model = model.input("source", F32, "batch,seq,2").model();
    let types = ["f32[batch, seq, 2]", "f32[batch, \"seq'2\", 2]"];
    assert_eq!(input_types(&model.import().unwrap()), types);
    let scores = model.run(&[counting(&[1, 1, 2]), counting(&[1, 3, 2])]).unwrap();
    assert_eq!(scores, [floats(&[1, 1, 3], &[1.0, 3.0, 5.0])]);

    let pinned = model.import_with(&Options::default().with_shape("target", [4, 1, 2])).unwrap();
    assert_eq!(input_types(&pinned), ["f32[4, 1, 2]", "f32[4, \"seq'2\", 2]"]);
}

/// A mask for a cache and `new` tokens, labelled as Optimum labels it.
fn decoder(new: &str) -> ModelProto {
    let nodes = [node("Concat", "past new", "all").with("axis", 0), node("Mul", "all mask", "y")];
    let model = graph("", nodes, "y").input("past", F32, "past").input("new", F32, new);
    model.input("mask", F32, "past + 1").model()
}

#[test]
fn a_formula_holds_only_where_the_graph_needs_it() {
    assert_eq!(input_types(&decoder("1").import().unwrap())[2], "f32[past + 1]");
    let run = |mask| decoder("seq").run(&[counting(&[1]), counting(&[3]), counting(&[mask])]);
    assert_eq!(run(4).unwrap(), [floats(&[4], &[0.0, 0.0, 2.0, 6.0])]);
    assert_mentions(run(2).unwrap_err(), &["Mul \"y\"", "4 and 2"]);
}

#[test]
fn names_settle_what_a_reshape_leaves_over() {
    let nodes = [
        node("Shape", "target", "rows"),
        node("Concat", "rows rest", "shape").with("axis", 0),
        node("Reshape", "source shape", "y"),
    ];
    let model = |source, rest| {
        let graph = graph("", nodes.clone(), "y").input("target", F32, "batch");
        graph.input("source", F32, source).constant("rest", ints(rest)).model()
    };
    assert_eq!(output_types(&model("batch,n,4", &[-1])), ["f32[batch, 4*n]"]);
    assert_eq!(output_types(&model("batch,6", &[2, -1])), ["f32[batch, 2, 3]"]);
    let crops = model("batch,4", &[-1, 4]).run(&[counting(&[2]), counting(&[6, 4])]);
    assert_eq!(crops.unwrap(), [counting(&[2, 3, 4])]);
}

#[test]
fn placeholders_and_unknown_names_are_symbols_of_their_own() {
    let model = graph("", [], "odd").input("odd", F32, "?,?,-1,2*lone,i0,u0").model();
    assert_eq!(input_types(&model.import().unwrap()), ["f32[u1, u2, u3, \"2*lone\", i0, u0]"]);
    let pinned = |name| model.import_with(&Options::default().with_shape(name, []));
    assert_eq!(input_types(&pinned("odd").unwrap()), ["f32[]"]);
    assert_mentions(pinned("even").unwrap_err(), &["\"even\"", "\"odd\""]);
}

fn input_names(model: &ModelProto, options: &Options) -> Vec<String> {
    let function = model.import_with(options).unwrap();
    function.inputs().iter().map(|input| input.name().to_owned()).collect()
}

/// A dense layer of this width that lists all of its initializers as inputs, and first.
fn listing_everything(width: usize) -> ModelProto {
    let nodes = [node("MatMul", "x w", "product"), node("Reshape", "product flat", "y")];
    let model =
        graph("", nodes, "y").input("w", F32, &format!("2,{width}")).input("flat", I64, "1");
    let model = model.input("x", F32, "n,2").constant("w", counting(&[2, width]));
    model.constant("flat", ints(&[-1])).model()
}

#[test]
fn a_listed_initializer_is_an_input_with_a_default() {
    let function = listing_everything(1).import().unwrap();
    let defaults: Vec<_> = function.inputs().iter().map(|input| input.default().cloned()).collect();
    assert_eq!(defaults, [None, Some(counting(&[2, 1]))]);
    let fed = listing_everything(1).run(&[counting(&[1, 2]), floats(&[2, 1], &[5.0, 7.0])]);
    assert_eq!(fed.unwrap(), [floats(&[1], &[7.0])]);
}

#[test]
fn weights_that_are_listed_by_habit_stay_constant_unless_asked_for() {
    let (plain, feeding) = (Options::default(), Options::default().with_feed("w"));
    for model in [listing_everything(9000), ModelProto { ir_version: 3, ..listing_everything(1) }] {
        assert_eq!(input_names(&model, &plain), ["x"]);
        assert_eq!(input_names(&model, &feeding), ["x", "w"]);
    }
    let misnamed = listing_everything(1).import_with(&Options::default().with_feed("x"));
    assert_mentions(misnamed.unwrap_err(), &["\"x\"", "no initializer"]);
}

#[test]
fn what_no_output_needs_may_be_of_any_type() {
    let mut text = tensor_type(F32, "n");
    text.tensor.as_mut().unwrap().elem_type = 8;
    let nodes = [node("Constant", "", "label").with("value_string", "cat"), node("Neg", "x", "y")];
    let model = |outputs| {
        graph("", nodes.clone(), outputs)
            .typed_input("text", super::sequence_type(text.clone()))
            .input("x", F32, "")
            .model()
    };
    assert_eq!(model("y").run(&[scalar(1_f32)]).unwrap(), [scalar(-1_f32)]);
    assert_mentions(model("y text").refusal(), &["input \"text\"", "strings"]);
}

#[test]
fn a_listed_filter_stays_constant_and_a_fed_list_keeps_its_length() {
    let conv = graph("", [node("Conv", "x w", "y")], "y").input("x", F32, "1,1,n");
    let conv = conv.input("w", F32, "1,1,3").constant("w", counting(&[1, 1, 3])).model();
    assert_eq!(input_names(&conv, &Options::default()), ["x"]);
    let reshape = graph("", [node("Reshape", "x shape", "y")], "y").input("x", F32, "6");
    let reshape = reshape.input("shape", I64, "k").constant("shape", ints(&[2, 3])).model();
    assert_eq!(reshape.run(&[counting(&[6]), ints(&[3, 2])]).unwrap(), [counting(&[3, 2])]);
}
