use tensmith_runtime::builtins::call;
use tensmith_runtime::{DType, Result, Tensor, Value};

use crate::assert_fails;

fn zeros(shape: &[usize]) -> Value {
    Tensor::zeros(DType::F64, shape).unwrap().into()
}

fn ints(shape: &[usize], values: &[i64]) -> Value {
    Tensor::from_slice(shape, values).unwrap().into()
}

fn substitute(triangles: &[usize], rows: &[usize], choices: Value) -> Result<Vec<Value>> {
    call("matrix.substitute", vec![zeros(triangles), zeros(rows), choices], &[])
}

#[test]
fn arguments_that_do_not_fit_are_refused() {
    assert_fails(call("matrix.lu", vec![zeros(&[3])], &[]), "expected matrices");
    assert_fails(call("matrix.lu", vec![ints(&[1, 1], &[1])], &[]), "f64");
    assert_fails(call("matrix.cholesky", vec![zeros(&[2, 3])], &[]), "square");
    assert_fails(substitute(&[2, 2], &[1, 3], ints(&[], &[0])), "do not fit");
    assert_fails(substitute(&[2, 2], &[2, 1, 2], ints(&[1], &[0])), "do not fit");
    assert_fails(substitute(&[2, 2], &[1, 2], ints(&[], &[1])), "no triangle 1");
    assert_fails(substitute(&[2, 2], &[1, 2], ints(&[], &[-1])), "negative");
    let order =
        |swaps: &[i64]| call("matrix.row_order", vec![ints(&[swaps.len()], swaps)], &[2, 0]);
    assert_fails(order(&[0, 1, 1]), "do not fit 2 rows");
    assert_fails(order(&[-1]), "none of the matrix's 2 rows");
}

#[test]
fn empty_matrices_take_no_time_however_many() {
    let shape = [1 << 40, 0, 0];
    assert_eq!(call("matrix.cholesky", vec![zeros(&shape)], &[]).unwrap(), [zeros(&shape)]);
    assert_eq!(call("matrix.lu", vec![zeros(&shape)], &[]).unwrap(), [zeros(&[1 << 40, 1, 0])]);
}
