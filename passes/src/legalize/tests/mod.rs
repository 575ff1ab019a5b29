mod on_a_gpu;

use tensmith_ir::scalar::{Access, eval};
use tensmith_ir::{Compute, Tensor, symbols};

use super::*;

const FUSED: &str = "x86-64-v3";
const UNFUSED: &str = "x86-64-v2";
const SAMPLES: u32 = 40_000;

const SPECIALS: &[f32] = &[
    0.0,
    1e-45,
    3e-45,
    1e-39,
    f32::MIN_POSITIVE,
    1e-20,
    0.5,
    1.0,
    1.5,
    2.0,
    3.0,
    4.0,
    88.722_83,
    88.722_84,
    103.97,
    103.98,
    176.0,
    8_388_609.0,
    16_777_216.0,
    3e38,
    f32::MAX,
    f32::INFINITY,
    f32::NAN,
];

fn specials() -> impl Iterator<Item = f32> + Clone {
    SPECIALS.iter().flat_map(|&x| [x, -x])
}

/// Every `f32` is as likely as any other.
fn all_magnitudes(count: u32) -> impl Iterator<Item = f32> {
    (0..count).map(|n| f32::from_bits(n.wrapping_mul(0x9e37_79b1)))
}

fn between(low: f32, high: f32, count: u32) -> impl Iterator<Item = f32> {
    (0..count).map(move |n| low + (high - low) * (n as f32 / count as f32))
}

fn input<'s>(scope: &'s Scope<'s>, input: usize, dtype: DType) -> Scalar<'s> {
    scope.read(Access { input, indices: &[symbols::axis(0).into()], guard: true.into(), dtype })
}

/// A legalised body of two inputs, evaluated as a target would.
struct Formula {
    body: Body,
    is_fused: bool,
    /// Divides as a GPU may: by a reciprocal, which is 0 if it is subnormal. Its roots are an ulp short.
    is_sloppy: bool,
}

impl Formula {
    fn new(
        target: &str,
        dtype: DType,
        build: impl for<'s> Fn(Scalar<'s>, Scalar<'s>) -> Scalar<'s>,
    ) -> Self {
        let (scope, target) = (Scope::default(), Target::named(target).unwrap());
        let body = scope.finish(build(input(&scope, 0, dtype), input(&scope, 1, dtype))).unwrap();
        Self {
            body: legalize(&body, &target).unwrap(),
            is_fused: target.has_fma(),
            is_sloppy: false,
        }
    }

    fn count(&self, wanted: impl Fn(&Inst) -> bool) -> usize {
        self.body.insts().iter().filter(|(inst, _)| wanted(inst)).count()
    }

    fn bits(&self, inputs: &[u64]) -> u64 {
        let insts = self.body.insts();
        let mut bits: Vec<u64> = Vec::with_capacity(insts.len());
        for &(ref inst, dtype) in insts {
            bits.push(match *inst {
                Inst::Const(value) => value,
                Inst::Load { input, .. } => inputs[input],
                Inst::Unary(UnaryOp::Sqrt, a) if self.is_sloppy => {
                    let root = eval::unary(UnaryOp::Sqrt, dtype, bits[a]);
                    root - u64::from(dtype.decode(root).is_normal())
                }
                Inst::Binary(BinaryOp::Div, a, b) if self.is_sloppy => {
                    let inverse = eval::binary(BinaryOp::Div, dtype, dtype.encode(1.0), bits[b]);
                    let is_flushed = dtype.decode(inverse).abs() < f32::MIN_POSITIVE.into();
                    eval::binary(
                        BinaryOp::Mul,
                        dtype,
                        bits[a],
                        if is_flushed { 0 } else { inverse },
                    )
                }
                Inst::Unary(op, a) => eval::unary(op, dtype, bits[a]),
                Inst::Binary(op, a, b) => eval::binary(op, insts[a].1, bits[a], bits[b]),
                Inst::MulAdd(a, b, c) if self.is_fused => {
                    eval::mul_add(dtype, bits[a], bits[b], bits[c])
                }
                Inst::MulAdd(a, b, c) => {
                    let product = eval::binary(BinaryOp::Mul, dtype, bits[a], bits[b]);
                    eval::binary(BinaryOp::Add, dtype, product, bits[c])
                }
                Inst::Select(condition, a, b) => bits[if bits[condition] == 1 { a } else { b }],
                Inst::Cast(a) => eval::cast(insts[a].1, dtype, bits[a]),
                Inst::Bitcast(a) | Inst::Bind { value: a, .. } => bits[a],
                Inst::Index(index) => match index.as_const() {
                    Some(known) => known as u64,
                    None => {
                        bits[insts
                            .iter()
                            .position(|own| matches!(own.0, Inst::Bind { .. }))
                            .unwrap()]
                    }
                },
                _ => panic!("{inst:?} is not arithmetic"),
            });
        }
        bits[self.body.result()]
    }

