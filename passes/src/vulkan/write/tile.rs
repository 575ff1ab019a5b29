//! The product of two factors over one tile, whose totals stay in the registers of 16 by 16 invocations.
//!
//! ```text
//! for each part of the depth, and once more:
//!     read this part of both factors into registers, decoding them
//!     multiply the part before it, which is in shared memory      (while those reads are under way)
//!     barrier; put this part into shared memory; barrier
//! ```
//!
//! In shared memory a factor is `[term, row or column]`, with zeros past its ends.

use tensmith_ir::axes::{Axis, volume};
use tensmith_ir::scalar::{BinaryOp, Body};
use tensmith_ir::tir::{BufferId, Rvalue, Stmt, Var};
use tensmith_ir::{DType, Expr};

use crate::vulkan::plan::Reading;
use crate::vulkan::plan::data::{INVOCATIONS, SIDE};
use crate::vulkan::walk::{VECTOR, Walk};
use crate::write::{Point, Writer};

/// How many terms of a part are written out in one trip.
const UNROLLED: i64 = 4;

/// The length of a row in shared memory. The extra vector spreads a column over the banks.
pub(in crate::vulkan) fn pitch(width: i64) -> i64 {
    width + VECTOR
}

/// A factor's rows or columns in a tile.
#[derive(Clone, Copy)]
pub(in crate::vulkan) struct Factor<'a> {
    pub formula: &'a Body,
    /// The axes that count them, how many a tile has, and the number of the tile.
    pub axes: &'a [Axis],
    pub width: i64,
    pub tile: Expr,
    pub reading: Reading,
}

/// Some terms of a factor that an invocation has read.
pub(in crate::vulkan) struct Held {
    value: Var,
    /// Whether the invocation has any, where they go in shared memory, and how far apart.
    is_own: Expr,
    place: Expr,
    spacing: i64,
    /// The first one's position in the depth.
    term: Expr,
}

impl Factor<'_> {
    /// Reads the `part`-th `length` terms of the `depth`.
    pub fn read(
        &self,
        w: &mut Writer<'_>,
        outer: &Point,
        depth: &[Axis],
        [part, length]: [Expr; 2],
    ) -> Vec<Held> {
        let Reading { is_along_depth, lanes } = self.reading;
        let [own_lanes, term_lanes] = if is_along_depth { [1, lanes] } else { [lanes, 1] };
        let walks =
            [Walk { axes: self.axes, lanes: own_lanes }, Walk { axes: depth, lanes: term_lanes }];
        let (across, along) = (self.width / own_lanes, length.as_const().unwrap_or(0) / term_lanes);
        let read = |first: i64| {
            let number = w.invocation() + first;
            let (own, term) = match is_along_depth {
                true => (number / along, number % along),
                false => (number % across, number / across),
            };
            let (is_own, steps) =
                (number.less(across * along), [self.tile * across + own, part * along + term]);
            let value = w.fresh(Rvalue::Const(0), self.formula.dtype(), lanes as usize);
            w.when(is_own.and(Expr::all([0, 1].map(|n| steps[n].less(walks[n].steps())))), |w| {
                let point = walks[0].point(w, outer, steps[0]);
                let point = walks[1].point(w, &point, steps[1]);
                let element = w.evaluate(self.formula, &point, None);
                w.push(Stmt::Assign(value, element));
            });
            let place = term * term_lanes * pitch(self.width) + own * own_lanes;
            Held {
                value,
                is_own,
                place,
                spacing: if is_along_depth { pitch(self.width) } else { 1 },
                term: steps[1] * term_lanes,
            }
        };
        (0..across * along).step_by(INVOCATIONS as usize).map(read).collect()
    }
}

/// Puts what has been read into shared memory, with zeros for the terms that do not `count`.
pub(in crate::vulkan) fn deposit(
    w: &mut Writer<'_>,
    shared: BufferId,
    held: &[Held],
    count: impl Fn(Expr) -> Expr,
) {
    let put = |w: &mut Writer<'_>, place: Expr, value: Var, term: Expr| {
        w.when(count(term), |w| w.put(shared, place, value));
        w.when(!count(term), |w| {
            let zeros = w.value(Rvalue::Const(0), w.ty(value).dtype, w.ty(value).lanes);
            w.put(shared, place, zeros);
        });
    };
    for &Held { value, is_own, place, spacing, term } in held {
        w.when(is_own, |w| {
            let value = w.read(value);
            match spacing {
                1 => put(w, place, value, term),
                _ => (0..w.ty(value).lanes).for_each(|lane| {
                    let element = w.lane(value, lane);
                    put(w, place + spacing * lane as i64, element, term + lane as i64);
                }),
            }
        });
    }
}

/// An invocation's rows or columns of a tile: every 16th run of `lanes`.
#[derive(Clone, Copy)]
struct Share {
    width: i64,
    lanes: i64,
    seat: Expr,
}

impl Share {
    fn runs(self) -> i64 {
        self.width / SIDE / self.lanes
    }

    fn start(self, run: impl Into<Expr>) -> Expr {
        (run.into() * SIDE + self.seat) * self.lanes
    }

    /// Its elements of the row of shared memory that starts at `first`.
    fn fetch(self, w: &mut Writer<'_>, shared: BufferId, first: Expr) -> Vec<Var> {
        (0..self.runs())
            .map(|run| w.fetch(shared, first + self.start(run), self.lanes as usize))
            .collect()
    }

