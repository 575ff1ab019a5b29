//! The product that a mixture of experts makes: each group of rows has a matrix of its own.

use tensmith_ir::scalar::Fault;
use tensmith_ir::{Builder, DType, Expr, Op, Reduction, Result, Value, arity, op};

use crate::check::{Takes, dims_of, require_dims, same_size};
use crate::{SearchSorted, cast};

op! {
    /// **Unstable.** On the inputs `x[rows, depth], matrices[groups, depth, columns], ends[groups]`:
    /// the rows of each group times that group's matrix. A group's rows reach from the end before
    /// its own up to that one. Rows after the last end give zeros.
    pub struct GroupedMatMul = "grouped_matmul";
}

impl Op for GroupedMatMul {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x, matrices, ends] = arity(inputs)?;
        let dtype = Takes::Floats.check(b, &[x, matrices])?;
        let ([rows, depth], [groups, own, columns]) = (dims_of(b, x)?, dims_of(b, matrices)?);
        same_size(b, "the inner dims of a matrix product", depth, own)?;
        require_dims(b, ends, &[groups])?;
        let ends = group_ends(b, ends, rows)?;
        let positions = b.compute(&[rows], |k, i| k.index(i[0]))?;
        let group_of = b.op(SearchSorted { right: true }, &[ends, positions])?;
        let sums = b.reduce_unchecked(Reduction::Sum, &[rows, columns], &[depth], |k, i, r| {
            let group = k.checked_index(k.load(group_of, &i[..1]), groups + 1);
            let exists = group.less(groups);
            k.load_if(x, &[i[0], r[0]], exists).widen()
                * k.load_if(matrices, &[group, r[0], i[1]], exists).widen()
        })?;
        Ok(vec![cast(b, sums, dtype)?])
    }
}

/// **Unstable.** The `ends` of a [`GroupedMatMul`] as `i64`, checked to rise from 0 to at most `rows`.
pub fn group_ends(b: &mut Builder, ends: Value, rows: Expr) -> Result<Value> {
    Takes::Integers.check(b, &[ends])?;
    b.compute(&dims_of::<1>(b, ends)?, |k, i| {
        let [start, end] = [i[0] - 1, i[0]].map(|at| k.load_or_zero(ends, &[at]).cast(DType::I64));
        end.checked(start.le(end) & end.le(k.index(rows)), Fault::InvalidValue)
    })
}
