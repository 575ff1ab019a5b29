//! Whether two builds gave the same values, up to the rounding that optimisations may change.

use std::fmt;

use crate::{DType, Strings, Tensor, Value};

/// How far a float may be off, as a part of its own size plus that of its tensor's mean element.
const TOLERANCE: f64 = 1e-3;
/// The same for floats of 16 bits or fewer.
const NARROW_TOLERANCE: f64 = 2e-2;
/// How much larger than its median element a tensor's mean one counts as, at most.
const MAX_MEAN_OVER_MEDIAN: f64 = 100.0;

/// How a value differs from the one expected.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Difference {
    /// In dtype, shape, or the number of tensors.
    Form { found: String, expected: String },
    /// In `count` of a tensor's elements. The rest describes the worst.
    Elements { dtype: DType, count: usize, of: usize, at: Vec<usize>, bits: [u64; 2] },
    /// In some strings. This is the first.
    Strings { at: Vec<usize>, texts: [String; 2] },
}

/// Whether all values agree, within the default tolerance.
pub(crate) fn agree(found: &[Value], expected: &[Value]) -> bool {
    found.len() == expected.len()
        && found.iter().zip(expected).all(|(a, b)| difference(a, b, None).is_none())
}

/// Integers must be equal. `tolerance` stands in for the default of each float dtype.
pub(crate) fn difference(
    found: &Value,
    expected: &Value,
    tolerance: Option<f64>,
) -> Option<Difference> {
    let (found_form, expected_form) = (form(found), form(expected));
    if found_form != expected_form {
        return Some(Difference::Form { found: found_form, expected: expected_form });
    }
    match (found, expected) {
        (Value::Strings(found), Value::Strings(expected)) => string_difference(found, expected),
        (Value::Maps(found), Value::Maps(expected)) => {
            difference(found.keys(), expected.keys(), None)
                .or_else(|| difference(found.values(), expected.values(), tolerance))
        }
        _ => (tensors(found).iter().zip(tensors(expected)))
            .find_map(|(found, expected)| element_difference(found, expected, tolerance)),
    }
}

fn string_difference(found: &Strings, expected: &Strings) -> Option<Difference> {
    let first = found.iter().zip(expected.iter()).position(|(a, b)| a != b)?;
    let texts = [found, expected].map(|all| String::from_utf8_lossy(all.get(first)).into_owned());
    Some(Difference::Strings { at: position(first, expected.shape()), texts })
}

pub(crate) fn tensors(value: &Value) -> &[Tensor] {
    match value {
        Value::Tensor(tensor) => std::slice::from_ref(tensor),
        Value::Sequence(tensors) => tensors,
        _ => &[],
    }
}

fn form(value: &Value) -> String {
    let types = tensors(value).iter().map(|t| format!("{}{:?}", t.dtype(), t.shape()));
    let types = types.collect::<Vec<_>>().join(", ");
    match value {
        Value::Tensor(_) => types,
        Value::Sequence(_) => format!("a sequence ({types})"),
        _ => value.describe(),
    }
}

fn element_difference(
    found: &Tensor,
    expected: &Tensor,
    tolerance: Option<f64>,
) -> Option<Difference> {
    if found.bytes() == expected.bytes() {
        return None;
    }
    let (dtype, of) = (expected.dtype(), expected.len());
    let tolerance =
        tolerance.unwrap_or(if dtype.size() < 4 { NARROW_TOLERANCE } else { TOLERANCE });
    let typical = typical_size(expected);
    let error = |index: usize| {
        let [a, b] = [found, expected].map(|tensor| tensor.bits(index));
        let (found, expected) = (dtype.decode(a), dtype.decode(b));
        let error = (found - expected).abs();
        let is_close = match dtype.is_float() {
            true if expected.is_finite() => error <= tolerance * (expected.abs() + typical),
            true => found == expected || (found.is_nan() && expected.is_nan()),
            false => a == b,
        };
        (!is_close).then_some((if error.is_nan() { f64::INFINITY } else { error }, index))
    };
    let (_, worst) = (0..of).rev().filter_map(error).max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(Difference::Elements {
        dtype,
        count: (0..of).filter_map(error).count(),
        of,
        at: position(worst, expected.shape()),
        bits: [found.bits(worst), expected.bits(worst)],
    })
}

