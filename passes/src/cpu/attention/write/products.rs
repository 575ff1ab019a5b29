//! The two products of a step, as register tiles: queries with keys, and weights with values.

use tensmith_ir::scalar::{BinaryOp, Body};
use tensmith_ir::tir::{Address, Rvalue, Stmt, Var};
use tensmith_ir::{DType, Expr, Sym};

use super::arguments::Located;
use super::task::{Step, Task};
use super::vectors::{apply, load, number, store};
use crate::analysis::strides::is_consecutive;
use crate::attention::find::{column, depth};
use crate::cpu::attention::operands::{TILE, in_tile, tile};
use crate::write::Writer;

/// How many steps of the loop over a key's elements are written out.
const UNROLL: i64 = 4;

/// A key, as its tile and its position in that.
type Key = (Expr, Expr);

impl Task<'_> {
    fn address(
        &self,
        w: &Writer<'_>,
        operand: Located,
        (number, key): Key,
        element: (Sym, Expr),
    ) -> Address {
        let point = self.batch.with(tile(), number).with(in_tile(), key).with(element.0, element.1);
        w.address(operand.tensor, point.at(w, operand.offset))
    }

    fn read(w: &mut Writer<'_>, address: Address, dtype: DType, lanes: usize, widen: &Body) -> Var {
        let stored = w.value(Rvalue::Load(address, None), dtype, lanes);
        apply(w, widen, stored)
    }

    /// Asks for so many elements from `address` on. The hardware does not foresee the jump from one
    /// tile of a cache to the next.
    fn prefetch(&self, w: &mut Writer<'_>, operand: Located, address: Address, count: i64) {
        let per_line = self.target.cache_line_bytes / operand.dtype.size();
        for start in (0..count).step_by(per_line) {
            w.push(Stmt::Prefetch(Address { offset: address.offset + start, ..address }));
        }
    }

    pub(super) fn write_scores(&self, w: &mut Writer<'_>, step: &Step) {
        match is_consecutive(self.arguments.keys.offset, depth()) {
            true => self.scores_of_rows(w, step),
            false => self.scores_of_tiles(w, step),
        }
    }

    /// Keys go across the lanes. Those past the last are arbitrary, and their scores are not used.
    fn scores_of_tiles(&self, w: &mut Writer<'_>, step: &Step) {
        let (keys, lanes, length) = (self.arguments.keys, self.plan.lanes, self.attention.depth);
        let vectors = self.plan.vectors(step.height).min(TILE / lanes);
        let (width, count) = (vectors * lanes, lanes as usize);
        w.repeat(step.first_key / width, step.end_key.ceil_div(width), |w, n| {
            let (number, first) = (n / (TILE / width), n % (TILE / width) * width);
            let zeros = |w: &mut Writer<'_>| {
                (0..vectors).map(|_| w.fresh(Rvalue::Const(0), DType::F32, count)).collect()
            };
            let totals: Vec<Vec<Var>> = (0..step.height).map(|_| zeros(w)).collect();
            let add_element = |w: &mut Writer<'_>, element: Expr| {
                let at = |w: &Writer<'_>, number: Expr, vector: i64| {
                    self.address(w, keys, (number, first + vector * lanes), (depth(), element))
                };
                self.prefetch(w, keys, at(w, number + 1, 0), width);
                multiply_add(
                    w,
                    &totals,
                    &|w, row| {
                        load(
                            w,
                            self.scratch.queries,
                            (step.top + row) * length + element,
                            DType::F32,
                            1,
                        )
                    },
                    &|w, vector| {
                        Self::read(
                            w,
                            at(w, number, vector as i64),
                            keys.dtype,
                            count,
                            &self.functions.widen_key,
                        )
                    },
                );
            };
            w.repeat(0, length / UNROLL, |w, trip| {
                (0..UNROLL).for_each(|n| add_element(w, trip * UNROLL + n))
            });
            w.repeat(length / UNROLL * UNROLL, length, add_element);
            for (row, totals) in totals.iter().enumerate() {
                for (vector, &total) in totals.iter().enumerate() {
                    let key = n * width + vector as i64 * lanes;
                    store(
                        w,
                        self.scratch.weights,
                        key - step.span_start + row as i64 * self.plan.span,
                        total,
                    );
                }
            }
        });
    }

    /// A key's elements go across the lanes, and the sums of a vector's worth of keys become one vector.
    fn scores_of_rows(&self, w: &mut Writer<'_>, step: &Step) {
        let (keys, lanes, length) = (self.arguments.keys, self.plan.lanes, self.attention.depth);
        w.repeat(step.first_key / lanes, step.end_key.ceil_div(lanes), |w, n| {
            let last = w.define((step.end_key - 1 - n * lanes).minimum(lanes - 1), lanes.into());
            let (number, first) = (n / (TILE / lanes), n % (TILE / lanes) * lanes);
            w.repeat(0, step.height, |w, row| {
                let mut sums = Vec::new();
                for key in 0..lanes {
                    let mut sum = self::number(w, 0.0, lanes as usize);
                    for (start, count) in self.vectors(length) {
                        let address = self.address(
                            w,
                            keys,
                            (number, first + last.minimum(key)),
                            (depth(), start.into()),
                        );
                        let elements =
                            Self::read(w, address, keys.dtype, count, &self.functions.widen_key);
                        let query = Address {
                            buffer: self.scratch.queries,
                            offset: (step.top + row) * length + start,
                        };
                        let query = w.value(Rvalue::Load(query, None), DType::F32, count);
                        let [query, elements] =
                            [query, elements].map(|x| with_zeros(w, x, lanes as usize));
                        sum = w.ternary(Rvalue::MulAdd, [query, elements, sum]);
                    }
                    sums.push(sum);
                }
                let scores = w.total_of_each(BinaryOp::Add, &sums);
                store(
                    w,
                    self.scratch.weights,
                    n * lanes - step.span_start + row * self.plan.span,
                    scores,
                );
            });
        });
    }

    /// Only keys that exist are read, since a zero times what lies past them could be NaN.
    pub(super) fn add_values(&self, w: &mut Writer<'_>, step: &Step) {
        let (values, scratch, columns) =
            (self.arguments.values, &self.scratch, self.attention.columns);
        let place = |row: i64, start: i64| (step.top + row) * columns + start;
        // A row that does not exist reads the last one's weights, which are numbers.
        let own_rows: Vec<Expr> = (0..step.height)
            .map(|row| w.define((step.rows - 1).minimum(row), step.height.into()))
            .collect();
        for (pass, vectors) in
            self.vectors(columns).chunks(self.plan.vectors(step.height) as usize).enumerate()
        {
            let scaled = |w: &mut Writer<'_>, row: i64, (start, count): (i64, usize)| {
                let scale = load(
                    w,
                    scratch.scales,
                    own_rows[row as usize] * self.plan.lanes,
                    DType::F32,
                    count,
                );
                let sums = load(w, scratch.sums, place(row, start), DType::F32, count);
                w.fresh(Rvalue::Binary(BinaryOp::Mul, sums, scale), DType::F32, count)
            };
            let totals: Vec<Vec<Var>> = (0..step.height)
                .map(|row| vectors.iter().map(|&vector| scaled(w, row, vector)).collect())
                .collect();
            w.repeat(step.first_key / TILE, step.end_key.ceil_div(TILE), |w, number| {
                let first = w.define((step.first_key - number * TILE).maximum(0), TILE.into());
                w.repeat(first, (step.end_key - number * TILE).minimum(TILE), |w, key| {
                    let at = |w: &Writer<'_>, number: Expr, start: i64| {
                        self.address(w, values, (number, key), (column(), start.into()))
                    };
                    if pass == 0 {
                        self.prefetch(w, values, at(w, number + 1, 0), columns);
                    }
                    let weight = number * TILE + key - step.span_start;
                    multiply_add(
                        w,
                        &totals,
                        &|w, row| {
                            load(
                                w,
                                scratch.weights,
                                own_rows[row] * self.plan.span + weight,
                                DType::F32,
                                1,
                            )
                        },
                        &|w, vector| {
                            let (start, count) = vectors[vector];
                            Self::read(
                                w,
                                at(w, number, start),
                                values.dtype,
                                count,
                                &self.functions.widen_value,
                            )
                        },
                    );
                });
            });
            for (row, totals) in totals.iter().enumerate() {
                for (&(start, _), &total) in vectors.iter().zip(totals) {
                    store(w, scratch.sums, place(row as i64, start), total);
                }
            }
        }
    }
}

