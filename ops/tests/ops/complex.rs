use tensmith_ir::{Builder, Tensor, Value};
use tensmith_ops::complex::{self, Complex, Numbers};
use tensmith_ops::*;

use crate::harness::*;

/// Expects that `formula` takes each of the pairs `given` to its `expected` one.
#[track_caller]
fn maps(formula: for<'s> fn(Complex<'s>) -> Complex<'s>, given: &[f64], expected: &[f64]) {
    let build = one(|b, x| complex::map(b, [Numbers::Complex(x[0])], |[z]| formula(z)));
    check_fixed(build, &[pairs(given)], pairs(expected));
}

fn pairs(parts: &[f64]) -> Tensor {
    f32s(&[parts.len() / 2, 2], parts)
}

/// The last dim of pairs cannot be a symbol.
#[track_caller]
fn check_fixed(build: impl Build, inputs: &[Tensor], expected: Tensor) {
    check_symbolic(build, inputs, 0, &[expected]);
}

#[test]
fn the_sign_of_zero_picks_the_side_of_a_cut() {
    maps(|z| z.sqrt(), &[-4., 0., -4., -0., 3., 4., 0., 0.], &[0., 2., 0., -2., 2., 1., 0., 0.]);
    let pi = std::f64::consts::PI;
    maps(|z| z.log(), &[-1., 0., -1., -0.], &[0., pi, 0., -pi]);
}

#[test]
fn huge_and_tiny_numbers_are_not_squared() {
    maps(|z| z.sign(), &[3e30, 4e30, -3e-30, 4e-30, 0., 0.], &[0.6, 0.8, -0.6, 0.8, 0., 0.]);
    maps(|z| z.reciprocal(), &[3e30, 4e30, 4e-30, 3e-30], &[1.2e-31, -1.6e-31, 1.6e29, -1.2e29]);
}

#[test]
fn whole_powers_are_exact() {
    maps(|z| z.powf(5.0), &[1., 1., 0., 0.], &[-4., -4., 0., 0.]);
    maps(|z| z.powf(-2.0), &[1., 1.], &[0., -0.5]);
    maps(|z| z.pow(z), &[0., 0.], &[1., 0.]);
}

#[test]
fn a_product_is_made_of_real_ones() {
    let dot = one(|b, x| {
        let factors = [x[0], x[1]].map(Numbers::Complex);
        complex::multilinear(b, &factors, |b, parts, _| b.op(MatMul, parts))
    });
    // (1 + 2i)(5 + 6i) + (3 + 4i)(7 + 8i)
    check_fixed(dot, &[pairs(&[1., 2., 3., 4.]), pairs(&[5., 6., 7., 8.])], f32s(&[2], &[-18, 68]));
}

#[test]
fn products_run_along_an_axis() {
    let z = [pairs(&[0., 1., 1., 1., 2., 0.])];
    let running = |exclusive| one(move |b, x| complex::running_product(b, x[0], 0, exclusive));
    check_fixed(running(false), &z, pairs(&[0., 1., -1., 1., -2., 2.]));
    check_fixed(running(true), &z, pairs(&[1., 0., 0., 1., -1., 1.]));
    let whole = |b: &mut Builder, x: &[Value]| complex::product(b, x[0], &[0], false);
    check_fixed(one(whole), &z, f32s(&[2], &[-2, 2]));
    check_fixed(one(whole), &[pairs(&[])], f32s(&[2], &[1, 0]));
}

#[test]
fn pairs_have_a_last_dim_of_two() {
    refused(one(|b, x| Numbers::Complex(x[0]).part(b, 0)), &[counting(&[2, 3])], "last dim of 2");
}
