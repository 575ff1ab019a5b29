//! One register tile of a contraction: a few rows by one panel, whose totals stay in registers.
//!
//! ```text
//! ask for what the epilogue will read and write
//! a total for each row and each vector of the panel = 0
//! for each point of the outer reduced axes:            (a convolution's taps)
//!     unless all rows would read padding there:
//!         for each few steps of the innermost one, and then the steps that are left:
//!             ask for a little of the next panel
//!             every total += its row's element of the left factor * its vector of the panel
//! add the totals of the depth's earlier parts, and keep them for the next  (if it has parts)
//! the epilogue on each total, and a store
//! ```
//!
//! Equal loads are written once, so a step loads each row's element and each vector only once.

use tensmith_ir::axes::{Axis, position, volume};
use tensmith_ir::fused::{Reduce, Stage, panel, panel_column};
use tensmith_ir::scalar::{Access, Inst};
use tensmith_ir::tir::{Address, BufferId, Rvalue, Stmt, Var};
use tensmith_ir::{Expr, Target};

use super::block_product::BlockProduct;
use super::dot_product;
use super::needed_steps::needs_totals;
use super::prefetch::Streams;
use crate::cpu::plan::ContractionPlan;
use crate::write::{Lanes, Point, Writer};

/// Which rows a tile has.
#[derive(Clone, Copy)]
pub(super) struct Tile<'a> {
    pub height: i64,
    /// How many of the rows are stored. The others repeat the last of those.
    pub needed: Expr,
    /// The point of its n-th row, which gives the row's axes and the panel.
    pub row: &'a dyn Fn(&mut Writer<'_>, Expr) -> Point,
    /// `None` if it has all the rows. It then waits for memory, with no time to ask for a whole panel.
    pub among: Option<Among>,
    /// Set if it takes the depth a part at a time.
    pub part: Option<DepthPart>,
}

/// Some steps of a contraction's only reduced axis.
#[derive(Clone, Copy)]
pub(super) struct DepthPart {
    pub first: Expr,
    pub end: Expr,
    pub is_first: Expr,
    pub is_last: Expr,
    /// Where the tile's totals wait for the next part.
    pub saved: Address,
}

/// A tile's place among those of one panel.
#[derive(Clone, Copy)]
pub(super) struct Among {
    pub number: Expr,
    pub count: Expr,
}

/// One register of a tile.
struct Cell {
    /// Its row, with the panel's columns across the lanes.
    point: Point,
    /// The same row alone.
    row: Point,
    /// Each lane's column in the panel.
    column: Expr,
    total: Var,
}

#[derive(Clone, Copy)]
pub(super) struct TileWriter<'a> {
    pub target: &'a Target,
    pub stage: &'a Stage,
    /// The stage's reduction, or that of its interior.
    pub reduce: &'a Reduce,
    pub plan: &'a ContractionPlan,
    pub column: Axis,
    /// How many of a panel's vectors are computed.
    pub vectors: i64,
    pub streams: &'a Streams,
    /// Where the totals go for an epilogue that runs in a loop.
    pub scratch: Option<BufferId>,
    /// Set if the factors are both codes, in blocks.
    pub blocks: Option<&'a BlockProduct>,
}