    fn at(&self, x: f32, y: f32) -> f32 {
        f32::from_bits(self.bits(&[x.to_bits().into(), y.to_bits().into()]) as u32)
    }
}

/// The distance in units of the exact result's last place. A NaN, an infinity or a sign must match.
fn ulps(found: f32, exact: f64) -> f64 {
    let rounded = exact as f32;
    if rounded.is_nan() || found.is_nan() {
        return if rounded.is_nan() == found.is_nan() { 0.0 } else { f64::INFINITY };
    }
    if rounded.is_infinite() || exact == 0.0 || found.signum() != rounded.signum() {
        return if found.to_bits() == rounded.to_bits() { 0.0 } else { f64::INFINITY };
    }
    let exponent = ((exact.abs().to_bits() >> 52) as i32 - 1023).max(-126);
    (f64::from(found) - exact).abs() / 2_f64.powi(exponent - 23)
}

/// Asserts the errors that `docs/numerics.md` states, with fused multiply-add and without.
fn assert_function_errors(samples: u32) {
    // This one is nearer to a multiple of a quarter turn than any other `f32`.
    let hardest_angle = 16_367_173.0 * 2_f32.powi(72);
    for (op, low, high, limit) in [
        (UnaryOp::Exp, -105.0, 90.0, 3.5),
        (UnaryOp::Expm1, -3.0, 3.0, 2.0),
        (UnaryOp::Log, 0.0, 4.0, 1.5),
        (UnaryOp::Log1p, -1.0, 3.0, 1.5),
        (UnaryOp::Tanh, -10.0, 10.0, 4.0),
        (UnaryOp::Erf, -4.5, 4.5, 4.0),
        (UnaryOp::Sin, -100.0, 100.0, 1.0),
        (UnaryOp::Cos, -100.0, 100.0, 1.0),
        (UnaryOp::Tan, -100.0, 100.0, 1.0),
        (UnaryOp::Asin, -1.0, 1.0, 3.0),
        (UnaryOp::Acos, -1.0, 1.0, 2.0),
        (UnaryOp::Atan, -4.0, 4.0, 2.5),
        (UnaryOp::Sinh, -3.0, 3.0, 3.0),
        (UnaryOp::Cosh, -90.0, 90.0, 3.0),
        (UnaryOp::Asinh, -3.0, 3.0, 3.0),
        (UnaryOp::Acosh, 1.0, 3.0, 3.0),
        (UnaryOp::Atanh, -1.0, 1.0, 3.0),
        (UnaryOp::Erfc, -3.0, 11.0, 1.0),
        (UnaryOp::Lgamma, -9.0, 9.0, 1.0),
    ] {
        for target in [FUSED, UNFUSED] {
            let formula = Formula::new(target, DType::F32, |x, _| x.unary(op));
            assert_eq!(
                formula.count(|inst| matches!(*inst, Inst::Unary(found, _) if found == op)),
                0
            );
            let hard = specials().chain([hardest_angle, 2.0 * hardest_angle]);
            let mut worst = 0.0_f64;
            for x in hard.chain(all_magnitudes(samples)).chain(between(low, high, samples)) {
                let exact = f64::from_bits(eval::unary(op, DType::F64, f64::from(x).to_bits()));
                let found = formula.at(x, 0.0);
                // Between negative integers it has zeros, near which its error is an absolute one.
                let error = match op == UnaryOp::Lgamma && x < 0.0 && exact.abs() < 0.5 {
                    true => (f64::from(found) - exact).abs() * 2_f64.powi(24),
                    false => ulps(found, exact),
                };
                assert!(error <= limit, "{op:?}({x:e}) is off by {error} ulps on {target}");
                worst = worst.max(error);
            }
            println!("{op:?} on {target}: {worst:.2} ulps");
        }
    }
}

#[test]
fn functions_stay_within_their_stated_errors() {
    assert_function_errors(SAMPLES / 4);
}

#[test]
#[ignore = "takes half a minute"]
fn functions_stay_within_their_stated_errors_on_dense_samples() {
    assert_function_errors(300_000);
}

