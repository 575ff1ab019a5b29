//! Products of whole tensors, and along an axis.

use tensmith_ir::{Builder, Error, Expr, LoopStep, Result, Type, Value};

use super::{Numbers, join, map};
use crate::lists::replaced;
use crate::{Add, Sub};

/// Each doubles the number of real products.
const MAX_COMPLEX_FACTORS: usize = 8;

/// The complex form of an operator that is linear in each of its factors, as pairs.
///
/// `real` builds the real form on one part of each factor, for every choice of parts. For an
/// operator that also adds something, such as a bias, it is told which part of that to add, if any.
pub fn multilinear(
    b: &mut Builder,
    factors: &[Numbers],
    mut real: impl FnMut(&mut Builder, &[Value], Option<usize>) -> Result<Value>,
) -> Result<Value> {
    let count = factors.iter().filter(|factor| factor.are_complex()).count();
    if count == 0 {
        return Err(b.invalid("expected a complex factor"));
    }
    if count > MAX_COMPLEX_FACTORS {
        let cause = format!("a product has more than {MAX_COMPLEX_FACTORS} complex factors");
        return Err(Error::limit(cause).with_remedy("in the model's source, multiply in steps"));
    }
    let mut sums = Vec::new();
    for choice in 0..1_usize << count {
        let (mut bits, mut parts) = (choice, Vec::new());
        for factor in factors {
            let width = usize::from(factor.are_complex());
            parts.push(factor.part(b, bits & width)?);
            bits >>= width;
        }
        // The term has the factor `i` once for each imaginary part.
        let (term, power) = (real(b, &parts, (choice < 2).then_some(choice))?, choice.count_ones());
        match sums.get_mut(power as usize % 2) {
            None => sums.push(term),
            Some(sum) if power % 4 < 2 => *sum = b.op(Add, &[*sum, term])?,
            Some(sum) => *sum = b.op(Sub, &[*sum, term])?,
        }
    }
    join(b, [sums[0], sums[1]])
}

/// `dims[axis]` pairs along `axis`: those of `z` from position `first` on, and 1 where it has none.
fn shifted(b: &mut Builder, z: Value, dims: &[Expr], axis: usize, first: Expr) -> Result<Value> {
    let dtype = b.dtype(z)?;
    b.compute_unchecked(dims, |k, i| {
        let at = replaced(i, axis, i[axis] + first);
        let one = k.condition(i[i.len() - 1].equals(0)).cast(dtype);
        k.condition(k.in_bounds(z, &at)).select(k.load_or_zero(z, &at), one)
    })
}

/// The product of each of the pairs `z` with those before it along `axis`, or if it is `exclusive`,
/// of those alone. Each trip doubles the distance that the products reach back.
pub fn running_product(b: &mut Builder, z: Value, axis: usize, exclusive: bool) -> Result<Value> {
    let length = Numbers::Complex(z).dims(b)?.get(axis).copied();
    let length = length.ok_or_else(|| b.invalid(format!("there is no axis {axis}")))?;
    let (dims, reach) = (b.dims(z)?, b.sizes(Type::Scalar(1.into()))?);
    let factors = if exclusive { shifted(b, z, &dims, axis, (-1).into())? } else { z };
    let products = b.repeat(length - 1, &[factors, reach], &mut |b, _, carried| {
        let reach = b.read_int(carried[1])?;
        let earlier = shifted(b, carried[0], &dims, axis, -reach)?;
        let next = map(b, [carried[0], earlier].map(Numbers::Complex), |[x, y]| x * y)?;
        let carried = vec![next, b.sizes(Type::Scalar(reach * 2))?];
        Ok(LoopStep { again: (reach * 2).less(length), carried })
    })?;
    b.reshape(products[0], &dims)
}

/// The product of the pairs `z` along `axes`.
pub fn product(b: &mut Builder, mut z: Value, axes: &[usize], keep_dims: bool) -> Result<Value> {
    for &axis in axes {
        let running = running_product(b, z, axis, false)?;
        let dims = b.dims(running)?;
        z = shifted(b, running, &replaced(&dims, axis, 1), axis, dims[axis] - 1)?;
    }
    if keep_dims { Ok(z) } else { crate::squeeze(b, z, axes) }
}
