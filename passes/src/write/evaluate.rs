//! Evaluates a scalar body for a vector of points.
//!
//! A value that is the same in every lane stays a scalar. A load is a scalar, consecutive elements
//! or a gather, by how its offset moves from lane to lane.

use tensmith_ir::fused::{Reduce, Stage, TOTAL};
use tensmith_ir::scalar::{BinaryOp, Body, Inst, InstId};
use tensmith_ir::tir::{Address, Rvalue, Stmt, Var};
use tensmith_ir::{DType, Expr, Reduction, Sym};

use super::point::Point;
use super::writer::Writer;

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

    fn varies(&self, expr: Expr) -> bool {
        expr.uses(self.point.lanes.symbol())
            || self.from_data.iter().any(|&(symbol, _)| expr.uses(symbol))
    }

    fn across(&self, w: &mut Writer<'_>, expr: Expr, dtype: DType) -> Var {
        w.across(expr, dtype, self.point.lanes, &self.from_data)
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
                self.across(w, index, dtype)
            }
            Inst::Load { input: TOTAL, .. } => {
                self.total.unwrap_or_else(|| w.value(Rvalue::Const(0), dtype, 1))
            }
            Inst::Load { input, ref indices, guard } => {
                let (offset, guard) = (self.expr(w, indices[0]), self.expr(w, guard));
                self.load(w, w.address(input, offset), guard, dtype)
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

    fn load(&self, w: &mut Writer<'_>, address: Address, guard: Expr, dtype: DType) -> Var {
        let lanes = self.point.lanes;
        if guard.is_false() {
            return w.value(Rvalue::Const(0), dtype, 1);
        }
        // The part of the guard that differs between lanes is a mask, and the rest picks a pointer.
        let (varying, uniform): (Vec<Expr>, Vec<Expr>) =
            guard.conjuncts().into_iter().partition(|&c| self.varies(c));
        let (varying, uniform) = (Expr::all(varying), Expr::all(uniform));
        if !self.varies(address.offset) && varying.is_true() {
            let address = w.guarded(address, uniform, 1);
            return w.value(Rvalue::Load(address, None), dtype, 1);
        }
        let mask_for = |w: &mut Writer<'_>, guard: Expr| {
            if guard.is_true() {
                return lanes.mask;
            }
            let own = self.across(w, guard, DType::Bool);
            let own = w.splat(own, lanes.count);
            Some(lanes.mask.map_or(own, |mask| w.binary(BinaryOp::And, own, mask)))
        };
        let linear = address.offset.linear_in(lanes.symbol());
        let linear = linear.filter(|&(step, first)| !self.varies(step) && !self.varies(first));
        let (step, first) = linear.unwrap_or((0.into(), 0.into()));
        let consecutive = |w: &mut Writer<'_>, first: Expr| {
            let (address, mask) = (
                w.guarded(Address { offset: first, ..address }, uniform, lanes.count),
                mask_for(w, varying),
            );
            w.value(Rvalue::Load(address, mask), dtype, lanes.count)
        };
        let gather = |w: &mut Writer<'_>| {
            let offsets = self.across(w, address.offset - first, DType::I64);
            let value = Rvalue::Gather(
                Address { offset: first, ..address },
                w.splat(offsets, lanes.count),
                mask_for(w, guard),
            );
            w.value(value, dtype, lanes.count)
        };
        let is_whole = lanes.mask.is_none() && varying.is_true();
        let (count, last) = (lanes.count, lanes.count - 1);
        match step.as_const() {
            Some(1) => consecutive(w, first),
            // A reversal and every other element are loaded whole, and shuffled.
            Some(-1) if is_whole => {
                let forward = consecutive(w, first - last);
                w.value(Rvalue::Shuffle(forward, forward, (0..count).rev().collect()), dtype, count)
            }
            Some(2) if is_whole => {
                // The second load starts one early, so as to end on the last element that is needed.
                let (low, high) = (consecutive(w, first), consecutive(w, first + last));
                let picked = (0..count).map(|n| if 2 * n < count { 2 * n } else { 2 * n + 1 });
                w.value(Rvalue::Shuffle(low, high, picked.collect()), dtype, count)
            }
            // A dim that may broadcast has a step of 1 or 0.
            None if w.facts().range(step).contains(1) => {
                let result = w.fresh(Rvalue::Const(0), dtype, count);
                w.branch(step.equals(1), |w, is_one| {
                    let value = if is_one { consecutive(w, first) } else { gather(w) };
                    w.push(Stmt::Assign(result, value));
                });
                w.read(result)
            }
            _ => gather(w),
        }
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
