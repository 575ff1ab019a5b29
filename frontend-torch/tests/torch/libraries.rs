use tensmith_ops::Dequantize;

use crate::harness::{assert_mentions, check, imported, run_on};

#[test]
fn a_decomposed_program_keeps_its_checks_of_matrices() {
    check("linear_algebra");
    let error = run_on("linear_algebra", &[&[2, 3, 3]]).unwrap_err();
    assert_mentions(error, &["not positive definite", "order 1"]);
}

#[test]
fn nms_may_keep_fewer_boxes_than_the_exporter_asserts() {
    check("detection");
}

#[test]
fn images_shrink_and_grow_by_area() {
    check("area");
}

#[test]
fn dequantising_is_the_operator_that_integer_products_are_found_by() {
    check("quantized");
    let function = imported("quantized");
    let nodes = function.body().nodes().iter();
    assert_eq!(nodes.filter(|node| node.op::<Dequantize>().is_some()).count(), 2);
}

#[test]
fn the_fused_encoder_layer_hides_padding() {
    check("encoder_layer");
}
