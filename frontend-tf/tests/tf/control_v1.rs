//! Switch, Merge and frames.

use crate::support::{import, refusal, run, scalar, tensor, types};

const SWITCH_AFTER_SPLIT: &str = "
    data Placeholder dtype=DT_FLOAT shape=<4>
    flag Placeholder dtype=DT_BOOL shape=<>
    axis Const value=i32<>0
    halves Split axis data num_split=2
    switch Switch halves:1 flag
    yes Neg switch:1
    no Add switch halves
    merge Merge yes no";

/// The nodes of a loop's variable. The body reads `{name}_switch:1`, and `{name}_exit` is the result.
fn variable(frame: &str, name: &str, first: &str, next: &str) -> String {
    format!(
        "
        {name}_enter Enter {first} frame_name={frame}
        {name} Merge {name}_enter {name}_next
        {name}_switch Switch {name} {frame}_goes_on
        {name}_next NextIteration {next}
        {name}_exit Exit {name}_switch"
    )
}

/// A loop whose variable `{frame}_i` counts from `zero` up to `limit`.
fn counting(frame: &str, zero: &str, limit: &str) -> String {
    let counter = variable(frame, &format!("{frame}_i"), zero, &format!("{frame}_add"));
    format!(
        "{counter}
        {frame}_limit Enter {limit} frame_name={frame} is_constant=true
        {frame}_less Less {frame}_i {frame}_limit
        {frame}_goes_on LoopCond {frame}_less
        {frame}_trip Identity {frame}_i_switch:1
        {frame}_one Const ^{frame}_trip value=i32<>1
        {frame}_add Add {frame}_trip {frame}_one"
    )
}

/// `for i in 0..n { for _ in 0..i { x += x } }`.
fn nested_loops() -> String {
    [
        "x Placeholder dtype=DT_FLOAT shape=<2>
        n Placeholder dtype=DT_INT32 shape=<>
        zero Const value=i32<>0
        inner_zero Const ^outer_trip value=i32<>0
        twice Add w_switch:1 w_switch:1",
        &counting("outer", "zero", "n"),
        &variable("outer", "v", "x", "w_exit"),
        &counting("inner", "inner_zero", "outer_trip"),
        &variable("inner", "w", "v_switch:1", "twice"),
    ]
    .concat()
}

#[test]
fn a_switch_may_read_any_output_of_a_split() {
    let function = import(SWITCH_AFTER_SPLIT, &["merge", "merge:1"]);
    insta::assert_snapshot!(function);
    let given = |flag| run(&function, &[tensor(&[4], &[1_f32, 2., 3., 4.]), scalar(flag)]).unwrap();
    assert_eq!(given(true), [vec![-3., -4.], vec![0.]]);
    assert_eq!(given(false), [vec![4., 6.], vec![1.]]);
}

#[test]
fn fetching_a_dead_side_fails_at_run_time() {
    let function = import(SWITCH_AFTER_SPLIT, &["switch:0"]);
    let given = |flag| run(&function, &[tensor(&[4], &[1_f32, 2., 3., 4.]), scalar(flag)]);
    assert_eq!(given(false).unwrap(), [[3., 4.]]);
    assert!(given(true).unwrap_err().to_string().contains("Switch \"switch\""));
    assert!(refusal(SWITCH_AFTER_SPLIT, &["yes", "no"]).contains("never all live"));
}

#[test]
fn loops_nest() {
    let function = import(&nested_loops(), &["v_exit", "outer_i_exit"]);
    insta::assert_snapshot!(function);
    let given = |n: i32| run(&function, &[tensor(&[2], &[1_f32, 3.]), scalar(n)]).unwrap();
    assert_eq!(given(3), [vec![8., 24.], vec![3.]]);
    assert_eq!(given(-2), [vec![1., 3.], vec![0.]]);
}

#[test]
fn the_order_of_nodes_does_not_matter() {
    let lines = nested_loops();
    let (inputs, others) = lines.split_at(lines.find("zero Const").unwrap());
    let reversed = inputs.to_owned() + &others.lines().rev().collect::<Vec<_>>().join("\n");
    assert_eq!(import(&reversed, &["v_exit"]).to_string(), import(&lines, &["v_exit"]).to_string());
}

#[test]
fn a_cond_may_be_in_a_loop() {
    // Doubles what is positive and negates the rest, until the limit is reached.
    let lines = "
        x Placeholder dtype=DT_FLOAT shape=<>
        limit Const ^v value=f32<>10
        less Less v limit
        loop_goes_on LoopCond less
        body Identity v_switch:1
        zero Const ^body value=f32<>0
        positive Greater body zero
        side Switch body positive
        double Add side:1 side:1
        negate Neg side
        either Merge negate double"
        .to_owned();
    let function = import(&(lines + &variable("loop", "v", "x", "either")), &["v_exit"]);
    insta::assert_snapshot!(function);
    assert_eq!(run(&function, &[scalar(-3_f32)]).unwrap(), [[12.]]);
    assert_eq!(run(&function, &[scalar(11_f32)]).unwrap(), [[11.]]);
}

