use tensmith_ops::*;

use crate::harness::*;

fn equation(text: &'static str) -> impl Build {
    one(move |b, x| einsum(b, text, x))
}

#[test]
fn einsum_takes_diagonals_and_implicit_results() {
    let square = [counting(&[2, 2])];
    check(equation("ii"), &square, &[f32s(&[], &[5])]);
    check(equation("ii->i"), &square, &[f32s(&[2], &[1, 4])]);
    check(equation("aB"), &square, &[f32s(&[2, 2], &[1, 3, 2, 4])]);
    check(equation("i... -> ..."), &square, &[f32s(&[2], &[4, 6])]);
}

#[test]
fn einsum_contracts_in_pairs_and_broadcasts() {
    let chain = [counting(&[1, 2]), counting(&[2, 3]), counting(&[2, 2])];
    check_symbolic(equation("ij,kl,jk->i"), &chain, 3, &[f32s(&[1], &[192])]);
    let stretched = [counting(&[2, 1]), counting(&[3])];
    check_symbolic(equation("...i,i"), &stretched, 2, &[f32s(&[2], &[6, 12])]);
    check(equation("i,i"), &[counting(&[0]), counting(&[0])], &[f32s(&[], &[0])]);
}

#[test]
fn einsum_refuses_malformed_equations() {
    let x = [counting(&[2, 3])];
    refused(equation("ii"), &x, "diagonal");
    refused(equation("i"), &x, "rank 2");
    refused(equation("ij,j"), &x, "2 terms");
    refused(equation("ij->ii"), &x, "repeats");
    refused(equation("i..j"), &x, "letters");
}

#[test]
fn determinants_pivot() {
    let det = || one(|b, x| determinant(b, x[0]));
    check(det(), &[f32s(&[2, 2, 2], &[0, 2, 3, 1, 0, 1, 0, 5])], &[f32s(&[2], &[-6, 0])]);
    check(det(), &[counting(&[0, 0])], &[f32s(&[], &[1])]);
    refused(det(), &[counting(&[2, 3])], "rows and the columns");
}

#[test]
fn an_ignored_class_has_no_loss_and_no_weight() {
    let loss = |reduction| apply(NegativeLogLikelihood { reduction, ignored: Some(-100) });
    let mut inputs = [counting(&[3, 2]), i64s(&[3], &[0, -100, 1]), f32s(&[2], &[1, 3])];
    check(loss(LossReduction::None), &inputs, &[f32s(&[3], &[-1, 0, -18])]);
    check(loss(LossReduction::Mean), &inputs, &[f32s(&[], &[-4.75])]);
    inputs[1] = i64s(&[3], &[0, 2, 1]);
    refused(loss(LossReduction::Sum), &inputs, "out of range");
}
