//! Evaluates a scalar body for a vector of points.
//!
//! A value that is the same in every lane stays a scalar.

use tensmith_ir::fused::{Reduce, Stage, TOTAL};
use tensmith_ir::scalar::{BinaryOp, Body, Inst, InstId};
use tensmith_ir::tir::{Rvalue, Stmt, Var};
use tensmith_ir::{Expr, Reduction, Sym};

use super::load::Load;
use super::point::{Neighbours, Point};
use super::writer::Writer;
use crate::analysis::strides::is_consecutive;

/// One body at one point. Only the instructions that a result needs are written.
struct Evaluation<'a> {
    body: &'a Body,
    point: Point,
    total: Option<Var>,
    results: Vec<Option<Var>>,
    /// The indices from data that differ between lanes, and so have no symbol in the kernel.
    from_data: Vec<(Sym, Var)>,
}

impl<'a> Evaluation<'a> {
    fn new(body: &'a Body, point: Point, total: Option<Var>) -> Self {
        Self { body, point, total, results: vec![None; body.insts().len()], from_data: Vec::new() }
    }

    /// An instruction's result, in every lane.
    fn vector(&mut self, w: &mut Writer<'_>, id: InstId) -> Var {
        let var = self.value(w, id);
        w.splat(var, self.point.lanes.count)
    }

    /// `expr` at the point, after the indices from data that it uses have been read.
    fn expr(&mut self, w: &mut Writer<'_>, expr: Expr) -> Expr {
        for (id, (inst, _)) in self.body.insts().iter().enumerate() {
            if matches!(inst, Inst::Bind { symbol, .. } if expr.uses(*symbol)) {
                self.value(w, id);
            }
        }
        self.point.at(w, expr)
    }

    /// An instruction's result: a scalar if all lanes agree.
    fn value(&mut self, w: &mut Writer<'_>, id: InstId) -> Var {
        if let Some(var) = self.results[id] {
            return var;
        }
        let (ref inst, dtype) = self.body.insts()[id];
        let mut unary = |w: &mut Writer<'_>, a: InstId, make: &dyn Fn(Var) -> Rvalue| {
            let a = self.value(w, a);
            w.value(make(a), dtype, w.ty(a).lanes)
        };
        let var = match *inst {
            Inst::Unary(op, a) => unary(w, a, &|a| Rvalue::Unary(op, a)),
            Inst::Cast(a) => unary(w, a, &Rvalue::Cast),
            Inst::Bitcast(a) => unary(w, a, &Rvalue::Bitcast),
            Inst::Index(index) => {
                let index = self.expr(w, index);
                w.across(index, dtype, self.point.lanes, &self.from_data)
            }
            Inst::Load { input: TOTAL, .. } => {
                self.total.unwrap_or_else(|| w.value(Rvalue::Const(0), dtype, 1))
            }
            Inst::Load { input, ref indices, guard } => {
                let is_unguarded = guard.is_true();
                let (offset, guard) = (self.expr(w, indices[0]), self.expr(w, guard));
                let Point { lanes, neighbours, .. } = self.point;
                let are_along = |set: &Neighbours| {
                    set.count > 1
                        && is_consecutive(indices[0], set.axis)
                        && !self.body.is_from_data(indices[0])
                };
                let neighbours = neighbours.filter(are_along).filter(|_| is_unguarded);
                let (address, from_data) = (w.address(input, offset), &self.from_data);
                Load { address, guard, dtype, lanes, from_data, neighbours }.write(w)
            }
            Inst::Binary(op, a, b) => {
                let (a, b) = (self.value(w, a), self.value(w, b));
                w.binary(op, a, b)
            }
            Inst::MulAdd(a, b, c) => {
                let operands = [a, b, c].map(|operand| self.value(w, operand));
                w.ternary(Rvalue::MulAdd, operands)
            }
            Inst::Select(condition, a, b) => match self.decided(w, condition) {
                Some(holds) => self.value(w, if holds { a } else { b }),
                None => {
                    let operands = [condition, a, b].map(|operand| self.value(w, operand));
                    w.ternary(Rvalue::Select, operands)
                }
            },
            Inst::Checked(a, ok, fault) => {
                let ok = self.value(w, ok);
                let bad = w.not(ok);
                let bad =
                    self.point.lanes.mask.map_or(bad, |mask| w.binary(BinaryOp::And, bad, mask));
                w.push(Stmt::Fail(bad, fault));
                self.value(w, a)
            }
            Inst::Bind { value, symbol, extent } => self.bind(w, value, symbol, extent),
            Inst::Const(bits) => w.value(Rvalue::Const(bits), dtype, 1),
            _ => unreachable!("an instruction that schedules do not know: {inst:?}"),
        };
        self.results[id] = Some(var);
        var
    }

    /// Which way a condition goes, if that is known here. Only that side is then written.
    fn decided(&mut self, w: &mut Writer<'_>, condition: InstId) -> Option<bool> {
        match self.body.insts()[condition].0 {
            Inst::Index(condition) => self.expr(w, condition).as_const().map(|holds| holds != 0),
            _ => None,
        }
    }

    fn bind(
        &mut self,
        w: &mut Writer<'_>,
        value: InstId,
        symbol: Sym,
        extent: Option<Expr>,
    ) -> Var {
        let var = self.value(w, value);
        let own = w.symbol(symbol.is_size());
        if w.ty(var).lanes == 1 {
            w.push(Stmt::Bind(own, var));
        } else {
            self.from_data.push((own, var));
        }
        if let Some(extent) = extent {
            let extent = self.expr(w, extent);
            w.bound(own, extent);
        }
        self.point.axes.push((symbol, own.into()));
        var
    }
}