#[test]
fn s_curves_reach_one_and_never_pass_it() {
    for (op, target) in
        [UnaryOp::Tanh, UnaryOp::Erf].map(|op| [(op, FUSED), (op, UNFUSED)]).concat()
    {
        let formula = Formula::new(target, DType::F32, |x, _| x.unary(op));
        assert!(between(3.0, 12.0, 5000).all(|x| formula.at(x, 0.0) <= 1.0));
        for x in between(12.0, 20.0, 1000).chain([1e4, f32::INFINITY]) {
            assert_eq!([formula.at(x, 0.0), formula.at(-x, 0.0)], [1.0, -1.0]);
        }
    }
}

#[test]
fn the_exponential_of_a_masked_score_is_the_square_of_an_exact_zero() {
    let root = Formula::new(FUSED, DType::F32, |x, _| {
        let scope = x.scope();
        let (Inst::Binary(BinaryOp::Mul, root, _), _) = scope.inst(functions::exp(x).id()) else {
            panic!("the last step is not a product");
        };
        scope.scalar(root)
    });
    assert_eq!([-1e4, -3e38, f32::NEG_INFINITY].map(|x| root.at(x, 0.0)), [0.0; 3]);
}

#[test]
fn the_weights_of_a_softmax_are_within_a_few_ulps_of_the_largest() {
    for target in [FUSED, UNFUSED] {
        let formula = Formula::new(target, DType::F32, |x, _| exp_of_distance(x));
        for x in between(-100.0, 0.0, SAMPLES / 4).chain(between(-2.0, 0.0, SAMPLES / 4)) {
            let (found, exact) = (f64::from(formula.at(x, 0.0)), f64::from(x).exp());
            let limit = exact * (2.5e-7 - 8e-8 * f64::from(x)) + 1e-38;
            assert!((found - exact).abs() <= limit, "exp({x}) is {found:e}");
        }
        assert_eq!([0.0, -1e4, f32::NEG_INFINITY].map(|x| formula.at(x, 0.0)), [1.0, 0.0, 0.0]);
        assert!(formula.at(f32::NAN, 0.0).is_nan());
    }
}

#[test]
fn float_powers_follow_c() {
    let exact = |x: f32, y: f32| f64::from(x).powf(y.into());
    for target in [FUSED, UNFUSED] {
        let formula = Formula::new(target, DType::F32, |x, y| x.pow(y));
        // These exponents spread the results over the whole range, however near the base is to 1.
        let bases = all_magnitudes(SAMPLES / 8).chain(between(0.5, 2.0, SAMPLES / 8));
        let logarithms = between(-160.0, 140.0, 101).collect::<Vec<_>>().into_iter().cycle();
        let spread = bases.zip(logarithms).map(|(x, log)| (x.abs(), log / x.abs().log2()));
        for (x, y) in specials().flat_map(|x| specials().map(move |y| (x, y))).chain(spread) {
            let error = ulps(formula.at(x, y), exact(x, y));
            assert!(error <= 0.6, "pow({x:e}, {y:e}) is off by {error} ulps");
        }
    }
    for (y, limit) in [(1.0, 0.0), (2.0, 0.5), (3.0, 1.3), (-1.0, 0.5), (0.5, 0.5), (0.0, 0.0)] {
        let formula = Formula::new(FUSED, DType::F32, |x, _| x.pow(y));
        for x in specials().chain(all_magnitudes(2000)) {
            assert!(ulps(formula.at(x, 0.0), exact(x, y as f32)) <= limit, "pow({x:e}, {y})");
        }
    }
}

/// Every pair of special numbers, and pairs of any sizes and of similar ones.
fn pairs() -> impl Iterator<Item = (f32, f32)> {
    let others =
        || all_magnitudes(SAMPLES / 8).map(|x| f32::from_bits(x.to_bits().rotate_left(11)));
    let special = specials().flat_map(|x| specials().map(move |y| (x, y)));
    let similar = between(-9.0, 9.0, SAMPLES / 8).zip(others().map(|y| y % 3.0));
    special.chain(all_magnitudes(SAMPLES / 8).zip(others())).chain(similar)
}

#[test]
fn angles_of_points_follow_c() {
    for target in [FUSED, UNFUSED] {
        let formula = Formula::new(target, DType::F32, |y, x| y.binary(BinaryOp::Atan2, x));
        assert_eq!(formula.count(|inst| matches!(inst, Inst::Binary(BinaryOp::Atan2, ..))), 0);
        for (y, x) in pairs() {
            let error = ulps(formula.at(y, x), f64::from(y).atan2(x.into()));
            assert!(error <= 2.5, "atan2({y:e}, {x:e}) is off by {error} ulps");
        }
    }
}