/// The mean size of the elements, unless a few huge ones would let it hide errors in the others.
fn typical_size(tensor: &Tensor) -> f64 {
    let mut sizes: Vec<f64> = tensor.to_f64s().into_iter().map(f64::abs).collect();
    sizes.retain(|size| size.is_normal());
    let mean: f64 = sizes.iter().map(|size| size / tensor.len() as f64).sum();
    match sizes.len() {
        0 => 0.0,
        count => mean
            .min(MAX_MEAN_OVER_MEDIAN * *sizes.select_nth_unstable_by(count / 2, f64::total_cmp).1),
    }
}

fn position(mut index: usize, shape: &[usize]) -> Vec<usize> {
    let mut position = vec![0; shape.len()];
    for (coordinate, dim) in position.iter_mut().zip(shape).rev() {
        (index, *coordinate) = (index / dim, index % dim);
    }
    position
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Form { found, expected } => write!(f, "it is {found}, not {expected}"),
            Self::Strings { at, texts: [found, expected] } => {
                write!(f, "at {at:?} is {found:?}, not {expected:?}")
            }
            Self::Elements { dtype, count, of, at, bits } => {
                let [found, expected] = bits.map(|bits| match dtype {
                    DType::F64 => format!("{:?}", dtype.decode(bits)),
                    _ if dtype.is_float() => format!("{:?}", dtype.decode(bits) as f32),
                    _ => dtype.decode_int(bits).to_string(),
                });
                write!(f, "{count} of {of} elements differ; at {at:?} is {found}, not {expected}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rounding_may_differ() {
        let floats = |x: &[f32]| [Value::from(Tensor::from_slice(&[x.len()], x).unwrap())];
        let expected = floats(&[100.0, 0.0, f32::NAN, f32::INFINITY]);
        assert!(agree(&floats(&[100.01, 1e-4, f32::NAN, f32::INFINITY]), &expected));
        for wrong in [
            &[101.0, 0.0, f32::NAN, f32::INFINITY][..],
            &[100.0, f32::NAN, f32::NAN, f32::INFINITY],
            &[100.0, 0.0, 0.0, f32::INFINITY],
            &[100.0, 0.0, f32::NAN, f32::MAX],
            &[100.0, 0.0, f32::NAN],
        ] {
            assert!(!agree(&floats(wrong), &expected), "{wrong:?}");
        }
        let int = |x: i64| [Value::from(Tensor::from_slice(&[], &[x]).unwrap())];
        assert!(agree(&int(1 << 60), &int(1 << 60)) && !agree(&int((1 << 60) + 1), &int(1 << 60)));
    }

    #[test]
    fn a_huge_element_hides_no_error_in_the_others() {
        let floats = |x: [f32; 4]| [Value::from(Tensor::from_slice(&[4], &x).unwrap())];
        let expected = floats([1e9, 1.0, 2.0, 3.0]);
        assert!(agree(&floats([1.0001e9, 1.0, 2.0, 3.001]), &expected));
        assert!(!agree(&floats([1e9, 1.0, 2.0, 30.0]), &expected));
    }

    #[test]
    fn the_worst_element_is_named() {
        let matrix = |x: [i32; 6]| Value::from(Tensor::from_slice(&[2, 3], &x).unwrap());
        let found = difference(&matrix([1, 3, 3, 4, 9, 6]), &matrix([1, 2, 3, 4, 5, 6]), None);
        assert_eq!(found.unwrap().to_string(), "2 of 6 elements differ; at [1, 1] is 9, not 5");
    }
}
