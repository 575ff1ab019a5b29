//! Random ops whose numbers are a function of their inputs, and so are TensorFlow's own.
//!
//! Philox turns a key of two 32-bit words and a counter of four into a block of four. The counter
//! goes up by one for each block, and the elements take the words in order.

use std::f64::consts::TAU;

use tensmith_ir::{Builder, DType, Error, Expr, Result, Scalar, Scope, Value};
use tensmith_ops as ops;

use super::{Row, require_dims, row, several};
use crate::node::Node;
use crate::tensor::stored_digits;

const SEED_DTYPE: &[&str] = &["Tseed"];

/// The numbers of Philox, and of the choice that is left to the device, which a CPU makes alike.
const PHILOX: [i64; 2] = [1, 3];

pub(super) const ROWS: &[Row] = &[
    several("StatelessRandomGetKeyCounter", |b, n| Ok(from_seed(b, n.input(0)?)?.into()))
        .outputs(&["key", "counter"])
        .ignoring(SEED_DTYPE),
    row("StatelessRandomGetAlg", |b, _| b.ints(DType::I32, &[], &[PHILOX[0].into()])),
    row("StatelessRandomUniform", |b, n| seeded(b, n, uniform)).ignoring(SEED_DTYPE),
    row("StatelessRandomUniformV2", |b, n| keyed(b, n, uniform)),
    row("StatelessRandomNormal", |b, n| seeded(b, n, normal)).ignoring(SEED_DTYPE),
    row("StatelessRandomNormalV2", |b, n| keyed(b, n, normal)),
    row("StatelessRandomUniformInt", |b, n| seeded(b, n, bounded)).ignoring(SEED_DTYPE),
    row("StatelessRandomUniformIntV2", |b, n| keyed(b, n, bounded)),
    row("StatelessRandomUniformFullInt", |b, n| seeded(b, n, unbounded)).ignoring(SEED_DTYPE),
    row("StatelessRandomUniformFullIntV2", |b, n| keyed(b, n, unbounded)),
];

/// A key `u64[1]` and a counter `u64[2]`, whose less significant half is first.
type State = [Value; 2];

