use serde_json::json;
use tensmith_frontend_torch::{Options, import};

use crate::harness::{assert_mentions, check, edited, path, run_on};

fn refusal(name: &str, edit: impl Fn(&mut String, &mut Vec<u8>)) -> tensmith_ir::Error {
    edited(name, edit).unwrap_err()
}

/// The error for a fixture with the first `from` of each JSON entry changed.
fn refusal_with(name: &str, from: &str, to: &str) -> tensmith_ir::Error {
    refusal(name, |entry, bytes| {
        if entry.ends_with(".json") {
            *bytes = String::from_utf8_lossy(bytes).replacen(from, to, 1).into_bytes();
        }
    })
}

#[test]
fn all_unsupported_operators_are_listed_with_their_source() {
    let error = import(&path("unsupported"), &Options::default()).unwrap_err();
    assert_mentions(
        error,
        &["aten.special_bessel_j0", "aten.linalg_svdvals", "make.py:", "torch.linalg.svdvals(x)"],
    );
}

#[test]
fn decomposing_is_advised_only_where_it_helps() {
    let message = |name| import(&path(name), &Options::default()).unwrap_err().to_string();
    assert_mentions(message("decomposable"), &["aten.gradient", "run_decompositions"]);
    assert!(!message("unsupported").contains("run_decompositions"));
}

#[test]
fn a_weight_without_values_is_refused() {
    let error = refusal("weights", |name, bytes| bytes.retain(|_| !name.ends_with("weight_0")));
    assert_mentions(error, &["weight \"transposed\"", "meta device"]);
}

#[test]
fn a_guard_is_about_the_input_that_it_names() {
    run_on("guard_by_case", &[&[5], &[9]]).unwrap();
    assert_mentions(run_on("guard_by_case", &[&[6], &[7]]).unwrap_err(), &["L['X']"]);
}

#[test]
fn declared_ranges_are_enforced_as_pytorch_does() {
    assert_mentions(run_on("cond_on_shape", &[&[17, 3]]).unwrap_err(), &["17", "at most 16"]);
    assert_mentions(run_on("tied_sizes", &[&[3], &[7]]).unwrap_err(), &["at least 4"]);
    run_on("tied_sizes", &[&[5], &[12]]).unwrap_err();
    // A lower bound of 2 or less is an accident of tracing.
    run_on("cond_on_shape", &[&[0, 3]]).unwrap();
}

#[test]
fn a_copy_that_is_written_must_not_become_a_view() {
    let error = run_on("views_or_copies", &[&[1, 4]]).unwrap_err();
    assert_mentions(error, &["PyTorch gives a view", "clone"]);
}

#[test]
fn guards_are_enforced() {
    check("guard");
    run_on("guard", &[&[9]]).unwrap();
    assert_mentions(run_on("guard", &[&[7]]).unwrap_err(), &["% 3"]);
}

#[test]
fn a_pinned_shape_must_be_one_that_was_exported() {
    let pinned = |input, shape: &[usize]| {
        import(&path("tied_sizes"), &Options::default().with_shape(input, shape))
    };
    let function = pinned("y", &[11]).unwrap();
    assert_eq!(function.ty(function.inputs()[0].value()).to_string(), "f32[5]");
    assert_mentions(pinned("y", &[12]).unwrap_err(), &["pinned to [12]"]);
    assert_mentions(pinned("x", &[41]).unwrap_err(), &["at most 40"]);
    assert_mentions(pinned("x", &[4, 4]).unwrap_err(), &["pinned to [4, 4]"]);
    assert_mentions(pinned("z", &[4]).unwrap_err(), &["\"z\"", "no input"]);
}

#[test]
fn pickled_weights_are_refused_with_the_remedy() {
    let old_layout =
        refusal("weights", |name, _| *name = name.replace("model_weights_config.json", "model.pt"));
    assert_mentions(old_layout, &["pickled", "torch.export.save"]);
    let subclass = refusal_with("weights", "\"use_pickle\": false", "\"use_pickle\": true");
    assert_mentions(subclass, &["pickled", "weight \"transposed\""]);
}

#[test]
fn a_short_weight_is_refused() {
    let error = refusal("weights", |name, bytes| {
        bytes.truncate(if name.ends_with("_0") { 4 } else { usize::MAX })
    });
    assert_mentions(error, &["damaged", "does not lie within"]);
}

#[test]
fn an_unknown_argument_or_schema_is_refused() {
    let extra = "\"inputs\": [{\"name\": \"gain\", \"arg\": {\"as_int\": 2}}, {\"name\": \"self\"";
    let error = refusal_with("in_place", "\"inputs\": [{\"name\": \"self\"", extra);
    assert_mentions(error, &["aten.mul.Tensor", "`gain`"]);
    assert_mentions(
        refusal_with("in_place", "\"major\": 8", "\"major\": 9"),
        &["schema version 9"],
    );
}

#[test]
fn a_result_must_be_as_recorded() {
    let error = refusal_with("in_place", "\"mul\": {\"dtype\": 7", "\"mul\": {\"dtype\": 8");
    assert_mentions(error, &["aten.mul.Tensor", "recorded f64"]);
    let sizes = "\"mul\": {\"dtype\": 7, \"sizes\": [{\"as_int\": ";
    assert_mentions(refusal_with("in_place", sizes, &format!("{sizes}1")), &["recorded 12"]);
}

#[test]
fn a_view_that_is_written_is_at_most_1024_steps_from_its_storage() {
    let node = |target: &str, from: String, to: String| {
        let input = json!({ "name": "self", "arg": { "as_tensor": { "name": from } }, "kind": 1 });
        let output = json!({ "as_tensor": { "name": to } });
        json!({ "target": target, "inputs": [input], "outputs": [output], "metadata": {} })
    };
    let with_chain = |steps: usize| {
        edited("views_alias", |name, bytes| {
            if name.ends_with("model.json") {
                let mut program: serde_json::Value = serde_json::from_slice(bytes).unwrap();
                let nodes = program["graph_module"]["graph"]["nodes"].as_array_mut().unwrap();
                let link = |target, n: usize| node(target, format!("v{n}"), format!("v{}", n + 1));
                nodes.push(node("torch.ops.aten.clone.default", "x".into(), "v0".into()));
                nodes.extend((0..steps).map(|n| link("torch.ops.aten.t.default", n)));
                nodes.push(link("torch.ops.aten.relu_.default", steps));
                *bytes = program.to_string().into();
            }
        })
    };
    with_chain(1024).unwrap();
    assert_mentions(with_chain(1025).unwrap_err(), &["views 1024 deep", "clone"]);
}

#[test]
fn branches_nest_16_deep() {
    let nested = |depth: usize| {
        edited("cond_basic", |name, bytes| {
            if name.ends_with("model.json") {
                let mut program: serde_json::Value = serde_json::from_slice(bytes).unwrap();
                let (outer, graph) = (program.clone(), &mut program["graph_module"]["graph"]);
                for _ in 1..depth {
                    let inner = std::mem::replace(graph, outer["graph_module"]["graph"].clone());
                    graph["nodes"][2]["inputs"][1]["arg"]["as_graph"]["graph"] = inner;
                }
                *bytes = program.to_string().into();
            }
        })
    };
    nested(16).unwrap();
    assert_mentions(nested(18).unwrap_err(), &["too deep"]);
}
