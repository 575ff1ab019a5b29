//! Discrete Fourier transforms: a short one as a contraction with the matrix of roots of unity, and
//! any other by the runtime's fast transform.

use tensmith_ir::{Builder, Expr, Op, Reduction, Result, Scalar, Scope, Type, Value, arity, op};

use super::cosine_of_turns;
use crate::check::{Takes, call, dims_of, dims_with_axis, positive};
use crate::complex::Numbers;
use crate::{cast, swap_axes, unsqueeze, widen};

/// The longest transform that is a product with a matrix. That has about ten times the arithmetic of
/// the fast one here, but runs in the target's widest vectors and fuses with its neighbours.
const MAX_MATRIX_LENGTH: i64 = 64;

op! {
    /// The Fourier transform of a real (`[.., 1]`) or complex (`[.., 2]`) tensor, of any length.
    pub struct Dft = "dft" {
        /// The axis of the signal, which is not the last.
        axis: Expr,
        /// The length of the signal, which is cut or padded with zeros to it.
        length: Expr,
        /// Whether to transform back, and divide by the length.
        inverse: bool,
        /// Whether the signal is real, and the spectrum has only its first `length / 2 + 1` bins.
        onesided: bool,
    }
}

impl Op for Dft {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let dtype = Takes::Floats.check(b, inputs)?;
        let mut dims = dims_with_axis(b, x, 1)?;
        let parts = dims.remove(dims.len() - 1);
        let (axis, length) = (self.axis, self.length);
        b.require(axis.within(dims.len()), "cannot transform along axis {}", &[axis])?;
        positive(b, "the length of a transform", &[length])?;
        let [writes, result_parts] = self.result();
        let is_complex = parts.equals(2).and(self.inverse || !self.onesided);
        let message = "the last dim must be 1 (real) or 2 (complex, unless one-sided), but is {}";
        b.require(parts.equals(1).or(is_complex), message, &[parts])?;

        // The axis may arrive at run time, so the tensor is seen as three axes around it.
        let product = |is_in: &dyn Fn(usize) -> Expr| -> Expr {
            b.simplify(dims.iter().enumerate().map(|(n, &dim)| is_in(n).select(dim, 1)).product())
        };
        let (outer, inner) = (product(&|n| axis.greater(n)), product(&|n| axis.less(n)));
        let given = product(&|n| axis.equals(n));
        let x = widen(b, x)?;
        let x = b.reshape(x, &[outer, given, inner, parts])?;
        let is_short = b.holds(length.less_eq(MAX_MATRIX_LENGTH));
        let result = if is_short { self.by_matrix(b, x)? } else { self.by_builtin(b, x)? };
        let dims = dims.iter().enumerate().map(|(n, &dim)| axis.equals(n).select(writes, dim));
        let result = b.reshape(result, &dims.chain([result_parts]).collect::<Vec<_>>())?;
        Ok(vec![cast(b, result, dtype)?])
    }
}

impl Dft {
    fn bins(&self) -> Expr {
        if self.onesided { self.length / 2 + 1 } else { self.length }
    }

    /// The points of the result, and the parts of each.
    fn result(&self) -> [Expr; 2] {
        if self.inverse && self.onesided {
            [self.length, 1.into()]
        } else {
            [self.bins(), 2.into()]
        }
    }

    /// Transforms axis 1 of four.
    fn by_builtin(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let ([outer, given, inner, parts], [writes, result_parts]) =
            (dims_of(b, x)?, self.result());
        let rows = if inner.is(1) { x } else { swap_axes(b, x, 1, 2)? };
        let rows = b.reshape(rows, &[outer * inner, given, parts])?;
        let ty = Type::tensor(b.dtype(x)?, [outer * inner, writes, result_parts]);
        let ints = [self.length, self.inverse.into(), self.onesided.into()];
        let rows = call(b, "signal.fft", &[rows], &ints, ty)?;
        let result = b.reshape(rows, &[outer, inner, writes, result_parts])?;
        if inner.is(1) { Ok(result) } else { swap_axes(b, result, 1, 2) }
    }

    /// As [`Dft::by_builtin`].
    fn by_matrix(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let ([outer, given, inner, parts], [writes, result_parts]) =
            (dims_of(b, x)?, self.result());
        let (length, dtype) = (self.length, b.dtype(x)?);
        let roots = b.compute_unchecked(&[length, 2.into()], |k, i| {
            let root = cosine_of_turns(k, i[0] * 4 + i[1] * length * 3, length * 4);
            let divisor = k.index(if self.inverse { length } else { 1.into() });
            (root / divisor.cast(root.dtype())).cast(dtype)
        })?;
        let extents = [given.minimum(if self.inverse { self.bins() } else { length }), parts];
        let matrix = b.compute_unchecked(&[extents[0], parts, writes, result_parts], |k, i| {
            self.entry(k, roots, [i[0], i[1]], [i[2], i[3]])
        })?;
        let result = [outer, writes, inner, result_parts];
        b.reduce_unchecked(Reduction::Sum, &result, &extents, |k, i, r| {
            k.load(x, &[i[0], r[0], i[2], r[1]]) * k.load(matrix, &[r[0], r[1], i[1], i[3]])
        })
    }

    /// What one part of one input element adds to one part of one result element.
    fn entry<'s>(
        &self,
        k: &'s Scope<'s>,
        roots: Value,
        [from, from_part]: [Expr; 2],
        [to, to_part]: [Expr; 2],
    ) -> Scalar<'s> {
        let crosses = from_part.differs(to_part);
        let root = k.load(roots, &[from * to % self.length, crosses]);
        let is_negated = crosses.and(to_part.equals(usize::from(!self.inverse)));
        let entry = k.condition(is_negated).select(-root, root);
        // A bin stands for its mirror image too, unless it is its own.
        let has_twin = from.differs(0).and((from * 2).differs(self.length));
        k.condition(has_twin.and(self.inverse && self.onesided)).select(entry * 2.0, entry)
    }
}

/// **Unstable.** The [`Dft`] along several axes, each given with its length. If it is `onesided`, the
/// last of them is the one with half the bins, and the inverse gives real numbers.
pub fn fourier(
    b: &mut Builder,
    x: Numbers,
    axes: &[(usize, Expr)],
    inverse: bool,
    onesided: bool,
) -> Result<Numbers> {
    let Some((&last, others)) = axes.split_last() else { return x.pairs(b).map(Numbers::Complex) };
    let step = |(axis, length): (usize, Expr), onesided| Dft {
        axis: axis.into(),
        length,
        inverse,
        onesided,
    };
    let mut steps: Vec<Dft> = others.iter().map(|&axis| step(axis, false)).collect();
    steps.insert(if inverse && onesided { others.len() } else { 0 }, step(last, onesided));
    let x = if x.are_complex() { x.value() } else { unsqueeze(b, x.value(), &[-1])? };
    let result = steps.into_iter().try_fold(x, |x, step| b.op(step, &[x]))?;
    match inverse && onesided {
        true => crate::squeeze(b, result, &[-1]).map(Numbers::Real),
        false => Ok(Numbers::Complex(result)),
    }
}
