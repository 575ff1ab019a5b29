//! Compiling and running through the library.

use std::sync::{Arc, Mutex};

use tensmith::ir::{Builder, ErrorKind, Sym, Type};
use tensmith::{Compiler, DType, Error, Tensor};

use crate::support::{assert_digit_probabilities, repository, tensor_in};

const DIGITS: &str = "examples/digits/model.onnx";

fn digit_pixels(samples: usize) -> Tensor {
    let all = tensor_in(repository("examples/digits/inputs.safetensors"), "pixels");
    Tensor::from_slice(&[samples, 1, 8, 8], &all.as_slice::<f32>().unwrap()[..samples * 64])
        .unwrap()
}

#[test]
fn one_compiled_model_matches_pytorch_on_any_batch() {
    for checked in [false, true] {
        let model = Compiler::new().checked(checked).compile(repository(DIGITS)).unwrap();
        for samples in [10, 1, 0, 7] {
            let outputs = model.run([("pixels", digit_pixels(samples))]).unwrap();
            assert_digit_probabilities(outputs.tensor("probabilities").unwrap(), samples);
        }
    }
}

#[test]
fn the_interpreter_matches_pytorch() {
    let function = Compiler::new().import(repository(DIGITS)).unwrap();
    let outputs = tensmith::interpret(&function, [("pixels", digit_pixels(1))]).unwrap();
    assert_digit_probabilities(outputs[0].as_tensor().unwrap(), 1);
}

#[test]
fn a_built_function_compiles_from_a_small_stack() {
    let mut b = Builder::new("squares");
    let n = Sym::size("n").into();
    let x = b.input("x", Type::tensor(DType::I32, [n])).unwrap();
    let y = b.compute(&[n], |k, i| k.load(x, i) * k.load(x, i)).unwrap();
    let function = b.finish([("y".to_owned(), y)]).unwrap();
    let thread = std::thread::Builder::new().stack_size(128 << 10);
    let compiling = thread.spawn(|| Compiler::new().compile_function(function).unwrap());
    let model = compiling.unwrap().join().unwrap();
    let outputs = model.run([("x", Tensor::from_slice(&[3], &[2, -3, 4]).unwrap())]).unwrap();
    assert_eq!(outputs.tensor("y").unwrap().as_slice::<i32>().unwrap(), [4, 9, 16]);
}

#[test]
fn progress_goes_from_nothing_to_everything() {
    let fractions = Arc::new(Mutex::new(Vec::new()));
    let seen = fractions.clone();
    let compiler = Compiler::new().on_progress(move |now| seen.lock().unwrap().push(now.fraction));
    compiler.compile(repository("examples/if_in_loop.tsir")).unwrap();
    let mut fractions = fractions.lock().unwrap();
    assert_eq!(fractions[0], 0.0);
    // Threads that compile kernels may report out of order.
    fractions.sort_by(f64::total_cmp);
    assert_eq!(fractions.last(), Some(&1.0));
}

#[test]
fn errors_can_be_told_apart() {
    let error = |compiler: Compiler, path| compiler.compile(repository(path)).unwrap_err();
    assert!(matches!(error(Compiler::new(), "absent.onnx"), Error::Io { .. }));
    let tensors = "examples/digits/inputs.safetensors";
    assert!(matches!(error(Compiler::new(), tensors), Error::File { .. }));
    for unsuited in [Compiler::new().fetch(["y:0"]), Compiler::new().target("z80")] {
        let error = error(unsuited, DIGITS);
        assert!(matches!(error, Error::Compile(inner) if inner.kind() == ErrorKind::Invalid));
    }
}

#[test]
fn a_formula_cannot_read_outside_a_tensor() {
    use tensmith::ir::{Builder, Expr, Reduction, Result, Sym, Type, Value};

    let run = |formula: &dyn Fn(&mut Builder, Value, Expr) -> Result<Value>| {
        let (mut b, n) = (Builder::new("f"), Expr::from(Sym::size("n")));
        let x = b.input("x", Type::tensor(tensmith::DType::F32, [n])).unwrap();
        let y = formula(&mut b, x, n).unwrap();
        let function = b.finish([("y".to_owned(), y)]).unwrap();
        let is_checked = function.to_string().contains("checked");
        let model = tensmith::Compiler::new().compile_function(function).unwrap();
        let x = tensmith::Tensor::from_vec(&[3], vec![1_f32, 2.0, 3.0]).unwrap();
        let y = model.run([("x", x)]).map(|outputs| outputs.tensor("y").unwrap().to_f64s());
        (is_checked, y.map_err(|error| assert!(error.to_string().contains("out of range"))))
    };
    let reversed = run(&|b, x, n| b.compute(&[n], |k, i| k.load(x, &[n - 1 - i[0]])));
    assert_eq!(reversed, (false, Ok(vec![3.0, 2.0, 1.0])));
    let second = run(&|b, x, _| b.compute(&[], |k, _| k.load(x, &[1.into()])));
    assert_eq!(second, (true, Ok(vec![2.0])));
    for far in [1_i64, -1, 1 << 30] {
        let refused = (true, Err(()));
        assert_eq!(run(&|b, x, n| b.compute(&[n], |k, i| k.load(x, &[i[0] + far]))), refused);
        let sum = |b: &mut Builder, x, n| {
            b.reduce(Reduction::Sum, &[], &[n], |k, _, r| k.load_if(x, &[r[0] + far], r[0].less(9)))
        };
        assert_eq!(run(&sum), refused);
        let mapped = |b: &mut Builder, x, n: Expr| {
            tensmith_ops::map(b, &[x], |k, own| own[0] + k.load(x, &[n * far]))
        };
        assert_eq!(run(&mapped), refused);
    }
}

#[test]
fn a_value_that_was_carried_out_of_its_branch_is_refused() {
    use tensmith::ir::{Builder, Expr, Sym, Type};

    let (mut b, n) = (Builder::new("f"), Expr::from(Sym::size("n")));
    let x = b.input("x", Type::tensor(tensmith::DType::F32, [n])).unwrap();
    let mut inner = x;
    let mut side = |b: &mut Builder, _| {
        inner = b.compute(&[n], |k, i| k.load(x, i) + 1.0)?;
        Ok(Vec::new())
    };
    b.branch(n.greater(2), &mut side).unwrap();
    let function = b.finish([("y".to_owned(), inner)]).unwrap();
    let error = tensmith::Compiler::new().compile_function(function).unwrap_err();
    assert!(error.to_string().contains("scope"), "{error}");
}
