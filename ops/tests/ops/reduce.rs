use tensmith_ir::{DType, Reduction};
use tensmith_ops::*;

use crate::harness::*;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn along(kind: ReduceKind, axis: usize) -> impl Build {
    one(move |b, x| reduce(b, kind, x[0], &[axis], false))
}

#[test]
fn each_kind_reduces_a_row_and_an_empty_one() {
    use ReduceKind::*;
    for (kind, full, empty) in [
        (Sum, -1.0, 0.0),
        (Mean, -0.5, NAN),
        (Product, -12.0, 1.0),
        (Max, 3.0, -INF),
        (Min, -4.0, INF),
        (L1, 7.0, 0.0),
        (L2, 5.0, 0.0),
        (SumSquares, 25.0, 0.0),
        (LogSumExp, 3.000_911_5, -INF),
    ] {
        check(along(kind, 1), &[f32s(&[1, 2], &[3, -4])], &[f32s(&[1], &[full])]);
        check(along(kind, 1), &[counting(&[1, 0])], &[f32s(&[1], &[empty])]);
    }
    check(along(All, 0), &[f32s(&[2, 2], &[1, 0, 2, 3])], &[tensor(DType::Bool, &[2], &[1, 0])]);
    refused(along(Sum, 2), &[counting(&[1, 2])], "axis 2 is out of range");
}

#[test]
fn nothing_overflows_on_the_way() {
    let x = f32s(&[3, 2], &[1000.0, 1000.0, -INF, -INF, INF, 0.0]);
    check(along(ReduceKind::LogSumExp, 1), &[x], &[f32s(&[3], &[1000.6931, -INF, INF])]);
    for (dtype, large) in [(DType::F16, 60000), (DType::I8, 100)] {
        let mean = tensor(dtype, &[], &[large]);
        check(along(ReduceKind::Mean, 0), &[tensor(dtype, &[3], &[large; 3])], &[mean]);
    }
    let variance = Variance { axes: vec![0], keep_dims: false, correction: 1.0 };
    check(apply(variance), &[f32s(&[3], &[1e6, 1e6 + 1.0, 1e6 + 2.0])], &[f32s(&[], &[1])]);
}

#[test]
fn axes_may_come_from_data() {
    let mean = |keep_dims| {
        one(move |b, x| {
            let axes = b.read_ints(x[1])?;
            reduce(b, ReduceKind::Mean, x[0], &axes, keep_dims)
        })
    };
    check(mean(false), &[counting(&[2, 3]), i64s(&[1], &[-1])], &[f32s(&[2], &[2, 5])]);
    check(mean(true), &[counting(&[2, 3]), i64s(&[1], &[0])], &[f32s(&[1, 3], &[2.5, 3.5, 4.5])]);
}

#[test]
fn ties_go_first_or_last_and_nan_wins() {
    let x = [f32s(&[2, 3], &[2.0, 1.0, 2.0, 5.0, NAN, 0.0])];
    check(apply(ArgMax { axis: 1, keep_dims: false, last: false }), &x, &[i64s(&[2], &[0, 1])]);
    check(apply(ArgMax { axis: 1, keep_dims: true, last: true }), &x, &[i64s(&[2, 1], &[2, 1])]);
    check(apply(ArgMin { axis: 0, keep_dims: false, last: false }), &x, &[i64s(&[3], &[0, 1, 1])]);
    refused(
        apply(ArgMin { axis: 0, keep_dims: false, last: false }),
        &[counting(&[0])],
        "empty axis",
    );
}

#[test]
fn softmax_is_stable() {
    let x = [f32s(&[3, 1], &[1000.0, 1000.0, -INF])];
    check(apply(Softmax { axis: 0 }), &x, &[f32s(&[3, 1], &[0.5, 0.5, 0.0])]);
    check(apply(LogSoftmax { axis: 0 }), &[f32s(&[2], &[0, -500])], &[f32s(&[2], &[0, -500])]);
}

#[test]
fn scans_run_either_way() {
    let scan = |kind, axis, exclusive, reverse| apply(Scan { kind, axis, exclusive, reverse });
    let x = [counting(&[2, 3])];
    check(scan(Reduction::Sum, 0, false, false), &x, &[f32s(&[2, 3], &[1, 2, 3, 5, 7, 9])]);
    check(scan(Reduction::Product, 1, true, true), &x, &[f32s(&[2, 3], &[6, 3, 1, 30, 6, 1])]);
    check(scan(Reduction::Sum, 1, true, false), &[counting(&[2, 0])], &[counting(&[2, 0])]);
    let with_positions = |b: &mut _, x: &[_]| {
        let extremes = scan(Reduction::Max, 0, false, false)(b, x)?[0];
        Ok(vec![extremes, running_extreme_positions(b, x[0], extremes, 0)?])
    };
    let expected = [f32s(&[5], &[2.0, 2.0, 2.0, NAN, NAN]), i64s(&[5], &[0, 0, 2, 3, 3])];
    check(with_positions, &[f32s(&[5], &[2.0, 1.0, 2.0, NAN, 9.0])], &expected);
}
