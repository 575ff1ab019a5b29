//! Which elements share a scale and a zero point.

use tensmith_ir::{Builder, Expr, Reduction, Result, Value};
use tensmith_ops::check::{dims_of_ranks, divided, entries, same_size};

/// A tensor cut into equal blocks.
pub(super) struct Blocks {
    /// How many there are along each axis.
    pub counts: Vec<Expr>,
    /// How long one is along each axis.
    lengths: Vec<Expr>,
}

impl Blocks {
    pub fn new(b: &mut Builder, x: Value, lengths: &[Expr]) -> Result<Self> {
        let dims = b.dims(x)?;
        entries(b, "block_size", lengths, dims.len())?;
        let count = |(&dim, &length): (&Expr, &Expr)| match b.holds(dim.equals(length)) {
            true => Ok(1.into()),
            false => divided(b, "a quantised dim", dim, length),
        };
        let counts = dims.iter().zip(lengths).map(count).collect::<Result<_>>()?;
        Ok(Self { counts, lengths: lengths.to_vec() })
    }

    /// One block.
    pub fn whole(b: &Builder, x: Value) -> Result<Self> {
        Ok(Self::cut(b.dims(x)?, |_| false))
    }

    /// One for each position along `axis`.
    pub fn along(b: &Builder, x: Value, axis: usize) -> Result<Self> {
        Ok(Self::cut(b.dims(x)?, |own| own == axis))
    }

    /// One for each vector along the last axis.
    pub fn rows(b: &Builder, x: Value) -> Result<Self> {
        let rank = dims_of_ranks(b, x, 1..)?.len();
        Ok(Self::cut(b.dims(x)?, |axis| axis + 1 < rank))
    }

    fn cut(dims: Vec<Expr>, is_cut: impl Fn(usize) -> bool) -> Self {
        let pair = |(axis, dim)| if is_cut(axis) { (dim, Expr::from(1)) } else { (1.into(), dim) };
        let (counts, lengths) = dims.into_iter().enumerate().map(pair).unzip();
        Self { counts, lengths }
    }

    /// The block of the element at `index`.
    pub fn of(&self, index: &[Expr]) -> Vec<Expr> {
        let axes = index.iter().zip(self.counts.iter().zip(&self.lengths));
        axes.map(|(&at, (count, &length))| if count.is(1) { 0.into() } else { at / length })
            .collect()
    }

    /// The axis whose positions are the blocks, if there is one. Any serves for a single block.
    pub fn only_axis(&self) -> Option<usize> {
        let mut cut = (0..self.counts.len()).filter(|&axis| !self.counts[axis].is(1));
        match (cut.next(), cut.next()) {
            (None, _) => Some(0),
            (Some(axis), None) if self.lengths[axis].is(1) => Some(axis),
            _ => None,
        }
    }

    /// A parameter in the shape of the counts. One element serves every block.
    pub fn fit(&self, b: &mut Builder, parameter: Value) -> Result<Value> {
        let (given, needed) =
            (b.tensor(parameter)?.elements(), self.counts.iter().product::<Expr>());
        if given.is(1) && !needed.is(1) {
            let only = b.reshape(parameter, &[])?;
            return tensmith_ops::expand(b, only, &self.counts);
        }
        same_size(b, "the numbers of blocks and of their scales or zero points", needed, given)?;
        b.reshape(parameter, &self.counts)
    }

    /// The least and the greatest element of each block, with 0 counted among them.
    pub fn ranges(&self, b: &mut Builder, x: Value) -> Result<[Value; 2]> {
        let [least, most] = [Reduction::Min, Reduction::Max].map(|kind| {
            let extremes = b.reduce_unchecked(kind, &self.counts, &self.lengths, |k, i, r| {
                let place = |axis: usize| i[axis] * self.lengths[axis] + r[axis];
                k.load(x, &(0..i.len()).map(place).collect::<Vec<_>>())
            })?;
            tensmith_ops::map_wide(b, &[extremes], |_, v| match kind {
                Reduction::Min => v[0].min(0),
                _ => v[0].max(0),
            })
        });
        Ok([least?, most?])
    }
}
