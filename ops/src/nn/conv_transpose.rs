//! Transposed convolution, as one ordinary convolution for each phase of the output.

use std::ops::Range;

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

        let (x, weight, rank) = (widen(b, x)?, widen(b, weight)?, axes.len());
        let mut parts = Vec::new();
        for runs in combined_runs(&axes) {
            let slides: Vec<Slide> = runs.iter().map(|run| run.slide).collect();
            let counts = runs.iter().map(|run| run.phases.end - run.phases.start);
            let kernel = slides.iter().map(|slide| slide.kernel);
            let dims: Vec<Expr> = counts.chain([outputs, depth]).chain(kernel).collect();
            let by_phase = b.compute_unchecked(&dims, |k, i| {
                let (output, channel) = (i[rank], i[rank + 1]);
                let (group, output) = if self.groups == 1 {
                    (0.into(), output)
                } else {
                    (output / filter[1], output % filter[1])
                };
                let tap = |n: usize| axes[n].original_tap(&runs[n], i[n], i[rank + 2 + n]);
                let (taps, exist): (Vec<Expr>, Vec<Expr>) = (0..rank).map(tap).unzip();
                k.load_if(
                    weight,
                    &[&[group * depth + channel, output], &taps[..]].concat(),
                    Expr::all(exist),
                )
            })?;
            parts.push((self.correlate_phases(b, x, by_phase, &slides)?, runs));
        }
        let wide = b.dtype(x)?;
        Ok(vec![b.compute_unchecked(&[&[dims[0], outputs], &sizes[..]].concat(), |k, i| {
            let (phase, window): (Vec<Expr>, Vec<Expr>) =
                axes.iter().zip(&i[2..]).map(|(axis, &at)| axis.locate(at)).unzip();
            let element = parts.iter().fold(k.constant(wide, 0.0), |other, (part, runs)| {
                let (own, inside): (Vec<Expr>, Vec<Expr>) =
                    runs.iter().zip(&phase).map(|(run, &phase)| run.locate(phase)).unzip();
                let (at, inside) = ([&i[..1], &own, &i[1..2], &window].concat(), Expr::all(inside));
                k.condition(inside).select(k.load_if(*part, &at, inside), other)
            });
            element.cast(dtype)
        })?])
    }
}

impl ConvTranspose {
    /// Gives `[n, phases.., outputs, windows..]`, for weights of `[phases.., outputs, c, kernel..]`.
    fn correlate_phases(
        &self,
        b: &mut Builder,
        x: Value,
        weight: Value,
        slides: &[Slide],
    ) -> Result<Value> {
        let (filter, sum) = (b.dims(weight)?, b.dtype(x)?);
        let (filters, terms) = filter.split_at(slides.len() + 1);
        let is_narrow = filters.iter().all(|count| count.less(MIN_FILTERS).is_true());
        if self.groups > 1 || !is_narrow {
            return correlate(b, x, weight, slides, self.groups, sum);
        }
        let weight = b.reshape(weight, &[&[filters.iter().product()], terms].concat())?;
        let result = correlate(b, x, weight, slides, 1, sum)?;
        let dims = b.dims(result)?;
        b.reshape(result, &[&dims[..1], filters, &dims[2..]].concat())
    }
}

/// Fewer outputs or phases than this fill no vector alone, so they all count as one axis of filters.
const MIN_FILTERS: i64 = 8;

/// Past this many convolutions, or taps of all phases, one convolution with zeros serves them all.
const MAX_PARTS: usize = 64;
const MAX_LISTED_TAPS: i64 = 4096;

/// Every choice of one run on each axis.
fn combined_runs(axes: &[Phases]) -> Vec<Vec<Run>> {
    axes.iter().fold(vec![Vec::new()], |chosen, axis| {
        let runs = axis.runs().filter(|runs| runs.len() * chosen.len() <= MAX_PARTS);
        let runs = runs.unwrap_or_else(|| vec![axis.whole()]);
        let extended = |others: &Vec<Run>| {
            runs.iter()
                .map(|run| [&others[..], std::slice::from_ref(run)].concat())
                .collect::<Vec<_>>()
        };
        chosen.iter().flat_map(extended).collect()
    })
}

/// Neighbouring phases that have the same taps, and so share a convolution. To give one a tap of
/// zero instead would carry a NaN in the input to an output that does not depend on it.
#[derive(Clone)]
struct Run {
    phases: Range<Expr>,
    is_whole: bool,
    /// Which tap of the convolution of all phases is its first, and how far apart its taps are.
    first_tap: i64,
    tap_step: i64,
    slide: Slide,
}

impl Run {
    /// The position of `phase` in this run, and the condition that it is in it.
    fn locate(&self, phase: Expr) -> (Expr, Expr) {
        let own = phase - self.phases.start;
        (own, own.within(self.phases.end - self.phases.start).or(self.is_whole))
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

    /// All phases as one run, with zeros for the taps that some lack.
    fn whole(self) -> Run {
        let phases = 0.into()..self.0.stride;
        Run { phases, is_whole: true, first_tap: 0, tap_step: 1, slide: self.slide() }
    }

    /// The runs of phases that have any tap, if there are known to be few and they differ.
    fn runs(self) -> Option<Vec<Run>> {
        let (whole, slide) = (self.whole(), self.slide());
        let (stride, kernel) = (self.0.stride.as_const()?, slide.kernel.as_const()?);
        stride.checked_mul(kernel).filter(|&count| count <= MAX_LISTED_TAPS)?;
        let taps_of = |phase: i64| {
            let exists =
                |&tap: &i64| self.original_tap(&whole, phase.into(), tap.into()).1.is_true();
            (phase, (0..kernel).filter(exists).collect::<Vec<_>>())
        };
        let phases: Vec<_> = (0..stride).map(taps_of).collect();
        if phases.iter().all(|(_, taps)| taps.len() as i64 == kernel) {
            return None;
        }
        let run = |alike: &[(i64, Vec<i64>)]| {
            let (start, taps) = &alike[0];
            let (first_tap, last_tap) = (*taps.first()?, *taps.last()?);
            let tap_step = taps.get(1).map_or(1, |second| second - first_tap);
            let (before, after) = (slide.before - first_tap, slide.after - (kernel - 1 - last_tap));
            let (kernel, dilation) = (taps.len().into(), tap_step.into());
            let (phases, slide) = (
                (*start).into()..(start + alike.len() as i64).into(),
                Slide { kernel, dilation, before, after, ..slide },
            );
            Some(Run { phases, is_whole: false, first_tap, tap_step, slide })
        };
        Some(phases.chunk_by(|a, b| a.1 == b.1).filter_map(run).collect())
    }

    /// The weight's tap that a tap of a phase of `run` is, and the condition that there is one.
    fn original_tap(self, run: &Run, phase: Expr, tap: Expr) -> (Expr, Expr) {
        let (axis, slide) = (self.0, self.slide());
        let (phase, tap) = (phase + run.phases.start, tap * run.tap_step + run.first_tap);
        let distance = phase + (slide.kernel - 1 - tap) * slide.dilation * axis.stride;
        let exists = (distance % axis.dilation).equals(0).and(distance.less(axis.span()));
        (distance / axis.dilation, exists)
    }
}
