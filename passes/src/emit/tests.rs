//! Snapshots of programs with kernels, and runs of those without, which need no back end.

use std::sync::Arc;

use tensmith_ir::runtime::program::Instr;
use tensmith_ir::runtime::{self, Model};
use tensmith_ir::tir::{Code, Kernel};
use tensmith_ir::{
    Builder, DType, Expr, Function, LoopStep, PartialDims, PartialType, Result, Sym, Tensor, Type,
    Value,
};

use super::{Emitted, signature};
use crate::options::Options;

fn emit(function: &Function, checked: bool) -> Result<Emitted> {
    super::emit(function, &Options { checked, ..Options::new(tensmith_ir::Target::host()?) })
}

fn build(body: impl FnOnce(&mut Builder) -> Result<Vec<Value>>) -> Function {
    let mut b = Builder::new("test");
    let results = body(&mut b).unwrap();
    b.finish(results.into_iter().enumerate().map(|(n, value)| (format!("y{n}"), value))).unwrap()
}

fn size(name: &str) -> Expr {
    Sym::size(name).into()
}

fn floats(length: impl Into<Expr>) -> Type {
    Type::tensor(DType::F32, [length.into()])
}

/// Launches a kernel that does nothing.
fn launch(b: &mut Builder, inputs: &[Value], length: Expr) -> Result<Value> {
    let (sizes, task) = (vec![Sym::size("n0")], Sym::size("t0"));
    let code = Arc::new(Code { sizes, task, buffers: vec![], vars: vec![], body: vec![] });
    let [scratch_bytes, work, flops] = [Expr::from(0); 3];
    let (name, sizes) = ("map, 8 lanes".to_owned(), vec![length]);
    let kernel = Kernel { name, code, sizes, tasks: 1.into(), scratch_bytes, work, flops };
    Ok(b.launch(Arc::new(kernel), inputs, vec![floats(length)])?[0])
}

fn list_type() -> Type {
    Type::Sequence(PartialType::new(DType::I64, PartialDims::Ranked(vec![None])))
}

fn scalar_input(b: &mut Builder, name: &str) -> Result<Expr> {
    let value = b.input(name, Type::tensor(DType::I64, [0; 0]))?;
    b.read_int(value)
}

fn ints(values: &[i64]) -> Tensor {
    Tensor::from_slice(&[values.len()], values).unwrap()
}

fn scalar(value: i64) -> Tensor {
    Tensor::from_slice(&[], &[value]).unwrap()
}

fn run(function: &Function, inputs: &[Tensor]) -> Result<Vec<runtime::Value>, String> {
    let model = Model::from_program(emit(function, true).unwrap().program).unwrap();
    let named = function.inputs().iter().map(|input| input.name()).zip(inputs.iter().cloned());
    model.run(named).map(runtime::Outputs::into_values).map_err(|error| error.to_string())
}

#[test]
fn a_chain_alternates_between_slots_and_compiles_one_kernel() {
    let function = build(|b| {
        let n = size("n");
        let mut x = b.input("x", floats(n))?;
        let weights = b.constant(Tensor::zeros(DType::F32, &[4])?)?;
        let bias = launch(b, &[weights], 4.into())?;
        for length in [n * 16, n * 64, n * 32, n * 64] {
            x = launch(b, &[x, bias], length)?;
        }
        let rows = b.reshape(x, &[n, 64.into()])?;
        let y = launch(b, &[rows], n)?;
        Ok(vec![b.reshape(y, &[1.into(), n])?])
    });
    let emitted = emit(&function, false).unwrap();
    assert_eq!(emitted.kernels.len(), 1);
    assert_eq!(emitted.program.signature(), &signature(&function).unwrap());
    insta::assert_snapshot!(emitted.program);
}

#[test]
fn a_size_from_data_starts_a_segment_after_its_checks() {
    let function = build(|b| {
        let x = b.input("x", floats(16))?;
        let early = launch(b, &[x], 16.into())?;
        let k = scalar_input(b, "k")?;
        let unaffected = launch(b, &[early], 16.into())?;
        b.require(k.within(17), "k is {}", &[k])?;
        let late = launch(b, &[unaffected], k * 16)?;
        Ok(vec![launch(b, &[late], k)?])
    });
    insta::assert_snapshot!(emit(&function, true).unwrap().program);
}

/// Appends `[i]` to a list on every odd trip.
fn odd_trips() -> Function {
    build(|b| {
        let trips = scalar_input(b, "trips")?;
        let empty = b.builtin("sequence.empty", &[], &[], vec![list_type()])?;
        b.repeat(trips, &empty, &mut |b, i, list| {
            let next = b.branch(i % 2, &mut |b, odd| match odd {
                true => {
                    let element = b.ints(DType::I64, &[1], &[i])?;
                    b.builtin("sequence.insert", &[list[0], element], &[], vec![list_type()])
                }
                false => Ok(list.to_vec()),
            })?;
            Ok(LoopStep::counted(next))
        })
    })
}

#[test]
fn a_carried_list_is_moved_through_a_branch_into_its_builtin() {
    let function = odd_trips();
    insta::assert_snapshot!(emit(&function, false).unwrap().program);
    for (trips, expected) in
        [(-1, vec![]), (0, vec![]), (1, vec![]), (4, vec![ints(&[1]), ints(&[3])])]
    {
        assert_eq!(run(&function, &[scalar(trips)]).unwrap(), [expected.into()]);
    }
    // Copying the list on each trip would take minutes.
    assert_eq!(
        run(&function, &[scalar(400_000)]).unwrap()[0].as_sequence().unwrap().len(),
        200_000
    );
}

