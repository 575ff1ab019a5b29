//! The schedule of a packed contraction: for each panel, register tiles down the rows.
//!
//! Rows are shared between tiles of the full height and of one less, so that there is no slow
//! last tile. A single row is bound by memory, and reads several panels at once instead. A
//! convolution's padding is a choice of pointer per row and tap; see [`Writer::guarded`].

use tensmith_ir::scalar::Access;
use tensmith_ir::tir::{Address, BufferId, Rvalue, Stmt, Var};
use tensmith_ir::{Expr, Sym, Target};

use super::choices::{STREAMED_PANELS, tile_rows};
use super::interior::Interior;
use super::map::nest;
use super::prefetch::{LINE_BYTES, Streams};
use super::vectorize::Point;
use super::writer::Writer;
use super::{Context, Tile};
use crate::Knob;
use crate::fusion::stage::{Reduce, Stage, panel, panel_column};
use crate::structured::axes::{Axis, position, volume};
use crate::structured::estimate::cost;

/// How many steps of the innermost loop are written out.
const UNROLL: i64 = 4;

/// An inner loop up to this long is written out whole.
const MAX_UNROLLED: i64 = 8;

/// The costliest epilogue that is written out for every vector of a tile.
const MAX_INLINE_EPILOGUE: usize = 6;

/// About how many steps of a tile pass while a line comes from afar.
const MIN_LEAD_STEPS: i64 = 192;

/// The most tiles ahead that lines are asked for.
const MAX_LEAD_TILES: i64 = 4;

/// The tiles of this many rows ask for every cache line of the next panel between them.
const PREFETCHING_ROWS: i64 = 24;

impl Stage {
    /// Whether `load` is of a packed contraction's right factor.
    pub fn is_packed_load(&self, load: Access<'_>) -> bool {
        load.indices.iter().any(|index| index.uses(panel_column()))
    }

    /// Whether the right factor is the same all along `axis`.
    pub fn shares_panels_along(&self, axis: Sym) -> bool {
        self.loads().all(|load| !self.is_packed_load(load) || !load.indices[0].uses(axis))
    }

    /// The axes after the first `count` that still number rows of one right factor.
    pub fn inner_rows(&self, count: usize) -> &[Axis] {
        let inner = &self.axes[count..self.axes.len().max(count + 1) - 1];
        &inner[..inner.iter().take_while(|&&(axis, _)| self.shares_panels_along(axis)).count()]
    }

    /// How many consecutive rows, made of the first `count` axes, have one right factor.
    pub fn sharing_rows(&self, count: usize) -> Expr {
        let shared = self.axes[..count]
            .iter()
            .rev()
            .take_while(|&&(axis, _)| self.shares_panels_along(axis));
        shared.map(|(_, extent)| extent).product()
    }
}

#[derive(Clone, Copy)]
struct Contraction<'a> {
    target: &'a Target,
    stage: &'a Stage,
    reduction: &'a Reduce,
    column: Axis,
    width: i64,
    lanes: i64,
    unroll: i64,
    may_have_few_rows: bool,
    /// Holds a tile's totals for an epilogue that runs in a loop.
    spill: Option<BufferId>,
    /// The right factor, if it is large enough to come from memory.
    streamed: Option<Access<'a>>,
    /// What the epilogue reads and writes.
    streams: &'a Streams,
}

/// A register tile: a few lines, each one row of one panel.
struct RegisterTile<'a> {
    lines: i64,
    /// How many of the lines are needed. The others repeat the last of those.
    needed: Expr,
    /// The point of a line, which gives the row's axes and the panel.
    line: &'a dyn Fn(&mut Writer, Expr) -> Point,
    /// This tile's number among those of its panel, and how many there are.
    share: Option<(Expr, Expr)>,
}

