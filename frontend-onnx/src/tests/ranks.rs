//! Ranks that depend on sizes, on branches, or on an input that declares none.

use DType::{Bool, F32, I64};

use super::*;

fn branches(function: &Function) -> usize {
    let mut count = 0;
    function.body().walk(&mut |node| count += usize::from(node.regions().len() == 2));
    count
}

/// What PyTorch's tracer writes for `x.squeeze(1)`.
fn traced_squeeze(x: &str, result: &str) -> Vec<NodeProto> {
    let [dims, is_one, dropped, kept] =
        ["dims", "is_one", "a", "b"].map(|s| format!("{result}_{s}"));
    let side = |node, name: &str| graph("", [node], name);
    vec![
        node("Shape", x, &dims).with("start", 1).with("end", 2),
        node("Equal", &format!("{dims} one"), &is_one),
        node("If", &is_one, result)
            .with("then_branch", side(node("Squeeze", &format!("{x} one"), &dropped), &dropped))
            .with("else_branch", side(node("Identity", x, &kept), &kept)),
    ]
}

#[test]
fn a_squeeze_without_axes_gives_the_rank_that_the_sizes_call_for() {
    let model = graph("", [node("Squeeze", "x", "y")], "y").input("x", F32, "a,1,b,c").model();
    for (shape, squeezed) in [
        (&[2, 1, 3, 4], &[2, 3, 4][..]),
        (&[1, 1, 3, 4], &[3, 4]),
        (&[2, 1, 1, 0], &[2, 0]),
        (&[1, 1, 1, 1], &[]),
    ] {
        assert_eq!(model.run(&[counting(shape)]).unwrap(), [counting(squeezed)]);
    }
}

#[test]
fn versions_meet_as_soon_as_their_ranks_agree() {
    let nodes = [
        node("Squeeze", "x", "squeezed"),
        node("Neg", "other", "apart"),
        node("Neg", "squeezed", "negated"),
        node("Reshape", "negated rows", "matrix"),
        node("Sub", "apart matrix", "y"),
    ];
    let model = graph("", nodes, "y").input("x", F32, "n,1,3").input("other", F32, "");
    let model = model.constant("rows", ints(&[-1, 3])).model();
    let function = model.import().unwrap();
    assert_eq!(output_types(&model), ["f32[n, 3]"]);
    let outside = function.body().nodes().iter().map(|node| node.source());
    assert_eq!(outside.filter(|source| source.contains("apart")).count(), 1);
    for rows in [1, 2] {
        assert_eq!(
            model.run(&[counting(&[rows, 1, 3]), scalar(0_f32)]).unwrap(),
            [counting(&[rows, 3])]
        );
    }
}

#[test]
fn a_version_that_cannot_run_becomes_a_check() {
    let mut nodes = traced_squeeze("x", "rows");
    nodes.push(node("Transpose", "rows", "y").with("perm", vec![1, 0]));
    let model = graph("", nodes, "y").input("x", F32, "1,c,3").constant("one", ints(&[1])).model();
    assert_eq!(branches(&model.import().unwrap()), 0);
    assert_eq!(model.run(&[counting(&[1, 1, 3])]).unwrap(), [counting(&[3, 1])]);
    assert_mentions(model.run(&[counting(&[1, 2, 3])]).unwrap_err(), &["Transpose \"y\"", "order"]);
}

#[test]
fn ranks_may_differ_beyond_the_end_of_a_branch() {
    let side = |op, name| graph("", [node(op, "x", name)], name);
    let choice = node("If", "flag", "chosen")
        .with("then_branch", side("Squeeze", "a"))
        .with("else_branch", side("Neg", "b"));
    let nodes = [choice, node("Shape", "chosen", "dims"), node("Size", "dims", "rank")];
    let model =
        graph("", nodes, "rank dims").input("x", F32, "n,1,2").input("flag", Bool, "").model();
    for (rows, flag, dims) in [(1, true, &[2][..]), (3, true, &[3, 2]), (1, false, &[1, 1, 2])] {
        let expected = [scalar(dims.len() as i64), ints(dims)];
        assert_eq!(model.run(&[counting(&[rows, 1, 2]), scalar(flag)]).unwrap(), expected);
    }
}

