use DType::{Bool, F32, I64};

use super::*;

/// A loop that doubles `x` while its sum stays below `bound`, and collects each trip's number.
fn doubling(inputs: &str) -> GraphProto {
    let body = [
        node("Add", "state state", "next"),
        node("ReduceSum", "next", "sum").with("keepdims", 0),
        node("Less", "sum bound", "again"),
    ];
    let body = graph("trip running state", body, "again next trip state");
    graph("", [node("Loop", inputs, "last trips states").with("body", body)], "last trips states")
        .input("x", F32, "n")
        .constant("bound", scalar(10_f32))
}

#[test]
fn a_loop_ends_by_count_or_by_condition() {
    let model = doubling("most starts x").input("most", I64, "").input("starts", Bool, "").model();
    insta::assert_snapshot!(model.import().unwrap());
    let run = |most: i64, starts| model.run(&[floats(&[1], &[2.0]), scalar(most), scalar(starts)]);
    let early = [floats(&[1], &[16.0]), ints(&[0, 1, 2]), floats(&[3, 1], &[2.0, 4.0, 8.0])];
    assert_eq!(run(i64::MAX, true).unwrap(), early);
    assert_eq!(run(2, true).unwrap()[1], ints(&[0, 1]));
    for (most, starts) in [(0, true), (-3, true), (5, false)] {
        let untouched = [floats(&[1], &[2.0]), ints(&[]), floats(&[0, 1], &[])];
        assert_eq!(run(most, starts).unwrap(), untouched);
    }
}

#[test]
fn a_loop_may_lack_its_count_or_its_condition() {
    let trips = |graph: GraphProto| graph.model().run(&[floats(&[1], &[2.0])]).unwrap().remove(1);
    assert_eq!(trips(doubling("_ yes x").constant("yes", scalar(true))), ints(&[0, 1, 2]));
    assert_eq!(trips(doubling("two _ x").constant("two", scalar(2_i64))), ints(&[0, 1]));
    assert_eq!(trips(doubling("nine _ x").constant("nine", scalar(9_i64))), ints(&[0, 1, 2]));
    assert_eq!(trips(doubling("_ _ x")), ints(&[0, 1, 2]));
}

#[test]
fn a_loop_known_to_make_no_trips_keeps_its_output_types() {
    let model = doubling("zero _ x").constant("zero", scalar(0_i64)).model();
    let expected = [counting(&[3]), ints(&[]), floats(&[0, 3], &[])];
    assert_eq!(model.run(&[counting(&[3])]).unwrap(), expected);
}

#[test]
fn nested_loops_capture_and_grow() {
    let append =
        [node("Unsqueeze", "row zero", "item"), node("Concat", "a item", "b").with("axis", 0)];
    let inner = node("Loop", "row _ list", "longer").with("body", graph("i c a", append, "c b"));
    let outer =
        node("Loop", "rows _ start", "y").with("body", graph("row go list", [inner], "go longer"));
    let model = graph("", [outer], "y").input("rows", I64, "");
    let model = model.constant("zero", ints(&[0])).constant("start", ints(&[])).model();
    assert_eq!(model.run(&[scalar(4_i64)]).unwrap(), [ints(&[1, 2, 2, 3, 3, 3])]);
}

#[test]
fn a_region_whose_sizes_cannot_agree_fails_only_if_it_runs() {
    let add = |output| graph("", [node("Add", "x pair", output)], output);
    let with_size = |last: NodeProto| {
        let nodes = [node("Size", "x", "size"), node("Equal", "size four", "is_four"), last];
        let graph = graph("", nodes, "y").input("x", F32, "n").constant("pair", counting(&[2]));
        graph.constant("four", scalar(4_i64)).model()
    };
    let branch =
        node("If", "is_four", "y").with("then_branch", add("a")).with("else_branch", add("b"));
    let body = graph("trip running state", [node("Add", "x pair", "sum")], "running sum");
    let looped = node("Loop", "four is_four pair", "y").with("body", body);
    for (model, expected) in [(with_size(branch), [0.0, 2.0]), (with_size(looped), [0.0, 1.0])] {
        assert_eq!(model.run(&[counting(&[2])]).unwrap(), [floats(&[2], &expected)]);
        assert_mentions(model.run(&[counting(&[4])]).unwrap_err(), &["do not broadcast"]);
    }
}

#[test]
fn a_decided_branch_hides_the_others_errors() {
    let branch = node("If", "c", "y")
        .with("then_branch", graph("", [], "x"))
        .with("else_branch", graph("", [node("Transpose", "x", "t").with("perm", vec![7])], "t"));
    let model = |c| graph("", [branch.clone()], "y").input("x", F32, "2").constant("c", scalar(c));
    assert_eq!(model(true).model().run(&[counting(&[2])]).unwrap(), [counting(&[2])]);
    assert_mentions(model(false).model().refusal(), &["Transpose \"t\""]);
}

