//! The rules in which TensorFlow differs from other frameworks.

use tensmith_frontend_tf::supported_ops;

use crate::support::{import, run, tensor, types};

/// The elements of `y` in a graph without inputs.
fn evaluate(lines: &str) -> Vec<f64> {
    run(&import(lines, &["y"]), &[]).unwrap().remove(0)
}

#[test]
fn same_padding_adds_more_at_the_end() {
    let lines = "
        x Const value=f32<1,1,4,1>1,2,3,4
        filter Const value=f32<1,3,1,1>100,10,1
        y Conv2D x filter strides=[1,1,2,1] padding=SAME";
    assert_eq!(evaluate(lines), [123., 340.]);
}

#[test]
fn masks_override_the_bounds_of_a_strided_slice() {
    // `x[None, ..., ::-2, -1]`
    let lines = "
        x Const value=i32<1,3,2>0,1,2,3,4,5
        begin Const value=i32<4>9,9,9,-1
        end Const value=i32<4>9
        steps Const value=i32<4>1,1,-2,1
        y StridedSlice x begin end steps new_axis_mask=1 ellipsis_mask=2 begin_mask=4 end_mask=4 \
            shrink_axis_mask=8";
    assert_eq!(types(&import(lines, &["y"])), ["i32[1, 1, 2]"]);
    assert_eq!(evaluate(lines), [5., 1.]);
}

#[test]
fn each_division_rounds_its_own_way() {
    let divide = |op: &str, x: &str, d: &str| {
        evaluate(&format!("x Const value={x}\n d Const value={d}\n y {op} x d"))
    };
    assert_eq!(divide("FloorDiv", "i32<2>-7,7", "i32<>2"), [-4., 3.]);
    assert_eq!(divide("Div", "i32<2>-7,7", "i32<>2"), [-3., 3.]);
    // Python gives 9.
    assert_eq!(divide("FloorDiv", "f32<>1", "f32<>0.1"), [10.]);
}

#[test]
fn resizing_has_three_kinds_of_coordinates() {
    let resize = |flag: &str| {
        let inputs = "x Const value=f32<1,1,2,1>0,12\n size Const value=i32<2>1,4";
        evaluate(&format!("{inputs}\n y ResizeBilinear x size {flag}"))
    };
    assert_eq!(resize(""), [0., 6., 12., 12.]);
    assert_eq!(resize("half_pixel_centers=true"), [0., 3., 9., 12.]);
    assert!((resize("align_corners=true")[1] - 4.).abs() < 1e-5);
}

#[test]
fn a_negative_limit_keeps_one_side_of_a_band() {
    let lines = "
        x Const value=i32<3,3>1
        below Const value=i32<>1
        above Const value=i32<>-1
        y MatrixBandPart x below above";
    assert_eq!(evaluate(lines), [1., 1., 1., 1., 1., 1., 0., 1., 1.]);
}

#[test]
fn segments_drop_negative_ids_and_refuse_large_ones() {
    let lines = "
        ids Placeholder dtype=DT_INT32 shape=<3>
        x Const value=f32<3>1,2,4
        count Const value=i32<>2
        y UnsortedSegmentSum x ids count";
    let given = |ids: [i32; 3]| run(&import(lines, &["y"]), &[tensor(&[3], &ids)]);
    assert_eq!(given([1, -1, 1]).unwrap(), [[0., 5.]]);
    assert!(given([0, 2, 1]).is_err());
}

#[test]
fn a_gather_does_not_count_from_the_end() {
    let lines = "at Placeholder dtype=DT_INT32 shape=<1>\n x Const value=f32<2>5,6\n y Gather x at";
    let given = |at: i32| run(&import(lines, &["y"]), &[tensor(&[1], &[at])]);
    assert_eq!(given(1).unwrap(), [[6.]]);
    assert!(given(-1).is_err());
}

#[test]
fn sizes_stay_symbolic_through_shape_arithmetic() {
    let lines = "
        x Placeholder dtype=DT_FLOAT shape=<-1,-1,8>
        shape Shape x
        dims Unpack shape num=3
        rows Mul dims:0 dims:1
        rest Const value=i32<>-1
        target Pack rows rest
        y Reshape x target";
    assert_eq!(types(&import(lines, &["y"])), ["f32[x_0*x_1, 8]"]);
}

#[test]
fn no_op_is_listed_twice() {
    assert!(supported_ops().is_sorted_by(|a, b| a.name < b.name));
}

#[test]
fn sizes_and_indices_are_computed_in_f32() {
    let bounds = "a Const value=f32<>0\n b Const value=f32<>1\n step Const value=f32<>0.01";
    assert_eq!(evaluate(&format!("{bounds}\n y Range a b step")).len(), 100);
    let image = "x Const value=f32<1,1,2,1>0,1\n size Const value=i32<2>1,82";
    let resized = evaluate(&format!("{image}\n y ResizeNearestNeighbor x size"));
    assert_eq!(resized[40..43], [0., 0., 1.]);
}

#[test]
fn several_diagonals_are_packed_by_their_alignment() {
    let inputs = "
        x Const value=i32<3,3>1,2,3,4,5,6,7,8,9
        k Const value=i32<2>-1,1
        padding Const value=i32<>0";
    let part =
        |align| evaluate(&format!("{inputs}\n y MatrixDiagPartV3 x k padding align={align}"));
    assert_eq!(part("RIGHT_LEFT"), [0., 2., 6., 1., 5., 9., 4., 8., 0.]);
    assert_eq!(part("LEFT_RIGHT"), [2., 6., 0., 1., 5., 9., 0., 4., 8.]);
}

#[test]
fn the_groups_follow_dynamic_channels() {
    let lines = "
        x Placeholder dtype=DT_FLOAT shape=<1,1,1,-1>
        filter Const value=f32<1,1,1,2>1,10
        y Conv2D x filter strides=[1,1,1,1] padding=SAME";
    let function = import(lines, &["y"]);
    let with = |x: &[f32]| run(&function, &[tensor(&[1, 1, 1, x.len()], x)]);
    assert_eq!(with(&[2.]).unwrap(), [[2., 20.]]);
    assert_eq!(with(&[2., 3.]).unwrap(), [[2., 30.]]);
    assert!(with(&[2., 3., 4.]).unwrap_err().to_string().contains("3 channels"));
}