/// The reference is itself rounded, so these are distances from the maths library's result.
#[test]
fn functions_of_doubles_are_near_the_librarys() {
    let edges = [5e-324, 1e-310, f64::MIN_POSITIVE, 1e-17, 709.78, 709.79, 745.1, 745.2, f64::MAX];
    let hard = specials().map(f64::from).chain(edges.into_iter().flat_map(|x| [x, -x]));
    let any =
        (0..u64::from(SAMPLES)).map(|n| f64::from_bits(n.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    for (op, low, high, limit) in [
        (UnaryOp::Exp, -750.0, 712.0, 1),
        (UnaryOp::Expm1, -3.0, 3.0, 2),
        (UnaryOp::Log, 0.0, 4.0, 1),
        (UnaryOp::Log1p, -1.0, 3.0, 1),
        (UnaryOp::Tanh, -4.0, 4.0, 3),
    ] {
        for target in [FUSED, UNFUSED] {
            let formula = Formula::new(target, DType::F64, |x, _| x.unary(op));
            assert_eq!(formula.count(|inst| matches!(*inst, Inst::Unary(own, _) if own == op)), 0);
            let usual =
                (0..SAMPLES).map(|n| low + (high - low) * f64::from(n) / f64::from(SAMPLES));
            for x in hard.clone().chain(any.clone()).chain(usual) {
                let bits = [formula.bits(&[x.to_bits()]), eval::unary(op, DType::F64, x.to_bits())];
                let [found, expected] = bits.map(f64::from_bits);
                let limit = if expected.is_infinite() || x == 0.0 { 0 } else { limit };
                assert!(
                    bits[0].abs_diff(bits[1]) <= limit || (found.is_nan() && expected.is_nan()),
                    "{op:?}({x:e}) is {found:e} on {target}, not {expected:e}"
                );
            }
        }
    }
}

#[test]
fn remainders_are_exact() {
    for target in [FUSED, UNFUSED] {
        let assert_exact = |formula: &Formula, x: f32, y: f32| {
            assert_eq!(ulps(formula.at(x, y), (x % y).into()), 0.0, "{x:e} % {y:e}");
        };
        let formula = Formula::new(target, DType::F32, |x, y| x % y);
        assert_eq!(formula.count(|inst| matches!(inst, Inst::Binary(BinaryOp::Rem, ..))), 0);
        pairs().for_each(|(x, y)| assert_exact(&formula, x, y));
        for y in specials() {
            let by_constant = Formula::new(target, DType::F32, |x, _| x % f64::from(y));
            specials().chain(all_magnitudes(50)).for_each(|x| assert_exact(&by_constant, x, y));
        }
    }
}

#[test]
fn integer_powers_wrap() {
    let numbers = [0, 1, 2, 3, 5, 7, 63, 64, 127, 128, 1 << 31, (1 << 62) + 3, 1 << 63];
    let numbers: Vec<i128> = numbers.into_iter().flat_map(|n: i128| [n, -n]).collect();
    for dtype in [DType::U8, DType::I8, DType::I16, DType::I32, DType::U64, DType::I64] {
        let formula = Formula::new(FUSED, dtype, |x, y| x.pow(y));
        assert_eq!(formula.count(|inst| matches!(inst, Inst::Binary(BinaryOp::Pow, ..))), 0);
        for (&a, &b) in numbers.iter().flat_map(|a| numbers.iter().map(move |b| (a, b))) {
            let [x, y] = [a, b].map(|n| dtype.encode_int(n));
            let expected = eval::binary(BinaryOp::Pow, dtype, x, y);
            assert_eq!(formula.bits(&[x, y]), expected, "{a} to the {b} in {dtype}");
        }
    }
    let fifth = Formula::new(FUSED, DType::I64, |x, _| x.pow(5));
    assert_eq!((fifth.bits(&[3]), fifth.body.insts().len()), (243, 4));
}

fn assert_casts(target: &str, from: DType, to: DType, values: impl Iterator<Item = u64>) {
    let formula = Formula::new(target, from, |x, _| x.cast(to));
    let insts = formula.body.insts();
    let is_stored = |dtype| tensmith_ir::scalar::compute_type(dtype) != dtype;
    for &(ref inst, dtype) in insts {
        if let Inst::Cast(a) = *inst {
            let pair = (insts[a].1, dtype);
            let is_half = matches!(pair, (DType::F16, DType::F32) | (DType::F32, DType::F16));
            assert!(!(is_stored(pair.0) || is_stored(pair.1)) || (is_half && target == FUSED));
        }
    }
    for bits in values {
        let (found, expected) = (formula.bits(&[bits]), eval::cast(from, to, bits));
        let both_nan = to.size() >= 4 && to.decode(found).is_nan() && to.decode(expected).is_nan();
        assert!(found == expected || both_nan, "{bits:#x} from {from} to {to}: {found:#x}");
    }
}

/// Every element of a dtype of at most 16 bits.
fn every_element(dtype: DType) -> impl Iterator<Item = u64> {
    (0..1 << dtype.bits()).map(move |n| if dtype.is_int() { dtype.encode_int(n) } else { n as u64 })
}

#[test]
fn casts_between_any_dtypes_match_the_reference() {
    for &from in DType::ALL {
        let values: Vec<u64> = if from.bits() <= 8 {
            every_element(from).collect()
        } else {
            let numbers = specials().chain(between(-300.0, 300.0, 97)).chain(all_magnitudes(100));
            numbers.map(|x| from.encode(x.into())).collect()
        };
        for &to in DType::ALL {
            assert_casts(UNFUSED, from, to, values.iter().copied());
            if from == DType::F16 || to == DType::F16 {
                assert_casts(FUSED, from, to, values.iter().copied());
            }
        }
    }
}

#[test]
fn narrow_floats_widen_exactly_and_round_at_every_boundary() {
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_float() && dtype.size() < 4) {
        assert_casts(UNFUSED, dtype, DType::F32, every_element(dtype));
        let boundaries = every_element(dtype).flat_map(|code| {
            let [below, at, above] =
                [code.max(1) - 1, code, code + 1].map(|code| dtype.decode(code));
            let gap = if above.is_finite() { above - at } else { at - below };
            let tie = ((at + gap / 2.0) as f32).to_bits();
            [tie.wrapping_sub(1), tie, tie.wrapping_add(1)].map(u64::from)
        });
        assert_casts(UNFUSED, DType::F32, dtype, boundaries.chain([0x7fff_ffff, 0xffff_ffff]));
    }
}

#[test]
fn clamped_floats_become_codes_and_floats_again_as_by_any_cast() {
    for (to, low, high) in
        [(DType::U8, 0.0, 255.0), (DType::I8, -128.0, 127.0), (DType::I16, -7.0, 9.0)]
    {
        for (rounds, back) in [(true, to), (false, to), (true, DType::F32)] {
            let formula = Formula::new(FUSED, DType::F32, |x, _| {
                (if rounds { x.round() + 3.0 } else { x }).max(low).min(high).cast(to).cast(back)
            });
            assert_eq!(
                formula.count(|inst| matches!(inst, Inst::Cast(_))),
                usize::from(back == to)
            );
            for x in specials().chain(between(-300.0, 300.0, 2400)) {
                let free = if rounds { x.round_ties_even() + 3.0 } else { x };
                let clamped = DType::F32.encode(f64::from(free).clamp(low, high));
                let expected = eval::cast(to, back, eval::cast(DType::F32, to, clamped));
                assert_eq!(formula.bits(&[x.to_bits().into()]), expected, "{x} to {to} to {back}");
            }
        }
    }
}

#[test]
fn only_a_product_with_one_use_is_fused() {
    let fused = |formula: Formula| formula.count(|inst| matches!(inst, Inst::MulAdd(..)));
    assert_eq!(fused(Formula::new(FUSED, DType::F32, |x, y| (y + x * y) * x + y)), 2);
    assert_eq!(fused(Formula::new(FUSED, DType::F32, |x, y| (x * y + x) / (x * y))), 0);
    assert_eq!(fused(Formula::new(UNFUSED, DType::F32, |x, y| x * y + x)), 0);
    assert_eq!(fused(Formula::new(FUSED, DType::F16, |x, y| x * y + x)), 0);
}

#[test]
fn indices_from_data_survive() {
    let scope = Scope::default();
    // This takes the first symbol and is then dropped, so legalising renames the second.
    scope.unchecked_index(input(&scope, 0, DType::I4));
    let index = scope.checked_index(input(&scope, 0, DType::I4), 2.into());
    let element = Access { input: 1, indices: &[index], guard: true.into(), dtype: DType::BF16 };
    let body = scope.finish(scope.read(element).widen()).unwrap();
    let body = legalize(&body, &Target::named(FUSED).unwrap()).unwrap();
    let table = Tensor::from_bits(DType::BF16, &[2], [0x3f80, 0x4000]).unwrap();
    let gather = |indices: [u64; 2]| {
        let inputs = [Tensor::from_bits(DType::I4, &[2], indices).unwrap(), table.clone()];
        Compute::new(vec![2.into()], None, body.clone()).evaluate(&inputs, &|_| None)
    };
    assert_eq!(gather([1, 0]).unwrap().to_f64s(), [2.0, 1.0]);
    assert!(gather([0, 2]).is_err());
}
