//! The Python numbers that an operator refuses because its dtype cannot hold them.
//!
//! Most operators wrap such a number, as in `x + 300` on `i8`. Those listed here raise when they
//! run, but not while they are traced, so a file can hold them.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{Builder, DType, Expr, Result};
use tensmith_ops as ops;

use crate::argument::Arg;
use crate::node::Node;
use crate::number::Number;

/// What has to hold a number.
#[derive(Clone, Copy, PartialEq)]
enum Holder {
    /// The result's dtype.
    Result,
    /// The same, after the number has been negated.
    Negated,
    /// The dtype in which the result's arithmetic is done.
    Wide,
    /// The result's dtype if that is narrower than `f32` or an integer.
    Narrow,
    /// As `Result`, but a float narrower than `f32` overflows to infinity.
    Lone,
    /// As `Lone` if the result has one element, and else as `Result`.
    Fill,
}

/// Operators, their arguments, and what has to hold those.
const CHECKED: &[(&str, &str, Holder)] = &[
    ("add index_add", "alpha", Holder::Result),
    ("sub subtract rsub", "alpha", Holder::Negated),
    ("addbmm addmm addmv addr baddbmm", "alpha beta", Holder::Wide),
    ("addcdiv addcmul", "value", Holder::Wide),
    ("constant_pad_nd index_fill masked_fill pad scatter threshold", "value", Holder::Result),
    ("fill full full_like new_full scalar_tensor", "value fill_value s", Holder::Fill),
    ("hardshrink", "lambd", Holder::Result),
    ("leaky_relu lerp threshold", "negative_slope weight threshold", Holder::Wide),
    ("pow", "exponent", Holder::Narrow),
    ("where", "self other", Holder::Lone),
];

/// Makes sure that PyTorch would take the node's numbers.
pub(crate) fn check(b: &mut Builder, n: &Node<'_, '_>) -> Result<()> {
    let rows = CHECKED.iter().filter(|(names, ..)| names.split(' ').any(|name| name == n.name));
    for &(_, arguments, holder) in rows {
        for name in arguments.split(' ') {
            let (Arg::Number(number), Some(result)) = (n.peek(name), n.recorded) else { continue };
            let (own, sizes) = (result.dtype()?, result.sizes.iter());
            let count: Option<Expr> = sizes.map(|size| n.symbols.resolve(size)).product();
            let is_narrow_float = own.is_float() && own.size() < 4;
            let dtype = match holder {
                Holder::Narrow if own.is_float() && !is_narrow_float => continue,
                Holder::Lone if is_narrow_float => continue,
                Holder::Fill if is_narrow_float && count.is_some_and(|count| count.is(1)) => {
                    continue;
                }
                Holder::Wide => compute_type(own),
                _ => own,
            };
            let number = match *number {
                Number::Int(value) if holder == Holder::Negated => Number::Int(-value),
                Number::Unsigned(value) if holder == Holder::Negated => {
                    Number::Int((value as i64).wrapping_neg().into())
                }
                number => number,
            };
            let fits = fits(b, number, dtype)?;
            // A value that fills nothing is never converted.
            let is_unused = name != "alpha" && count.is_some_and(|count| count.is(0));
            require(b, fits.or(is_unused), name, dtype)?;
        }
    }
    Ok(())
}

/// A bound of `clamp` or `hardtanh` on elements of `dtype`, moved into its range if that changes no
/// result.
pub(crate) fn bound(
    b: &mut Builder,
    n: &Node<'_, '_>,
    name: &str,
    number: Number,
    dtype: DType,
) -> Result<Number> {
    let is_lower = name.starts_with("min");
    let range = dtype.int_range().filter(|_| n.exporter.drops_idle_bounds());
    let (number, is_reachable) = match (number, range) {
        (Number::Int(value), Some((least, most))) => {
            let [least, most] = [least, most].map(saturated);
            let moved = if is_lower { value.maximum(least) } else { value.minimum(most) };
            (Number::Int(b.simplify(moved)), moved.greater_eq(least))
        }
        (Number::Unsigned(_), Some((_, most))) if !is_lower && dtype != DType::U64 => {
            (Number::literal(most)?, true.into())
        }
        _ => (number, true.into()),
    };
    let fits = fits(b, number, dtype)?;
    require(b, fits.and(is_reachable), name, dtype).map(|()| number)
}

fn require(b: &mut Builder, fits: Expr, name: &str, dtype: DType) -> Result<()> {
    let message =
        format!("argument `{name}` is out of range for {dtype}, so PyTorch refuses it too");
    b.require(fits, &message, &[])
}

fn saturated(value: i128) -> i64 {
    value.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// The condition that PyTorch converts `number` to `dtype` without reporting an overflow.
fn fits(b: &mut Builder, number: Number, dtype: DType) -> Result<Expr> {
    let has_infinity = dtype.decode(dtype.encode(f64::INFINITY)).is_infinite();
    match (number, dtype.int_range()) {
        _ if matches!(dtype, DType::Bool | DType::F64) => Ok(true.into()),
        (Number::Bool(_), _) => Ok(true.into()),
        (Number::Int(_), _)
            if dtype.size() == 8 || ops::largest_finite(dtype) > i64::MAX as f64 =>
        {
            Ok(true.into())
        }
        (Number::Int(value), range) => {
            let most = ops::largest_finite(dtype) as i64;
            // A negative integer may wrap into an unsigned dtype.
            let least = range.map_or(0, |(least, _)| least as i64).min(-most);
            Ok(value.greater_eq(least).and(value.less_eq(most)))
        }
        (Number::Unsigned(value), Some((_, most))) => Ok((i128::from(value) <= most).into()),
        (_, range) => {
            let x = number.tensor(b, DType::F64)?;
            let fits = ops::map(b, &[x], |_, x| match range {
                Some((least, most)) => x[0].ge(least as f64) & x[0].lt((most + 1) as f64),
                None if has_infinity => {
                    !x[0].abs().gt(ops::largest_finite(dtype)) | x[0].abs().eq(f64::INFINITY)
                }
                None => !x[0].abs().gt(ops::largest_finite(dtype)),
            })?;
            b.read_condition(fits)
        }
    }
}
