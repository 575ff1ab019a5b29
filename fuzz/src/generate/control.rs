//! Branches, loops, tuples and sequences around other steps.

use tensmith_ir::{Builder, Expr, LoopStep, PartialType, Result, TensorType, Type, Value};
use tensmith_ops::{self as ops, ReduceKind, sequence};

use super::{Maker, Recipes};

pub(super) const RECIPES: Recipes = &[(6, branch), (7, repeat), (1, tuple), (1, unstack)];

/// A size, or a small number that may come from data.
fn count(m: &mut Maker, b: &mut Builder, x: Value) -> Result<Expr> {
    match b.dims(x)?.into_iter().find(|dim| dim.as_const().is_none()) {
        Some(dim) if m.flag() => Ok(dim % 4),
        _ if m.depth > 0 => Ok(m.random.i64(0..=3).into()),
        _ => {
            let source = m.input(b, tensmith_ir::DType::I32, &[])?;
            Ok(b.read_int(source)? % 4)
        }
    }
}

/// A few steps on from `x`, which end in a tensor of the dtype and rank of `like`.
fn region(m: &mut Maker, b: &mut Builder, x: Value, like: &TensorType) -> Result<Value> {
    if m.depth == 3 {
        return Err(b.invalid("this is deep enough"));
    }
    let outer = m.pool.len();
    m.depth += 1;
    m.keep(x);
    let y = (0..m.random.usize(..=2)).try_fold(x, |_, _| m.step(b));
    // The builder may go on without a region that fails.
    m.depth -= 1;
    m.pool.truncate(outer);
    let y = ops::cast(b, y?, like.dtype())?;
    if b.dims(y)? == like.dims() || (b.rank(y)? == like.dims().len() && m.one_in(3)) {
        return Ok(y);
    }
    let axes: Vec<usize> = (0..b.rank(y)?).collect();
    let summary = ops::reduce(b, ReduceKind::Max, y, &axes, false)?;
    m.op(b, "min", &[x, summary], &[])
}

fn branch(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 0..=4)?;
    let (condition, ty) = (count(m, b, x)?.less(2), b.tensor(x)?.clone());
    Ok(b.branch(condition, &mut |b, _| Ok(vec![region(m, b, x, &ty)?]))?[0])
}

/// Carries a tensor, the one from the trip before, and a list of them all.
fn repeat(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 0..=4)?;
    let (limit, seed, grows) = (count(m, b, x)?, m.random.u64(..), b.rank(x)? > 0 && m.one_in(4));
    let list = sequence::empty(b, PartialType::of(b.tensor(x)?))?;
    let results = b.repeat(limit, &[x, x, list], &mut |b, trip, carried| {
        // The body may be built again, and must then be the same.
        m.random.seed(seed);
        let ty = b.tensor(carried[0])?.clone();
        let mut next = match m.one_in(3) {
            true => b.branch((trip % 2).equals(0), &mut |b, _| {
                Ok(vec![region(m, b, carried[0], &ty)?])
            })?[0],
            false => region(m, b, carried[0], &ty)?,
        };
        let list = sequence::insert(b, carried[2], next, None)?;
        if grows {
            next = ops::concat(b, &[next, x], 0)?;
        }
        let again = if m.one_in(4) { trip.less(1) } else { true.into() };
        Ok(LoopStep { again, carried: vec![next, carried[0], list] })
    })?;
    match m.random.u8(..4) {
        0 => m.keep(results[1]),
        1 => m.keep(results[2]),
        2 => return sequence::stack(b, results[2], 0),
        _ => {}
    }
    Ok(results[0])
}

fn tuple(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let fields = [m.any(b, 0..=4)?, m.any(b, 0..=4)?];
    let tuple = b.tuple(&fields)?;
    let pattern = Type::map(&b.ty(tuple).clone(), &mut |dim| {
        if m.flag() { b.fresh_size().into() } else { dim }
    });
    let cast = b.match_cast(tuple, pattern)?;
    b.field(cast, m.random.usize(..2))
}

fn unstack(m: &mut Maker, b: &mut Builder) -> Result<Value> {
    let x = m.any(b, 1..=3)?;
    let axis = m.axis(b, x)?;
    let slices = sequence::unstack(b, x, axis)?;
    sequence::stack(b, slices, 0)
}
