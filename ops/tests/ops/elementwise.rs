use tensmith_ir::{Builder, DType, Expr, Sym, Type};
use tensmith_ops::*;

use crate::harness::*;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

#[test]
fn a_symbolic_dim_may_be_one() {
    let inputs = [f32s(&[2, 1], &[10, 20]), counting(&[3])];
    check_symbolic(apply(Add), &inputs, 2, &[f32s(&[2, 3], &[11, 12, 13, 21, 22, 23])]);
    check_symbolic(apply(Add), &[counting(&[1]), counting(&[0])], 2, &[counting(&[0])]);
    refused(apply(Add), &[counting(&[2]), counting(&[3])], "dims of 2 and 3 do not broadcast");
}

#[test]
fn broadcast_dims_stay_simple() {
    let mut b = Builder::new("dims");
    let [seq, other] = ["seq", "other"].map(|name| Expr::from(Sym::size(name)));
    b.input("x", Type::tensor(DType::F32, [seq, other])).unwrap();
    assert_eq!(broadcast_dims(&mut b, &[seq.minimum(512)], &[seq]).unwrap(), [seq]);
    assert_eq!(b.simplify(seq.minimum(512)), seq);
    assert_eq!(broadcast_dims(&mut b, &[other], &[7.into()]).unwrap(), [7.into()]);
}

#[test]
fn nothing_is_promoted() {
    refused(apply(Add), &[counting(&[1]), i64s(&[1], &[1])], "must have one dtype");
    refused(apply(Sigmoid), &[i64s(&[1], &[1])], "expected floats");
    refused(apply(Add), &[counting(&[1])], "expected 2 inputs");
}

#[test]
fn integer_division_rounds_as_named() {
    let inputs = [i64s(&[5], &[7, -7, 7, -7, i64::MIN]), i64s(&[5], &[2, 2, -2, -2, -1])];
    check(apply(Div), &inputs, &[i64s(&[5], &[3, -3, -3, 3, i64::MIN])]);
    check(apply(FloorDiv), &inputs, &[i64s(&[5], &[3, -4, -4, 3, i64::MIN])]);
    check(apply(Rem), &inputs, &[i64s(&[5], &[1, -1, 1, -1, 0])]);
    check(apply(FloorMod), &inputs, &[i64s(&[5], &[1, 1, -1, -1, 0])]);
    refused(apply(FloorDiv), &[i64s(&[1], &[1]), i64s(&[1], &[0])], "division by zero");
}

#[test]
fn float_floor_division_is_pythons() {
    let inputs = [f32s(&[5], &[1.0, -7.5, 1.0, -1.0, 1.0]), f32s(&[5], &[0.1, 2.0, 0.0, INF, INF])];
    check(apply(FloorDiv), &inputs, &[f32s(&[5], &[9.0, -4.0, INF, -1.0, 0.0])]);
}

#[test]
fn constant_exponents_agree_with_pow() {
    let bases = [-INF, -2.0, -0.0, 0.0, 0.25, 3.0, INF, NAN];
    for exponent in [0.0, 1.0, 2.0, 3.0, -1.0, -2.0, 0.5, -0.5, 17.0] {
        let raise = one(|b, x| {
            let exponent = b.number(DType::F32, exponent)?;
            b.op(Pow, &[x[0], exponent])
        });
        check(raise, &[f32s(&[8], &bases)], &[f32s(&[8], &bases.map(|x| x.powf(exponent)))]);
    }
}

#[test]
fn half_precision_rounds_once() {
    let half = |value: f64| tensor(DType::F16, &[1], &[value]);
    check(apply(Pow), &[half(0.361), half(17.0)], &[half(5.96e-8)]);
    // `exp(12)` overflows an `f16`.
    check(apply(Sigmoid), &[half(-12.0)], &[half(6.144e-6)]);
}

#[test]
fn activations_bear_extremes_and_nan() {
    let x = [f32s(&[4], &[-200.0, 1.0, 200.0, NAN])];
    check(apply(Relu), &x, &[f32s(&[4], &[0.0, 1.0, 200.0, NAN])]);
    check(apply(Softplus), &x, &[f32s(&[4], &[0.0, 1.313_261_7, 200.0, NAN])]);
    check(apply(Gelu), &x, &[f32s(&[4], &[0.0, 0.841_344_7, 200.0, NAN])]);
    check(apply(GeluTanh), &x, &[f32s(&[4], &[0.0, 0.841_192, 200.0, NAN])]);
    check(apply(Elu { alpha: 2.0 }), &x, &[f32s(&[4], &[-2.0, 1.0, 200.0, NAN])]);
    check(apply(Sign), &x, &[f32s(&[4], &[-1.0, 1.0, 1.0, NAN])]);
}

#[test]
fn bitcast_keeps_elements_valid() {
    check(
        apply(Bitcast { to: DType::I32 }),
        &[f32s(&[1], &[1])],
        &[tensor(DType::I32, &[1], &[0x3f80_0000])],
    );
    check(
        apply(Bitcast { to: DType::U4 }),
        &[tensor(DType::I4, &[1], &[-1])],
        &[tensor(DType::U4, &[1], &[15])],
    );
    refused(apply(Bitcast { to: DType::I64 }), &[counting(&[1])], "widths differ");
}

#[test]
fn the_registry_builds_operators_by_name() {
    assert_eq!(registry().build("gelu", &[]).unwrap().name(), Gelu::NAME);
    assert!(registry().build("softmax", &[]).unwrap_err().to_string().contains("`axis`"));
}

/// The values are exact sums of the power series.
#[test]
fn bessel_i0_holds_up_to_overflow() {
    let x = f32s(&[7], &[0.0, -1.0, 10.0, 90.0, 93.0, -INF, NAN]);
    let expected =
        [1.0, 1.2660658777520084, 2815.7166284662544, 5.139238345508664e37, INF, INF, NAN];
    check(apply(BesselI0), &[x], &[f32s(&[7], &expected)]);
    let large = run(&apply(BesselI0), &[tensor(DType::F64, &[], &[713.0])], 0).unwrap();
    assert!((large[0].to_f64s()[0] / 6.705128263670996e307 - 1.0).abs() < 1e-12);
}
