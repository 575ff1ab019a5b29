//! Ends a reduction's loop where its data says that only identities follow.
//!
//! Rows of unequal lengths, such as bags of embeddings, are reduced as if all were the longest:
//!
//! ```text
//! sum over r < longest of select(r < length[row], term, 0)
//! ```
//!
//! The loop needs to run only to `length[row]`, so the time follows the lengths' sum. And it need not run
//! at all for a row whose total is thrown away, as in `select(is_needed[row], total, 0)`.

use tensmith_ir::axes::Axis;
use tensmith_ir::fused::{Reduce, Stage, TOTAL};
use tensmith_ir::scalar::{BinaryOp, Body, Inst, InstId};
use tensmith_ir::tir::{Stmt, Var};
use tensmith_ir::{DType, Expr, Scope, Sym, symbols};

use crate::structured::operands::copy_part;
use crate::write::{Point, Writer};

/// The reduction's axes, each with the extent that all of `points` need.
pub(super) fn needed_steps(w: &mut Writer<'_>, reduce: &Reduce, points: &[Point]) -> Vec<Axis> {
    let mut axes = reduce.axes.clone();
    let is_shared = |symbol: &Sym| {
        let value = |point: &Point| point.axes.iter().find(|own| own.0 == *symbol).map(|own| own.1);
        let first = value(&points[0]).filter(|value| !value.uses(points[0].lanes.symbol()));
        !symbols::is_kernel_local(*symbol)
            || (first.is_some() && points.iter().all(|point| value(point) == first))
    };
    for (counter, length) in lengths(reduce) {
        let axis = axes.iter_mut().find(|(axis, _)| counter == Expr::from(*axis));
        let Some((_, extent)) =
            axis.filter(|_| reduce.term.symbols_of(length).iter().all(is_shared))
        else {
            continue;
        };
        let Some(formula) = clamped(&reduce.term, length, *extent) else { continue };
        let length = w.evaluate(&formula, &Point::scalar(points[0].axes.clone()), None);
        let symbol = w.symbol(true);
        w.push(Stmt::Bind(symbol, length));
        w.bound(symbol, *extent + 1);
        *extent = symbol.into();
    }
    axes
}

/// The condition that the stage uses a total of any of `rows`.
pub(super) fn needs_totals(w: &mut Writer<'_>, stage: &Stage, rows: &[Point]) -> Expr {
    let element = &stage.element;
    let is_total = |id: InstId| element.load(id).is_some_and(|load| load.input == TOTAL);
    let mut users =
        element.insts().iter().filter(|(inst, _)| inst.operands().into_iter().any(is_total));
    let (Some(&(Inst::Select(is_used, total, other), _)), None) = (users.next(), users.next())
    else {
        return true.into();
    };
    let is_of_a_row = |symbol: &Sym| {
        !symbols::is_kernel_local(*symbol) || rows[0].axes.iter().any(|own| own.0 == *symbol)
    };
    if is_total(is_used)
        || is_total(other)
        || !is_total(total)
        || !element.symbols_of(is_used).iter().all(is_of_a_row)
    {
        return true.into();
    }
    let scope = Scope::default();
    let is_used = copy_part(&scope, element, is_used, &|e| e, &mut |_, _| None).cast(DType::I64);
    let Ok(formula) = scope.finish(is_used) else { return true.into() };
    let each: Vec<Var> = rows.iter().map(|row| w.evaluate(&formula, row, None)).collect();
    let any = each[1..].iter().fold(each[0], |any, &own| w.binary(BinaryOp::Or, any, own));
    let symbol = w.symbol(true);
    w.push(Stmt::Bind(symbol, any));
    Expr::from(symbol).greater(0)
}

/// Each index that must be less than a number for the term to differ from the identity, with that
/// number.
fn lengths(reduce: &Reduce) -> Vec<(Expr, InstId)> {
    let (insts, identity) = (reduce.term.insts(), reduce.kind.identity(reduce.term.dtype()));
    let mut pending = match insts[reduce.term.result()].0 {
        Inst::Select(taken, _, other) if insts[other].0 == Inst::Const(identity) => vec![taken],
        _ => Vec::new(),
    };
    let mut found = Vec::new();
    while let Some(condition) = pending.pop() {
        match insts[condition].0 {
            Inst::Binary(BinaryOp::And, a, b) => pending.extend([a, b]),
            Inst::Binary(BinaryOp::Lt, counter, length) => {
                if let Inst::Index(counter) = insts[counter].0 {
                    found.push((counter, length));
                }
            }
            _ => {}
        }
    }
    found
}

fn clamped(term: &Body, length: InstId, extent: Expr) -> Option<Body> {
    let scope = Scope::default();
    let length = copy_part(&scope, term, length, &|e| e, &mut |_, _| None);
    scope.finish(length.min(scope.index(extent)).max(0)).ok()
}
