//! Masks, gathers, views and faults.

use tensmith_ir::scalar::Fault;
use tensmith_ir::tir::{Rvalue, Stmt};
use tensmith_ir::{DType, Sym, Target, Tensor};

use crate::harness::{Writer, assert_kernel, at, parse};

/// An offset at which any access would be a segmentation fault.
const FAR: i64 = 1 << 46;

#[test]
fn inactive_lanes_are_zero_and_touch_nothing() {
    let (mut w, mut expected) = (Writer::new(), Vec::new());
    let far = w.size(Sym::size("far"), FAR);
    let [alternate, never] = [w.numbers(DType::Bool, [1, 0].repeat(4)), w.zeroed(DType::Bool, 8)];
    let offsets = w.numbers(DType::I64, [5, FAR, -1, FAR, 0, -FAR, 2, FAR]);
    for dtype in [DType::Bool, DType::U8, DType::F16, DType::F32, DType::I64] {
        let source = w.numbers(dtype, 1..9);
        for lanes in [1, 3, 8] {
            let first = |numbers: [i128; 8]| -> Vec<i64> {
                numbers[..lanes]
                    .iter()
                    .map(|&n| dtype.decode_int(dtype.encode_int(n)) as i64)
                    .collect()
            };
            let [some, none] = [alternate, never].map(|mask| Some(w.load(at(mask, 0), lanes)));
            let offsets = w.load(at(offsets, 0), lanes);
            for (rvalue, numbers) in [
                (Rvalue::Load(at(source, 0), some), [1, 0, 3, 0, 5, 0, 7, 0]),
                (Rvalue::Load(at(source, far), none), [0; 8]),
                (Rvalue::Gather(at(source, 1), offsets, some), [7, 0, 1, 0, 2, 0, 4, 0]),
            ] {
                expected.push((w.result(dtype, lanes, rvalue), first(numbers)));
            }
            let (out, zeros) =
                (w.numbers(dtype, vec![9; lanes]), w.var(dtype, lanes, Rvalue::Const(0)));
            w.push(Stmt::Store(at(out, 0), zeros, some));
            w.push(Stmt::Store(at(out, far), zeros, none));
            w.push(Stmt::Prefetch(at(out, far)));
            expected.push((out, first([0, 9, 0, 9, 0, 9, 0, 9])));
        }
    }
    w.assert_gives(&expected);
}

#[test]
fn offsets_count_the_buffers_elements_whatever_is_loaded() {
    let text = "
        kernel() task t {
          @bytes: u8[8] = argument 0
          @out: u16[5] = argument 1
          %loaded: u16x2 = @bytes[1]
          @out[0] <- %loaded
          %offsets: i64x2 = iota
          %gathered: u16x2 = gather(@bytes[1], %offsets)
          @out[2] <- %gathered
          @halves: u16 = view @bytes[1]
          %viewed: u16 = @halves[2]
          @out[4] <- %viewed
        }";
    assert_kernel(text, &[], &[&[0, 1, 2, 3, 4, 5, 6, 7]], &[&[0x201, 0x403, 0x201, 0x302, 0x605]]);
}

#[test]
fn a_view_falls_back_on_its_stand_in() {
    let text = "
        kernel() task t {
          @source: i32[6] = argument 0
          @out: i32[10] = argument 1
          @padding: i32[2] = zeros
          @copy: i32[6] = scratch from 128
          %all: i32x6 = @source[0]
          @copy[0] <- %all
          for row in 0..5 {
            @row = view @copy[2*row - 2] if row >= 1 && row < 4 else @padding
            for column in 0..2 {
              %element: i32 = @row[column]
              @out[2*row + column] <- %element
            }
          }
        }";
    assert_kernel(text, &[], &[&[1, 2, 3, 4, 5, 6]], &[&[0, 0, 1, 2, 3, 4, 5, 6, 0, 0]]);
}

#[test]
fn one_true_lane_gives_its_fault() {
    let host = Target::host().unwrap();
    for fault in Fault::ALL {
        let word = fault.word();
        let kernel = Writer::of(parse(&format!(
            "kernel() task t {{
               %lanes: i32x8 = iota
               %limit: i32x8 = index(9 - t)
               %reached: boolx8 = %limit <= %lanes
               fail {word} if %reached
             }}"
        )));
        assert!(kernel.run(&host, 2).is_ok());
        assert!(kernel.run(&host, 3).err().unwrap().to_string().contains(fault.message()));
    }
}

#[test]
fn a_run_takes_only_the_arguments_that_the_code_declares() {
    let code = parse("kernel(n) task t { @x: i32[2*n] = argument 0 }");
    let run = |dtype, len, sizes: &[i64]| {
        let arguments = [Tensor::zeros(dtype, &[len]).unwrap()];
        tensmith_codegen_llvm::run(&code, &Target::host().unwrap(), &arguments, sizes, 1)
    };
    assert!(run(DType::I32, 6, &[3]).is_ok());
    for (refused, cause) in [
        (run(DType::I32, 5, &[3]), "argument 0 must have 6 elements of i32"),
        (run(DType::F32, 6, &[3]), "argument 0 must have 6 elements of i32"),
        (run(DType::I32, 6, &[]), "the sizes [n] cannot be []"),
        (run(DType::I32, 6, &[-3]), "the sizes [n] cannot be [-3]"),
    ] {
        assert_eq!(refused.unwrap_err().cause(), cause);
    }
}
