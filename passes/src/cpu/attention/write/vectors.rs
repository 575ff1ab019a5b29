//! Short ways to write the statements that attention has many of.

use tensmith_ir::scalar::Body;
use tensmith_ir::tir::{Address, BufferId, Rvalue, Stmt, Var};
use tensmith_ir::{DType, Expr};

use crate::write::{Lanes, Point, Writer};

/// Reads scratch memory, which changes, so that the load is shared with no other.
pub(super) fn load(
    w: &mut Writer<'_>,
    buffer: BufferId,
    offset: Expr,
    dtype: DType,
    lanes: usize,
) -> Var {
    w.fresh(Rvalue::Load(Address { buffer, offset }, None), dtype, lanes)
}

pub(super) fn store(w: &mut Writer<'_>, buffer: BufferId, offset: Expr, value: Var) {
    w.push(Stmt::Store(Address { buffer, offset }, value, None));
}

pub(super) fn number(w: &mut Writer<'_>, value: f64, lanes: usize) -> Var {
    w.value(Rvalue::Const(DType::F32.encode(value)), DType::F32, lanes)
}

pub(super) fn apply(w: &mut Writer<'_>, formula: &Body, x: Var) -> Var {
    let lanes = Lanes { count: w.ty(x).lanes, mask: None };
    w.evaluate(formula, &Point { lanes, ..Point::default() }, Some(x))
}
