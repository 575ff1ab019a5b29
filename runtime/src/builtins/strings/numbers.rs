//! Numbers to and from text, by the rules of C's library in its default locale.

use super::{count_while, is_space};
use crate::builtins::args::size;
use crate::builtins::{Args, Table};
use crate::error::invalid;
use crate::memory::vector_for;
use crate::{DType, Result, StringsWriter, Tensor, Value};

/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `strings.format` | tensor | a precision, whether it counts decimals | integers in full; floats as by `%.*g` or `%.*f` |
/// | `strings.parse` | strings | `f64`, `i64` or `u64` | the decimal number that each starts with, after any white space; an error if there is none |
pub(in crate::builtins) const TABLE: Table =
    &[("strings.format", format), ("strings.parse", parse)];

/// No `f64` has more decimals.
const MAX_PRECISION: usize = 1074;

fn format(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (numbers, precision, is_fixed) = (args.tensor()?, size(args.int()?)?, args.int()? != 0);
    if precision > MAX_PRECISION {
        return Err(invalid!("a precision of {precision} is more than {MAX_PRECISION}"));
    }
    let (dtype, mut texts) = (numbers.dtype(), StringsWriter::for_count(numbers.len())?);
    for bits in (0..numbers.len()).map(|index| numbers.bits(index)) {
        let text = match dtype.decode(bits) {
            _ if !dtype.is_float() => dtype.decode_int(bits).to_string(),
            number if !number.is_finite() => spell_special(number, is_fixed).to_owned(),
            number if is_fixed => format!("{number:.precision$}"),
            number => with_digits(number, precision.max(1)),
        };
        args.advance(64)?;
        texts.push(text.as_bytes())?;
    }
    Ok(vec![texts.finish(numbers.shape())?.into()])
}

/// Fixed notation has C's words, and the other has ONNX's.
fn spell_special(number: f64, is_fixed: bool) -> &'static str {
    let words = if is_fixed { ["nan", "inf", "-inf"] } else { ["NaN", "INF", "-INF"] };
    words[if number.is_nan() { 0 } else { 1 + usize::from(number < 0.0) }]
}

/// `%g`: that many significant digits, without trailing zeros, and an exponent only if it is needed.
fn with_digits(number: f64, digits: usize) -> String {
    fn trimmed(text: &str) -> &str {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
    }
    let scientific = format!("{number:.*e}", digits - 1);
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
    match exponent.parse::<i64>().unwrap_or_default() {
        exponent if (-4..digits as i64).contains(&exponent) => {
            trimmed(&format!("{number:.*}", (digits as i64 - 1 - exponent) as usize)).to_owned()
        }
        exponent => format!("{}e{exponent:+03}", trimmed(mantissa)),
    }
}

fn parse(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (strings, dtype) = (args.strings()?, args.dtype()?);
    if ![DType::F64, DType::I64, DType::U64].contains(&dtype) {
        return Err(invalid!("strings are read as f64, i64 or u64, not as {dtype}"));
    }
    let mut all_bits = vector_for::<u64>(strings.len())?;
    for (index, whole) in strings.iter().enumerate() {
        args.advance(16 + whole.len())?;
        let text = &whole[count_while(whole, is_space)..];
        let bits = match dtype {
            DType::F64 => leading_float(text).map(f64::to_bits),
            _ => leading_integer(text, dtype.is_signed()),
        };
        all_bits.push(bits.ok_or_else(|| {
            let shown = String::from_utf8_lossy(&whole[..whole.len().min(40)]);
            invalid!("string {index}, {shown:?}, is not a decimal number that fits {dtype}")
        })?);
    }
    Ok(vec![Tensor::from_bytes(dtype, strings.shape(), bytemuck::cast_slice(&all_bits))?.into()])
}

fn after_sign(text: &[u8], at: usize) -> usize {
    at + usize::from(matches!(text.get(at), Some(b'+' | b'-')))
}

fn after_digits(text: &[u8], at: usize) -> usize {
    at + count_while(&text[at..], u8::is_ascii_digit)
}

/// A negative number wraps if it is to be unsigned.
fn leading_integer(text: &[u8], is_signed: bool) -> Option<u64> {
    let start = after_sign(text, 0);
    let digits = str::from_utf8(&text[start..after_digits(text, start)]).ok()?;
    let (magnitude, is_negative) = (digits.parse::<u64>().ok()?, text[0] == b'-');
    let fits = !is_signed || magnitude <= i64::MAX as u64 + u64::from(is_negative);
    fits.then_some(if is_negative { magnitude.wrapping_neg() } else { magnitude })
}

fn leading_float(text: &[u8]) -> Option<f64> {
    let start = after_sign(text, 0);
    let mut end = after_digits(text, start);
    match text[start..] {
        // Reading a hexadecimal float as far as it is decimal would give 0.
        [b'0', b'x' | b'X', ..] => return None,
        [b'i' | b'I' | b'n' | b'N', _, _, ..] => end += 3,
        _ => {
            if text.get(end) == Some(&b'.') {
                end = after_digits(text, end + 1);
            }
            if let Some(b'e' | b'E') = text.get(end)
                && let digits = after_sign(text, end + 1)
                && after_digits(text, digits) > digits
            {
                end = after_digits(text, digits);
            }
        }
    }
    str::from_utf8(&text[..end]).ok()?.parse().ok()
}
