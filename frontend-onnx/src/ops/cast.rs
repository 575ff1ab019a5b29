//! Changes of dtype, with ONNX's rules for the 8-bit floats and onnxruntime's for strings.

use tensmith_ir::{Builder, DType, ElementType, Result, Scalar, Value};
use tensmith_ops as ops;
use tensmith_ops::strings::{self, Notation};

use super::{Row, plain, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    row("BitCast", 26, |b, n| plain(b, n, ops::Bitcast { to: n.required("to")? })),
    row("Cast", 6, |b, n| cast(b, n, n.required("to")?)),
    row("CastLike", 15, |b, n| cast(b, n, b.element_type(n.input(1)?)?)),
];

/// The bits of an `f64`'s fraction.
const FRACTION_BITS: i64 = 52;

fn cast(b: &mut Builder, n: &Node<'_>, to: ElementType) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let saturate = n.get_or("saturate", true)?;
    // What is added to the fraction before it is dropped.
    let one = 1 << FRACTION_BITS;
    let carry = n.choice("round_mode", &[("up", one - 1), ("down", 0), ("nearest", one / 2)])?;
    let (x, to) = match (strings::are_strings(b, x), to) {
        (true, ElementType::Number(to)) => (strings::parse(b, x, to)?, to),
        (false, ElementType::Number(to)) => (x, to),
        (true, _) => return Ok(vec![x]),
        (false, _) => return Ok(vec![strings::format(b, x, Notation::Digits(8))?]),
    };
    let is_unsigned_zero = matches!(to, DType::F8E4M3FNUZ | DType::F8E5M2FNUZ);
    Ok(vec![match to {
        _ if b.dtype(x)? == to => x,
        DType::F8E8M0 => ops::map(b, &[x], |_, x| power_of_two(x[0], carry, saturate))?,
        _ if saturate && to.is_float() && to.bits() == 8 => {
            let largest = ops::largest_finite(to);
            ops::map(b, &[x], |_, x| {
                let x = x[0].cast(if x[0].dtype() == DType::F64 { DType::F64 } else { DType::F32 });
                let clamped = x.max(-largest).min(largest);
                // Until opset 24, an infinity became NaN in these types.
                match is_unsigned_zero && n.opset < 24 {
                    true => x.abs().eq(f64::INFINITY).select(x, clamped).cast(to),
                    false => clamped.cast(to),
                }
            })?
        }
        // These round to nearest, unlike wider integers. The standard leaves a float that is out of
        // range open; its reference gives 0.
        _ if b.dtype(x)?.is_float() && to.is_int() && to.bits() < 8 => {
            ops::map(b, &[x], |_, x| {
                let whole = x[0].widen().round().cast(DType::I32);
                whole.cast(to).cast(DType::I32).eq(whole).select(whole, 0).cast(to)
            })?
        }
        _ => ops::cast(b, x, to)?,
    }])
}

/// The magnitude of `x` as an `f8e8m0`, whose byte is an exponent from 0 to 254, or 255 for NaN.
fn power_of_two(x: Scalar<'_>, carry: i64, saturate: bool) -> Scalar<'_> {
    const BIAS_DIFFERENCE: i64 = 1023 - 127;
    let x = x.cast(DType::F64).abs();
    let exponent = ((x.bitcast(DType::I64) + carry) >> FRACTION_BITS) - BIAS_DIFFERENCE;
    let clamped = exponent.max(0).min(254);
    let is_number = if saturate { !x.is_nan() } else { clamped.eq(exponent) };
    is_number.select(clamped, 255).cast(DType::U8).bitcast(DType::F8E8M0)
}
