//! Transposed convolution, as one ordinary convolution for each phase of the output.

use tensmith_ir::{Builder, Expr, Op, Result, Value, arity, op};

use crate::check::{Takes, dims_of_rank, dims_with_axis, divided, same_size};
use crate::{Slide, correlate, exprs, widen};

op! {
    /// The adjoint of [`Conv`](crate::Conv), on `[n, c, spatial..]` and a weight of
    /// `[c, outputs / groups, kernel..]`.
    ///
    /// Each spatial size becomes `(size - 1) * stride + (kernel - 1) * dilation + 1`, less the pads.
    pub struct ConvTranspose = "conv_transpose" {
        /// The distance in the result between neighbours of the input, for each spatial axis.
        strides: Vec<usize>,
        /// The distance between taps.
        dilations: Vec<usize>,
        /// How much is cut from the start of each spatial axis.
        pads_before: Vec<Expr>,
        /// How much is cut from the end. Subtract any output padding: a negative amount adds zeros.
        pads_after: Vec<Expr>,
        /// The number of independent groups of channels.
        groups: usize,
    }
}

impl Op for ConvTranspose {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x, weight] = arity(inputs)?;
        let dtype = Takes::Numbers.check(b, inputs)?;
        let dims = dims_with_axis(b, x, 1)?;
        let filter = dims_of_rank(b, "the weight", weight, dims.len())?;
        let (strides, dilations) = (exprs(&self.strides), exprs(&self.dilations));
        let lists = [&filter[2..], &strides, &dilations, &self.pads_before, &self.pads_after];
        let axes: Vec<Phases> = Slide::all(b, &dims, lists)?.into_iter().map(Phases).collect();
        same_size(b, "the input's channels and the weight's", dims[1], filter[0])?;
        let depth = divided(b, "the number of input channels", filter[0], self.groups.into())?;
        let outputs = filter[1] * self.groups;
        let sizes: Vec<Expr> = axes.iter().map(|axis| axis.output_size()).collect();
        for &size in &sizes {
            b.require(size.greater_eq(0), "the pads leave an output size of {}", &[size])?;
        }

        let slides: Vec<Slide> = axes.iter().map(|axis| axis.slide()).collect();
        let kernel: Vec<Expr> = slides.iter().map(|slide| slide.kernel).collect();
        let (x, weight, rank) = (widen(b, x)?, widen(b, weight)?, axes.len());
        let by_phase =
            b.compute(&[&strides[..], &[outputs, depth], &kernel].concat(), |k, i| {
                let (output, channel) = (i[rank], i[rank + 1]);
                let (group, output) = if self.groups == 1 {
                    (0.into(), output)
                } else {
                    (output / filter[1], output % filter[1])
                };
                let (taps, exist): (Vec<Expr>, Vec<Expr>) =
                    (0..rank).map(|n| axes[n].original_tap(i[n], i[rank + 2 + n])).unzip();
                k.load_if(
                    weight,
                    &[&[group * depth + channel, output], &taps[..]].concat(),
                    Expr::all(exist),
                )
            })?;
        let phases = correlate(b, x, by_phase, &slides, self.groups, b.dtype(x)?)?;
        Ok(vec![b.compute(&[&[dims[0], outputs], &sizes[..]].concat(), |k, i| {
            let (phase, window): (Vec<Expr>, Vec<Expr>) =
                axes.iter().zip(&i[2..]).map(|(axis, &at)| axis.locate(at)).unzip();
            k.load(phases, &[&i[..1], &phase, &i[1..2], &window].concat()).cast(dtype)
        })?])
    }
}

/// One spatial axis. Outputs whose positions agree modulo the stride use the same taps, on
/// consecutive inputs.
#[derive(Clone, Copy)]
struct Phases(Slide);

impl Phases {
    fn output_size(self) -> Expr {
        let axis = self.0;
        (axis.size - 1) * axis.stride + axis.span() - axis.before - axis.after
    }

    /// The phase of an output, and its position among those of that phase.
    fn locate(self, output: Expr) -> (Expr, Expr) {
        let shifted = output + self.0.before % self.0.stride;
        (shifted % self.0.stride, shifted / self.0.stride)
    }

    /// The convolution that computes one phase. With a stride, a dilation becomes gaps in its kernel.
    fn slide(self) -> Slide {
        let axis = self.0;
        let (kernel, dilation) = match axis.stride.is(1) {
            true => (axis.kernel, axis.dilation),
            false => (axis.span().ceil_div(axis.stride), 1.into()),
        };
        let skipped = axis.before / axis.stride;
        let windows = self.locate(self.output_size() - 1).1 + 1;
        let (before, after) = ((kernel - 1) * dilation - skipped, windows + skipped - axis.size);
        Slide { size: axis.size, kernel, stride: 1.into(), dilation, before, after }
    }

    /// The weight's tap that a tap of a phase's convolution is, and the condition that there is one.
    fn original_tap(self, phase: Expr, tap: Expr) -> (Expr, Expr) {
        let (axis, slide) = (self.0, self.slide());
        let distance = phase + (slide.kernel - 1 - tap) * slide.dilation * axis.stride;
        let exists = (distance % axis.dilation).equals(0).and(distance.less(axis.span()));
        (distance / axis.dilation, exists)
    }
}