    fn fetch_scalars(self, w: &mut Writer<'_>, shared: BufferId, first: Expr) -> Vec<Var> {
        let runs = self.fetch(w, shared, first).into_iter();
        let each = runs.flat_map(|run| (0..self.lanes as usize).map(move |lane| (run, lane)));
        each.map(|(run, lane)| w.lane(run, lane)).collect()
    }
}

pub(in crate::vulkan) struct Totals {
    rows: Share,
    columns: Share,
    /// For each of the invocation's rows, each run of its columns.
    vars: Vec<Var>,
}

impl Totals {
    /// Zeros, in which `lanes` consecutive columns lie together.
    pub fn new(w: &mut Writer<'_>, dtype: DType, [rows, columns]: [i64; 2], lanes: i64) -> Self {
        let row_lanes = if rows % (SIDE * VECTOR) == 0 { VECTOR } else { 1 };
        let rows = Share { width: rows, lanes: row_lanes, seat: w.invocation() / SIDE };
        let columns = Share { width: columns, lanes, seat: w.invocation() % SIDE };
        let count = rows.width / SIDE * columns.runs();
        let vars = (0..count).map(|_| w.fresh(Rvalue::Const(0), dtype, lanes as usize)).collect();
        Self { rows, columns, vars }
    }

    /// Adds the whole product of two factors, `length` terms at a time.
    pub fn add_product(
        &self,
        w: &mut Writer<'_>,
        factors: [Factor<'_>; 2],
        outer: &Point,
        depth: &[Axis],
        length: i64,
    ) {
        let dtype = w.ty(self.vars[0]).dtype;
        let shared = [("left", factors[0]), ("right", factors[1])]
            .map(|(purpose, factor)| w.shared(purpose, dtype, length * pitch(factor.width)));
        w.repeat(0, volume(depth).ceil_div(length) + 1, |w, part| {
            let held = factors.map(|factor| factor.read(w, outer, depth, [part, length.into()]));
            w.when(part.greater(0), |w| self.multiply(w, shared, 0.into(), length));
            w.push(Stmt::Barrier);
            (0..2).for_each(|side| deposit(w, shared[side], &held[side], |_| true.into()));
            w.push(Stmt::Barrier);
        });
    }

    /// Adds `length` terms that are in shared memory. The left factor's start at its term `first`.
    pub fn multiply(
        &self,
        w: &mut Writer<'_>,
        [left, right]: [BufferId; 2],
        first: Expr,
        length: i64,
    ) {
        w.repeat(0, length / UNROLLED, |w, trip| {
            let mut totals: Vec<Var> = self.vars.iter().map(|&total| w.read(total)).collect();
            for term in (0..UNROLLED).map(|n| trip * UNROLLED + n) {
                let rows =
                    self.rows.fetch_scalars(w, left, (first + term) * pitch(self.rows.width));
                let columns = self.columns.fetch(w, right, term * pitch(self.columns.width));
                for (at, total) in totals.iter_mut().enumerate() {
                    let (x, y) = (rows[at / columns.len()], columns[at % columns.len()]);
                    *total = if w.ty(x).dtype.is_float() {
                        w.ternary(Rvalue::MulAdd, [x, y, *total])
                    } else {
                        let product = w.binary(BinaryOp::Mul, x, y);
                        w.binary(BinaryOp::Add, *total, product)
                    };
                }
            }
            self.vars.iter().zip(totals).for_each(|(&var, total)| w.push(Stmt::Assign(var, total)));
        });
    }

    /// Multiplies each row by its element of `scales`, in shared memory.
    pub fn scale(&self, w: &mut Writer<'_>, scales: BufferId) {
        let scales = self.rows.fetch_scalars(w, scales, 0.into());
        for (totals, scale) in self.vars.chunks(self.columns.runs() as usize).zip(scales) {
            totals
                .iter()
                .for_each(|&total| w.combine(tensmith_ir::Reduction::Product, total, scale));
        }
    }

    /// The row and the first column in the tile of the `number`-th total.
    fn place(&self, number: Expr) -> [Expr; 2] {
        let (row, run) = (number / self.columns.runs(), number % self.columns.runs());
        [self.rows.start(row / self.rows.lanes) + row % self.rows.lanes, self.columns.start(run)]
    }

    /// Stores the whole tile in shared memory, as a left factor whose terms are its rows.
    pub fn put(&self, w: &mut Writer<'_>, shared: BufferId) {
        for (number, &total) in self.vars.iter().enumerate() {
            let ([row, column], total) = (self.place(number.into()), w.read(total));
            w.put(shared, row * pitch(self.columns.width) + column, total);
        }
    }

    /// A loop in which `write` gets the place and the value of each total. Registers have no index, so
    /// each trip picks its own; an epilogue written out for each would be far longer.
    pub fn for_each(
        &self,
        w: &mut Writer<'_>,
        mut write: impl FnMut(&mut Writer<'_>, [Expr; 2], Var),
    ) {
        let totals: Vec<Var> = self.vars.iter().map(|&total| w.read(total)).collect();
        w.repeat(0, totals.len(), |w, number| {
            let total =
                totals.iter().enumerate().skip(1).fold(totals[0], |other, (own, &total)| {
                    let is_own = w.value(Rvalue::Index(number.equals(own)), DType::Bool, 1);
                    w.ternary(Rvalue::Select, [is_own, total, other])
                });
            write(w, self.place(number), total);
        });
    }
}
