//! Mixtures of experts: their values against the interpreter's, and which weights a run reads.

use tensmith::ir::{Builder, Expr, Function, Result, Sym, Type, Value};
use tensmith::{Compiler, DType, Model, RunOptions, Tensor};
use tensmith_ops::{self as ops, GroupedMatMul, MatMul};

const EXPERTS: usize = 5;
const DEPTH: usize = 64;
const COLUMNS: usize = 96;
const EXPERT_BYTES: u64 = (DEPTH * COLUMNS * 4) as u64;

fn noise(shape: &[usize]) -> Tensor {
    let element = |at: usize| (at * 37 % 199) as f32 / 199.0 - 0.5;
    Tensor::from_vec(shape, (0..shape.iter().product()).map(element).collect()).unwrap()
}

/// A function of `x[n, DEPTH]`, integers `picks` of these dims, and `[EXPERTS, COLUMNS, DEPTH]`
/// constant weights.
fn layer(picks: &[Expr], product: fn(&mut Builder, [Value; 3]) -> Result<Value>) -> Function {
    let mut b = Builder::new("experts");
    let x = b.input("x", Type::tensor(DType::F32, [rows(), DEPTH.into()])).unwrap();
    let picks = b.input("picks", Type::tensor(DType::I64, picks.iter().copied())).unwrap();
    let weights = b.constant(noise(&[EXPERTS, COLUMNS, DEPTH])).unwrap();
    let y = product(&mut b, [x, picks, weights]).unwrap();
    b.finish([("y".to_owned(), y)]).unwrap()
}

fn rows() -> Expr {
    Sym::size("n").into()
}

fn inputs(rows: usize, shape: &[usize], picks: &[i64]) -> [(&'static str, Tensor); 2] {
    [("x", noise(&[rows, DEPTH])), ("picks", Tensor::from_slice(shape, picks).unwrap())]
}

/// Checks the values, and gives how many experts' weights fit in the bytes that the kernels touch.
#[track_caller]
fn experts_read(function: &Function, model: &Model, inputs: [(&str, Tensor); 2]) -> u64 {
    let expected = tensmith::interpret(function, inputs.clone()).unwrap();
    let outputs = model.run_with(inputs, &RunOptions::default().profile(true)).unwrap();
    let (found, expected) = (outputs.tensor("y").unwrap(), expected[0].as_tensor().unwrap());
    assert_eq!(found.shape(), expected.shape());
    for (found, expected) in found.to_f64s().into_iter().zip(expected.to_f64s()) {
        assert!((found - expected).abs() < 1e-4, "{found} is not {expected}");
    }
    outputs.profile().iter().map(|launch| launch.bytes).sum::<u64>() / EXPERT_BYTES
}

#[test]
fn groups_without_rows_are_not_read() {
    let function = layer(&[EXPERTS.into()], |b, [x, ends, weights]| {
        let turned = ops::swap_axes(b, weights, 1, 2)?;
        b.op(GroupedMatMul, &[x, turned, ends])
    });
    let model = Compiler::new().compile_function(function.clone()).unwrap();
    for (rows, ends, used) in [
        (2, [0, 1, 1, 1, 2], 2),
        (6, [1, 2, 3, 4, 5], 5),
        (3, [3; 5], 1),
        (1, [0; 5], 0),
        (0, [0; 5], 0),
    ] {
        assert_eq!(experts_read(&function, &model, inputs(rows, &[EXPERTS], &ends)), used);
    }
    for ends in [[0, 2, 1, 2, 2], [0, 0, 0, 0, 3], [-1, 0, 0, 0, 2]] {
        let error = model.run(inputs(2, &[EXPERTS], &ends)).unwrap_err().to_string();
        assert!(error.contains("not one that the operator accepts"), "{error}");
    }
}

#[test]
fn gathered_matrices_are_not_copied_on_either_side_of_a_product() {
    let on_the_left = layer(&[rows(), 2.into()], |b, [x, picks, weights]| {
        let (chosen, x) = (ops::gather(b, weights, picks, 0)?, ops::unsqueeze(b, x, &[1, 3])?);
        b.op(MatMul, &[chosen, x])
    });
    // Here every row meets every chosen matrix.
    let on_the_right = layer(&[rows(), 2.into()], |b, [x, picks, weights]| {
        let chosen = ops::gather(b, weights, picks, 0)?;
        let chosen = ops::flatten(b, chosen, 0..2)?;
        let turned = ops::swap_axes(b, chosen, 1, 2)?;
        b.op(MatMul, &[x, turned])
    });
    for function in [on_the_left, on_the_right] {
        let model = Compiler::new().compile_function(function.clone()).unwrap();
        let read = |rows, picks| experts_read(&function, &model, inputs(rows, &[rows, 2], picks));
        assert_eq!(read(1, &[3, 0]), 2);
        assert_eq!(read(1, &[4, -1]), 1);
        assert_eq!(read(0, &[]), 0);
        read(3, &[4, 1, 1, 0, 2, 1]);
        let error = model.run(inputs(1, &[1, 2], &[0, 5])).unwrap_err().to_string();
        assert!(error.contains("out of range"), "{error}");
    }
}
