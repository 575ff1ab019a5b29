//! Builtins that another crate registers.

use std::sync::Once;
use std::time::Instant;

use tensmith::ir::{Builder, Expr, Function, Op, Result, Sym, Type, arity, op};
use tensmith::runtime::{Error, builtins};
use tensmith::{Compiler, DType, Model, RunOptions, Tensor, Value};

use crate::programs::{compiled, program};
use crate::support::Shell;

fn floats(elements: &[f32]) -> Tensor {
    Tensor::from_slice(&[elements.len()], elements).unwrap()
}

fn register_all() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let rotate = builtins::register("tests::rotate", |args| {
            let mut elements = args.tensor()?.as_slice::<f32>()?.to_vec();
            // It panics for a step past the end.
            elements.rotate_left(args.int()? as usize);
            Ok(vec![floats(&elements).into()])
        });
        let misbehave = builtins::register("tests::misbehave", |args| {
            let right = Tensor::zeros(DType::I64, &[3])?;
            Ok(match args.int()? {
                0 => vec![right.into()],
                1 => vec![Tensor::zeros(DType::I64, &[0])?.into()],
                2 => vec![Tensor::zeros(DType::I8, &[3])?.into()],
                3 => vec![Tensor::zeros(DType::I64, &[3, 0])?.into()],
                4 => vec![vec![right].into()],
                5 => vec![Value::None],
                _ => Vec::new(),
            })
        });
        let spin = builtins::register("tests::spin", |args| {
            loop {
                args.advance(1000)?;
            }
        });
        // Each row gets its number. From `bad` on, a row fails or never ends.
        let rows = builtins::register("tests::rows", |args| {
            let (count, bad, spins) = (args.int()?, args.int()?, args.int()? != 0);
            let mut numbers = vec![0_i64; 2 * count as usize];
            args.for_rows(&mut numbers, 2, 10_000, |first, rows, pace| {
                for (row, number) in rows.chunks_mut(2).zip(first as i64..) {
                    if number >= bad && spins {
                        loop {
                            pace.advance(1000)?;
                        }
                    } else if number >= bad {
                        Tensor::from_slice(&[number as usize], &[0_u8])?;
                    }
                    row.fill(number);
                }
                Ok(())
            })?;
            Ok(vec![Tensor::from_vec(&[count as usize, 2], numbers)?.into()])
        });
        rotate.and(misbehave).and(spin).and(rows).unwrap();
    });
}

op! {
    struct Rotate = "rotate" { step: Expr }
}

impl Op for Rotate {
    fn define(
        &self,
        b: &mut Builder,
        inputs: &[tensmith::ir::Value],
    ) -> Result<Vec<tensmith::ir::Value>> {
        let [x] = arity(inputs)?;
        b.builtin("tests::rotate", &[x], &[self.step], vec![b.ty(x).clone()])
    }
}

/// Rotates `x`, or else a constant, by `step`, and doubles it.
fn rotation(constant: Option<Tensor>, step: i64) -> Function {
    register_all();
    let mut b = Builder::new("rotation");
    let x = match constant {
        Some(tensor) => b.constant(tensor),
        None => b.input("x", Type::tensor(DType::F32, [Expr::from(Sym::size("n"))])),
    };
    let y = b.op(Rotate { step: step.into() }, &[x.unwrap()]).unwrap();
    let y = b.compute(&b.dims(y).unwrap(), |k, i| k.load(y, i) * 2.0).unwrap();
    b.finish([("y".to_owned(), y)]).unwrap()
}

#[test]
fn an_operator_calls_one_in_the_interpreter_and_from_an_artifact() {
    let (function, shell) = (rotation(None, 1), Shell::new());
    let inputs = || [("x", floats(&[1.0, 2.0, 3.0]))];
    let expected = [Value::from(floats(&[4.0, 6.0, 2.0]))];
    assert_eq!(tensmith::interpret(&function, inputs()).unwrap(), expected);
    Compiler::new().compile_function(function).unwrap().save(shell.path("m.tsm")).unwrap();
    assert_eq!(Model::load(shell.path("m.tsm")).unwrap().run(inputs()).unwrap().values(), expected);

    // The command is another process, which has not registered it.
    shell.refuses("run m.tsm", "unknown builtin `tests::rotate`");
    shell.refuses("run m.tsm", "builtins::register");
}

