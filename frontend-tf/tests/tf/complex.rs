//! Complex numbers inside a graph.

use crate::support::{import, refusal, run};

/// `z` is `[[1 + 2i, 3i]]`.
const Z: &str = "
    re Const value=f32<1,2>1,0
    im Const value=f32<1,2>2,3
    z Complex re im";

/// The real and the imaginary parts of `y`.
fn parts(lines: &str) -> Vec<Vec<f64>> {
    run(&import(&format!("{Z}\n{lines}\n a Real y\n b Imag y"), &["a", "b"]), &[]).unwrap()
}

#[test]
fn an_op_that_moves_elements_moves_both_parts() {
    let lines = "
        axis Const value=i32<1>-1
        turned ReverseV2 z axis
        y Mul turned z";
    assert_eq!(parts(lines), [[-6., -6.], [3., 3.]]);
}

#[test]
fn an_adjoint_is_conjugated_and_a_transpose_is_not() {
    assert_eq!(parts("y BatchMatMulV2 z z adj_y=true"), [[14.], [0.]]);
    assert_eq!(parts("y MatMul z z transpose_b=true"), [[-12.], [4.]]);
}

#[test]
fn a_system_is_solved() {
    // `m` is `[[2i]]`.
    let matrix = "
        zero Const value=f32<1,1>0
        two Const value=f32<1,1>2
        m Complex zero two";
    assert_eq!(parts(&format!("{matrix}\n y MatrixSolve m z")), [[1., 1.5], [-0.5, 0.]]);
    assert_eq!(parts(&format!("{matrix}\n y MatrixInverse m adjoint=true")), [[0.], [0.5]]);
}

#[test]
fn a_transform_takes_the_last_axes() {
    assert_eq!(parts("y FFT2D z"), [[1., 1.], [5., -1.]]);
}

#[test]
fn complex_numbers_cannot_leave_the_model() {
    assert!(refusal(Z, &["z"]).contains("tf.math.real"));
}
