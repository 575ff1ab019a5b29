//! How much faster a layer with constant weights is in bytes than in floats, by an estimate of its
//! cycles.

use tensmith_ir::{DType, DotInstruction, DotProduct, Expr, Target};
use tensmith_ops::Conv;

use super::winograd;
use crate::analysis::estimates::Estimates;

/// A convolution, or else a matrix product.
pub(crate) struct Product<'a> {
    pub conv: Option<&'a Conv>,
    /// The result's dims, and the weights'.
    pub dims: &'a [Expr],
    pub weights: &'a [usize],
}

impl Product<'_> {
    /// The terms of each sum.
    pub fn terms(&self) -> usize {
        if self.conv.is_some() { self.weights[1..].iter().product() } else { self.weights[0] }
    }

    /// `conversions` counts the vector operations, per lane, that only bytes need.
    pub fn gain(
        &self,
        target: &Target,
        estimates: &Estimates,
        dot: &DotProduct,
        conversions: f64,
    ) -> f64 {
        let per_cycle = (target.vector_units as i64 * target.lanes(DType::F32)) as f64;
        let multiplying = estimates.product(self.dims) as f64 * self.terms() as f64 / per_cycle;
        let weights = self.weights.iter().product::<usize>() as f64;
        let reading = weights * 1000.0 / target.memory_bytes_per_kilocycle as f64;

        let direct = multiplying.max(reading * DType::F32.size() as f64);
        let tiled = |conv| winograd::gain(target, estimates, conv, self.dims, self.weights);
        let in_floats = direct / self.conv.map_or(1.0, tiled);
        let in_bytes = (multiplying / self.products_at_once(target, dot)).max(reading);
        in_floats / (in_bytes + conversions / per_cycle)
    }

    /// How many products of bytes take as long as one of floats.
    fn products_at_once(&self, target: &Target, dot: &DotProduct) -> f64 {
        // Beside a fused multiply-add. The sum that follows a pair's products partly overlaps them.
        let instructions = match dot.instruction {
            DotInstruction::QuadSum => 1.0,
            DotInstruction::PairSumTwice => 2.5,
            DotInstruction::PairSum => 1.6,
        };
        let instructions = if target.has_fma() { instructions } else { instructions / 2.0 };
        let in_a_row = if self.conv.is_some() { self.weights[1] } else { self.terms() };
        in_a_row as f64 / in_a_row.div_ceil(dot.terms as usize) as f64 / instructions
    }
}
