//! Splits and merges a stage's axes, so that its loops follow its memory.
//!
//! An index such as `x[i / 4, i % 4]` becomes `x[i, k]` when `i` is split by 4. Axes that only ever
//! appear as `i * 4 + k` are merged again, which makes inner loops longer.

use tensmith_ir::axes::{Axis, divisors, volume};
use tensmith_ir::fused::Stage;
use tensmith_ir::scalar::{Access, Inst};
use tensmith_ir::symbols::Role;
use tensmith_ir::{DType, Expr, Result, Scope, Sym};

use crate::analysis::strides::{is_consecutive, is_interleaved, transposed_axis};

/// The most copies of a formula that unrolled axes may make, which bounds the code.
const MAX_COPIES: i64 = 64;

/// The longest axis that is unrolled.
const MAX_UNROLLED_EXTENT: i64 = 8;

/// An axis that vectors go along is not split into parts shorter than this, unless they are whole
/// vectors. Each part would end in a partial one.
const MIN_VECTOR_EXTENT: i64 = 32;

/// Each split simplifies every index again, so this bounds the time.
const MAX_SPLITS: usize = 8;

/// Splits axes where they are divided, and sets apart the short ones that pick a formula.
pub(super) fn split_axes(stage: &mut Stage, lanes: i64) -> Result<()> {
    // Packing has put a contraction's axes in the order of its panels.
    if stage.packing().is_some() {
        return Ok(());
    }
    for count in 0..MAX_SPLITS {
        let inner = Role::SplitAxis.size(count);
        let mut axes = stage.all_axes().into_iter();
        match axes.find_map(|axis| split(stage, axis, inner, lanes).transpose()) {
            Some(split) => *stage = split?,
            None => break,
        }
    }
    order_reduced_axes(stage);
    set_apart_choices(stage);
    // The axis along a transposed input's rows goes next to the last, so that tiles can span both.
    if let Some(at) = transposed_axis(stage) {
        let last = stage.axes.len() - 1;
        stage.axes[at..last].rotate_left(1);
    }
    Ok(())
}

/// `stage` with `axis` split by something that it is divided by, if that helps.
fn split(stage: &Stage, (axis, extent): Axis, inner: Sym, lanes: i64) -> Result<Option<Stage>> {
    let is_last = |axes: &[Axis]| axes.last().is_some_and(|last| last.0 == axis);
    let may_be_vector = is_last(&stage.axes) || is_last(stage.reduced_axes());
    for divisor in divisors(stage.exprs(), axis) {
        let is_too_short = divisor
            .as_const()
            .is_some_and(|n| n < 2 || (may_be_vector && n % lanes != 0 && n < MIN_VECTOR_EXTENT));
        let quotient = extent.exact_div(divisor);
        let may_overhang = is_short(divisor) && !may_be_vector;
        if is_too_short
            && is_last(&stage.axes)
            && let Some(interleaved) = interleaved(stage, inner, divisor, lanes)
        {
            return Ok(Some(interleaved));
        }
        if is_too_short || divisor == extent || (quotient.is_none() && !may_overhang) {
            continue;
        }
        let mut split = stage.clone();
        let axes = match &mut split.reduce {
            Some(reduce) if reduce.axes.contains(&(axis, extent)) => &mut reduce.axes,
            _ => &mut split.axes,
        };
        let Some(at) = axes.iter().position(|other| other.0 == axis) else { continue };
        let outer_extent = quotient.unwrap_or(extent.ceil_div(divisor));
        axes.splice(at..=at, [(axis, outer_extent), (inner, divisor)]);
        let whole = axis * divisor + inner;
        split.replace_axes(&[(axis, whole)]);
        if quotient.is_some() {
            return Ok(Some(split));
        }
        // Points past the end need guards, which are worth it only to unroll a choice of formulas.
        let can_be_guarded = !split.element.is_fallible() && !split.element.has_data_indices();
        if picks_formula(&split, inner) && can_be_guarded {
            add_guard(&mut split, inner, whole.less(extent))?;
            return Ok(Some(split));
        }
    }
    Ok(None)
}

/// `stage` with its last axis split into a few `turns`, if vectors can then go along the rest.
fn interleaved(stage: &Stage, inner: Sym, turns: Expr, lanes: i64) -> Option<Stage> {
    let mut split = stage.clone();
    let (axis, extent) = split.axes.pop()?;
    split.axes.extend([(axis, extent.exact_div(turns)?), (inner, turns)]);
    split.replace_axes(&[(axis, axis * turns + inner)]);
    is_interleaved(&split, lanes).then_some(split)
}