#[test]
fn a_call_on_constants_is_folded_unless_it_fails() {
    let model = |step| {
        Compiler::new().compile_function(rotation(Some(floats(&[1.0, 2.0, 3.0])), step)).unwrap()
    };
    let folded = model(2);
    assert!(!folded.program().to_string().contains("tests::rotate"), "{}", folded.program());
    assert_eq!(folded.run::<&str, Tensor>([]).unwrap().values(), [floats(&[6.0, 2.0, 4.0]).into()]);
    assert!(model(4).run::<&str, Tensor>([]).unwrap_err().to_string().contains("panicked"));
}

#[test]
fn a_panic_is_an_error_after_which_the_model_still_runs() {
    let model = Compiler::new().compile_function(rotation(None, 2)).unwrap();
    model.set_threads(2);
    let many = 1 << 20;
    for _ in 0..2 {
        let error = model.run([("x", floats(&[1.0]))]).unwrap_err().to_string();
        assert!(error.contains("the builtin `tests::rotate` panicked"), "{error}");
        let outputs = model.run([("x", floats(&vec![1.0; many]))]).unwrap();
        assert_eq!(outputs.values(), [floats(&vec![2.0; many]).into()]);
    }
}

#[test]
fn results_of_other_types_are_refused_before_they_are_read() {
    register_all();
    for (declared, used) in [("i64[3]", "add(%r, %r)"), ("shape[a, b, c]", "ints i64[1] {c}")] {
        let made = compiled(&format!(
            "func f(%x: f32[how]) {{
               %r: {declared} = builtin \"tests::misbehave\"() [how]
               %y = {used}
               return y = %y
             }}"
        ));
        for how in 0..7 {
            let inputs = || [("x", floats(&vec![0.0; how]))];
            let (run, interpreted) =
                (made.model.run(inputs()), tensmith::interpret(&made.function, inputs()));
            assert_eq!(
                (run.is_ok(), interpreted.is_ok()),
                (how == 0, how == 0),
                "{declared} {how}"
            );
        }
    }
}

#[test]
fn a_long_one_is_stopped_by_a_deadline() {
    register_all();
    let text = "func f(%x: f32[1]) { %y: f32[1] = builtin \"tests::spin\"(%x)  return y = %y }";
    let model = Compiler::new().compile_function(program(text)).unwrap();
    let options =
        RunOptions::default().deadline(Instant::now() + std::time::Duration::from_millis(20));
    let error = model.run_with([("x", floats(&[0.0]))], &options).unwrap_err();
    assert!(matches!(error, Error::DeadlineExceeded), "{error}");
}

#[test]
fn rows_are_shared_among_threads_and_can_fail_or_be_stopped() {
    register_all();
    let text = "func f(%x: f32[bad, spins]) {
        %y: i64[500, 2] = builtin \"tests::rows\"() [500, bad, spins]  return y = %y }";
    let model = Compiler::new().compile_function(program(text)).unwrap();
    for threads in [1, 3] {
        model.set_threads(threads);
        let inputs = |bad, spins| [("x", Tensor::zeros(DType::F32, &[bad, spins]).unwrap())];
        let numbers = model.run(inputs(500, 0)).unwrap().tensor("y").unwrap().to_f64s();
        assert!(numbers.into_iter().eq((0..1000).map(|at| f64::from(at / 2))));
        let error = model.run(inputs(123, 0)).unwrap_err().to_string();
        assert!(error.contains("123"), "{error}");
        let soon = Instant::now() + std::time::Duration::from_millis(20);
        let error = model.run_with(inputs(123, 1), &RunOptions::default().deadline(soon));
        assert!(matches!(error, Err(Error::DeadlineExceeded)), "{error:?}");
    }
}

#[test]
fn a_name_needs_an_owner_and_is_registered_once() {
    register_all();
    let refusal = |name| builtins::register(name, |_| Ok(Vec::new())).unwrap_err().to_string();
    for name in ["scan.sum", "median", "::median", "tests::"] {
        assert!(refusal(name).contains("my_crate::median"));
    }
    assert!(refusal("tests::rotate").contains("already registered"));
}
