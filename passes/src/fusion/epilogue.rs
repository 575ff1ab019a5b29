//! Lets a reduction compute the map that follows it, in place of storing its own results.

use tensmith_ir::scalar::Access;
use tensmith_ir::{Expr, Result, Scope, Sym};

use super::stage::Stage;
use crate::structured::axes::{Axis, coordinates, facts_of, lookup, position, volume};
use crate::structured::estimate::stride;

impl Stage {
    /// This reduction with `map` as its epilogue, if the map reads each result exactly once, and
    /// neighbours along the last axis stay neighbours.
    pub fn with_epilogue(&self, map: &Self, lanes: i64) -> Result<Option<Self>> {
        if self.reduce.is_none() || map.reduce.is_some() || volume(&map.axes) != volume(&self.axes)
        {
            return Ok(None);
        }
        let mut split = map.clone();
        split.split_axes(lanes)?;
        // A map that unrolls a choice of formulas needs its own loops.
        let orders = [map, &split].into_iter().filter(|_| split.unrolled.is_empty());
        let Some((map, order)) =
            orders.into_iter().find_map(|map| Some((map, self.reading_order(map)?)))
        else {
            return Ok(None);
        };
        let pairs = self.points_of(&order);
        let facts = facts_of(&self.axes);
        let mut offset = self.offset;
        if map.offset != position(&order) {
            offset = facts.simplify(map.offset.substitute(&lookup(&pairs)));
            let step = self.axes.last().and_then(|&(axis, _)| offset.linear_in(axis));
            if !step.is_some_and(|(step, _)| step.is(1)) {
                return Ok(None);
            }
        }
        let scope = Scope::default();
        let mine = scope.splice(&self.value, &|_| None, &|e| e, &mut |load| scope.read(load));
        let result =
            scope.splice(&map.value, &lookup(&pairs), &|e| facts.simplify(e), &mut |load| {
                if self.is_read_by(&load) { mine } else { scope.read(load) }
            });
        let nodes = [&self.nodes[..], &map.nodes].concat();
        Ok(Some(Self {
            nodes,
            value: scope.finish(result)?,
            output: map.output,
            offset,
            ..self.clone()
        }))
    }

    fn is_read_by(&self, load: &Access<'_>) -> bool {
        load.input == self.output.index()
    }

    /// The order of `map`'s axes in which it reads this stage's results one after another.
    fn reading_order(&self, map: &Self) -> Option<Vec<Axis>> {
        let loads: Vec<Access<'_>> = map.loads().filter(|load| self.is_read_by(load)).collect();
        let offset = loads.first()?.indices[0];
        let mut order = map.axes.clone();
        order.sort_by(|x, y| {
            stride(offset, y.0, &map.axes).total_cmp(&stride(offset, x.0, &map.axes))
        });
        let is_plain = loads.iter().all(|load| load.guard.is_true() && load.indices == [offset]);
        [map.axes.clone(), order].into_iter().find(|order| is_plain && offset == position(order))
    }

    /// The value of each of those axes where this stage stores its result.
    fn points_of(&self, order: &[Axis]) -> Vec<(Sym, Expr)> {
        let same_extents = order.iter().map(|axis| axis.1).eq(self.axes.iter().map(|axis| axis.1));
        if same_extents && self.offset == position(&self.axes) {
            order.iter().zip(&self.axes).map(|(theirs, mine)| (theirs.0, mine.0.into())).collect()
        } else {
            coordinates(self.offset, order)
        }
    }
}
