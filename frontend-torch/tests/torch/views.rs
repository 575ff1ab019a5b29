use tensmith_ir::NodeKind;

use crate::harness::{check, imported, run, tensors};

#[test]
fn a_write_through_any_view_shows_in_all_others() {
    check("views_alias");
}

#[test]
fn the_recorded_strides_decide_what_is_a_copy() {
    check("views_or_copies");
}

#[test]
fn in_place_operators_on_a_base_are_plain_maps() {
    check("in_place");
    let function = imported("in_place");
    let names = function.body().nodes().iter().map(|node| match node.kind() {
        NodeKind::Op(op) => op.name(),
        other => panic!("{other:?} is no operator"),
    });
    assert_eq!(names.collect::<Vec<_>>(), ["mul", "add", "relu"]);
}

#[test]
fn changed_inputs_and_buffers_come_back() {
    check("state");
    check("state_decomposed");
}

#[test]
fn a_changed_buffer_can_be_passed_back_in() {
    let (function, mut inputs) = (imported("state"), tensors("state", "0/in/"));
    let first = run(&function, &inputs).unwrap().remove("total_updated").unwrap();
    inputs.insert("total".to_owned(), first.clone());
    let second = run(&function, &inputs).unwrap()["total_updated"].to_f64s();
    let step = inputs["x"].to_f64s()[0];
    assert_eq!(second[0], 10.0);
    assert!((second[1] - first.to_f64s()[1] - step).abs() < 1e-5, "{second:?}");
}

#[test]
fn composite_operators_give_views_where_pytorchs_do() {
    check("composite_views");
}

#[test]
fn an_out_of_another_shape_is_resized_in_its_storage() {
    check("out_resizes");
}

#[test]
fn a_slice_may_start_where_the_data_says() {
    check("slice_from_data");
}

#[test]
fn a_large_strided_buffer_can_be_passed_back_in() {
    check("state_transposed");
    let function = imported("state_transposed");
    assert!(function.inputs().iter().any(|input| input.name() == "total"));
}
