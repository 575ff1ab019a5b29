//! Branches and loops over items. Both versions of TensorFlow's control flow end up here.

use std::ops::Range;

use tensmith_ir::arith::{MAX_SIZE, View};
use tensmith_ir::{Builder, DType, Error, Expr, LoopStep, Proof, Result};
use tensmith_ops::cast;

use crate::item::Item;
use crate::passage::Passage;

/// Builds one of several alternatives.
type Arm<'a, T> = &'a dyn Fn(&mut Builder, T) -> Result<Vec<Item>>;

/// Builds a loop's condition or body on its variables.
type Part<'a> = &'a dyn Fn(&mut Builder, &[Item]) -> Result<Vec<Item>>;

/// What a loop's body does to one of its variables, as far as its edges show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trend {
    Stays,
    /// It adds 1.
    Counts,
    Changes,
}

/// TensorFlow's truth of a tensor: a scalar differs from zero, and anything else is not empty.
pub(crate) fn truth(b: &mut Builder, item: &Item) -> Result<Expr> {
    let x = item.tensor()?;
    if b.rank(x)? > 0 {
        return Ok(b.tensor(x)?.elements().greater(0));
    }
    let x = cast(b, x, DType::Bool)?;
    b.read_condition(x)
}

pub(crate) fn branch(b: &mut Builder, condition: Expr, arm: Arm<'_, bool>) -> Result<Vec<Item>> {
    match b.facts().prove(b.simplify(condition)) {
        Proof::Yes => arm(b, true),
        Proof::No => arm(b, false),
        _ => Passage::default().settle(b, |b, passage| {
            b.branch(condition, &mut |b, taken| {
                let items = arm(b, taken)?;
                passage.pack(b, &items)
            })
        }),
    }
}

/// Builds the one of `arms` that `index` names, or the last if it names none.
pub(crate) fn case(
    b: &mut Builder,
    index: Expr,
    arms: Range<usize>,
    arm: Arm<'_, usize>,
) -> Result<Vec<Item>> {
    let Range { start, end } = arms;
    match arms.len() {
        0 => Err(b.invalid("it has no branches")),
        1 => arm(b, start),
        count => branch(b, index.within(start + count / 2), &|b, is_early| {
            let middle = start + count / 2;
            case(b, index, if is_early { start..middle } else { middle..end }, arm)
        }),
    }
}

/// `while condition(variables) { variables = body(variables) }`.
pub(crate) struct While<'a> {
    pub trends: &'a [Trend],
    pub condition: Part<'a>,
    pub body: Part<'a>,
}

/// A variable that is its first value plus the trip's number, and so needs no tensor.
struct Counter {
    position: usize,
    dtype: DType,
    start: Expr,
}

/// What takes the place of a variable that may not be read.
const WITHHELD: Item = Item::Opaque("a loop's variable");

