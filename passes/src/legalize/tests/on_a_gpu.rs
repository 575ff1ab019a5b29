//! The expansions that only a GPU gets.

use super::*;

#[test]
fn a_gpu_has_angles_without_doubles() {
    let hardest = 16_367_173.0 * 2_f32.powi(72);
    for (op, limit) in [(UnaryOp::Sin, 3.0), (UnaryOp::Cos, 3.0), (UnaryOp::Tan, 5.0)] {
        let mut formula = Formula::new("vulkan", DType::F32, |x, _| x.unary(op));
        assert!(formula.body.insts().iter().all(|(_, dtype)| *dtype != DType::F64));
        for is_fused in [true, false] {
            formula.is_fused = is_fused;
            let hard = specials().chain([hardest, 2.0 * hardest]);
            let all =
                hard.chain(all_magnitudes(SAMPLES / 8)).chain(between(-100.0, 100.0, SAMPLES / 8));
            let worst = all.fold(0.0_f64, |worst, x| {
                let exact = f64::from_bits(eval::unary(op, DType::F64, f64::from(x).to_bits()));
                let error = ulps(formula.at(x, 0.0), exact);
                assert!(error <= limit, "{op:?}({x:e}) is off by {error} ulps");
                worst.max(error)
            });
            println!("{op:?} on a GPU, fused {is_fused}: {worst:.2} ulps");
        }
    }
}

fn sloppy(dtype: DType, build: impl for<'s> Fn(Scalar<'s>, Scalar<'s>) -> Scalar<'s>) -> Formula {
    Formula { is_sloppy: true, is_fused: false, ..Formula::new("vulkan", dtype, build) }
}

#[test]
fn a_gpu_gives_whole_quotients_and_roots_exactly() {
    for dtype in [DType::F32, DType::F64] {
        let [quotient, root] = [sloppy(dtype, |x, y| x / y), sloppy(dtype, |x, _| x.sqrt())];
        let at = |formula: &Formula, x: i32, y: i32| {
            dtype.decode(formula.bits(&[x, y].map(|own| dtype.encode(own.into()))))
        };
        for (n, divisor) in (1..130).flat_map(|n| (1..130).map(move |divisor| (n, divisor))) {
            assert_eq!(at(&quotient, n * divisor, divisor), n.into(), "{dtype}, by {divisor}");
            assert_eq!(at(&root, n * n, 0), n.into());
        }
    }
}

#[test]
fn a_gpus_functions_keep_their_ranges_and_their_ends() {
    use UnaryOp::{Acos, Acosh, Asin, Asinh, Atan, Atanh, Cosh, Erf, Log1p, Sinh, Tanh};
    for op in [Acos, Acosh, Asin, Asinh, Atan, Atanh, Cosh, Erf, Log1p, Sinh, Tanh] {
        let formula = sloppy(DType::F32, |x, _| x.unary(op));
        let all = specials().chain(between(-100.0, 100.0, 4000)).filter(|x| !x.is_subnormal());
        for x in all {
            let exact = f64::from_bits(eval::unary(op, DType::F64, f64::from(x).to_bits()));
            let found = formula.at(x, 0.0);
            assert!(ulps(found, exact) <= 8.0, "{op:?}({x:e}) is {found:e}");
            if matches!(op, Erf | Tanh) && !x.is_nan() {
                assert!(
                    found.abs() <= 1.0 && (x.abs() < 10.0 || found.abs() == 1.0),
                    "{op:?}({x})"
                );
            }
        }
    }
}

#[test]
fn a_gpu_clamps_an_index_that_an_earlier_kernel_has_promised() {
    let scope = Scope::default();
    let promised = input(&scope, 0, DType::I64);
    let body = scope.finish(scope.index(scope.bind(promised.id(), Some(5.into())))).unwrap();
    let body = legalize(&body, &Target::named("vulkan").unwrap()).unwrap();
    let formula = Formula { body, is_fused: true, is_sloppy: false };
    assert_eq!([3, 5, -9_i64].map(|at| formula.bits(&[at as u64])), [3, 4, 0]);
}

#[test]
fn a_gpu_corrects_a_quotient() {
    for ulps_off in -3..=3_i64 {
        let corrected = Formula::new(FUSED, DType::F32, |x, y| {
            let wrong = ((x / y).bitcast(DType::I32) + ulps_off).bitcast(DType::F32);
            gpu::corrected_quotient(wrong, x, y)
        });
        for (n, divisor) in between(0.3, 977.0, 1000).enumerate() {
            for x in [divisor.round() * (n + 1) as f32, n as f32 + 0.7] {
                for y in [divisor, divisor.round().max(1.0)].into_iter().filter(|_| x > 0.0) {
                    assert_eq!(corrected.at(x, y), x / y, "{x} / {y}, from {ulps_off} ulps off");
                }
            }
        }
    }
    let exact = Formula::new(FUSED, DType::F32, |x, y| gpu::corrected_quotient(x / y, x, y));
    for (x, y) in specials().flat_map(|x| specials().map(move |y| (x, y))) {
        assert!(ulps(exact.at(x, y), f64::from(x / y)) == 0.0, "{x:e} / {y:e}");
    }
}