#[test]
fn a_bound_that_changes_gives_no_trip_count() {
    // `while i < len(v) { v = v[1:] }` ends when the two meet.
    let lines = [
        "x Placeholder dtype=DT_FLOAT shape=<6>
        zero Const value=i32<>0
        size Size v
        less Less i size
        loop_goes_on LoopCond less
        one Const ^i value=i32<>1
        add Add i_switch:1 one
        start Const ^i value=i32<1>1
        rest Const ^i value=i32<1>-1
        tail Slice v_switch:1 start rest",
        &variable("loop", "i", "zero", "add"),
        &variable("loop", "v", "x", "tail"),
    ];
    let function = import(&lines.concat(), &["v_exit"]);
    let x = tensor(&[6], &[1_f32, 2., 3., 4., 5., 6.]);
    assert_eq!(run(&function, &[x]).unwrap(), [[4., 5., 6.]]);
}

#[test]
fn tensor_arrays_keep_their_shapes_through_a_loop() {
    let lines = [
        "x Placeholder dtype=DT_FLOAT shape=<-1,2>
        zero Const value=i32<>0
        one Const value=i32<>1
        shape Shape x
        dims Unpack shape num=2
        all Range zero dims one
        source TensorArrayV3 dims dtype=DT_FLOAT
        filled TensorArrayScatterV3 source all x source:1
        target TensorArrayV3 dims dtype=DT_FLOAT
        source_in Enter source frame_name=loop is_constant=true
        filled_in Enter filled frame_name=loop is_constant=true
        target_in Enter target frame_name=loop is_constant=true
        row TensorArrayReadV3 source_in loop_trip filled_in
        negated Neg row
        written TensorArrayWriteV3 target_in loop_trip negated flow_switch:1
        y TensorArrayGatherV3 target all flow_exit",
        &counting("loop", "zero", "dims"),
        &variable("loop", "flow", "target:1", "written"),
    ];
    let function = import(&lines.concat(), &["y"]);
    assert_eq!(types(&function), ["f32[x_0, 2]"]);
    assert!(!function.to_string().contains("unstack"));
    let x = tensor(&[2, 2], &[1_f32, 2., 3., 4.]);
    assert_eq!(run(&function, &[x]).unwrap(), [[-1., -2., -3., -4.]]);
    assert_eq!(run(&function, &[tensor::<f32>(&[0, 2], &[])]).unwrap(), [[0.; 0]]);
}

#[test]
fn a_merge_may_join_the_sides_of_nested_switches() {
    let lines = "
        x Placeholder dtype=DT_FLOAT shape=<>
        p Placeholder dtype=DT_BOOL shape=<>
        q Placeholder dtype=DT_BOOL shape=<>
        outer Switch x p
        inner Switch outer:1 q
        merge Merge inner:1 outer inner";
    let function = import(lines, &["merge:1"]);
    for (p, q, position) in [(true, true, 0.), (false, true, 1.), (true, false, 2.)] {
        assert_eq!(run(&function, &[scalar(0_f32), scalar(p), scalar(q)]).unwrap(), [[position]]);
    }
}

#[test]
fn an_assertion_may_be_in_the_branch_where_it_fails() {
    let lines = "
        ok Placeholder dtype=DT_BOOL shape=<>
        message Unsupported
        guard Switch ok ok
        assert Assert guard message
        failed Identity guard ^assert
        merge Merge failed guard:1
        y Const ^merge value=i32<>1";
    let imported = import(lines, &["y"]);
    let function = imported.rewrite(true, |_, _, _| Ok(tensmith_ir::Visit::Keep)).unwrap();
    assert_eq!(run(&function, &[scalar(true)]).unwrap(), [[1.]]);
    assert!(run(&function, &[scalar(false)]).unwrap_err().to_string().contains("assertion"));
}

#[test]
fn what_cannot_be_structured_is_refused_by_name() {
    let racing = SWITCH_AFTER_SPLIT.to_owned() + "\n race Merge yes halves";
    let message = refusal(&racing, &["race"]);
    assert!(message.contains("one live input") && message.contains("Merge \"race\""), "{message}");

    let leaking = nested_loops() + "\n leak Add x twice";
    let message = refusal(&leaking, &["leak"]);
    assert!(message.contains("different loops") && message.contains("\"leak\""), "{message}");
    assert!(refusal(&nested_loops(), &["twice"]).contains("inside a loop"));
}
