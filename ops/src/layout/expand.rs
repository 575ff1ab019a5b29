//! Repeating a tensor.

use tensmith_ir::{Builder, Expr, Op, Result, Value, arity, op};

use crate::Broadcast;
use crate::check::entries;

op! {
    /// Stretches dims of 1, and adds leading ones.
    pub struct Expand = "expand" {
        /// The result's dims.
        dims: Vec<Expr>,
    }
}

impl Op for Expand {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let stretch = Broadcast::new(b, &b.dims(x)?, &self.dims)?;
        Ok(vec![b.compute_unchecked(&self.dims, |k, i| k.load(x, &stretch.index(i)))?])
    }
}

/// `x` stretched to `dims`. To let those stretch too, pass [`broadcast_dims`](crate::broadcast_dims).
pub fn expand(b: &mut Builder, x: Value, dims: &[Expr]) -> Result<Value> {
    b.op(Expand { dims: dims.to_vec() }, &[x])
}

op! {
    /// Lays copies of the input side by side.
    pub struct Tile = "tile" {
        /// The number of copies along each axis.
        repeats: Vec<Expr>,
    }
}

impl Op for Tile {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let dims = b.dims(x)?;
        entries(b, "repeats", &self.repeats, dims.len())?;
        for &copies in &self.repeats {
            b.require(copies.greater_eq(0), "cannot repeat {} times", &[copies])?;
        }
        let tiled: Vec<Expr> = dims.iter().zip(&self.repeats).map(|(&dim, n)| dim * n).collect();
        Ok(vec![b.compute_unchecked(&tiled, |k, i| {
            let at = |n: usize| if self.repeats[n].is(1) { i[n] } else { i[n] % dims[n] };
            k.load(x, &(0..dims.len()).map(at).collect::<Vec<_>>())
        })?])
    }
}