impl TileWriter<'_> {
    fn width(&self) -> i64 {
        self.plan.vectors * self.plan.lanes
    }

    fn terms_per_step(&self) -> i64 {
        self.plan.dot_product.map_or(1, |dot| dot.terms)
    }

    /// The stage's column at which a row's panel starts.
    fn first_column(&self, w: &Writer<'_>, row: &Point) -> Expr {
        row.at(w, panel() * self.width())
    }

    pub fn write(&self, w: &mut Writer<'_>, tile: &Tile<'_>) {
        let lanes = w.lanes(self.plan.lanes);
        let rows: Vec<Point> = (0..tile.height).map(|n| (tile.row)(w, n.into())).collect();
        let is_last = tile.part.map_or(true.into(), |part| part.is_last);
        w.branch(is_last, |w, is_last| {
            if is_last {
                self.prefetch_epilogue(w, &rows)
            }
        });
        let cells = self.new_cells(w, &rows, lanes);
        let is_needed = needs_totals(w, self.stage, &rows);
        w.branch(is_needed, |w, is_needed| match self.blocks {
            _ if !is_needed => {}
            Some(blocks) => self.write_blocks(w, blocks, tile, &cells),
            None if tile.among.is_none() && tile.height == 1 => {
                self.write_single_row(w, tile, &cells)
            }
            None => self.write_depth(w, tile, &cells),
        });
        let saved = |part: DepthPart, n: usize| Address {
            offset: part.saved.offset + n * lanes.count,
            ..part.saved
        };
        if let Some(part) = tile.part {
            w.branch(part.is_first, |w, is_first| {
                for (n, cell) in cells.iter().enumerate().filter(|_| !is_first) {
                    let so_far = w.fresh(
                        Rvalue::Load(saved(part, n), None),
                        self.reduce.term.dtype(),
                        lanes.count,
                    );
                    w.combine(self.reduce.kind, cell.total, so_far);
                }
            });
        }
        w.branch(is_last, |w, is_last| match (tile.part.filter(|_| !is_last), self.scratch) {
            (Some(part), _) => {
                cells
                    .iter()
                    .enumerate()
                    .for_each(|(n, cell)| w.push(Stmt::Store(saved(part, n), cell.total, None)));
            }
            (None, None) => self.store_from_registers(w, &cells),
            (None, Some(scratch)) => self.store_through_scratch(w, tile, &cells, scratch),
        });
    }

    fn prefetch_epilogue(&self, w: &mut Writer<'_>, rows: &[Point]) {
        let starts: Vec<Point> =
            rows.iter().map(|row| row.with(self.column.0, self.first_column(w, row))).collect();
        let rows_ahead = self.plan.prefetch.lead * rows.len() as i64;
        let is_copied = self.stage.packs_in_place();
        self.streams.request(w, &starts, self.width(), &|offsets| match offsets {
            // There the tiles that follow are those of the next panels.
            _ if is_copied => (self.plan.prefetch.lead * self.width()).into(),
            [first, second, ..] => (*second - *first) * rows_ahead,
            _ => 0.into(),
        });
    }

    fn new_cells(&self, w: &mut Writer<'_>, rows: &[Point], lanes: Lanes) -> Vec<Cell> {
        let mut cells = Vec::new();
        for row in rows {
            for vector in 0..self.vectors {
                let column = vector * self.plan.lanes + lanes.index();
                let point = row.along(panel_column(), column, lanes);
                let total = w.new_total(self.reduce, lanes.count);
                cells.push(Cell { point, row: row.clone(), column, total });
            }
        }
        cells
    }

    /// The loops over the reduced axes.
    fn write_depth(&self, w: &mut Writer<'_>, tile: &Tile<'_>, cells: &[Cell]) {
        let (axis, outer_axes) = self.innermost(&self.reduce.axes);
        let (first, steps) = self.steps(tile, axis);
        let unroll = self.plan.unroll;
        let trips = steps / unroll;

        w.nest(outer_axes, &Point::default(), &mut |w, outer| {
            let write_step = |w: &mut Writer<'_>, step: Expr| {
                self.add_term(w, cells, &self.at_step(outer, axis, first + step));
            };
            w.branch(self.reads_data(w, cells, outer, axis), |w, reads_data| {
                if !reads_data {
                    return;
                }
                w.repeat(0, trips, |w, trip| {
                    if let Some(among) = tile.among {
                        let trips_done = outer.at(w, position(outer_axes)) * trips + trip;
                        self.prefetch_next_panel(w, &cells[0].row, tile, among, trips_done);
                    } else {
                        let term = self.at_step(outer, axis, first + trip * unroll);
                        self.prefetch_ahead(w, &cells[0].row.and(&term), unroll);
                    }
                    (0..unroll).for_each(|n| write_step(w, trip * unroll + n));
                });
                w.repeat(trips * unroll, steps, write_step);
            });
        });
    }

    /// The last of some reduced axes, and the others. A contraction of one term has none.
    fn innermost<'x>(&self, axes: &'x [Axis]) -> (Option<Axis>, &'x [Axis]) {
        axes.split_last().map_or((None, axes), |(&last, outer)| (Some(last), outer))
    }

    /// The first of the innermost axis's steps that a tile takes, and how many.
    fn steps(&self, tile: &Tile<'_>, axis: Option<Axis>) -> (Expr, Expr) {
        let all = axis.map_or(1.into(), |(_, extent)| extent / self.terms_per_step());
        tile.part.map_or((0.into(), all), |part| (part.first, part.end - part.first))
    }

    fn at_step(&self, outer: &Point, axis: Option<Axis>, step: Expr) -> Point {
        axis.map_or_else(
            || outer.clone(),
            |(axis, _)| outer.with(axis, step * self.terms_per_step()),
        )
    }

    /// False if the left factor is padding for all rows, all through the innermost axis.
    fn reads_data(
        &self,
        w: &Writer<'_>,
        cells: &[Cell],
        outer: &Point,
        axis: Option<Axis>,
    ) -> Expr {
        let term = &self.reduce.term;
        let Inst::Binary(_, left, _) = term.insts()[term.result()].0 else { return true.into() };
        let load = term.converted_load(left);
        match load
            .map(|load| load.guard)
            .filter(|guard| axis.is_some_and(|axis| !guard.uses(axis.0)))
        {
            Some(guard) => Expr::any(cells.iter().map(|cell| cell.row.and(outer).at(w, guard))),
            None => true.into(),
        }
    }

    /// The loops of a single row. One set of totals would keep the multipliers waiting, so the steps are
    /// dealt out to several.
    fn write_single_row(&self, w: &mut Writer<'_>, tile: &Tile<'_>, cells: &[Cell]) {
        let (row, lanes) = (std::slice::from_ref(&cells[0].row), cells[0].point.lanes);
        let others =
            (1..self.plan.single_row_sums.unwrap_or(1)).map(|_| self.new_cells(w, row, lanes));
        let others: Vec<Vec<Cell>> = others.collect();
        let sets: Vec<&[Cell]> =
            [cells].into_iter().chain(others.iter().map(Vec::as_slice)).collect();
        let (axis, outer_axes) = self.innermost(&self.reduce.axes);
        let ((first, steps), unroll) = (self.steps(tile, axis), self.plan.unroll);
        w.nest(outer_axes, &Point::default(), &mut |w, outer| {
            let term = |step: Expr| self.at_step(outer, axis, first + step);
            w.repeat(0, steps / unroll, |w, trip| {
                self.prefetch_ahead(w, &row[0].and(&term(trip * unroll)), unroll);
                for (n, cells) in (0..unroll).zip(sets.iter().cycle()) {
                    self.add_term(w, cells, &term(trip * unroll + n));
                }
            });
            w.repeat(steps / unroll * unroll, steps, |w, step| {
                self.add_term(w, cells, &term(step))
            });
        });
        for (cell, other) in others.iter().flat_map(|other| cells.iter().zip(other)) {
            let other = w.read(other.total);
            w.combine(self.reduce.kind, cell.total, other);
        }
    }

    /// The loop over blocks, each of which is written out.
    fn write_blocks(
        &self,
        w: &mut Writer<'_>,
        blocks: &BlockProduct,
        tile: &Tile<'_>,
        cells: &[Cell],
    ) {
        let Some((&(code, _), outer_axes)) = self.reduce.axes.split_last() else { return };
        let line_bytes = self.target.cache_line_bytes;
        w.nest(outer_axes, &Point::default().with(code, 0), &mut |w, block| {
            let cells: Vec<(Point, Var)> =
                cells.iter().map(|cell| (cell.point.and(block), cell.total)).collect();
            match tile.among.filter(|_| tile.needed.as_const().is_some()) {
                Some(among) => blocks.prefetch_next_panel(w, &cells[0].0, among.number, line_bytes),
                // A tile that may be all there is waits for memory.
                None => blocks.prefetch_ahead(w, &cells[0].0, self.plan.lead_bytes, line_bytes),
            }
            blocks.accumulate(w, &cells);
        });
    }

    fn add_term(&self, w: &mut Writer<'_>, cells: &[Cell], term: &Point) {
        for cell in cells {
            let point = cell.point.and(term);
            match self.plan.dot_product {
                None => w.accumulate(self.reduce, point, cell.total),
                Some(dot) => dot_product::accumulate(w, dot, self.reduce, &point, cell.total),
            }
        }
    }

    /// Asks, some way ahead, for as much of the weights as so many `steps` from `point` on read.
    fn prefetch_ahead(&self, w: &mut Writer<'_>, point: &Point, steps: i64) {
        let is_cold =
            |load: &Access<'_>| self.plan.next_panel.is_some_and(|next| next.tensor == load.input);
        let Some(load) = self.stage.packed_loads().find(is_cold) else { return };
        let offset = |point: &Point| point.with(panel_column(), 0).at(w, load.indices[0]);
        let (start, size) = (offset(point), load.dtype.size() as i64);
        let bits = self
            .reduce
            .packing
            .and_then(|packing| packing.codes)
            .map_or(8 * size, |codes| codes.bits);
        let bytes = steps * self.terms_per_step() * self.width() * bits / 8;
        for byte in (0..bytes).step_by(self.target.cache_line_bytes) {
            w.push(Stmt::Prefetch(
                w.address(load.input, start + (self.plan.lead_bytes + byte) / size),
            ));
        }
    }

    /// Asks for one share of the next panel. The panel has a share for each trip of each tile, in
    /// order, so that all of it has come when the last tile ends.
    fn prefetch_next_panel(
        &self,
        w: &mut Writer<'_>,
        row: &Point,
        tile: &Tile<'_>,
        among: Among,
        trips_done: Expr,
    ) {
        let Some(plan) = self.plan.next_panel else { return };
        let Some(load) = self.stage.packed_loads().find(|load| load.input == plan.tensor) else {
            return;
        };
        let origin = row.with(panel_column(), 0);
        let origin = self.reduce.axes.iter().fold(origin, |point, &(axis, _)| point.with(axis, 0));
        // What is read next is what follows in memory, be that a panel or a part of this one.
        let terms = self.terms_per_step();
        let (read, depth) = match tile.part {
            Some(part) => (part.end * terms, (part.end - part.first) * terms),
            None => (volume(&self.reduce.axes), volume(&self.reduce.axes)),
        };
        let next_panel = origin.at(w, load.indices[0]) + read * self.width();

        let terms_per_trip = self.plan.unroll * self.terms_per_step();
        let read_per_trip = terms_per_trip * self.width();
        let share = Expr::from(read_per_trip).ceil_div(among.count);
        let shares_done = among.number * (depth / terms_per_trip) + trips_done;
        // The number of tiles is known only at run time, but that of the requests must be now.
        let bytes = (read_per_trip * tile.height) as usize * load.dtype.size();
        let requests = bytes.div_ceil(self.target.cache_line_bytes * plan.rows as usize) as i64;
        for n in 0..requests {
            let offset = next_panel + shares_done * share + share * n / requests;
            w.push(Stmt::Prefetch(w.address(load.input, offset)));
        }
    }

    fn store_from_registers(&self, w: &mut Writer<'_>, cells: &[Cell]) {
        for cell in cells {
            let column = self.first_column(w, &cell.row) + cell.column;
            let total = w.read(cell.total);
            w.store(
                self.stage,
                &cell.row.along(self.column.0, column, cell.point.lanes),
                Some(total),
            );
        }
    }

    fn store_through_scratch(
        &self,
        w: &mut Writer<'_>,
        tile: &Tile<'_>,
        cells: &[Cell],
        buffer: BufferId,
    ) {
        for (n, cell) in cells.iter().enumerate() {
            let (row, vector) = (n as i64 / self.vectors, n as i64 % self.vectors);
            let offset = (row * self.width() + vector * self.plan.lanes).into();
            w.push(Stmt::Store(Address { buffer, offset }, cell.total, None));
        }
        w.repeat(0, tile.needed, |w, n| {
            let row = (tile.row)(w, n);
            self.store_row(w, &row, Address { buffer, offset: n * self.width() });
        });
    }

    /// Runs the epilogue on one row's totals, of which the last panel has fewer.
    fn store_row(&self, w: &mut Writer<'_>, row: &Point, totals: Address) {
        let ((axis, columns), width) = (self.column, self.width());
        let (first, in_last_panel) = (self.first_column(w, row), w.simplify(columns % width));
        w.branch(in_last_panel.equals(0).or((first + width).less_eq(columns)), |w, is_whole| {
            let (count, vectors) =
                if is_whole { (width.into(), self.plan.vectors) } else { (in_last_panel, 1) };
            let span = w.span(count, self.plan.lanes, vectors);
            w.vector_loop((0.into(), count), span, &mut |w, indices, lanes| {
                for &index in indices {
                    let offset = totals.offset + index.replace(lanes.symbol(), 0);
                    let load = Rvalue::Load(Address { offset, ..totals }, None);
                    let total = w.fresh(load, self.reduce.term.dtype(), lanes.count);
                    w.store(self.stage, &row.along(axis, first + index, lanes), Some(total));
                }
            });
        });
    }
}
