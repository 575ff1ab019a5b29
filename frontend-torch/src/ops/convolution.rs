//! Convolutions.

use tensmith_ir::{Builder, Expr, Result, Value};
use tensmith_ops::check::dims_of_ranks;
use tensmith_ops::{self as ops, Conv, ConvTranspose};

use super::{Row, batched, many};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    many("conv1d conv2d conv3d", |b, n| convolve(b, n, false)),
    many("conv_transpose1d conv_transpose2d conv_transpose3d", |b, n| convolve(b, n, true)),
    many("convolution _convolution", |b, n| {
        n.ignore(&["benchmark", "deterministic", "allow_tf32", "output_padding"]);
        convolve(b, n, n.get("transposed")?)
    }),
];

fn convolve(b: &mut Builder, n: &Node<'_, '_>, is_transposed: bool) -> Result<Vec<Value>> {
    let (weight, bias, groups) = (n.get("weight")?, n.get("bias")?, n.get("groups")?);
    let kernel = dims_of_ranks(b, weight, 3..)?.split_off(2);
    let rank = kernel.len();
    let (strides, dilations): (Vec<usize>, Vec<usize>) =
        (n.list("stride", rank)?, n.list("dilation", rank)?);
    let (pads_before, mut pads_after): (Vec<Expr>, Vec<Expr>) = match n.get::<&str>("padding") {
        Ok(_) => {
            let keeps_size = n.choice("padding", &[("valid", false), ("same", true)])?;
            let totals =
                kernel.iter().zip(&dilations).map(|(&size, &gap)| (size - 1) * gap * keeps_size);
            totals.map(|total| (total / 2, total - total / 2)).unzip()
        }
        Err(_) => (n.list("padding", rank)?, n.list("padding", rank)?),
    };
    batched(b, n.input()?, rank, |b, x| {
        if !is_transposed {
            let op = Conv { strides, dilations, pads_before, pads_after, groups };
            return Ok(vec![ops::conv(b, op, x, weight, bias)?]);
        }
        let extra = n.list::<Expr>("output_padding", rank)?;
        pads_after.iter_mut().zip(extra).for_each(|(pad, extra)| *pad -= extra);
        let op = ConvTranspose { strides, dilations, pads_before, pads_after, groups };
        Ok(vec![ops::conv(b, op, x, weight, bias)?])
    })
}
