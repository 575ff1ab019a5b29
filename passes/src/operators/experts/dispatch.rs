//! Multiplies each group of rows by its own matrix:
//!
//! ```text
//! for each group that has rows:
//!     find its matrix by halving the stack, in nested branches
//!     multiply its rows by that matrix
//! join the products
//! ```
//!
//! So a step costs nothing for the groups without rows. Every product has the same symbol for its
//! rows, and they all share one kernel.

use std::ops::Range;

use tensmith_ir::{Builder, Expr, LoopStep, PartialDims, PartialType, Result, Type, Value};
use tensmith_ops::{self as ops, MatMul, NonZero, sequence};

use super::stack::Stack;

/// What a [`GroupedMatMul`](ops::GroupedMatMul) gives.
pub(super) fn by_group(b: &mut Builder, x: Value, stack: &Stack, ends: Value) -> Result<Value> {
    let (rows, columns) = (b.dims(x)?[0], Expr::from(stack.sides()[1]));
    let ends = ops::group_ends(b, ends, rows)?;
    let has_rows = b.compute(&[stack.count().into()], |k, i| {
        k.load(ends, i).gt(k.load_or_zero(ends, &[i[0] - 1]))
    })?;
    let groups = b.op(NonZero, &[has_rows])?;
    let products = PartialType::new(b.dtype(x)?, PartialDims::Ranked(vec![None, Some(columns)]));
    let none = sequence::empty(b, products)?;
    let products = b.repeat(b.dims(groups)?[0], &[none], &mut |b, trip, earlier| {
        let [group, start, length] = read_group(b, groups, ends, trip)?;
        let own = ops::narrow(b, x, 0, start, length)?;
        let product = multiply(b, own, stack, group, 0..stack.count())?;
        Ok(LoopStep::counted(vec![sequence::insert(b, earlier[0], product, None)?]))
    })?;
    let joined = sequence::concat(b, products[0], 0)?;
    b.compute(&[rows, columns], |k, i| k.load_or_zero(joined, i))
}

/// The number of one of `groups`, its first row, and how many it has.
fn read_group(b: &mut Builder, groups: Value, ends: Value, trip: Expr) -> Result<[Expr; 3]> {
    let numbers = b.compute(&[3.into()], |k, i| {
        let group = k.load(groups, &[trip, 0.into()]);
        let at = k.unchecked_index(group);
        let [start, end] = [at - 1, at].map(|at| k.load_or_zero(ends, &[at]));
        let is = |place: i64| k.condition(i[0].equals(place));
        is(0).select(group, is(1).select(start, end - start))
    })?;
    let sizes = [(); 3].map(|()| Expr::from(b.fresh_size()));
    b.match_cast(numbers, Type::Shape(sizes.into()))?;
    Ok(sizes)
}

/// `x` times the matrix of `group`, which is one of `among`.
fn multiply(
    b: &mut Builder,
    x: Value,
    stack: &Stack,
    group: Expr,
    among: Range<usize>,
) -> Result<Value> {
    if among.len() == 1 {
        let matrix = stack.matrix(b, among.start)?;
        return b.op(MatMul, &[x, matrix]);
    }
    let middle = among.start.midpoint(among.end);
    let products = b.branch(group.less(middle), &mut |b, is_before| {
        let half = if is_before { among.start..middle } else { middle..among.end };
        Ok(vec![multiply(b, x, stack, group, half)?])
    })?;
    Ok(products[0])
}
