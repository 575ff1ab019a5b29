//! Lets a reduction compute the map that follows it, in place of storing its own results.

use tensmith_ir::axes::{Axis, coordinates, facts_of, lookup, position, volume};
use tensmith_ir::fused::{Origin, Stage};
use tensmith_ir::scalar::Access;
use tensmith_ir::{Expr, Result, Scope, Sym};

use super::loops::split_axes;
use crate::analysis::sources::joined_sources;
use crate::analysis::strides::{is_consecutive, stride};

/// `reduction` with `map` as its epilogue, if the map reads each result exactly once, and
/// neighbours along the last axis stay neighbours.
pub(super) fn with_epilogue(reduction: &Stage, map: &Stage, lanes: i64) -> Result<Option<Stage>> {
    let has_as_many = volume(&map.axes) == volume(&reduction.axes);
    if reduction.reduce.is_none() || map.reduce.is_some() || !has_as_many {
        return Ok(None);
    }
    // A map that undoes a reshape reads in order only once its axes are split.
    let mut split = map.clone();
    split_axes(&mut split, lanes)?;
    // A map that unrolls a choice of formulas needs its own loops.
    let forms = [map, &split].into_iter().filter(|_| split.unrolled.is_empty());
    let mut orders = forms.filter_map(|map| Some((map, reading_order(reduction, map)?)));
    let Some((map, order)) = orders.next() else { return Ok(None) };

    let (map_axes, facts) = (map_axes_at_result(reduction, &order), facts_of(&reduction.axes));
    let mut offset = reduction.offset;
    let transposes = map.offset != position(&order);
    if transposes {
        offset = facts.simplify(map.offset.substitute(&lookup(&map_axes)));
        if !reduction.axes.last().is_some_and(|&(last, _)| is_consecutive(offset, last)) {
            return Ok(None);
        }
    }
    let scope = Scope::default();
    let own = scope.splice(&reduction.element, &|_| None, &|e| e, &mut |load| scope.read(load));
    let element =
        scope.splice(&map.element, &lookup(&map_axes), &|e| facts.simplify(e), &mut |load| {
            if load.input == reduction.output { own } else { scope.read(load) }
        });
    let source = joined_sources([&*reduction.origin.source, &*map.origin.source]);
    Ok(Some(Stage {
        element: scope.finish(element)?,
        output: map.output,
        offset,
        origin: Origin { source, ..reduction.origin.clone() },
        ..reduction.clone()
    }))
}

/// The order of `map`'s axes in which it reads the reduction's results one after another.
fn reading_order(reduction: &Stage, map: &Stage) -> Option<Vec<Axis>> {
    let loads: Vec<Access<'_>> =
        map.loads().filter(|load| load.input == reduction.output).collect();
    let offset = loads.first()?.indices[0];
    let mut by_stride = map.axes.clone();
    by_stride
        .sort_by(|x, y| stride(offset, y.0, &map.axes).total_cmp(&stride(offset, x.0, &map.axes)));
    let is_plain = loads.iter().all(|load| load.guard.is_true() && load.indices == [offset]);
    [map.axes.clone(), by_stride].into_iter().find(|order| is_plain && offset == position(order))
}

/// The value of each axis of `order` at which the map reads what the reduction has just made.
fn map_axes_at_result(reduction: &Stage, order: &[Axis]) -> Vec<(Sym, Expr)> {
    let own = &reduction.axes;
    let same_extents = order.iter().map(|axis| axis.1).eq(own.iter().map(|axis| axis.1));
    if same_extents && reduction.offset == position(own) {
        order.iter().zip(own).map(|(theirs, own)| (theirs.0, own.0.into())).collect()
    } else {
        coordinates(reduction.offset, order)
    }
}
