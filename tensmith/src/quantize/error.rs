//! How far a quantised model's outputs lie from those in floats.

use crate::agreement::{difference, tensors};
use crate::{Tensor, Value};

/// One output's error, summed over samples.
#[derive(Clone, Copy, Default)]
pub(super) struct Deviation {
    /// The squares of the differences and of the expected values, where those are floats.
    squares: [f64; 2],
    /// How many other elements differ, and how many there are.
    counts: [usize; 2],
}

impl Deviation {
    pub fn add(&mut self, found: &Value, expected: &Value) {
        let (mine, theirs) = (tensors(found), tensors(expected));
        let is_alike = |(a, b): (&Tensor, &Tensor)| a.shape() == b.shape();
        if theirs.is_empty() || mine.len() != theirs.len() || !mine.iter().zip(theirs).all(is_alike)
        {
            let elements = theirs.iter().map(Tensor::len).sum::<usize>().max(1);
            return self.count(difference(found, expected, None).is_some(), elements);
        }
        for (found, expected) in mine.iter().zip(theirs) {
            for (a, b) in found.to_f64s().into_iter().zip(expected.to_f64s()) {
                if expected.dtype().is_float() && a.is_finite() && b.is_finite() {
                    self.squares[0] += (a - b).powi(2);
                    self.squares[1] += b * b;
                } else {
                    self.count(a != b && !(a.is_nan() && b.is_nan()), 1);
                }
            }
        }
    }

    fn count(&mut self, differ: bool, elements: usize) {
        self.counts[0] += usize::from(differ) * elements;
        self.counts[1] += elements;
    }

    /// The norm of the floats' error over their own, or the share of the other elements that
    /// differ, whichever is larger. It is at most 1.
    pub fn share(self) -> f64 {
        let ratio = |part: f64, whole: f64| if part == 0.0 { 0.0 } else { (part / whole).min(1.0) };
        let of_floats = ratio(self.squares[0], self.squares[1]).sqrt();
        of_floats.max(ratio(self.counts[0] as f64, self.counts[1] as f64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share<T: tensmith_runtime::Element>(found: &[T], expected: &[T]) -> f64 {
        let value = |all: &[T]| Value::from(Tensor::from_slice(&[all.len()], all).unwrap());
        let mut deviation = Deviation::default();
        deviation.add(&value(found), &value(expected));
        deviation.share()
    }

    #[test]
    fn floats_are_measured_by_norm_and_the_rest_by_count() {
        assert_eq!(share(&[3.0f32, 4.5], &[3.0, 4.0]), 0.1);
        assert_eq!(share(&[1i64, 2, 3, 9], &[1, 2, 3, 4]), 0.25);
        assert_eq!(
            share(&[f32::NEG_INFINITY, f32::NAN, 0.0], &[f32::NEG_INFINITY, f32::NAN, 0.0]),
            0.0
        );
        assert_eq!(share(&[f32::NAN, 1.0], &[1.0, 1.0]), 1.0);
        assert_eq!(share(&[1.0f32], &[0.0]), 1.0);
        assert_eq!(share(&[1.0f32], &[1.0, 2.0]), 1.0);
    }
}
