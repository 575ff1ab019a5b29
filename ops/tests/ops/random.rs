use tensmith_ir::{DType, Tensor};
use tensmith_ops::*;

use crate::harness::*;

const COUNT: i64 = 4000;

fn draws(build: impl Build, inputs: &[Tensor]) -> Vec<f64> {
    run(&build, inputs, 0).unwrap()[0].to_f64s()
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().sum::<f64>() / COUNT as f64
}

#[test]
fn only_a_seed_repeats_the_draws() {
    let uniform =
        |seed| draws(one(|b, _| random_uniform(b, seed, DType::F64, &exprs([4]), [0.0, 1.0])), &[]);
    assert_eq!(uniform(Some(1)), uniform(Some(1)));
    assert_ne!(uniform(Some(1)), uniform(Some(2)));
    assert_ne!(uniform(None), uniform(None));
}

#[test]
fn draws_have_their_distributions() {
    let dims = exprs([COUNT]);
    let uniform =
        draws(one(|b, _| random_uniform(b, Some(0), DType::BF16, &dims, [2.0, 4.0])), &[]);
    assert!(uniform.iter().all(|x| (2.0..4.0).contains(x)) && (mean(uniform) - 3.0).abs() < 0.05);
    let normal = draws(one(|b, _| random_normal(b, Some(0), DType::F32, &dims, 5.0, 2.0)), &[]);
    assert!((mean(normal.iter().map(|x| (x - 5.0).powi(2))) - 4.0).abs() < 0.3);
    assert!((mean(normal) - 5.0).abs() < 0.1);
    let logits = [f32s(&[1, 3], &[3_f64.ln(), 0.0, f64::NEG_INFINITY])];
    let classes = draws(one(|b, x| multinomial(b, Some(0), x[0], COUNT.into())), &logits);
    assert!(!classes.contains(&2.0) && (mean(classes) - 0.25).abs() < 0.03);
    let certain = [tensor(DType::Bool, &[2], &[0, 1])];
    check(one(|b, x| bernoulli(b, None, x[0])), &[f32s(&[2], &[0, 1])], &certain);
}

#[test]
fn dropout_keeps_the_mean() {
    let drop = || one(|b, x| Ok(dropout(b, Some(0), x[0], x[1])?[0]));
    let ones = f32s(&[COUNT as usize], &[1; COUNT as usize]);
    let kept = draws(drop(), &[ones.clone(), f32s(&[], &[0.75])]);
    assert!(kept.iter().all(|x| [0.0, 4.0].contains(x)) && (mean(kept) - 1.0).abs() < 0.1);
    refused(drop(), &[ones, f32s(&[], &[1.5])], "between 0 and 1");
}