impl While<'_> {
    /// The variables' last values.
    pub fn build(&self, b: &mut Builder, initial: &[Item]) -> Result<Vec<Item>> {
        if initial.len() != self.trends.len() {
            let (given, taken) = (initial.len(), self.trends.len());
            return Err(b.invalid(format!("it has {given} variables, but its body gives {taken}")));
        }
        let counters = self.read_counters(b, initial)?;
        let Some(trips) = self.trips(b, initial, &counters) else {
            return self.uncounted(b, initial, &counters);
        };
        let without_counters = |mut items: Vec<Item>| {
            let counted = counters.iter().map(|counter| counter.position);
            counted.for_each(|position| items[position] = WITHHELD);
            items
        };
        let initial = without_counters(initial.to_vec());
        let last = self.carry(b, trips, &initial, &counters, &|_, _, next| {
            Ok((true.into(), without_counters(next)))
        })?;
        on_trip(b, last, &counters, trips)
    }

    fn uncounted(
        &self,
        b: &mut Builder,
        initial: &[Item],
        counters: &[Counter],
    ) -> Result<Vec<Item>> {
        let limit = self.holds(b, initial)?.select(MAX_SIZE, 0);
        self.carry(b, limit, initial, counters, &|b, trip, next| {
            let next = on_trip(b, next, counters, trip + 1)?;
            Ok((self.holds(b, &next)?, next))
        })
    }

    /// Runs up to `limit` trips. From a trip's number and the body's results, `finish` gives
    /// whether to go on and what to carry.
    fn carry(
        &self,
        b: &mut Builder,
        limit: Expr,
        initial: &[Item],
        counters: &[Counter],
        finish: Finish<'_>,
    ) -> Result<Vec<Item>> {
        let passage = Passage::starting(b, initial, |n| self.trends[n] == Trend::Stays)?;
        passage.settle(b, |b, passage| {
            let values = passage.pack(b, initial)?;
            b.repeat(limit, &values, &mut |b, trip, values| {
                let items = on_trip(b, passage.unpack(values), counters, trip)?;
                let next = (self.body)(b, &items)?;
                let (again, next) = finish(b, trip, next)?;
                Ok(LoopStep { again, carried: passage.pack(b, &next)? })
            })
        })
    }

    fn holds(&self, b: &mut Builder, variables: &[Item]) -> Result<Expr> {
        match &(self.condition)(b, variables)?[..] {
            [result] => truth(b, result),
            _ => Err(b.invalid("a loop's condition must give one result")),
        }
    }

    /// Also reads the integers that stay into symbols, since they may bound a counter.
    fn read_counters(&self, b: &mut Builder, initial: &[Item]) -> Result<Vec<Counter>> {
        let mut counters = Vec::new();
        for (position, (item, &trend)) in initial.iter().zip(self.trends).enumerate() {
            if let Item::Tensor(x) = *item
                && let Ok(dtype @ (DType::I32 | DType::I64)) = b.dtype(x)
                && b.rank(x)? == 0
                && trend != Trend::Changes
            {
                let start = b.read_int(x)?;
                counters.extend((trend == Trend::Counts).then_some(Counter {
                    position,
                    dtype,
                    start,
                }));
            }
        }
        Ok(counters)
    }

    /// The number of trips, if the condition only compares counters with fixed bounds.
    fn trips(&self, b: &mut Builder, initial: &[Item], counters: &[Counter]) -> Option<Expr> {
        let fixed = |(item, &trend): (&Item, &Trend)| match trend {
            Trend::Stays => item.clone(),
            _ => WITHHELD,
        };
        let fixed: Vec<Item> = initial.iter().zip(self.trends).map(fixed).collect();
        let (source, mut found) = (b.source().to_owned(), None);
        // The condition is built in a loop that then fails, which leaves nothing behind.
        let _ = b.repeat(MAX_SIZE.into(), &[], &mut |b, trip, _| {
            let variables = on_trip(b, fixed.clone(), counters, trip)?;
            let condition = self.holds(b, &variables)?;
            found = trip.as_sym().map(|trip| (trip, b.simplify(condition)));
            Err(Error::internal("a trial was kept"))
        });
        b.set_source(&source);
        let (trip, condition) = found?;
        let bound = |conjunct: Expr| {
            let View::NonNegative(room) = conjunct.view() else { return None };
            let (step, last) = room.linear_in(trip)?;
            (step.is(-1) && b.is_closed(last)).then_some(last + 1)
        };
        let bounds: Option<Vec<Expr>> = condition.conjuncts().into_iter().map(bound).collect();
        Some(b.simplify(bounds?.into_iter().reduce(|a, b| a.minimum(b))?.maximum(0)))
    }
}

type Finish<'a> = &'a dyn Fn(&mut Builder, Expr, Vec<Item>) -> Result<(Expr, Vec<Item>)>;

/// `items` with the values that the counters have on a trip.
fn on_trip(
    b: &mut Builder,
    mut items: Vec<Item>,
    counters: &[Counter],
    trip: Expr,
) -> Result<Vec<Item>> {
    for counter in counters {
        items[counter.position] =
            Item::Tensor(b.ints(counter.dtype, &[], &[counter.start + trip])?);
    }
    Ok(items)
}
