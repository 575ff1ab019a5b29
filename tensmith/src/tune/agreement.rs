//! Whether two models gave the same outputs, up to the rounding that schedules may change.

use crate::{Tensor, Value};

/// How far a float may be off, as a part of its own size plus that of its tensor's mean element.
const TOLERANCE: f64 = 1e-3;
/// The same for floats of 16 bits or fewer.
const NARROW_TOLERANCE: f64 = 2e-2;

pub(super) fn agree(found: &[Value], expected: &[Value]) -> bool {
    all_pairs(found, expected, |found, expected| match (found, expected) {
        (Value::Tensor(found), Value::Tensor(expected)) => tensors_agree(found, expected),
        (Value::Sequence(found), Value::Sequence(expected)) => {
            all_pairs(found, expected, tensors_agree)
        }
        _ => matches!((found, expected), (Value::None, Value::None)),
    })
}

fn all_pairs<T>(found: &[T], expected: &[T], agree: impl Fn(&T, &T) -> bool) -> bool {
    found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| agree(a, b))
}

fn tensors_agree(found: &Tensor, expected: &Tensor) -> bool {
    let dtype = expected.dtype();
    if (found.dtype(), found.shape()) != (dtype, expected.shape()) {
        return false;
    }
    let is_same = found.bytes() == expected.bytes();
    if is_same || !dtype.is_float() {
        return is_same;
    }
    let (found, expected) = (found.to_f64s(), expected.to_f64s());
    let finite = expected.iter().filter(|element| element.is_finite());
    let mean: f64 = finite.map(|element| element.abs() / expected.len() as f64).sum();
    let tolerance = if dtype.size() < 4 { NARROW_TOLERANCE } else { TOLERANCE };
    all_pairs(&found, &expected, |found, expected| match expected.is_finite() {
        true => (found - expected).abs() <= tolerance * (expected.abs() + mean),
        false => found == expected || (found.is_nan() && expected.is_nan()),
    })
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
}