#[test]
fn a_branch_may_choose_among_shapes_of_different_lengths() {
    let side = |name, dims| graph("", [], name).constant(name, ints(dims));
    let choice = node("If", "flag", "shape")
        .with("then_branch", side("flat", &[6]))
        .with("else_branch", side("deep", &[1, 3, 2]));
    let model = graph("", [choice, node("Reshape", "x shape", "y")], "y");
    let model = model.input("x", F32, "2,3").input("flag", Bool, "").model();
    assert_eq!(model.run(&[counting(&[2, 3]), scalar(true)]).unwrap(), [counting(&[6])]);
    assert_eq!(model.run(&[counting(&[2, 3]), scalar(false)]).unwrap(), [counting(&[1, 3, 2])]);
}

#[test]
fn a_rank_error_in_a_branch_waits_until_it_is_taken() {
    let side = |perm: Vec<i64>| graph("", [node("Transpose", "x", "t").with("perm", perm)], "t");
    let choice = node("If", "flag", "y")
        .with("then_branch", side(vec![1, 0]))
        .with("else_branch", side(vec![2, 1, 0]));
    let model = graph("", [choice], "y").input("x", F32, "1,n").input("flag", Bool, "").model();
    assert_eq!(model.run(&[counting(&[1, 3]), scalar(true)]).unwrap(), [counting(&[3, 1])]);
    assert_mentions(model.run(&[counting(&[1, 3]), scalar(false)]).unwrap_err(), &["Transpose"]);
}

#[test]
fn many_questions_cost_no_more_than_their_sum() {
    let count = 40;
    let squeezes = (0..count).flat_map(|n| traced_squeeze(&format!("x{n}"), &format!("s{n}")));
    let sums = (0..count)
        .map(|n| node("ReduceSum", &format!("s{n}"), &format!("y{n}")).with("keepdims", 0));
    let outputs: String = (0..count).map(|n| format!("y{n} ")).collect();
    let bare =
        graph("", squeezes.chain(sums).collect::<Vec<_>>(), &outputs).constant("one", ints(&[1]));
    let model = (0..count).fold(bare, |g, n| g.input(&format!("x{n}"), F32, "2,?")).model();
    assert_eq!(branches(&model.import().unwrap()), count);
    let inputs: Vec<Tensor> = (0..count).map(|n| counting(&[2, 1 + n % 2])).collect();
    let sums: Vec<Tensor> = (0..count).map(|n| scalar([1_f32, 6.0][n % 2])).collect();
    assert_eq!(model.run(&inputs).unwrap(), sums);
}

#[test]
fn past_a_limit_on_versions_the_usual_answer_is_checked() {
    let model =
        graph("", [node("Squeeze", "x", "y")], "y").input("x", F32, &"?,".repeat(12)).model();
    assert_eq!(model.run(&[counting(&[2; 12])]).unwrap(), [counting(&[2; 12])]);
    assert_mentions(model.run(&[counting(&[1; 12])]).unwrap_err(), &["Squeeze", "--shape"]);
}

#[test]
fn a_loop_may_cut_its_lists_of_sizes_from_tensors() {
    let body = [
        node("Unsqueeze", "trip zero", "first"),
        node("Add", "first one", "second"),
        node("Add", "second one", "third"),
        node("Slice", "offsets first second", "start"),
        node("Slice", "offsets second third", "end"),
        node("Slice", "x start end", "bag"),
        node("ReduceSum", "bag", "sum").with("keepdims", 0),
    ];
    let bags = node("Loop", "count _", "y").with("body", graph("trip on", body, "on sum"));
    let model = graph("", [bags], "y").input("x", F32, "n").input("offsets", I64, "m");
    let model =
        model.input("count", I64, "").constant("zero", ints(&[0])).constant("one", ints(&[1]));
    let run = |count: i64| {
        model.clone().model().run(&[counting(&[5]), ints(&[0, 2, 2, 5]), scalar(count)])
    };
    assert_eq!(run(3).unwrap(), [floats(&[3], &[1.0, 0.0, 9.0])]);
    assert_mentions(run(4).unwrap_err(), &["Slice \"bag\"", "0 entries"]);
}

