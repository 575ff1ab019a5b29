use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use tensmith_runtime::program::{Buffer, Instr, IntOp, Program};
use tensmith_runtime::{DType, Dim, Error, Model, RunOptions, Tensor, Value, ValueType};

use crate::assert_fails;
use crate::programs::{exp_plus, exp_plus_of_zeros, floats, vector};

const NO_INPUTS: [(&str, Value); 0] = [];

fn zeros(shape: &[usize]) -> Tensor {
    Tensor::zeros(DType::F32, shape).unwrap()
}

#[test]
fn threads_share_a_model_with_changing_shapes() {
    let model = &Model::from_program(exp_plus()).unwrap();
    std::thread::scope(|scope| {
        for seed in 0..8 {
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(seed);
                for _ in 0..50 {
                    model.set_threads(random.usize(0..5));
                    let n = random.usize(0..9000) >> random.u32(0..14);
                    let outputs = model.run([("x", zeros(&[n]))]).unwrap();
                    assert_eq!(outputs.tensor("y").unwrap(), &exp_plus_of_zeros(n));
                }
            });
        }
    });
}

#[test]
fn a_failed_kernel_names_its_node_and_leaves_the_model_usable() {
    let model = Model::from_program(exp_plus()).unwrap();
    assert_fails(model.run([("x", vector(&[0.0, f32::NAN]))]), "Exp_0: the input is NaN");
    assert_eq!(model.run([("x", zeros(&[2]))]).unwrap().values()[0], exp_plus_of_zeros(2).into());
}

#[test]
fn a_profile_records_launches() {
    let model = Model::from_program(exp_plus()).unwrap();
    let options = RunOptions::default().profile(true);
    let outputs = model.run_with([("x", zeros(&[5000]))], &options).unwrap();
    let [record] = outputs.profile() else { panic!("{:?}", outputs.profile()) };
    assert_eq!((&*record.name, &*record.source, record.flops), ("exp_plus", "Exp_0", 5000));
    assert!(!record.spans.is_empty());
    let end = record.start + record.duration;
    assert!(record.spans.iter().all(|span| record.start <= span.start && span.end <= end));
}

#[test]
fn an_endless_loop_can_be_stopped() {
    let mut program = Program::default();
    program.push(Instr::Jump { target: 0 }, "Loop_0");
    let model = Model::from_program(program).unwrap();
    let soon = RunOptions::default().deadline(Instant::now() + Duration::from_millis(5));
    assert!(matches!(model.run_with(NO_INPUTS, &soon), Err(Error::DeadlineExceeded)));
    let cancelled = RunOptions::default().cancel_flag(Arc::new(AtomicBool::new(true)));
    assert!(matches!(model.run_with(NO_INPUTS, &cancelled), Err(Error::Cancelled)));
}

/// Its object is written by hand, and so has no loop that watches the stop flag.
#[test]
fn any_kernel_stops_between_its_tasks() {
    let model = Model::from_program(exp_plus()).unwrap();
    // The last task fails, so a run that gets there gives another error.
    let mut x = vec![0.0; 400_000];
    x[399_999] = f32::NAN;
    let polls = AtomicUsize::new(0);
    let options = RunOptions::default().cancel_when(move || polls.fetch_add(1, Relaxed) == 1);
    model.set_threads(1);
    assert!(matches!(model.run_with([("x", vector(&x))], &options), Err(Error::Cancelled)));
    assert_fails(model.run([("x", vector(&x))]), "NaN");
}

#[test]
fn inputs_are_checked_against_the_signature() {
    let mut program = Program::default();
    let batch = Dim::Named("batch".into());
    program.input("a", floats(&[batch.clone(), Dim::Fixed(3)]), None);
    let b = program.input("b", floats(&[batch]), Some(vector(&[7.0, 8.0])));
    let list = ValueType::Sequence { dtype: DType::I64, dims: None };
    let c = program.input("c", ValueType::Optional(Box::new(list.clone())), None);
    program.output("b", floats(&[Dim::Any]), b);
    program.output("c", ValueType::Optional(Box::new(list)), c);
    let model = Model::from_program(program).unwrap();
    let a = || ("a", Value::from(zeros(&[2, 3])));

    let outputs = model.run([a()]).unwrap();
    assert_eq!(outputs.values(), [vector(&[7.0, 8.0]).into(), Value::None]);
    assert_fails(model.run(NO_INPUTS), "input `a`: missing; expected f32[batch, 3]");
    assert_fails(model.run([("z", zeros(&[]))]), "no such input; expected `a`, `b`, `c`");
    assert_fails(model.run([a(), a()]), "given twice");
    assert_fails(model.run([("a", zeros(&[2]))]), "got f32[2]: the rank must be 2");
    assert_fails(model.run([("a", zeros(&[2, 4]))]), "the size of axis 1 must be 3");
    let integers = Tensor::zeros(DType::I32, &[2, 3]).unwrap();
    assert_fails(model.run([("a", integers)]), "the dtype must be f32");
    assert_fails(model.run([("b", zeros(&[5]).into()), a()]), "`batch` is 5 here but 2 in `a`");
    assert_fails(
        model.run([a(), ("c", zeros(&[]).into())]),
        "expected optional<sequence<i64[..]>>",
    );
    assert_fails(model.run([a(), ("c", vec![zeros(&[])].into())]), "the dtype must be i64");
}

#[test]
fn division_floors_and_overflow_is_caught() {
    for (a, b, quotient, remainder) in [
        (7, 2, 3, 1),
        (-7, 2, -4, 1),
        (7, -2, -4, -1),
        (-7, -2, 3, -1),
        (-6, 2, -3, 0),
        (5, 0, 0, 5),
    ] {
        assert_eq!(
            (IntOp::Div.apply(a, b), IntOp::Mod.apply(a, b)),
            (Some(quotient), Some(remainder))
        );
    }
    assert_eq!(IntOp::Div.apply(i128::MIN, -1), None);
    assert_eq!(IntOp::Mul.apply(i128::MAX, 2), None);
}

#[test]
fn sizes_read_from_data_are_checked_and_fresh_memory_is_poisoned() {
    let mut program = Program::default();
    let size = program.input("size", ValueType::Tensor { dtype: DType::I64, dims: vec![] }, None);
    let (n, y, zero) = (program.int(), program.object(), program.literal(0));
    let buffer = Buffer { object: size, offset: zero };
    program.push(Instr::Read { dst: vec![n], buffer, dtype: DType::I64 }, "Fill");
    program.push(Instr::Alloc { dst: y, dtype: DType::F32, dims: vec![n] }, "Fill");
    program.output("y", floats(&[Dim::Any]), y);
    program.set_poisons(true);
    let model = Model::from_program(program).unwrap();
    let run = |size: i64| model.run([("size", Tensor::from_slice(&[], &[size]).unwrap())]);
    assert_fails(run(-1), "Fill: a size must not be negative");
    assert_fails(run(1 << 46), "memory");
    assert_fails(run(i64::MAX), "memory");
    let fresh = run(3).unwrap().tensor("y").unwrap().to_f64s();
    assert_eq!(fresh.iter().filter(|value| value.is_nan()).count(), 3);
}

#[test]
fn programs_disassemble() {
    let expected = "\
input o0 = x: f32[n]
const c0: f32[1]
const c1: f32[3]
  i0 = dim o0, 0
  i1 = mul i0, 100
  o1 = alloc f32[i0]
  launch exp_plus(o0, o1) sizes [i0] tasks i0 scratch 4  # Exp_0
output o1 = y: f32[n]
output c1 = w: f32[3]
";
    assert_eq!(exp_plus().to_string(), expected);
}