#[test]
fn a_decided_branch_hides_the_others_unsupported_operators() {
    let branch = node("If", "c", "y")
        .with("then_branch", graph("", [], "x"))
        .with("else_branch", graph("", [node("Frobnicate", "x", "t")], "t"));
    let model = |c| graph("", [branch.clone()], "y").input("x", F32, "2").constant("c", scalar(c));
    assert_eq!(model(true).model().run(&[counting(&[2])]).unwrap(), [counting(&[2])]);
    assert_mentions(model(false).model().refusal(), &["unsupported operators: Frobnicate"]);
}

fn running_sum(inputs: &str) -> NodeProto {
    let body = graph("sum item", [node("Add", "sum item", "next")], "next next");
    node("Scan", inputs, "last sums").with("num_scan_inputs", 1).with("body", body)
}

#[test]
fn a_scan_follows_its_axes_and_directions() {
    let scan = running_sum("start x")
        .with("scan_input_axes", vec![-1])
        .with("scan_input_directions", vec![1])
        .with("scan_output_axes", vec![1])
        .with("scan_output_directions", vec![1]);
    let start = floats(&[2], &[0.0, 100.0]);
    let sums = floats(&[2, 3], &[3.0, 3.0, 2.0, 112.0, 109.0, 105.0]);
    let results = evaluate(&scan, 21, &[start.clone(), counting(&[2, 3])]).unwrap();
    assert_eq!(results, [floats(&[2], &[3.0, 112.0]), sums]);
    let results = evaluate(&scan, 21, &[start.clone(), counting(&[2, 0])]).unwrap();
    assert_eq!(results, [start, counting(&[2, 0])]);
}

#[test]
fn an_opset_8_scan_stops_at_each_samples_length() {
    let inputs = [ints(&[3, 1]), floats(&[2], &[0.0, 10.0]), counting(&[2, 3])];
    let sums = floats(&[2, 3], &[0.0, 1.0, 3.0, 13.0, 0.0, 0.0]);
    let results = evaluate(&running_sum("lengths start x"), 8, &inputs).unwrap();
    assert_eq!(results, [floats(&[2], &[3.0, 13.0]), sums]);
}

#[test]
fn sequences_are_mapped_edited_and_joined() {
    let scale = graph("item factor", [node("Mul", "item factor", "scaled")], "scaled");
    let nodes = [
        node("SequenceMap", "list two", "doubled").with("body", scale),
        node("SequenceErase", "doubled position", "shorter"),
        node("SequenceAt", "list position", "item"),
        node("SequenceInsert", "shorter item", "longer"),
        node("ConcatFromSequence", "longer", "y").with("axis", 0),
    ];
    let model = graph("", nodes, "y").typed_input("list", sequence_type(tensor_type(I64, "n")));
    let model = model.input("position", I64, "").constant("two", scalar(2_i64)).model();
    let list = Value::from(vec![ints(&[1]), ints(&[2, 3]), ints(&[4])]);
    let run = |position: i64| model.run_values(&[list.clone(), scalar(position).into()]);
    assert_eq!(run(-2).unwrap(), [ints(&[2, 8, 2, 3]).into()]);
    assert_mentions(run(3).unwrap_err(), &["position"]);
}

#[test]
fn a_sequence_of_known_length_gives_its_tensors_back() {
    let nodes = [
        node("SplitToSequence", "x", "columns").with("axis", 1).with("keepdims", 0),
        node("SequenceInsert", "columns x", "mixed"),
        node("SequenceAt", "mixed one", "column"),
        node("SequenceAt", "mixed last", "whole"),
    ];
    let model = graph("", nodes, "column whole").input("x", F32, "n,2");
    let model = model.constant("one", scalar(1_i64)).constant("last", scalar(-1_i64)).model();
    let x = counting(&[2, 2]);
    assert_eq!(model.run(std::slice::from_ref(&x)).unwrap(), [floats(&[2], &[1.0, 3.0]), x]);
}

#[test]
fn an_optional_is_tested_before_it_is_opened() {
    let branch = node("If", "given", "y")
        .with("then_branch", graph("", [node("OptionalGetElement", "maybe", "x")], "x"))
        .with("else_branch", graph("", [], "fallback"));
    let model = graph("", [node("OptionalHasElement", "maybe", "given"), branch], "y")
        .typed_input("maybe", optional_type(tensor_type(I64, "n")))
        .constant("fallback", ints(&[7]))
        .model();
    assert_eq!(model.run_values(&[Value::None]).unwrap(), [ints(&[7]).into()]);
    assert_eq!(model.run_values(&[ints(&[1, 2]).into()]).unwrap(), [ints(&[1, 2]).into()]);
}
