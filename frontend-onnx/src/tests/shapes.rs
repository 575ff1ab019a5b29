use DType::{F32, I64};

use super::*;

/// The shape that one node gives a tensor of `shape`, with these lists as its other inputs.
fn shape_after(node: &NodeProto, shape: &[usize], lists: &[&[i64]]) -> Option<Vec<usize>> {
    let lists = lists.iter().map(|list| ints(list));
    let inputs: Vec<Tensor> = [counting(shape)].into_iter().chain(lists).collect();
    Some(evaluate(node, 21, &inputs).ok()?[0].shape().to_vec())
}

#[test]
fn an_exporters_shape_chain_leaves_named_dims() {
    let nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape one", "seq"),
        node("Unsqueeze", "seq zero", "seq_list"),
        node("Concat", "zero seq_list heads", "split").with("axis", 0),
        node("Reshape", "x split", "by_head"),
        node("Reshape", "by_head rows", "flat"),
        node("Reshape", "flat shape", "y"),
    ];
    let model = graph("", nodes, "by_head flat y")
        .input("x", F32, "batch,seq,6")
        .constant("one", scalar(1_i64))
        .constant("zero", ints(&[0]))
        .constant("heads", ints(&[2, -1]))
        .constant("rows", ints(&[-1, 6]))
        .model();
    let types = ["f32[batch, seq, 2, 3]", "f32[batch*seq, 6]", "f32[batch, seq, 6]"];
    assert_eq!(output_types(&model), types);
    insta::assert_snapshot!(model.import().unwrap());
    assert_eq!(model.run(&[counting(&[0, 2, 6])]).unwrap()[2], counting(&[0, 2, 6]));
    assert_mentions(
        model.run(&[counting(&[2, 0, 6])]).unwrap_err(),
        &["Reshape \"y\"", "allowzero"],
    );
}

#[test]
fn reshape_reads_zero_and_minus_one_from_constants_and_from_data() {
    let copying = node("Reshape", "x shape", "y");
    let literal = copying.clone().with("allowzero", 1);
    assert_eq!(shape_after(&copying, &[3, 2, 2], &[&[0, -1]]), Some(vec![3, 4]));
    assert_eq!(shape_after(&copying, &[3, 2, 2], &[&[-1, 0, 3]]), Some(vec![2, 2, 3]));
    assert_eq!(shape_after(&copying, &[5, 0, 3], &[&[3, 5, -1]]), Some(vec![3, 5, 0]));
    assert_eq!(shape_after(&copying, &[1, 1], &[&[]]), Some(vec![]));
    assert_eq!(shape_after(&literal, &[3, 5, 0], &[&[0, 7, 0]]), Some(vec![0, 7, 0]));
    for wrong in [&[-1, -1][..], &[5, -1], &[-2, -6], &[0, 0], &[3, 4, 1, 0]] {
        assert_eq!(shape_after(&copying, &[3, 2, 2], &[wrong]), None, "{wrong:?}");
    }
}

#[test]
fn axes_and_sizes_may_arrive_at_run_time() {
    for (op, lists, expected) in [
        ("Squeeze", &[&[-2][..]][..], &[2, 3][..]),
        ("Unsqueeze", &[&[-1, 1]], &[2, 1, 1, 3, 1]),
        ("Expand", &[&[2, 1, 4, 1]], &[2, 2, 4, 3]),
        ("Tile", &[&[2, 0, 1]], &[4, 0, 3]),
        ("Pad", &[&[1, 0, -1, 0, 2, 0]], &[3, 3, 2]),
        ("CenterCropPad", &[&[1, 2, 3]], &[1, 2, 3]),
        ("ReduceMax", &[&[0, -1]], &[1, 1, 1]),
        ("Slice", &[&[i64::MAX], &[i64::MIN], &[-1], &[-2]], &[2, 1, 2]),
    ] {
        let node = node(op, &"x a b c d"[..1 + 2 * lists.len()], "y");
        assert_eq!(shape_after(&node, &[2, 1, 3], lists).as_deref(), Some(expected), "{op}");
    }
    for op in ["Squeeze", "Unsqueeze", "ReduceSum"] {
        assert_eq!(shape_after(&node(op, "x axes", "y"), &[2, 1, 3], &[&[4]]), None, "{op}");
    }
}

#[test]
fn split_leaves_the_last_part_short() {
    let split = node("Split", "x", "a b c").with("num_outputs", 3);
    let parts = [ints(&[1, 2]), ints(&[3, 4]), ints(&[5])];
    assert_eq!(evaluate(&split, 18, &[ints(&[1, 2, 3, 4, 5])]).unwrap(), parts);
    assert!(evaluate(&node("Split", "x", "a b c"), 13, &[ints(&[1, 2, 3, 4, 5])]).is_err());
}

#[test]
fn a_size_that_is_divided_truncates() {
    let nodes = [node("Size", "x", "n"), node("Sub", "n nine", "d"), node("Div", "d four", "y")];
    let model = graph("", nodes, "y").input("x", I64, "n");
    let model = model.constant("nine", scalar(9_i64)).constant("four", scalar(4_i64)).model();
    assert_eq!(model.run(&[ints(&[0; 3])]).unwrap(), [scalar(-1_i64)]);
}
