//! Ranks that depend on sizes, or that the file does not tell.

use tensmith_frontend_tf::import_bytes;

use crate::support::{fetching, function, graph, import, refusal, run, scalar, tensor, types};

#[test]
fn a_squeeze_with_no_axes_may_meet_a_dim_of_one() {
    let lines = "
        x Placeholder dtype=DT_INT32 shape=<-1,1>
        squeezed Squeeze x
        negated Neg squeezed
        flat Const value=i32<1>-1
        y Reshape negated flat
        rank Rank negated";
    let function = import(lines, &["y", "rank"]);
    assert_eq!(run(&function, &[tensor(&[1, 1], &[4])]).unwrap(), [[-4.], [0.]]);
    assert_eq!(run(&function, &[tensor(&[2, 1], &[4, 5])]).unwrap(), [vec![-4., -5.], vec![1.]]);
}

#[test]
fn the_rank_of_a_functions_result_may_vary() {
    let squeeze = function("f", &["a"], "s Squeeze a", &["s:output:0"]);
    let lines = "
        x Placeholder dtype=DT_INT32 shape=<-1,-1>
        call PartitionedCall x f=@f
        y Rank call";
    let text = format!("{} library {{ {squeeze} }}", graph(lines));
    let function = import_bytes(text, &fetching(&["y"])).unwrap();
    for (shape, rank) in [([1, 1], 0.), ([1, 2], 1.), ([2, 1], 1.), ([2, 2], 2.)] {
        let x = tensor(&shape, &vec![0; shape[0] * shape[1]]);
        assert_eq!(run(&function, &[x]).unwrap(), [[rank]]);
    }
}

const SWITCHED: &str = "
    x Placeholder dtype=DT_FLOAT shape=<-1>
    flag Placeholder dtype=DT_BOOL
    switch Switch x flag
    kept Neg switch:1";

#[test]
fn a_flag_without_a_shape_is_a_scalar_and_branches_may_differ_in_rank() {
    let rest = "first Const value=i32<>0\n sum Sum switch first\n m Merge sum kept\n y Rank m";
    let function = import(&format!("{SWITCHED}\n{rest}"), &["y"]);
    for (flag, rank) in [(true, 1.), (false, 0.)] {
        assert_eq!(run(&function, &[tensor(&[1], &[2_f32]), scalar(flag)]).unwrap(), [[rank]]);
    }
}

#[test]
fn a_wrong_rank_fails_only_in_a_branch_that_is_taken() {
    let function = import(&format!("{SWITCHED}\n p MatMul switch switch\n y Merge p kept"), &["y"]);
    let with = |flag: bool| run(&function, &[tensor(&[1], &[2_f32]), scalar(flag)]);
    assert_eq!(with(true).unwrap(), [[-2.]]);
    assert!(with(false).unwrap_err().to_string().contains("expected rank 2"));
}

#[test]
fn the_users_of_an_input_fix_its_rank() {
    let lines = "
        x Placeholder dtype=DT_FLOAT
        rate Placeholder dtype=DT_FLOAT
        weight Const value=f32<2,1>1,10
        product MatMul x weight
        y RealDiv product rate";
    let inputs = [tensor(&[1, 2], &[2_f32, 4.]), scalar(2_f32)];
    assert_eq!(run(&import(lines, &["y"]), &inputs).unwrap(), [[21.]]);
    assert!(refusal("x Placeholder dtype=DT_FLOAT\n y Softmax x", &["y"]).contains("--shape x=N "));
}

#[test]
fn an_empty_shape_without_a_version_is_a_scalar_if_it_can_be() {
    let x = "x Placeholder dtype=DT_FLOAT shape=<>";
    assert_eq!(types(&import(&format!("{x}\n y Neg x"), &["y"])), ["f32[]"]);
    let product = format!("{x}\n weight Const value=f32<2,3>1\n y MatMul x weight");
    assert_eq!(types(&import(&product, &["y"])), ["f32[x_0, 3]"]);
    let recent = graph(&product) + "versions { producer: 22 }";
    assert!(import_bytes(recent, &fetching(&["y"])).is_err());
}

#[test]
fn shapes_that_turn_out_not_to_broadcast_are_unequal() {
    let lines = "
        x Placeholder dtype=DT_INT32 shape=<-1>
        pair Const value=i32<2>1,2
        same Equal x pair incompatible_shape_error=false
        counted Cast same DstT=DT_INT32
        flat Const value=i32<1>-1
        y Reshape counted flat";
    let function = import(lines, &["y"]);
    assert_eq!(run(&function, &[tensor(&[1], &[2])]).unwrap(), [[0., 1.]]);
    assert_eq!(run(&function, &[tensor(&[3], &[1, 2, 3])]).unwrap(), [[0.]]);
}
