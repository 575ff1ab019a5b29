//! The examples of `docs/rust.md`, each between the lines that the page takes for granted.

use std::path::PathBuf;

use crate::support::repository;

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn digits() -> PathBuf {
    repository("examples/digits/model.onnx")
}

#[test]
fn every_example_on_the_page_is_run_here() {
    let squeezed = |code: &str| code.split_whitespace().collect::<String>();
    let (page, tests) = (include_str!("../../../docs/rust.md"), include_str!("rust_guide.rs"));
    let examples: Vec<&str> = page.split("```rust").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples.iter().map(|rest| rest.split("```").next().unwrap()) {
        assert!(squeezed(tests).contains(&squeezed(example)), "no test has:{example}");
    }
}

#[test]
fn compiling_and_running() -> Outcome {
    let onnx = &digits();

    use tensmith::Tensor;

    let model = tensmith::compile(onnx)?;
    let pixels = Tensor::from_vec(&[3, 1, 8, 8], vec![0.5_f32; 3 * 64])?;
    let outputs = model.run([("pixels", pixels)])?;
    let probabilities: &[f32] = outputs.tensor("probabilities")?.as_slice()?;
    assert_eq!(probabilities.len(), 3 * 10);
    Ok(())
}

#[test]
fn options() -> Outcome {
    let onnx = &digits();
    let folder = tempfile::tempdir()?;
    let artifact = &folder.path().join("digits.tsm");

    use tensmith::{Compiler, DType};

    let compiler = Compiler::new().shape("pixels", [4, 1, 8, 8]).weights(DType::F16);
    let model = compiler.compile(onnx)?;
    assert_eq!(model.signature().outputs()[0].to_string(), "probabilities: f32[4, 10]");

    // Code for another kind of CPU cannot be loaded here, so it goes straight to a file.
    compiler.target("aarch64").compile_to_file(onnx, artifact)?;

    assert!(artifact.is_file());
    Ok(())
}

#[test]
fn saving_and_loading() -> Outcome {
    let onnx = &digits();
    let folder = tempfile::tempdir()?;
    let artifact = &folder.path().join("digits.tsm");

    tensmith::compile(onnx)?.save(artifact)?;

    use tensmith_runtime::{Model, Tensor};

    let model = Model::load(artifact)?;
    let outputs = model.run([("pixels", Tensor::from_slice(&[1, 1, 8, 8], &[0.0_f32; 64])?)])?;
    assert_eq!(outputs.tensor("probabilities")?.shape(), [1, 10]);
    Ok(())
}

#[test]
fn threads() -> Outcome {
    let model = tensmith::compile(digits())?;
    let pixels = tensmith::Tensor::zeros(tensmith::DType::F32, &[2, 1, 8, 8])?;

    model.set_threads(1);
    std::thread::scope(|scope| {
        let runs = [(); 4].map(|()| scope.spawn(|| model.run([("pixels", pixels.clone())])));
        runs.into_iter().try_for_each(|run| run.join().expect("a run does not panic").map(drop))
    })?;

    use std::time::{Duration, Instant};
    use tensmith::RunOptions;

    let deadline = Instant::now() + Duration::from_secs(60);
    let options = RunOptions::default().deadline(deadline).profile(true);
    let outputs = model.run_with([("pixels", pixels)], &options)?;
    for launch in outputs.profile() {
        println!("{:?} in {}, for {}", launch.duration, launch.name, launch.source);
    }

    assert!(!outputs.profile().is_empty());
    Ok(())
}

#[test]
fn errors() -> Outcome {
    let model = tensmith::compile(digits())?;

    use tensmith::runtime::Error;
    use tensmith::{DType, Tensor};

    let too_small = Tensor::zeros(DType::F32, &[1, 1, 7, 7])?;
    match model.run([("pixels", too_small)]) {
        Err(Error::Input { name, problem }) => println!("the request's `{name}` is bad: {problem}"),
        other => panic!("the input should be refused: {other:?}"),
    }
    Ok(())
}

#[test]
fn building_a_function() -> Outcome {
    use tensmith::ir::{Builder, Expr, Reduction, Sym, Type};
    use tensmith::{Compiler, DType, Tensor};
    use tensmith_ops::Sqrt;

    // The length of each row, for any number of rows.
    let mut b = Builder::new("lengths");
    let rows = Expr::from(Sym::size("rows"));
    let x = b.input("x", Type::tensor(DType::F32, [rows, 2.into()]))?;
    let squares = b.reduce(Reduction::Sum, &[rows], &[2.into()], |k, i, r| {
        let element = k.load(x, &[i[0], r[0]]);
        element * element
    })?;
    let lengths = b.op(Sqrt, &[squares])?;
    let function = b.finish([("lengths".to_owned(), lengths)])?;

    let inputs = [("x", Tensor::from_slice(&[2, 2], &[3.0_f32, 4.0, 5.0, 12.0])?)];
    let expected = tensmith::interpret(&function, inputs.clone())?;
    let outputs = Compiler::new().compile_function(function)?.run(inputs)?;
    assert_eq!(outputs.tensor("lengths")?.as_slice::<f32>()?, [5.0, 13.0]);
    assert_eq!(outputs.tensor("lengths")?, expected[0].as_tensor()?);
    Ok(())
}
