//! Pooling to a given size. Window `i` of `n` covers `floor(i * size / n)..ceil((i + 1) * size / n)`.

use tensmith_ir::{Builder, Expr, Op, Result, Value, arity, op};

use crate::check::{Takes, dims_of_rank};
use crate::{Windows, per};

op! {
    /// The mean of each of a given number of windows.
    pub struct AdaptiveAveragePool = "adaptive_average_pool" {
        /// The result's spatial dims.
        sizes: Vec<Expr>,
    }
}

impl Op for AdaptiveAveragePool {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let dtype = Takes::Floats.check(b, inputs)?;
        with_windows(b, inputs, &self.sizes, |b, windows, axes| {
            let sum = windows.sum(b, |element| element)?;
            Ok(vec![b.compute_unchecked(&windows.dims, |k, i| {
                let count = axes.iter().zip(&i[2..]).map(|(axis, &at)| axis.length(at)).product();
                per(k.load(sum, i), count).cast(dtype)
            })?])
        })
    }
}

op! {
    /// The largest element of each of a given number of windows.
    pub struct AdaptiveMaxPool = "adaptive_max_pool" {
        /// The result's spatial dims.
        sizes: Vec<Expr>,
        /// Whether a second result gives the positions, as [`MaxPool`](crate::MaxPool)'s does.
        with_indices: bool,
    }
}

impl Op for AdaptiveMaxPool {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        with_windows(b, inputs, &self.sizes, |b, windows, _| windows.max(b, self.with_indices))
    }
}

/// An axis of `size` that is covered by `count` windows.
struct Cover {
    size: Expr,
    count: Expr,
    is_even: bool,
}

impl Cover {
    fn start(&self, window: Expr) -> Expr {
        if self.is_even { window * self.longest() } else { window * self.size / self.count }
    }

    fn length(&self, window: Expr) -> Expr {
        match self.is_even {
            true => self.longest(),
            false => ((window + 1) * self.size).ceil_div(self.count) - self.start(window),
        }
    }

    fn longest(&self) -> Expr {
        if self.is_even { self.size / self.count } else { self.size.ceil_div(self.count) + 1 }
    }
}

fn with_windows(
    b: &mut Builder,
    inputs: &[Value],
    counts: &[Expr],
    pool: impl FnOnce(&mut Builder, &Windows<'_>, &[Cover]) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    let [image] = arity(inputs)?;
    let dims = dims_of_rank(b, "the input", image, counts.len() + 2)?;
    let mut axes = Vec::new();
    for (&size, &count) in dims[2..].iter().zip(counts) {
        b.require(size.greater(0).or(count.equals(0)), "cannot pool an empty axis", &[])?;
        axes.push(Cover { size, count, is_even: b.holds((size % count).equals(0)) });
    }
    let locate = |n: usize, window: Expr, tap: Expr| {
        (axes[n].start(window) + tap, tap.less(axes[n].length(window)).or(axes[n].is_even))
    };
    let (dims, taps) = ([&dims[..2], counts].concat(), axes.iter().map(Cover::longest).collect());
    pool(b, &Windows { image, dims, taps, locate: &locate }, &axes)
}
