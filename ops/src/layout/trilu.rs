//! The triangular part of matrices.

use tensmith_ir::scalar::Inst;
use tensmith_ir::{Builder, Expr, Op, Result, Value, arity, op};

op! {
    /// Keeps one triangle of each matrix in the last two axes, and zeroes the rest.
    pub struct Trilu = "trilu" {
        /// Whether to keep what is on and above the diagonal, or else on and below it.
        upper: bool,
        /// The diagonal, as `column - row`. It may lie outside the matrix.
        diagonal: Expr,
    }
}

impl Op for Trilu {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let dims = b.dims(x)?;
        let [.., rows, columns] = dims[..] else {
            return Err(
                b.invalid(format!("expected a matrix or a batch of them, found {}", b.ty(x)))
            );
        };
        let diagonal = near_diagonal(b, self.diagonal, rows, columns);
        Ok(vec![b.compute_unchecked(&dims, |k, i| {
            let offset = i[i.len() - 1] - i[i.len() - 2];
            let kept =
                if self.upper { offset.greater_eq(diagonal) } else { offset.less_eq(diagonal) };
            let element = k.load(x, i);
            k.condition(kept).select(element, k.add(Inst::Const(0), element.dtype()))
        })?])
    }
}

/// A diagonal with the same effect on the matrix, to which an index can be added without overflow.
pub(crate) fn near_diagonal(b: &Builder, diagonal: Expr, rows: Expr, columns: Expr) -> Expr {
    const ORDINARY: i64 = 1 << 60;
    if b.holds(diagonal.greater(-ORDINARY).and(diagonal.less(ORDINARY))) {
        return diagonal;
    }
    b.simplify(diagonal.clamped(-rows, columns))
}