/// Keeps the store, and the loads that move with `axis`, to where `exists` holds.
fn add_guard(stage: &mut Stage, axis: Sym, exists: Expr) -> Result<()> {
    let scope = Scope::default();
    let element = scope.splice(&stage.element, &|_| None, &|e| e, &mut |load| {
        let moves = load.indices[0].uses(axis) || load.guard.uses(axis);
        scope
            .read(Access { guard: if moves { load.guard.and(exists) } else { load.guard }, ..load })
    });
    stage.element = scope.finish(element)?;
    stage.guard = stage.guard.and(exists);
    Ok(())
}

/// Puts last the reduced axis along which most loads are consecutive.
fn order_reduced_axes(stage: &mut Stage) {
    if let Some(reduce) = &mut stage.reduce {
        reduce.axes.sort_by_key(|&(axis, _)| {
            reduce.term.loads().filter(|load| is_consecutive(load.indices[0], axis)).count()
        });
    }
}

/// Moves the short axes that pick a formula to `unrolled`. Written out, each of their points has
/// only its own formula, and they share what those have in common.
fn set_apart_choices(stage: &mut Stage) {
    for at in (0..stage.axes.len().saturating_sub(1)).rev() {
        let (axis, extent) = stage.axes[at];
        let copies = (volume(&stage.unrolled) * extent).as_const();
        if is_short(extent) && picks_formula(stage, axis) && copies.is_some_and(|n| n <= MAX_COPIES)
        {
            stage.unrolled.insert(0, stage.axes.remove(at));
        }
    }
}

/// Whether `stage` is a map with a condition that `axis` alone decides.
fn picks_formula(stage: &Stage, axis: Sym) -> bool {
    let decides = |(inst, dtype): &(Inst, DType)| match (inst, dtype) {
        (Inst::Index(condition), DType::Bool) => condition.symbols() == [axis],
        _ => false,
    };
    stage.reduce.is_none() && stage.element.insts().iter().any(decides)
}

fn is_short(extent: Expr) -> bool {
    extent.as_const().is_some_and(|extent| extent <= MAX_UNROLLED_EXTENT)
}

/// Gives a finished stage as few loops as it can have. The axes that make a chain's `rows` stay.
pub(super) fn simplify(stage: &mut Stage, rows: Option<Expr>) {
    let kept = match rows {
        Some(rows) => stage.row_axes(rows).unwrap_or(0),
        None if stage.packing().is_some() => {
            put_batch_first(stage);
            stage.axes.len()
        }
        None => 0,
    };
    merge_axes(stage, kept);
}

/// Orders a packed contraction's axes so that the rows of one right factor are together.
fn put_batch_first(stage: &mut Stage) {
    let Some((&column, others)) = stage.axes.split_last() else { return };
    let (rows, batch): (Vec<Axis>, Vec<Axis>) =
        others.iter().partition(|&&(axis, _)| stage.shares_panels_along(axis));
    stage.axes = [&batch[..], &rows, &[column]].concat();
}

/// Merges neighbouring axes that only ever act as one, leaving the first `kept` alone.
fn merge_axes(stage: &mut Stage, kept: usize) {
    // A packed contraction's last axis is its columns, and stays.
    let end = stage.axes.len().saturating_sub(usize::from(stage.packing().is_some()));
    for n in (kept + 1..end).rev() {
        let (outer, inner) = (stage.axes[n - 1], stage.axes[n]);
        if act_as_one(stage, outer, inner) {
            stage.axes.splice(n - 1..=n, [(inner.0, outer.1 * inner.1)]);
            stage.replace_axes(&[(outer.0, 0.into())]);
        }
    }
    for n in (1..stage.reduced_axes().len()).rev() {
        let (outer, inner) = (stage.reduced_axes()[n - 1], stage.reduced_axes()[n]);
        if act_as_one(stage, outer, inner)
            && let Some(reduce) = &mut stage.reduce
        {
            reduce.axes.splice(n - 1..=n, [(inner.0, outer.1 * inner.1)]);
            stage.replace_axes(&[(outer.0, 0.into())]);
        }
    }
}

/// Whether every index is the same if `inner` counts on through all of `outer`.
fn act_as_one(stage: &Stage, (outer, _): Axis, (inner, extent): Axis) -> bool {
    let both = outer * extent + inner;
    stage.exprs().into_iter().all(|e| e.replace(outer, 0).replace(inner, both) == e)
}
