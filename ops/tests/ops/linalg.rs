use tensmith_ir::{Builder, DType, Tensor, Value};
use tensmith_ops::linalg::*;

use crate::harness::*;

fn failures(shape: &[usize], steps: &[i32]) -> Tensor {
    tensor(DType::I32, shape, steps)
}

#[test]
fn inverses_pivot_and_refuse_singular_matrices() {
    let invert = || one(|b, x| inverse(b, x[0]));
    let matrices = f32s(&[2, 2, 2], &[0, 2, 4, 0, 2, 1, 1, 1]);
    check(invert(), &[matrices], &[f32s(&[2, 2, 2], &[0.0, 0.25, 0.5, 0.0, 1.0, -1.0, -1.0, 2.0])]);
    for empty in [&[0, 0][..], &[0, 3, 3], &[2, 0, 0]] {
        check(invert(), &[counting(empty)], &[counting(empty)]);
    }
    refused(invert(), &[f32s(&[2, 2], &[1, 2, 2, 4])], "singular, as its pivot 2 is zero");
    refused(invert(), &[counting(&[2, 3])], "rows and the columns");
}

#[test]
fn a_triangle_is_read_alone_and_batches_broadcast() {
    let inputs = [f32s(&[2, 2], &[2, 1, 3, 4]), f32s(&[2, 2, 1], &[4, 8, 2, 0])];
    for ((upper, unit, transposed), expected) in [
        ((true, false, false), [1.0, 2.0, 1.0, 0.0]),
        ((false, false, false), [2.0, 0.5, 1.0, -0.75]),
        ((true, false, true), [2.0, 1.5, 1.0, -0.25]),
        ((false, true, true), [-20.0, 8.0, 2.0, 0.0]),
    ] {
        let triangle = Triangle { upper, unit, transposed };
        let build = one(move |b, x| solve_triangular(b, x[0], triangle, x[1]));
        check_symbolic(build, &inputs, 2, &[f32s(&[2, 2, 1], &expected)]);
    }
}

#[test]
fn lu_factors_a_tall_matrix() {
    let build = |b: &mut Builder, x: &[Value]| {
        let lu = Lu::of(b, x[0])?;
        let [lower, upper] = lu_triangles(b, lu.factors(), DType::F32)?;
        Ok(vec![lu.permutation(b, DType::F32)?, lower, upper, lu.swaps(), lu.failures(b)?])
    };
    let expected = [
        f32s(&[3, 3], &[0, 1, 0, 0, 0, 1, 1, 0, 0]),
        f32s(&[3, 2], &[1.0, 0.0, 0.25, 1.0, 0.5, 0.5]),
        f32s(&[2, 2], &[4, 4, 0, 2]),
        i64s(&[2], &[2, 2]),
        failures(&[], &[0]),
    ];
    check(build, &[f32s(&[3, 2], &[1, 3, 2, 3, 4, 4])], &expected);
}

#[test]
fn given_pivots_are_checked() {
    let build = one(|b, x| Lu::new(b, x[0], x[1])?.permutation(b, DType::F32));
    refused(build, &[counting(&[2, 2]), i64s(&[2], &[0, 2])], "none of the matrix's 2 rows");
}

#[test]
fn log_determinants_count_swaps() {
    let build = |b: &mut Builder, x: &[Value]| {
        Ok(Lu::of(b, x[0])?.log_determinant(b, DType::F32)?.to_vec())
    };
    let expected = [f32s(&[2], &[-1, 0]), f32s(&[2], &[6f64.ln(), f64::NEG_INFINITY])];
    check(build, &[f32s(&[2, 2, 2], &[0, 2, 3, 1, 0, 1, 0, 5])], &expected);
}

#[test]
fn cholesky_says_which_minor_is_indefinite() {
    let factor = |b: &mut Builder, x: &[Value]| Ok(cholesky(b, x[0], false)?.to_vec());
    let expected = [f32s(&[2, 2, 2], &[2, 0, 1, 3, 2, 0, 1, -4]), failures(&[2], &[0, 2])];
    let matrices = [f32s(&[2, 2, 2], &[4, 99, 2, 10, 4, 99, 2, -3])];
    check(factor, &matrices, &expected);
    let strict = one(|b, x| {
        let [factors, failures] = cholesky(b, x[0], false)?;
        require_definite(b, failures).map(|()| factors)
    });
    refused(strict, &matrices, "leading minor of order 2");
}

/// More than one block, and a side from which a matrix is shared among threads.
#[test]
fn large_systems_are_solved() {
    let side = 131;
    let entry = |row: usize, column: usize| match row == column {
        true => 2.0 * side as f64,
        false => ((row + 1) * (column + 1) % 5) as f64 - 2.0,
    };
    let system = |row_at: &dyn Fn(usize) -> usize| {
        let all: Vec<f64> = (0..side * side).map(|n| entry(row_at(n / side), n % side)).collect();
        let total = |row: &[f64]| row.iter().zip(1..).map(|(x, n)| x * f64::from(n)).sum();
        let totals: Vec<f64> = all.chunks(side).map(total).collect();
        [f32s(&[side, side], &all), f32s(&[side, 1], &totals)]
    };
    let expected = [counting(&[side, 1])];
    check(one(|b, x| solve(b, x[0], x[1])), &system(&|row| row * 7 % side), &expected);
    let by_cholesky = one(|b, x| {
        let [factors, _] = cholesky(b, x[0], true)?;
        solve_by_cholesky(b, factors, true, x[1])
    });
    check(by_cholesky, &system(&|row| row), &expected);
}