pub(super) fn write(cx: &Context<'_>, w: &mut Writer, stage: &Stage, tile: &Tile) {
    let (Some(reduction), Some(width), Some((&column, middle))) =
        (&stage.reduce, stage.panel_width(), stage.axes[tile.axes..].split_last())
    else {
        return;
    };
    let dtype = reduction.term.dtype();
    let lanes = cx.lanes(dtype);
    let most_rows = w.facts().range(tile.period).max().unwrap_or(i64::MAX).max(1);
    let height = tile_rows(cx.target, dtype, width / lanes).min(most_rows);
    let epilogue: usize = stage.value.insts().iter().map(|(inst, _)| cost(inst)).sum();
    let is_inline = epilogue <= MAX_INLINE_EPILOGUE && w.simplify(column.1 % width).is(0);
    let is_streamed = |&load: &Access<'_>| {
        let value = cx.value(load.input);
        let is_large = cx.estimates.of(cx.flow.bytes(value)) as usize > cx.target.l2_bytes / 8;
        stage.is_packed_load(load) && cx.flow.is_constant(value) && is_large
    };
    let streams = if cx.choose(stage, Knob::PrefetchRows, &[0, 1], 1) == 1 {
        Streams::of(cx, w, stage, column.0)
    } else {
        Streams::default()
    };
    let schedule = Contraction {
        streams: &streams,
        target: cx.target,
        stage,
        reduction,
        column,
        width,
        lanes,
        spill: (!is_inline).then(|| w.scratch(dtype, (height.max(STREAMED_PANELS) * width).into())),
        may_have_few_rows: !tile.is_one_row.is_false(),
        unroll: cx.choose(stage, Knob::Unroll, &[1, 2, 4, 8], UNROLL),
        streamed: stage
            .loads()
            .find(is_streamed)
            .filter(|_| cx.choose(stage, Knob::Prefetch, &[0, 1], 1) == 1),
    };
    let (first, end) = tile.columns.unwrap_or((0.into(), column.1.ceil_div(width)));
    let interior = Interior::of(cx, stage, &stage.axes[..tile.axes], height);
    nest(w, middle, &Point::scalar(Vec::new()), &mut |w, outer| {
        let point = |w: &mut Writer, row: Expr, number: Expr| {
            Point::scalar([&tile.row(w, stage, row).axes[..], &outer.axes].concat())
                .with(panel(), number)
        };
        w.branch(tile.is_one_row, |w, is_one_row| {
            if is_one_row {
                let needed = w.simplify(end - first);
                let line = |w: &mut Writer, n: Expr| {
                    let number = w.define(first + n.minimum(needed - 1), column.1.ceil_div(width));
                    point(w, 0.into(), number)
                };
                let lines =
                    STREAMED_PANELS.min(w.facts().range(needed).max().unwrap_or(i64::MAX)).max(1);
                return schedule
                    .write_tile(w, &RegisterTile { lines, needed, line: &line, share: None });
            }
            let tiles = w.simplify(tile.count.ceil_div(height));
            let tall = w.simplify((tile.count - tiles * (height - 1)).maximum(0));
            w.repeat(first, end, |w, number| {
                w.repeat(0, tall, |w, n| {
                    let (lines, needed, share) = (height, height.into(), Some((n, tiles)));
                    let line = |w: &mut Writer, row: Expr| point(w, n * height + row, number);
                    let Some(Interior { axis: (axis, extent), clear, stage: inside }) = &interior
                    else {
                        return schedule
                            .write_tile(w, &RegisterTile { lines, needed, line: &line, share });
                    };
                    let mut top = line(w, 0.into());
                    let along = w.define(top.at(w, (*axis).into()), *extent);
                    top.axes.retain(|(other, _)| other != axis);
                    let is_clear =
                        (along + height).less_eq(*extent).and(top.with(*axis, along).at(w, *clear));
                    w.branch(is_clear, |w, is_clear| match &inside.reduce {
                        Some(reduction) if is_clear => {
                            let line = |_: &mut Writer, row: Expr| top.with(*axis, along + row);
                            Contraction { reduction, ..schedule }
                                .write_tile(w, &RegisterTile { lines, needed, line: &line, share });
                        }
                        _ => schedule
                            .write_tile(w, &RegisterTile { lines, needed, line: &line, share }),
                    });
                });
                w.repeat(tall, if height > 1 { tiles } else { tall }, |w, n| {
                    let top = n * (height - 1) + tall;
                    let line = |w: &mut Writer, row: Expr| {
                        point(w, (top + row).minimum(tile.count - 1), number)
                    };
                    let needed = (tile.count - top).minimum(height - 1);
                    schedule.write_tile(
                        w,
                        &RegisterTile {
                            lines: height - 1,
                            needed,
                            line: &line,
                            share: Some((n, tiles)),
                        },
                    );
                });
            });
        });
    });
}

