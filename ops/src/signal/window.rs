//! Window functions.

use tensmith_ir::{Builder, DType, Expr, Op, Result, Value, arity, op};

use super::cosine_of_turns;

op! {
    /// The vector `Σ coefficients[n] * cos(2π * n * i / period)`: the windows of Hann, Hamming and
    /// Blackman. A symmetric window of one element holds the value at the middle.
    pub struct CosineWindow = "cosine_window" {
        /// The weight of each harmonic, from the constant on.
        coefficients: Vec<f64>,
        /// The number of elements.
        length: Expr,
        /// Whether the period is the length. Else it is one less, and the window is symmetric.
        periodic: bool,
        /// The result's dtype.
        dtype: DType,
    }
}

impl Op for CosineWindow {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [] = arity(inputs)?;
        let period = self.length - usize::from(!self.periodic);
        Ok(vec![b.compute_unchecked(&[self.length], |k, i| {
            let (part, whole) =
                (period.greater(0).select(i[0], 1), period.greater(0).select(period, 2));
            let terms = self.coefficients.iter().enumerate();
            let terms = terms.map(|(n, &weight)| cosine_of_turns(k, part * n, whole) * weight);
            terms.fold(k.constant(DType::F64, 0.0), |sum, term| sum + term).cast(self.dtype)
        })?])
    }
}