impl Writer<'_> {
    /// A formula's result at `point`, in every lane. It reads `total` as [`TOTAL`].
    pub fn evaluate(&mut self, body: &Body, point: &Point, total: Option<Var>) -> Var {
        Evaluation::new(body, point.clone(), total).vector(self, body.result())
    }

    /// A variable for a reduction's total, which starts as the result of no terms.
    pub fn new_total(&mut self, reduce: &Reduce, lanes: usize) -> Var {
        let dtype = reduce.term.dtype();
        self.fresh(Rvalue::Const(reduce.kind.identity(dtype)), dtype, lanes)
    }

    /// Combines `total` with a value of its type.
    pub fn combine(&mut self, kind: Reduction, total: Var, value: Var) {
        let before = self.read(total);
        let after = self.binary(kind.op(), before, value);
        self.push(Stmt::Assign(total, after));
    }

    /// Combines `total` with a reduction's term at `point`.
    pub fn accumulate(&mut self, reduce: &Reduce, point: Point, total: Var) {
        self.accumulate_with(reduce, point, None, total);
    }

    /// As [`Writer::accumulate`], for a term that reads an `inner` reduction's result as [`TOTAL`].
    pub fn accumulate_with(
        &mut self,
        reduce: &Reduce,
        point: Point,
        inner: Option<Var>,
        total: Var,
    ) {
        let (kind, term) = (reduce.kind, &reduce.term);
        let (mask, dtype) = (point.lanes.mask, term.dtype());
        let mut term_at = Evaluation::new(term, point, inner);
        let before = self.read(total);
        let after = match term.insts()[term.result()].0 {
            Inst::Binary(BinaryOp::Mul, a, b) if kind == Reduction::Sum && dtype.is_float() => {
                let operands = [term_at.value(self, a), term_at.value(self, b), before];
                self.ternary(Rvalue::MulAdd, operands)
            }
            _ => {
                let term = term_at.value(self, term.result());
                self.binary(kind.op(), before, term)
            }
        };
        let after = mask.map_or(after, |mask| self.ternary(Rvalue::Select, [mask, after, before]));
        self.push(Stmt::Assign(total, after));
    }

    /// Stores a stage's elements at some `points` that take turns in the output: one follows the other,
    /// and the last is followed by the first's next lane. `totals` are as for [`Writer::store`].
    pub fn store_interleaved(&mut self, stage: &Stage, points: &[Point], totals: &[Var]) {
        let value = |n: usize| self.evaluate(&stage.element, &points[n], totals.get(n).copied());
        let values: Vec<Var> = (0..points.len()).map(value).collect();
        let mask = points[0].lanes.mask.map(|mask| self.interleave(&vec![mask; points.len()]));
        let (offset, value) =
            (points[0].in_first_lane(self, stage.offset), self.interleave(&values));
        self.push(Stmt::Store(self.address(stage.output, offset), value, mask));
    }

    /// Stores a stage's element at `point`, along whose lanes the output is consecutive. `total`
    /// is what [`Writer::read`] gave of its reduction's total, if it has one.
    pub fn store(&mut self, stage: &Stage, point: &Point, total: Option<Var>) {
        let guard = point.at(self, stage.guard);
        if guard.is_false() {
            return;
        }
        let value = self.evaluate(&stage.element, point, total);
        let offset = point.in_first_lane(self, stage.offset);
        let store = Stmt::Store(self.address(stage.output, offset), value, point.lanes.mask);
        self.push(if guard.is_true() { store } else { Stmt::If(guard, vec![store], Vec::new()) });
    }
}
