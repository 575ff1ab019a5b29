//! Masks, gathers, views and faults.

use tensmith_ir::scalar::{BinaryOp, Fault};
use tensmith_ir::tir::{Rvalue, Stmt, Storage};
use tensmith_ir::{DType, Sym, Target};

use crate::harness::{Writer, at, task};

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
    let mut w = Writer::new();
    let bytes = w.numbers(DType::U8, 0..8);
    let offsets = w.var(DType::I64, 2, Rvalue::Iota);
    let loaded = w.result(DType::U16, 2, Rvalue::Load(at(bytes, 1), None));
    let gathered = w.result(DType::U16, 2, Rvalue::Gather(at(bytes, 1), offsets, None));
    w.assert_gives(&[(loaded, vec![0x201, 0x403]), (gathered, vec![0x201, 0x302])]);
}

#[test]
fn a_view_falls_back_on_its_stand_in() {
    let mut w = Writer::new();
    let (source, out) = (w.numbers(DType::I32, 1..7), w.numbers(DType::I32, [9; 10]));
    let zeros = w.buffer(DType::I32, 2, Storage::Zeros);
    let scratch = w.buffer(DType::I32, 6, Storage::Scratch(128.into()));
    let view = w.buffer(DType::I32, 0, Storage::View);
    let all = w.load(at(source, 0), 6);
    w.push(Stmt::Store(at(scratch, 0), all, None));
    w.repeat("j0", 5, |w, row| {
        let otherwise = Some(((row - 1).within(3), zeros));
        w.push(Stmt::View { view, address: at(scratch, (row - 1) * 2), otherwise });
        w.repeat("j1", 2, |w, column| {
            let value = w.load(at(view, column), 1);
            w.push(Stmt::Store(at(out, row * 2 + column), value, None));
        });
    });
    w.assert_gives(&[(out, vec![0, 0, 1, 2, 3, 4, 5, 6, 0, 0])]);
}

#[test]
fn one_true_lane_gives_its_fault() {
    let host = Target::host().unwrap();
    for &fault in Fault::ALL {
        let mut w = Writer::new();
        let (lanes, limit) =
            (w.var(DType::I32, 8, Rvalue::Iota), w.var(DType::I32, 8, Rvalue::Index(9 - task())));
        let reached = w.var(DType::Bool, 8, Rvalue::Binary(BinaryOp::Le, limit, lanes));
        w.push(Stmt::Fail(reached, fault));
        assert!(w.run(&host, 2).is_ok());
        assert!(w.run(&host, 3).err().unwrap().to_string().contains(fault.word()));
    }
}
