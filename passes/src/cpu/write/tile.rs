//! One register tile of a contraction: a few rows by one panel, whose totals stay in registers.
//!
//! ```text
//! ask for what the epilogue will read and write
//! a total for each row and each vector of the panel = 0
//! for each point of the outer reduced axes:            (a convolution's taps)
//!     for each few steps of the innermost one, and then the steps that are left:
//!         ask for a little of the next panel
//!         every total += its row's element of the left factor * its vector of the panel
//! the epilogue on each total, and a store
//! ```
//!
//! Equal loads are written once, so a step loads each row's element and each vector only once.

use tensmith_ir::axes::{Axis, position, volume};
use tensmith_ir::fused::{Reduce, Stage, panel, panel_column};
use tensmith_ir::tir::{Address, BufferId, Rvalue, Stmt, Var};
use tensmith_ir::{Expr, Target};

use super::block_product::BlockProduct;
use super::dot_product;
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
    /// `None` for the tile of a single row, each of whose rows has another panel.
    pub among: Option<Among>,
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
        self.prefetch_epilogue(w, &rows);
        let cells = self.new_cells(w, &rows, lanes);
        match self.blocks {
            Some(blocks) => self.write_blocks(w, blocks, tile, &cells),
            None => self.write_depth(w, tile, &cells),
        }
        match self.scratch {
            None => self.store_from_registers(w, &cells),
            Some(scratch) => self.store_through_scratch(w, tile, &cells, scratch),
        }
    }

    fn prefetch_epilogue(&self, w: &mut Writer<'_>, rows: &[Point]) {
        let starts: Vec<Point> =
            rows.iter().map(|row| row.with(self.column.0, self.first_column(w, row))).collect();
        let rows_ahead = self.plan.prefetch.lead * rows.len() as i64;
        self.streams.request(w, &starts, self.width(), &|offsets| match offsets {
            [first, second, ..] => (*second - *first) * rows_ahead,
            _ => 0.into(),
        });
    }

    fn new_cells(&self, w: &mut Writer<'_>, rows: &[Point], lanes: Lanes) -> Vec<Cell> {
        let mut cells = Vec::new();
        for row in rows {
            for vector in 0..self.plan.vectors {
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
        // A contraction of one term has no reduced axis left, and takes a single step.
        let (axis, extent, outer_axes) = match self.reduce.axes.split_last() {
            Some((&(axis, extent), outer_axes)) => (Some(axis), extent, outer_axes),
            None => (None, 1.into(), &[][..]),
        };
        let write_step = |w: &mut Writer<'_>, outer: &Point, step: Expr| {
            let term = axis.map(|axis| outer.with(axis, step * self.terms_per_step()));
            self.add_term(w, cells, term.as_ref().unwrap_or(outer));
        };
        let steps = extent / self.terms_per_step();
        let unroll =
            if tile.among.is_some() { self.plan.unroll } else { self.plan.single_row_unroll };
        let trips = steps / unroll;
        // A tile that may be all there is waits for memory as a single row does. It has no time to
        // ask for the next panel, and gets several streams by reading distant parts of its own.
        let reads_in_parts = self.plan.single_row_panels.is_some()
            && self.plan.next_panel.is_some()
            && tile.needed.as_const().is_none();

        w.nest(outer_axes, &Point::default(), &mut |w, outer| {
            w.repeat(0, trips, |w, trip| {
                if let Some(among) = tile.among.filter(|_| !reads_in_parts) {
                    let trips_done = outer.at(w, position(outer_axes)) * trips + trip;
                    self.prefetch_next_panel(w, &cells[0].row, tile.height, among, trips_done);
                }
                for n in 0..unroll {
                    let step = if reads_in_parts { trips * n + trip } else { trip * unroll + n };
                    write_step(w, outer, step);
                }
            });
            w.repeat(trips * unroll, steps, |w, step| write_step(w, outer, step));
        });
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

    /// Asks for one share of the next panel. The panel has a share for each trip of each tile, in
    /// order, so that all of it has come when the last tile ends.
    fn prefetch_next_panel(
        &self,
        w: &mut Writer<'_>,
        row: &Point,
        height: i64,
        among: Among,
        trips_done: Expr,
    ) {
        let Some(plan) = self.plan.next_panel else { return };
        let Some(load) = self.stage.packed_loads().find(|load| load.input == plan.tensor) else {
            return;
        };
        let origin = row.with(panel_column(), 0);
        let origin = self.reduce.axes.iter().fold(origin, |point, &(axis, _)| point.with(axis, 0));
        let depth = volume(&self.reduce.axes);
        let next_panel = origin.at(w, load.indices[0]) + depth * self.width();

        let terms_per_trip = self.plan.unroll * self.terms_per_step();
        let read_per_trip = terms_per_trip * self.width();
        let share = Expr::from(read_per_trip).ceil_div(among.count);
        let shares_done = among.number * (depth / terms_per_trip) + trips_done;
        // The number of tiles is known only at run time, but that of the requests must be now.
        let bytes = (read_per_trip * height) as usize * load.dtype.size();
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
            let offset = (n as i64 * self.plan.lanes).into();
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
