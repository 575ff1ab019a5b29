//! `match-signs`: gives the left factor of each integer product with constant weights the sign that
//! the target's dot product takes. Flipping a byte's top bit moves it by 128, which is one more
//! zero point.

use tensmith_ir::{DType, Function, Result, Visit};
use tensmith_ops::{IntegerConv, IntegerMatMul, integer_conv, integer_matmul, map};

use crate::analysis::constants::constant_values;
use crate::options::Options;

pub(super) fn run(function: &Function, options: &Options) -> Result<Function> {
    let Some([wanted, weights]) = options.target.quad_sum_factors() else {
        return Ok(function.clone());
    };
    let constants = constant_values(function);
    function.rewrite(false, |rewriter, b, node| {
        let conv = node.op::<IntegerConv>().filter(|conv| conv.groups == 1);
        if conv.is_none() && node.op::<IntegerMatMul>().is_none() {
            return Ok(Visit::Keep);
        }
        let (left, right) = (rewriter.value(node.inputs()[0])?, rewriter.value(node.inputs()[1])?);
        let is_weight = b.dtype(right)? == weights && constants.contains(&node.inputs()[1]);
        if b.dtype(left)? == wanted || !is_weight {
            return Ok(Visit::Keep);
        }
        let shift: i64 = if wanted == DType::U8 { 128 } else { -128 };
        let moved = map(b, &[left], |_, v| (v[0].cast(DType::I32) + shift).cast(wanted))?;
        let zero_points = [Some(b.number(wanted, shift as f64)?), None];
        Ok(Visit::Replace(vec![match conv {
            Some(conv) => integer_conv(b, &conv.unpadded(), [moved, right], zero_points)?,
            None => integer_matmul(b, [moved, right], zero_points)?,
        }]))
    })
}