/// Gives a row's number or a column's vector.
type Factor<'a> = &'a dyn Fn(&mut Writer<'_>, usize) -> Var;

/// Adds to each total its row's number times its vector. The side with fewer is loaded first, and
/// stays in registers while the other passes.
fn multiply_add(w: &mut Writer<'_>, totals: &[Vec<Var>], number: Factor<'_>, vector: Factor<'_>) {
    let (rows, vectors) = (totals.len(), totals[0].len());
    let mut cells: Vec<(usize, usize)> =
        (0..rows).flat_map(|row| (0..vectors).map(move |n| (row, n))).collect();
    if rows < vectors {
        cells.sort_by_key(|&(_, n)| n);
    }
    let (mut numbers, mut loaded) = (vec![None; rows], vec![None; vectors]);
    for (row, n) in cells {
        let left = *numbers[row].get_or_insert_with(|| number(w, row));
        let right = *loaded[n].get_or_insert_with(|| vector(w, n));
        let operands = [left, right, w.read(totals[row][n])];
        let sum = w.ternary(Rvalue::MulAdd, operands);
        w.push(Stmt::Assign(totals[row][n], sum));
    }
}

/// `x` with zeros after it, up to so many `lanes`.
fn with_zeros(w: &mut Writer<'_>, x: Var, lanes: usize) -> Var {
    let count = w.ty(x).lanes;
    if count == lanes {
        return x;
    }
    let zeros = number(w, 0.0, count);
    w.value(
        Rvalue::Shuffle(x, zeros, (0..lanes).map(|lane| lane.min(count)).collect()),
        DType::F32,
        lanes,
    )
}