impl Contraction<'_> {
    fn write_tile(&self, w: &mut Writer, tile: &RegisterTile<'_>) {
        let (dtype, vectors) = (self.reduction.term.dtype(), self.width / self.lanes);
        let lanes = w.lanes(self.lanes);
        let lines: Vec<Point> = (0..tile.lines).map(|n| (tile.line)(w, n.into())).collect();
        let starts: Vec<Point> = lines
            .iter()
            .map(|line| line.with(self.column.0, line.at(w, panel() * self.width)))
            .collect();
        // A short tile ends before its lines could come, so it asks for those of a later one.
        let depth =
            volume(&self.reduction.axes).as_const().unwrap_or(1).max(1) / self.reduction.run;
        let later = (MIN_LEAD_STEPS / depth.max(1)).min(MAX_LEAD_TILES) * tile.lines;
        self.streams.request(w, &starts, self.width, &|offsets| match offsets {
            [first, second, ..] => (*second - *first) * later,
            _ => 0.into(),
        });
        let cells: Vec<(&Point, Expr, Var)> = (lines.iter())
            .flat_map(|line| (0..vectors).map(move |n| (line, n * self.lanes + lanes.index())))
            .map(|(line, column)| (line, column, w.fresh(Rvalue::Const(0), dtype, lanes.count)))
            .collect();
        let step = |w: &mut Writer, at: &Point| {
            for &(line, column, total) in &cells {
                let point = Point::scalar([&line.axes[..], &at.axes].concat()).along(
                    panel_column(),
                    column,
                    lanes,
                );
                match self.reduction.run {
                    1 => w.accumulate(self.reduction.kind, &self.reduction.term, point, total),
                    run => w.accumulate_run(self.target, &self.reduction.term, point, run, total),
                }
            }
        };
        let ((axis, extent), outer) = match self.reduction.axes.split_last() {
            Some((&inner, outer)) => (inner, outer),
            None => ((tensmith_ir::symbols::Role::SplitAxis.size(99), 1.into()), &[][..]),
        };
        let (run, steps) = (self.reduction.run, extent / self.reduction.run);
        let most = if tile.share.is_some() { self.unroll } else { 1 };
        let unroll = steps.as_const().filter(|&n| n <= MAX_UNROLLED).unwrap_or(most).max(1);
        let is_split =
            self.may_have_few_rows && self.streamed.is_some() && tile.needed.as_const().is_none();
        nest(w, outer, &Point::scalar(Vec::new()), &mut |w, at| {
            w.repeat(0, steps / unroll, |w, n| {
                if let Some(share) = tile.share.filter(|_| !is_split) {
                    let done = at.at(w, position(outer)) * (steps / unroll) + n;
                    self.prefetch(w, &lines, share, done, unroll * run);
                }
                // A few rows are bound by memory too, and get their streams from parts of one panel.
                let index = |k: i64| if is_split { steps / unroll * k + n } else { n * unroll + k };
                (0..unroll).for_each(|k| step(w, &at.with(axis, index(k) * run)));
            });
            w.repeat(steps / unroll * unroll, steps, |w, n| step(w, &at.with(axis, n * run)));
        });
        let Some(spill) = self.spill else {
            for (line, column, total) in cells {
                let (column, total) = (line.at(w, panel() * self.width) + column, w.read(total));
                w.store(self.stage, &line.along(self.column.0, column, lanes), Some(total));
            }
            return;
        };
        for (n, &(.., total)) in cells.iter().enumerate() {
            w.push(Stmt::Store(
                Address { buffer: spill, offset: (n as i64 * self.lanes).into() },
                total,
                None,
            ));
        }
        w.repeat(0, tile.needed, |w, n| {
            let line = (tile.line)(w, n);
            self.finish_line(w, &line, Address { buffer: spill, offset: n * self.width });
        });
    }

    /// Asks for a share of the next panel, so that all of it has come when this one's tiles end.
    fn prefetch(
        &self,
        w: &mut Writer,
        lines: &[Point],
        (tile, tiles): (Expr, Expr),
        step: Expr,
        terms: i64,
    ) {
        let Some(load) = self.streamed else { return };
        let start = self
            .reduction
            .axes
            .iter()
            .fold(lines[0].with(panel_column(), 0), |point, &(axis, _)| point.with(axis, 0));
        let depth = volume(&self.reduction.axes);
        let share = Expr::from(terms * self.width).ceil_div(tiles);
        let ahead = depth * self.width + (tile * (depth / terms) + step) * share;
        let bytes = (terms * self.width * lines.len() as i64) as usize * load.dtype.size();
        let requests = bytes.div_ceil((LINE_BYTES * PREFETCHING_ROWS) as usize) as i64;
        for n in 0..requests {
            let offset = start.at(w, load.indices[0]) + ahead + share * n / requests;
            w.push(Stmt::Prefetch(w.address(load.input, offset)));
        }
    }

    /// Runs the epilogue on one line's totals, of which the last panel has fewer.
    fn finish_line(&self, w: &mut Writer, line: &Point, totals: Address) {
        let (column, columns) = self.column;
        let (start, left) = (line.at(w, panel() * self.width), w.simplify(columns % self.width));
        w.branch(left.equals(0).or((start + self.width).less_eq(columns)), |w, is_whole| {
            let count = if is_whole { self.width.into() } else { left };
            let span =
                w.span(count, self.lanes, if is_whole { self.width / self.lanes } else { 1 });
            w.vector_loop((0.into(), count), span, &mut |w, indices, lanes| {
                for &index in indices {
                    let address = Address {
                        offset: totals.offset + index.replace(lanes.symbol(), 0),
                        ..totals
                    };
                    let total = w.fresh(
                        Rvalue::Load(address, None),
                        self.reduction.term.dtype(),
                        lanes.count,
                    );
                    w.store(self.stage, &line.along(column, start + index, lanes), Some(total));
                }
            });
        });
    }
}
