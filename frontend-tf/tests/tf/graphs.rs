//! Inputs, outputs, constants and refusals.

use tensmith_frontend_tf::{Options, import_bytes};

use crate::support::{fetching, graph, import, refusal, run, scalar, tensor, types};

#[test]
fn the_outputs_are_what_nothing_consumes() {
    let lines = "
        x Placeholder dtype=DT_FLOAT shape=<-1,3>
        unused Placeholder dtype=DT_STRING
        hidden Relu x
        y Neg hidden
        save SaveV2 unused hidden
        saved Identity unused ^save
        init NoOp";
    let function = import(lines, &[]);
    assert_eq!(function.outputs().map(|(name, _)| name).collect::<Vec<_>>(), ["y"]);
    assert_eq!((function.inputs().len(), types(&function)), (1, vec!["f32[x_0, 3]".to_owned()]));
}

#[test]
fn only_what_the_outputs_need_is_imported() {
    let lines = "x Const value=f32<>2\n y Neg x\n train ApplyAdam y nowhere";
    assert_eq!(run(&import(lines, &["y:0"]), &[]).unwrap(), [[-2.]]);
}

#[test]
fn a_default_may_be_overridden() {
    let lines =
        "half Const value=f32<>0.5\n rate PlaceholderWithDefault half dtype=DT_FLOAT shape=<>";
    let function = import(lines, &["rate"]);
    assert_eq!(run(&function, &[]).unwrap(), [[0.5]]);
    assert_eq!(run(&function, &[scalar(2_f32)]).unwrap(), [[2.]]);
}

#[test]
fn an_unknown_rank_asks_for_a_shape() {
    let lines = "x Placeholder dtype=DT_INT32\n y Neg x";
    assert!(refusal(lines, &["y"]).contains("--shape x="));
    let pinned = |name| import_bytes(graph(lines), &fetching(&["y"]).with_shape(name, [2, 5]));
    assert_eq!(types(&pinned("x").unwrap()), ["i32[2, 5]"]);
    assert!(pinned("z").err().unwrap().to_string().contains("the inputs are [\"x\"]"));
}

#[test]
fn a_long_chain_of_broadcasts_between_unknown_dims_is_imported() {
    let step = |n: usize| {
        format!("x{n} Placeholder dtype=DT_INT32 shape=<-1>\n sum{n} AddV2 sum{} x{n}\n", n - 1)
    };
    let first = "sum0 Placeholder dtype=DT_INT32 shape=<-1>\n".to_owned();
    let function = import(&(first + &(1..=40).map(step).collect::<String>()), &["sum40"]);
    let mut inputs = vec![tensor(&[1], &[1]); 41];
    inputs[30] = tensor(&[2], &[10, 20]);
    assert_eq!(run(&function, &inputs).unwrap(), [[50., 60.]]);
    inputs[2] = tensor(&[3], &[1, 2, 3]);
    assert!(run(&function, &inputs).unwrap_err().to_string().contains("AddV2"));
}

#[test]
fn a_short_list_repeats_its_last_value() {
    let function = import("a Const value=f32<2,2>1,2\n b Const value=i32<3>", &["a", "b"]);
    assert_eq!(run(&function, &[]).unwrap(), [vec![1., 2., 2., 2.], vec![0.; 3]]);
    let huge = import("a Const value=f32<1000000,1000000>1", &["a"]);
    assert_eq!(types(&huge), ["f32[1000000, 1000000]"]);
}

#[test]
fn broken_graphs_are_refused_with_the_node() {
    for (lines, expected) in [
        ("y Neg z\n z Neg y", "cycle"),
        ("y Neg nowhere", "Neg \"y\": the graph has no node named \"nowhere\""),
        ("x Const value=f32<>1\n y Neg x:1", "Const \"x\" has no output 1"),
        ("x Const value=f32<>1\n y Neg x twice=true", "attribute \"twice\" is not supported"),
        ("y Const value=f32<1>1,2", "more values than its shape"),
        ("y VariableV2 dtype=DT_FLOAT", "freeze the graph"),
    ] {
        let message = refusal(lines, &["y"]);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn deep_text_is_refused_before_it_is_parsed() {
    let text = "node { ".to_owned() + &"attr { value { func { ".repeat(10_000);
    assert!(import_bytes(text, &Options::default()).err().unwrap().to_string().contains("nests"));
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let chain: String = (0..20_000).map(|n| format!("v{} Identity v{n}\n", n + 1)).collect();
    let function = import(&(chain + "v0 Const value=i32<>7"), &[]);
    assert_eq!(run(&function, &[]).unwrap(), [[7.]]);
}