fn unranked(dtype: DType) -> TypeProto {
    let mut ty = tensor_type(dtype, "");
    ty.tensor.as_mut().unwrap().shape = None;
    ty
}

#[test]
fn the_users_of_an_input_may_fix_its_rank() {
    let side = |op| graph("", [node(op, "planes", "side")], "side");
    let nodes = [
        node("Concat", "x z", "both").with("axis", 2),
        node("Transpose", "both", "planes").with("perm", vec![2, 0, 1]),
        node("If", "flag", "y").with("then_branch", side("Neg")).with("else_branch", side("Abs")),
    ];
    let model = ["x", "z", "unused"]
        .into_iter()
        .fold(graph("", nodes, "y"), |graph, name| graph.typed_input(name, unranked(F32)));
    let function = model.typed_input("flag", unranked(Bool)).model().import().unwrap();
    let types = ["f32[u0, u1, u2]", "f32[u3, u4, u5]", "optional<f32[..]>", "bool[]"];
    assert_eq!(input_types(&function), types);
}

#[test]
fn an_input_that_may_have_several_ranks_needs_one_to_be_given() {
    let model = graph("", [node("MatMul", "x w", "y")], "y").typed_input("x", unranked(F32));
    let model = model.constant("w", counting(&[4, 2])).model();
    assert_mentions(model.refusal(), &["input \"x\"", "takes 1 as well as 2", "--shape x=N "]);
    let pinned = model.import_with(&Options::default().with_shape("x", [4])).unwrap();
    assert_eq!(input_types(&pinned), ["f32[4]"]);
    let ranked = model.import_with(&Options::default().with_rank("x", 2)).unwrap();
    assert_eq!(input_types(&ranked), ["f32[u0, u1]"]);
}

#[test]
fn the_first_trip_of_a_loop_may_give_a_carried_value_its_rank() {
    let body = [node("Gather", "x trip", "row"), node("Add", "sum row", "next")];
    let rows =
        node("Loop", "count _ zero", "y").with("body", graph("trip on sum", body, "on next"));
    let model = graph("", [rows], "y").input("x", F32, "n,2").input("count", I64, "");
    let model = model.constant("zero", scalar(0_f32)).model();
    let run = |count: i64| model.run(&[counting(&[3, 2]), scalar(count)]).unwrap().remove(0);
    assert_eq!(
        [run(3), run(1), run(0)],
        [floats(&[2], &[6.0, 9.0]), counting(&[2]), scalar(0_f32)]
    );
}

#[test]
fn versions_go_on_through_a_sequence() {
    let nodes = [
        node("Squeeze", "x", "squeezed"),
        node("SequenceConstruct", "squeezed squeezed", "both"),
        node("ConcatFromSequence", "both", "y").with("axis", 0).with("new_axis", 1),
    ];
    let model = graph("", nodes, "y").input("x", F32, "n,1").model();
    assert_eq!(model.run(&[counting(&[1, 1])]).unwrap(), [floats(&[2], &[0.0; 2])]);
    assert_eq!(model.run(&[counting(&[2, 1])]).unwrap(), [floats(&[2, 2], &[0.0, 1.0, 0.0, 1.0])]);
}

#[test]
fn a_loop_that_collects_squeezed_tensors_keeps_the_usual_rank() {
    let body =
        [node("Squeeze", "x", "squeezed"), node("SequenceInsert", "list squeezed", "longer")];
    let nodes = [
        node("SequenceEmpty", "", "none"),
        node("Loop", "two _ none", "all").with("body", graph("trip on list", body, "on longer")),
        node("ConcatFromSequence", "all", "y").with("axis", 0),
    ];
    let model = graph("", nodes, "y").input("x", F32, "n,1").constant("two", scalar(2_i64)).model();
    assert_eq!(model.run(&[counting(&[2, 1])]).unwrap(), [floats(&[4], &[0.0, 1.0, 0.0, 1.0])]);
}