/// Gives so many elements of a dtype, as a vector.
type Distribution = fn(&mut Builder, &Node<'_>, State, DType, Expr) -> Result<Value>;

fn seeded(b: &mut Builder, n: &Node<'_>, distribution: Distribution) -> Result<Value> {
    let state = from_seed(b, n.input(1)?)?;
    draw(b, n, state, distribution)
}

fn keyed(b: &mut Builder, n: &Node<'_>, distribution: Distribution) -> Result<Value> {
    let (key, counter, algorithm) = (n.input(1)?, n.input(2)?, n.int(b, 3)?);
    let is_philox = Expr::any(PHILOX.map(|number| algorithm.equals(number)));
    b.require(is_philox, "random algorithm {} is not supported, only Philox", &[algorithm])?;
    require_dims(b, key, &[1.into()])?;
    require_dims(b, counter, &[2.into()])?;
    draw(b, n, [key, counter], distribution)
}

fn draw(b: &mut Builder, n: &Node<'_>, state: State, distribution: Distribution) -> Result<Value> {
    let (dims, dtype) = (n.ints(b, 0)?, n.get_or("dtype", DType::F32)?);
    for &dim in &dims {
        b.require(dim.greater_eq(0), "a dim cannot be {}", &[dim])?;
    }
    let elements = distribution(b, n, state, dtype, dims.iter().product())?;
    b.reshape(elements, &dims)
}

/// Ten rounds on a key and a counter in `u64`s. The block's words are `u64`s too.
fn philox<'s>(key: Scalar<'s>, [low, high]: [Scalar<'s>; 2]) -> [Scalar<'s>; 4] {
    let halves = |x: Scalar<'s>| [x & 0xffff_ffff_i64, x >> 32];
    let ([mut key_0, mut key_1], [w0, w1], [w2, w3]) = (halves(key), halves(low), halves(high));
    let mut words = [w0, w1, w2, w3];
    for _ in 0..10 {
        let [low_0, high_0] = halves(words[0] * 0xd251_1f53_i64);
        let [low_2, high_2] = halves(words[2] * 0xcd9e_8d57_i64);
        words = [high_2 ^ words[1] ^ key_0, low_2, high_0 ^ words[3] ^ key_1, low_0];
        key_0 = halves(key_0 + 0x9e37_79b9_i64)[0];
        key_1 = halves(key_1 + 0xbb67_ae85_i64)[0];
    }
    words
}

/// A seed of two integers is scrambled by one block under a fixed key.
fn from_seed(b: &mut Builder, seed: Value) -> Result<State> {
    require_dims(b, seed, &[2.into()])?;
    let halves = b.compute_unchecked(&[2.into()], |k, i| {
        let seed = [0, 1].map(|n: i64| k.load(seed, &[n.into()]).cast(DType::I64).cast(DType::U64));
        let words = philox(k.int(DType::U64, 0x0246_1e29_3ec8_f720), seed);
        k.condition(i[0].equals(0)).select(words[0] | words[1] << 32, words[2] | words[3] << 32)
    })?;
    let counter = b.compute_unchecked(&[2.into()], |k, i| k.load_if(halves, i, i[0].equals(1)))?;
    Ok([ops::narrow(b, halves, 0, 0, 1)?, counter])
}

/// At least `count` words of the stream, as `u64`s.
fn words(b: &mut Builder, [key, counter]: State, count: Expr) -> Result<Value> {
    let blocks = b.compute_unchecked(&[count.ceil_div(4), 4.into()], |k, i| {
        let part = |x: Value, n: i64| k.load(x, &[n.into()]);
        let low = part(counter, 0) + k.index(i[0]).cast(DType::U64);
        let high = part(counter, 1) + low.lt(part(counter, 0)).cast(DType::U64);
        let block = philox(part(key, 0), [low, high]);
        (1..4).fold(block[0], |other, n| k.condition(i[1].equals(n)).select(block[n], other))
    })?;
    ops::flatten(b, blocks, 0..2)
}

/// How many words an element takes.
fn width(dtype: DType) -> usize {
    dtype.size().div_ceil(4)
}

/// The words of element `at`. Of two, a float takes the first as the more significant.
fn bits<'s>(k: &'s Scope<'s>, words: Value, dtype: DType, at: Expr) -> Scalar<'s> {
    let word = |n: usize| k.load_or_zero(words, &[at * width(dtype) + n]);
    match dtype {
        DType::F64 => word(0) << 32 | word(1),
        _ if width(dtype) == 2 => word(1) << 32 | word(0),
        _ => word(0),
    }
}

/// The fraction in `0..1` whose binary digits are the lowest of `bits`, as many as `dtype` stores.
fn fraction(bits: Scalar<'_>, dtype: DType) -> Scalar<'_> {
    let digits = stored_digits(dtype);
    let whole = (bits & ((1_i64 << digits) - 1)).cast(DType::I64).cast(DType::F64);
    (whole * 0.5_f64.powi(digits as i32)).cast(dtype)
}

fn check_dtype(dtype: DType, is_fit: bool) -> Result<()> {
    is_fit.then_some(()).ok_or_else(|| Error::invalid(format!("it cannot draw {dtype}")))
}

fn uniform(
    b: &mut Builder,
    _: &Node<'_>,
    state: State,
    dtype: DType,
    count: Expr,
) -> Result<Value> {
    check_dtype(dtype, dtype.is_float())?;
    let words = words(b, state, count * width(dtype))?;
    b.compute_unchecked(&[count], |k, i| fraction(bits(k, words, dtype, i[0]), dtype))
}

/// Box and Muller's method makes a pair of elements from a pair of fractions.
fn normal(b: &mut Builder, n: &Node<'_>, state: State, dtype: DType, count: Expr) -> Result<Value> {
    const LEAST_FRACTION: f64 = 1e-7;
    check_dtype(dtype, dtype.is_float())?;
    let wide = tensmith_ir::scalar::compute_type(dtype);
    let fractions = uniform(b, n, state, wide, count.ceil_div(2) * 2)?;
    b.compute_unchecked(&[count], |k, i| {
        let [first, second] = [0, 1].map(|n: i64| k.load_or_zero(fractions, &[i[0] / 2 * 2 + n]));
        let radius = (first.max(LEAST_FRACTION).log() * -2.0).sqrt();
        let angle = (second.cast(DType::F64) * TAU).cast(wide);
        (k.condition((i[0] % 2).equals(0)).select(angle.sin(), angle.cos()) * radius).cast(dtype)
    })
}

fn unbounded(
    b: &mut Builder,
    _: &Node<'_>,
    state: State,
    dtype: DType,
    count: Expr,
) -> Result<Value> {
    check_dtype(dtype, dtype.is_int())?;
    let words = words(b, state, count * width(dtype))?;
    b.compute_unchecked(&[count], |k, i| bits(k, words, dtype, i[0]).cast(dtype))
}

/// The last two inputs are the least integer and one more than the greatest.
fn bounded(
    b: &mut Builder,
    n: &Node<'_>,
    state: State,
    dtype: DType,
    count: Expr,
) -> Result<Value> {
    let (low, high) = (n.input(n.items.len() - 2)?, n.input(n.items.len() - 1)?);
    let unsigned = if width(dtype) == 2 { DType::U64 } else { DType::U32 };
    let drawn = unbounded(b, n, state, unsigned, count)?;
    ops::map(b, &[drawn, low, high], |_, v| {
        let span = (v[2] - v[1]).checked(v[1].lt(v[2]), tensmith_ir::scalar::Fault::InvalidValue);
        v[1] + (v[0] % span.cast(unsigned)).cast(dtype)
    })
}
