//! Rotary position embedding.

use tensmith_ir::{Builder, Expr, Op, Result, Value, arity, op};

use crate::check::{Takes, dims_with_axis, same_dims};
use crate::{Broadcast, replaced};

op! {
    /// Rotates pairs of elements at the start of the last axis, on the inputs `x, cosines, sines`.
    /// The last two have one element for each pair, and their other axes broadcast to those of `x`.
    pub struct Rotary = "rotary" {
        /// Whether a pair are neighbours. Else one is in each half of the rotated part.
        interleaved: bool,
    }
}

impl Op for Rotary {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x, cosines, sines] = arity(inputs)?;
        let dtype = Takes::Floats.check(b, inputs)?;
        let (dims, angles) = (dims_with_axis(b, x, 0)?, dims_with_axis(b, cosines, 0)?);
        same_dims(b, "the dims of the cosines and the sines", &angles, &b.dims(sines)?)?;
        let (last, pairs) = (dims.len() - 1, angles[angles.len() - 1]);
        let message = "cannot rotate {} pairs in a dim of {}";
        b.require((pairs * 2).less_eq(dims[last]), message, &[pairs, dims[last]])?;
        let stretch = Broadcast::new(b, &angles[..angles.len() - 1], &dims[..last])?;
        Ok(vec![b.compute_unchecked(&dims, |k, i| {
            let at = i[last];
            let (is_second, pair, distance) = match self.interleaved {
                true => ((at % 2).equals(1), at / 2, Expr::from(1)),
                false => (at.greater_eq(pairs), at.less(pairs).select(at, at - pairs), pairs),
            };
            let is_rotated = if dims[last] == pairs * 2 { true.into() } else { at.less(pairs * 2) };
            let angle = [stretch.index(&i[..last]), vec![pair]].concat();
            let [cosine, sine] = [cosines, sines].map(|x| k.load_if(x, &angle, is_rotated).widen());
            let partner = replaced(i, last, is_second.select(at - distance, at + distance));
            let (own, turn) =
                (k.load(x, i).widen(), k.load_if(x, &partner, is_rotated).widen() * sine);
            let rotated = own * cosine + k.condition(is_second).select(turn, -turn);
            k.condition(is_rotated).select(rotated, own).cast(dtype)
        })?])
    }
}
