//! `match-signs`: gives the factors of each integer product the signs that the target's dot product
//! takes. Flipping a byte's top bit moves it by 128, which is one more zero point.

use tensmith_ir::{DType, Function, Result, Visit};
use tensmith_ops::{IntegerConv, IntegerMatMul, integer_conv, integer_matmul, map};

use crate::options::Options;

pub(super) fn run(function: &Function, options: &Options) -> Result<Function> {
    let Some(wanted) = options.target.quad_sum_factors() else { return Ok(function.clone()) };
    function.rewrite(false, |rewriter, b, node| {
        let conv = node.op::<IntegerConv>().filter(|conv| conv.groups == 1);
        if conv.is_none() && node.op::<IntegerMatMul>().is_none() {
            return Ok(Visit::Keep);
        }
        let mut factors = [rewriter.value(node.inputs()[0])?, rewriter.value(node.inputs()[1])?];
        let mut zero_points = [None; 2];
        for side in [0, 1] {
            if b.dtype(factors[side])? != wanted[side] {
                let (to, shift) =
                    (wanted[side], if wanted[side] == DType::U8 { 128 } else { -128 });
                factors[side] =
                    map(b, &[factors[side]], |_, v| (v[0].cast(DType::I32) + shift).cast(to))?;
                zero_points[side] = Some(b.number(to, shift as f64)?);
            }
        }
        Ok(match conv {
            _ if zero_points == [None; 2] => Visit::Keep,
            Some(conv) => {
                Visit::Replace(vec![integer_conv(b, &conv.unpadded(), factors, zero_points)?])
            }
            None => Visit::Replace(vec![integer_matmul(b, factors, zero_points)?]),
        })
    })
}
