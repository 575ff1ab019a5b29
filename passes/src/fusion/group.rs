//! Chains of stages that share their outer axes, and so can run block of rows by block of rows.

use tensmith_ir::scalar::Access;
use tensmith_ir::{Expr, Value};

use super::stage::Stage;
use crate::schedule::{Context, Family};
use crate::structured::axes::{facts_of, position, uses_any, volume};

const MAX_STAGES: usize = 16;

/// The most elements in one row of a value that stays in cache for the next stage.
const MAX_ROW_ELEMENTS: i64 = 32 << 10;

/// Fewer rows than this do not keep the threads busy.
const MIN_ROWS: i64 = 8;

/// Work of this many terms is not worth a second thread.
const SMALL_WORK: i64 = 32 << 10;

/// Shorter rows than this make poor vectors.
const MIN_ROW_ELEMENTS: i64 = 8;

/// A contraction needs this many rows to share each panel.
const MIN_SHARING_ROWS: i64 = 16;

/// Stages that become one kernel.
pub(crate) struct Group {
    pub stages: Vec<Stage>,
    /// The numbers of rows under which every stage reads only its own row of the others' results,
    /// from the fewest to the most.
    splits: Vec<Expr>,
    /// The number of rows that was chosen; `None` for a single stage or its pieces.
    pub rows: Option<Expr>,
}

impl Stage {
    /// How many of the leading axes make `rows` rows.
    pub fn row_axes(&self, rows: Expr) -> Option<usize> {
        (0..=self.axes.len()).rev().find(|&count| volume(&self.axes[..count]) == rows)
    }

    /// Whether `offset` stays in the stage's own row of a buffer with rows of `length`.
    fn stays_in_row(&self, rows: Expr, length: Expr, offset: Expr, guard: Expr) -> bool {
        self.row_axes(rows).is_some_and(|count| {
            let axes = &self.axes[..count];
            let within = facts_of(&self.all_axes()).simplify(offset - position(axes) * length);
            let is_own = |symbol: &tensmith_ir::Sym| {
                self.bodies().all(|body| body.bound_symbols().all(|(s, _)| s != *symbol))
            };
            !uses_any(within, axes)
                && !uses_any(guard, axes)
                && within.symbols().iter().chain(guard.symbols()).all(is_own)
        })
    }
}

impl Group {
    /// A group of one stage, or of the pieces of one.
    pub fn new(stages: Vec<Stage>) -> Self {
        let axes = stages.first().map_or(&[][..], |stage| &stage.axes);
        let splits = (0..=axes.len()).map(|count| volume(&axes[..count])).collect();
        Self { stages, splits, rows: None }
    }

    /// The length of a row of one of the stages' results.
    pub fn row_length(cx: &Context<'_>, value: Value, rows: Expr) -> Option<Expr> {
        cx.flow.dims(value).iter().product::<Expr>().exact_div(rows)
    }

    /// Adds `stage` if it can share the group's rows to advantage; else gives it back.
    pub fn join(&mut self, cx: &Context<'_>, stage: Stage) -> Option<Stage> {
        let mut splits = self.splits.clone();
        splits.retain(|&rows| {
            stage.row_axes(rows).is_some()
                && stage.loads().all(|load| self.is_local(cx, &stage, load, rows))
        });
        if self.stages.len() >= MAX_STAGES || !self.saves_traffic(cx, &stage) {
            return Some(stage);
        }
        self.stages.push(stage);
        match splits.iter().rev().find(|&&rows| self.runs_well(cx, rows)) {
            Some(&rows) => {
                (self.rows, self.splits) = (Some(rows), splits);
                None
            }
            None => self.stages.pop(),
        }
    }

    fn producer(&self, load: Access<'_>) -> Option<&Stage> {
        self.stages.iter().find(|stage| stage.output.index() == load.input)
    }

    fn is_local(&self, cx: &Context<'_>, stage: &Stage, load: Access<'_>, rows: Expr) -> bool {
        let Some(producer) = self.producer(load) else { return true };
        Self::row_length(cx, producer.output, rows).is_some_and(|length| {
            cx.estimates.of(length) <= MAX_ROW_ELEMENTS
                && !stage.is_packed_load(load)
                && producer.stays_in_row(rows, length, producer.offset, producer.guard)
                && stage.stays_in_row(rows, length, load.indices[0], load.guard)
        })
    }

    /// A contraction in a group reads all its weights again for each block of rows. That pays only
    /// if they are no larger than the value that the group keeps in cache.
    fn saves_traffic(&self, cx: &Context<'_>, stage: &Stage) -> bool {
        let weights = |stage: &Stage| {
            let packed = stage
                .loads()
                .filter(|&load| stage.is_packed_load(load))
                .map(|load| cx.value(load.input));
            packed
                .filter(|&value| cx.flow.is_constant(value))
                .map(|value| cx.estimates.of(cx.flow.bytes(value)))
                .max()
        };
        stage.loads().filter_map(|load| self.producer(load)).all(|producer| {
            let kept = cx.estimates.of(cx.flow.bytes(producer.output));
            [producer, stage].into_iter().filter_map(weights).all(|bytes| bytes <= kept)
        })
    }

    fn runs_well(&self, cx: &Context<'_>, rows: Expr) -> bool {
        let work = |stage: &Stage| cx.estimates.of(stage.points());
        let largest = self.stages.iter().map(work).max().unwrap_or(0);
        let has_room = self.stages.iter().all(|stage| {
            let Some(count) = stage.row_axes(rows) else { return false };
            let inner = &stage.axes[count..];
            let is_long = cx.estimates.of(volume(inner)) >= MIN_ROW_ELEMENTS;
            match Family::of(cx, stage) {
                Family::Contraction => {
                    !inner.is_empty()
                        && cx
                            .estimates
                            .of(stage.sharing_rows(count) * volume(stage.inner_rows(count)))
                            >= MIN_SHARING_ROWS
                }
                Family::RowReduction => true,
                Family::Stencil => inner.len() >= 2,
                Family::Map => {
                    is_long
                        || work(stage).saturating_mul(4) <= largest
                        || largest <= MIN_ROW_ELEMENTS
                }
            }
        });
        has_room
            && self.period(rows).is_some()
            && (cx.estimates.of(rows) >= MIN_ROWS || largest <= SMALL_WORK)
    }

    /// After how many rows a contraction's right factor changes, if all agree. No block of rows
    /// may cross that.
    pub fn period(&self, rows: Expr) -> Option<Expr> {
        let contractions = self.stages.iter().filter(|stage| stage.panel_width().is_some());
        let periods = contractions.map(|stage| Some(stage.sharing_rows(stage.row_axes(rows)?)));
        let mut periods: Vec<Expr> = periods.collect::<Option<_>>()?;
        periods.retain(|&period| period != rows);
        periods.dedup();
        (periods.len() <= 1).then(|| periods.pop().unwrap_or(rows))
    }
}
