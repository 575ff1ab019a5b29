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
