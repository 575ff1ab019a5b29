//! Evaluates a scalar body for a vector of points.
//!
//! A value that is the same in every lane stays a scalar. A load is a scalar, a run of consecutive
//! elements or a gather, by how its offset moves from lane to lane.

use tensmith_ir::scalar::{BinaryOp, Body, Inst, InstId};
use tensmith_ir::tir::{Address, Rvalue, Stmt, Var};
use tensmith_ir::{DType, Expr, Reduction, Sym};

use super::lanes::Lanes;
use super::writer::Writer;
use crate::fusion::stage::{ACCUMULATOR, Stage};
use crate::structured::axes::lookup;

/// The value of each axis, in terms of the loops and the lane's number.
#[derive(Clone)]
pub(super) struct Point {
    pub axes: Vec<(Sym, Expr)>,
    pub lanes: Lanes,
}

impl Point {
    pub fn scalar(axes: Vec<(Sym, Expr)>) -> Self {
        Self { axes, lanes: Lanes::SCALAR }
    }

    /// This point with one more axis.
    pub fn with(&self, axis: Sym, value: impl Into<Expr>) -> Self {
        Self { axes: [&self.axes[..], &[(axis, value.into())]].concat(), lanes: self.lanes }
    }

    /// This point with an axis that runs across `lanes`.
    pub fn along(&self, axis: Sym, value: Expr, lanes: Lanes) -> Self {
        Self { lanes, ..self.with(axis, value) }
    }

    /// `expr` at this point. If it moves evenly from lane to lane, that stays plain to see.
    pub fn at(&self, w: &Writer, expr: Expr) -> Expr {
        let (expr, lane) = (expr.substitute(&lookup(&self.axes)), self.lanes.symbol());
        let split = |expr: Expr| {
            expr.linear_in(lane).map(|(step, first)| w.simplify(step) * lane + w.simplify(first))
        };
        split(expr).unwrap_or_else(|| w.simplify(expr))
    }
}

/// One body at one point. Only the instructions that a result needs are written.
pub(super) struct Evaluation<'a> {
    body: &'a Body,
    point: Point,
    accumulator: Option<Var>,
    results: Vec<Option<Var>>,
    from_data: Vec<(Sym, Var)>,
}

impl<'a> Evaluation<'a> {
    pub fn new(body: &'a Body, point: Point, accumulator: Option<Var>) -> Self {
        Self {
            body,
            point,
            accumulator,
            results: vec![None; body.insts().len()],
            from_data: Vec::new(),
        }
    }

    /// An instruction's result, in every lane.
    pub fn vector(&mut self, w: &mut Writer, id: InstId) -> Var {
        let var = self.value(w, id);
        w.splat(var, self.point.lanes.count)
    }

    fn expr(&mut self, w: &mut Writer, expr: Expr) -> Expr {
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

    fn across(&self, w: &mut Writer, expr: Expr, dtype: DType) -> Var {
        w.across(expr, dtype, self.point.lanes, &self.from_data)
    }

    /// An instruction's result: a scalar if all lanes agree.
    pub fn value(&mut self, w: &mut Writer, id: InstId) -> Var {
        if let Some(var) = self.results[id] {
            return var;
        }
        let (ref inst, dtype) = self.body.insts()[id];
        let mut unary = |w: &mut Writer, a: InstId, make: &dyn Fn(Var) -> Rvalue| {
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
            Inst::Load { input: ACCUMULATOR, .. } => {
                self.accumulator.unwrap_or_else(|| w.value(Rvalue::Const(0), dtype, 1))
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

    fn decided(&mut self, w: &mut Writer, condition: InstId) -> Option<bool> {
        match self.body.insts()[condition].0 {
            Inst::Index(condition) => self.expr(w, condition).as_const().map(|holds| holds != 0),
            _ => None,
        }
    }

    fn bind(&mut self, w: &mut Writer, value: InstId, symbol: Sym, extent: Option<Expr>) -> Var {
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

    fn load(&self, w: &mut Writer, address: Address, guard: Expr, dtype: DType) -> Var {
        let lanes = self.point.lanes;
        if guard.is_false() {
            return w.value(Rvalue::Const(0), dtype, 1);
        }
        let (varying, uniform): (Vec<Expr>, Vec<Expr>) =
            guard.conjuncts().into_iter().partition(|&c| self.varies(c));
        let (varying, uniform) = (Expr::all(varying), Expr::all(uniform));
        if !self.varies(address.offset) && varying.is_true() {
            let address = w.guarded(address, uniform, 1);
            return w.value(Rvalue::Load(address, None), dtype, 1);
        }
        let mask_for = |w: &mut Writer, guard: Expr| {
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
        let run = |w: &mut Writer, first: Expr| {
            let (address, mask) = (
                w.guarded(Address { offset: first, ..address }, uniform, lanes.count),
                mask_for(w, varying),
            );
            w.value(Rvalue::Load(address, mask), dtype, lanes.count)
        };
        let gather = |w: &mut Writer| {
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
            Some(1) => run(w, first),
            Some(-1) if is_whole => {
                let forward = run(w, first - last);
                w.value(Rvalue::Shuffle(forward, forward, (0..count).rev().collect()), dtype, count)
            }
            Some(2) if is_whole => {
                let (low, high) = (run(w, first), run(w, first + last));
                let picked = (0..count).map(|n| if 2 * n < count { 2 * n } else { 2 * n + 1 });
                w.value(Rvalue::Shuffle(low, high, picked.collect()), dtype, count)
            }
            // A dim that may broadcast has a step of 1 or 0.
            None if w.facts().range(step).contains(1) => {
                let result = w.fresh(Rvalue::Const(0), dtype, count);
                w.branch(step.equals(1), |w, is_run| {
                    let value = if is_run { run(w, first) } else { gather(w) };
                    w.push(Stmt::Assign(result, value));
                });
                w.read(result)
            }
            _ => gather(w),
        }
    }
}

impl Writer {
    /// Combines a reduction's term at `point` with `total`, a variable that is assigned to.
    pub fn accumulate(&mut self, kind: Reduction, term: &Body, point: Point, total: Var) {
        let (mask, dtype) = (point.lanes.mask, term.dtype());
        let mut term_at = Evaluation::new(term, point, None);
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

    /// Stores a stage's element at `point`, along whose lanes the output is consecutive.
    pub fn store(&mut self, stage: &Stage, point: &Point, accumulator: Option<Var>) {
        let guard = point.at(self, stage.guard);
        if guard.is_false() {
            return;
        }
        let value = Evaluation::new(&stage.value, point.clone(), accumulator)
            .vector(self, stage.value.result());
        let offset = point.at(self, stage.offset).replace(point.lanes.symbol(), 0);
        let store =
            Stmt::Store(self.address(stage.output.index(), offset), value, point.lanes.mask);
        self.push(if guard.is_true() { store } else { Stmt::If(guard, vec![store], Vec::new()) });
    }
}
