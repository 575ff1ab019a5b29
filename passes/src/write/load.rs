//! One load for a vector of points. How its offset moves from lane to lane decides what it becomes:
//!
//! | The step | The load |
//! |---|---|
//! | 0 | A scalar |
//! | 1 | Consecutive elements |
//! | -1, or a few | The whole vectors that hold the elements, shuffled |
//! | Any other, if [neighbours](super::Neighbours) read consecutive elements | A row for each lane, transposed |
//! | Anything else | A gather |

use tensmith_ir::scalar::BinaryOp;
use tensmith_ir::tir::{Address, Rvalue, Stmt, Var};
use tensmith_ir::{DType, Expr, Sym};

use super::lanes::Lanes;
use super::point::Neighbours;
use super::writer::Writer;
use crate::analysis::strides::is_short_step;

#[derive(Clone, Copy)]
pub(super) struct Load<'a> {
    pub address: Address,
    pub guard: Expr,
    pub dtype: DType,
    pub lanes: Lanes,
    /// The indices from data that differ between lanes.
    pub from_data: &'a [(Sym, Var)],
    /// Set if it has no guard, and each of these reads the element after that of the one before.
    pub neighbours: Option<Neighbours>,
}

impl Load<'_> {
    /// Its result: a scalar if all lanes agree.
    pub fn write(&self, w: &mut Writer<'_>) -> Var {
        let Self { address, guard, dtype, lanes, .. } = *self;
        if guard.is_false() {
            return w.value(Rvalue::Const(0), dtype, 1);
        }
        let (varying, _) = self.guards();
        if !self.varies(address.offset) && varying.is_true() {
            return self.vector(w, address.offset, 1, None);
        }
        let linear = address.offset.linear_in(lanes.symbol());
        let Some((step, first)) = linear.filter(|&(a, b)| !self.varies(a) && !self.varies(b))
        else {
            return self.gather(w, 0.into());
        };
        let (count, is_whole) = (lanes.count, lanes.mask.is_none() && varying.is_true());
        match (step.as_const(), self.neighbours) {
            (Some(1), _) => self.consecutive(w, first),
            (Some(-1), _) if is_whole => {
                let forward = self.consecutive(w, first - (count - 1));
                w.shuffle(forward, forward, (0..count).rev())
            }
            (_, Some(neighbours)) if is_whole => self.transposed(w, step, first, neighbours),
            (Some(step), _) if is_short_step(step, count as i64) => {
                self.strided(w, step as usize, first)
            }
            (None, _) if w.facts().range(step).contains(1) => self.by_step(w, step, first),
            _ => self.gather(w, first),
        }
    }

    fn varies(&self, expr: Expr) -> bool {
        expr.uses(self.lanes.symbol())
            || self.from_data.iter().any(|&(symbol, _)| expr.uses(symbol))
    }

    /// The part of the guard that differs between lanes is a mask, and the rest picks a pointer.
    fn guards(&self) -> (Expr, Expr) {
        let (varying, uniform): (Vec<Expr>, Vec<Expr>) =
            self.guard.conjuncts().into_iter().partition(|&c| self.varies(c));
        (Expr::all(varying), Expr::all(uniform))
    }

    fn mask(&self, w: &mut Writer<'_>, guard: Expr) -> Option<Var> {
        if guard.is_true() {
            return self.lanes.mask;
        }
        let own = w.across(guard, DType::Bool, self.lanes, self.from_data);
        let own = w.splat(own, self.lanes.count);
        Some(self.lanes.mask.map_or(own, |mask| w.binary(BinaryOp::And, own, mask)))
    }

    fn vector(&self, w: &mut Writer<'_>, offset: Expr, count: usize, mask: Option<Var>) -> Var {
        let (address, guard) = (Address { offset, ..self.address }, self.guards().1);
        // A GPU masks a load as cheaply as it picks a pointer.
        if w.workgroup.is_some() && !guard.is_true() {
            let own = w.value(Rvalue::Index(guard), DType::Bool, count);
            let mask = mask.map_or(own, |mask| w.binary(BinaryOp::And, own, mask));
            return w.value(Rvalue::Load(address, Some(mask)), self.dtype, count);
        }
        let address = w.guarded(address, guard, count);
        w.value(Rvalue::Load(address, mask), self.dtype, count)
    }

    fn consecutive(&self, w: &mut Writer<'_>, first: Expr) -> Var {
        let mask = self.mask(w, self.guards().0);
        self.vector(w, first, self.lanes.count, mask)
    }

    fn strided(&self, w: &mut Writer<'_>, step: usize, first: Expr) -> Var {
        let (count, mask) = (self.lanes.count, self.mask(w, self.guards().0));
        // The last vector starts early, so as to end on the last element that is needed.
        let start = |n: usize| (n * count).min((count - 1) * step + 1 - count);
        let vector = |n: usize| {
            let mask = mask.map(|mask| {
                let none = w.value(Rvalue::Const(0), DType::Bool, count);
                let lane = |at: usize| if at.is_multiple_of(step) { at / step } else { count };
                w.shuffle(mask, none, (start(n)..start(n) + count).map(lane))
            });
            self.vector(w, first + start(n), count, mask)
        };
        let vectors: Vec<Var> = (0..step).map(vector).collect();
        let place = |at: usize| at / count * count + at - start(at / count);
        w.pick(&vectors, (0..count).map(|lane| place(lane * step)))
    }

    /// Equal values are written once, so the neighbours share the rows and the shuffles.
    fn transposed(&self, w: &mut Writer<'_>, step: Expr, first: Expr, set: Neighbours) -> Var {
        let row = |lane: usize| self.vector(w, first - set.own + step * lane, set.count, None);
        let rows: Vec<Var> = (0..self.lanes.count).map(row).collect();
        w.transpose(&rows)[set.own]
    }

    /// A dim that may broadcast has a step of 1 or 0, and a dynamic stride may be 1 too.
    fn by_step(&self, w: &mut Writer<'_>, step: Expr, first: Expr) -> Var {
        let result = w.fresh(Rvalue::Const(0), self.dtype, self.lanes.count);
        let may_broadcast = w.facts().holds(step.within(2)) && self.guards().0.is_true();
        w.branch(step.equals(1), |w, is_one| {
            let value = match (is_one, may_broadcast) {
                (true, _) => self.consecutive(w, first),
                (false, true) => self.vector(w, first, 1, None),
                (false, false) => self.gather(w, first),
            };
            let value = w.splat(value, self.lanes.count);
            w.push(Stmt::Assign(result, value));
        });
        w.read(result)
    }

    fn gather(&self, w: &mut Writer<'_>, first: Expr) -> Var {
        let offsets = w.across(self.address.offset - first, DType::I64, self.lanes, self.from_data);
        let (offsets, mask) = (w.splat(offsets, self.lanes.count), self.mask(w, self.guard));
        let start = Address { offset: first, ..self.address };
        w.value(Rvalue::Gather(start, offsets, mask), self.dtype, self.lanes.count)
    }
}