#[test]
fn carried_values_swap_grow_and_stop_early() {
    let function = build(|b| {
        let x = b.input("x", Type::tensor(DType::I64, [size("n")]))?;
        let y = b.input("y", Type::tensor(DType::I64, [size("m")]))?;
        let (trips, total) = (scalar_input(b, "trips")?, b.sizes(Type::Scalar(0.into()))?);
        // (p, q) becomes (q ++ x, p), until the lengths of p add up to 6.
        b.repeat(trips, &[x, y, total], &mut |b, _, carried| {
            let pair = b.builtin("sequence.construct", &[carried[1], x], &[], vec![list_type()])?;
            let joined = Type::tensor(DType::I64, [b.dims(carried[1])?[0] + size("n")]);
            let joined = b.builtin("sequence.concat", &pair, &[0.into()], vec![joined])?[0];
            let total = b.read_int(carried[2])? + b.dims(carried[0])?[0];
            let carried = vec![joined, carried[0], b.sizes(Type::Scalar(total))?];
            Ok(LoopStep { again: total.less(6), carried })
        })
    });
    let expect = |trips, p: &[i64], q: &[i64], total| {
        let results = run(&function, &[ints(&[1]), ints(&[2, 3]), scalar(trips)]).unwrap();
        assert_eq!(results, [ints(p), ints(q), scalar(total)].map(Into::into));
    };
    expect(0, &[1], &[2, 3], 0);
    expect(1, &[2, 3, 1], &[1], 1);
    expect(i64::MAX, &[2, 3, 1, 1], &[1, 1], 6);
}

#[test]
fn one_value_can_be_given_twice_and_in_two_shapes() {
    let function = build(|b| {
        let x = b.input("x", Type::tensor(DType::I64, [size("n")]))?;
        let row = b.reshape(x, &[1.into(), size("n")])?;
        let twice = b.builtin("sequence.construct", &[x, x], &[], vec![list_type()])?[0];
        Ok(vec![x, row, x, twice])
    });
    let x = ints(&[4, 5]);
    let row = x.reshaped(&[1, 2]).unwrap();
    let expected = [x.clone().into(), row.into(), x.clone().into(), vec![x.clone(); 2].into()];
    assert_eq!(run(&function, &[x]).unwrap(), expected);
}

#[test]
fn input_dims_are_solved_and_checked() {
    let function = build(|b| {
        let (past, s) = (size("past"), size("s"));
        for (name, length) in [("a", past + s * 2), ("b", s * 2), ("c", past + 1)] {
            b.input(name, floats(length))?;
        }
        Ok(vec![b.ints(DType::I64, &[2], &[past, s])?])
    });
    let with = |lengths: [usize; 3]| {
        run(&function, &lengths.map(|n| Tensor::zeros(DType::F32, &[n]).unwrap()))
    };
    assert_eq!(with([10, 4, 7]).unwrap(), [ints(&[6, 2]).into()]);
    let message = with([10, 5, 7]).unwrap_err();
    assert_eq!(message, "axis 0 of input `b` is 5, but expected `2*s` for some size `s`");
    assert!(with([4, 4, 0]).unwrap_err().contains("expected `past + 1` for some size `past`"));
    assert!(with([9, 4, 7]).unwrap_err().ends_with("` = 10"));

    let undetermined = build(|b| Ok(vec![b.input("x", floats(size("p") + size("q")))?]));
    assert!(emit(&undetermined, false).unwrap_err().to_string().contains("--shape"));
}

#[test]
fn casts_and_builtins_are_held_to_their_types() {
    let function = build(|b| {
        let x = b.input("x", Type::tensor(DType::I64, [size("n")]))?;
        let list = b.builtin("sequence.construct", &[x], &[], vec![list_type()])?;
        b.set_source("At");
        let pair =
            b.builtin("sequence.at", &list, &[0.into()], vec![Type::tensor(DType::I64, [2])])?;
        b.set_source("Cast");
        Ok(vec![b.match_cast(pair[0], Type::Shape(vec![size("k"), size("k") + 1]))?])
    });
    let with = |values: &[i64]| run(&function, &[ints(values)]);
    assert_eq!(with(&[3, 4]).unwrap(), [ints(&[3, 4]).into()]);
    assert_eq!(with(&[3]).unwrap_err(), "At: axis 0 of the result is 1, but expected 2");
    assert!(with(&[-1, 0]).unwrap_err().starts_with("Cast: element 0 of its operand is -1, but"));
    assert!(with(&[3, 5]).unwrap_err().ends_with("is 5, but expected `k + 1` = 4"));
}

#[test]
fn sizes_are_exact_at_the_ends_of_i64() {
    let function = build(|b| {
        let (end, length) = (scalar_input(b, "end")?, scalar_input(b, "length")?);
        let from_start = end.less(0).select(end + length, end).clamped(0, length);
        Ok(vec![b.ints(DType::I64, &[], &[from_start])?])
    });
    for (end, expected) in [(i64::MAX, 5), (i64::MIN, 0), (-1, 4)] {
        assert_eq!(run(&function, &[scalar(end), scalar(5)]).unwrap(), [scalar(expected).into()]);
    }
}

#[test]
fn a_long_chain_costs_one_step_for_each_launch() {
    let function = build(|b| {
        let x = b.input("x", floats(size("n")))?;
        Ok(vec![(0..20_000).try_fold(x, |x, _| launch(b, &[x], size("n")))?])
    });
    let program = emit(&function, false).unwrap().program;
    let others = program.code().iter().filter(|instr| !matches!(instr, Instr::Launch(_)));
    assert!(others.count() < 20);
}
