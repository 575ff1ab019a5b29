//! Padding and cropping.

use tensmith_ir::{Builder, Expr, Op, Result, Value, arity, op, word_enum};

use crate::check::{Takes, entries, single};

word_enum! {
    /// What the new elements around `a b c` are.
    pub enum PadMode {
        /// The fill value.
        Constant = "constant",
        /// `c b | a b c | b a`.
        Reflect = "reflect",
        /// `b a | a b c | c b`.
        Symmetric = "symmetric",
        /// `a a | a b c | c c`.
        Edge = "edge",
        /// `b c | a b c | a b`.
        Wrap = "wrap",
    }
}

op! {
    /// Adds elements at the ends of each axis. A negative amount removes some, before any are added.
    ///
    /// In constant mode, a second input with one element is the fill value; without one it is zero.
    pub struct Pad = "pad" {
        /// What the new elements are.
        mode: PadMode,
        /// How many to add at the start of each axis.
        before: Vec<Expr>,
        /// How many to add at the end of each axis.
        after: Vec<Expr>,
    }
}

impl Op for Pad {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let (x, fill) = match (inputs, self.mode) {
            (&[x, fill], PadMode::Constant) => (x, Some(single(b, "the fill value", fill)?)),
            _ => (arity::<1>(inputs)?[0], None),
        };
        Takes::Any.check(b, inputs)?;
        let dims = b.dims(x)?;
        entries(b, "before", &self.before, dims.len())?;
        entries(b, "after", &self.after, dims.len())?;
        let padded = |n: usize| dims[n] + self.before[n] + self.after[n];
        let padded: Vec<Expr> = (0..dims.len()).map(padded).collect();
        if self.mode != PadMode::Constant {
            return Ok(vec![self.copying(b, x, &padded)?]);
        }
        let fill = fill.filter(|&fill| b.as_constant(fill).is_none_or(|fill| fill.bits(0) != 0));
        let Some(fill) = fill else { return Ok(vec![zero_padded(b, x, &self.before, &padded)?]) };
        Ok(vec![b.compute_unchecked(&padded, |k, i| {
            let at = shifted(i, &self.before);
            k.condition(k.in_bounds(x, &at)).select(k.load_or_zero(x, &at), k.load(fill, &[]))
        })?])
    }
}

impl Pad {
    fn copying(&self, b: &mut Builder, x: Value, padded: &[Expr]) -> Result<Value> {
        let mut axes = Vec::new();
        for (n, dim) in b.dims(x)?.into_iter().enumerate() {
            let (before, after) = (self.before[n], self.after[n]);
            let kept = b.simplify(dim + before.minimum(0) + after.minimum(0));
            let most = before.maximum(after);
            let only_crops = b.holds(most.less_eq(0));
            if !only_crops {
                let has_source = kept.greater(0).or(padded[n].equals(0));
                b.require(has_source, "an empty axis can only be padded with a constant", &[])?;
            }
            axes.push((kept, only_crops, b.holds(most.less(kept))));
        }
        b.compute_unchecked(padded, |k, i| {
            let source = |(n, &(kept, only_crops, is_short)): (usize, &(Expr, bool, bool))| {
                let at = i[n] - self.before[n].maximum(0);
                let inside = if only_crops { at } else { self.mode.source(at, kept, is_short) };
                inside - self.before[n].minimum(0)
            };
            k.load(x, &axes.iter().enumerate().map(source).collect::<Vec<_>>())
        })
    }
}

impl PadMode {
    /// The position in `0..size` that `at` copies. Pads shorter than `size` need no division.
    fn source(self, at: Expr, size: Expr, is_short: bool) -> Expr {
        let last = size - 1;
        match self {
            Self::Reflect if is_short => at.abs().minimum(last * 2 - at),
            Self::Reflect => {
                let phase = at % (last * 2).maximum(1);
                phase.minimum(last * 2 - phase)
            }
            Self::Symmetric => (at % (size * 2)).minimum(size + last - at % (size * 2)),
            Self::Wrap => at % size,
            Self::Edge | Self::Constant => at.clamped(0, last),
        }
    }
}

fn shifted(index: &[Expr], before: &[Expr]) -> Vec<Expr> {
    index.iter().zip(before).map(|(&at, pad)| at - pad).collect()
}

/// A tensor of `dims` that holds `x` at the offsets `before`, and zeros elsewhere.
pub(crate) fn zero_padded(
    b: &mut Builder,
    x: Value,
    before: &[Expr],
    dims: &[Expr],
) -> Result<Value> {
    if before.iter().all(|pad| pad.is(0)) && b.dims(x)? == dims {
        return Ok(x);
    }
    b.compute_unchecked(dims, |k, i| k.load_or_zero(x, &shifted(i, before)))
}
