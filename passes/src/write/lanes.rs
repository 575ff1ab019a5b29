//! The lanes of a vector: loops in whole vectors and a tail, and index expressions across lanes.

use tensmith_ir::arith::View;
use tensmith_ir::scalar::{BinaryOp, UnaryOp};
use tensmith_ir::symbols::Role;
use tensmith_ir::tir::{Rvalue, Var};
use tensmith_ir::{DType, Expr, Sym};

use super::writer::Writer;

/// How many lanes a vector has, and which of them are in use. The first always is.
#[derive(Clone, Copy, Debug)]
pub struct Lanes {
    /// 1 for a scalar.
    pub count: usize,
    /// The lanes in use, unless all are.
    pub mask: Option<Var>,
}

impl Default for Lanes {
    fn default() -> Self {
        Self::SCALAR
    }
}

impl Lanes {
    /// One lane.
    pub const SCALAR: Self = Self { count: 1, mask: None };

    /// The symbol for the number of a lane.
    pub fn symbol(self) -> Sym {
        Role::Lane.size(self.count)
    }

    /// The number of a lane.
    pub fn index(self) -> Expr {
        if self.count == 1 { 0.into() } else { self.symbol().into() }
    }
}

/// How [`Writer::vector_loop`] covers an axis.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// The length of the axis.
    pub extent: Expr,
    /// The lanes of a vector.
    pub width: i64,
    /// The vectors in a step.
    pub vectors: i64,
    /// The elements after the last whole vector.
    pub left: Expr,
}

impl Writer<'_> {
    /// All of `count` lanes.
    pub fn lanes(&mut self, count: i64) -> Lanes {
        let lanes = Lanes { count: count as usize, mask: None };
        if self.facts().range(lanes.index()).max() != Some(count - 1) {
            self.bound(lanes.symbol(), count.into());
        }
        lanes
    }

    /// An axis of `extent` elements in vectors of `width`, so many `vectors` at a step. What is known here
    /// decides the lanes of its tail, whatever inner branches may learn.
    pub fn span(&self, extent: Expr, width: i64, vectors: i64) -> Span {
        Span { extent, width, vectors, left: self.simplify(extent % width) }
    }

    /// Writes one vector for the `left` elements, fewer than `width`, that end a loop. A known
    /// number gets as many lanes, and another a mask.
    pub fn tail(&mut self, left: Expr, width: i64, write: &mut dyn FnMut(&mut Self, Lanes)) {
        self.branch(left.greater(0), |w, any| match left.as_const() {
            _ if !any => {}
            Some(count) => {
                let lanes = w.lanes(count);
                write(w, lanes);
            }
            None => {
                let lanes = w.lanes(width);
                let mask = w.across(lanes.index().less(left), DType::Bool, lanes, &[]);
                write(w, Lanes { mask: Some(mask), ..lanes });
            }
        });
    }

    /// Covers `start..end` with steps of several vectors, then single vectors, then a tail.
    /// `write` gets each vector's index. `start` is a multiple of the step, and `end` is too
    /// unless it is `extent`.
    pub fn vector_loop(
        &mut self,
        (start, end): (Expr, Expr),
        Span { extent, width, vectors, left }: Span,
        write: &mut dyn FnMut(&mut Self, &[Expr], Lanes),
    ) {
        let step = width * vectors;
        self.repeat(start / step, end / step, |w, n| {
            w.whole_vectors(n * step, (width, vectors), write)
        });
        if self.simplify(extent % step).is(0) {
            return;
        }
        let done = extent / step * step;
        self.branch(end.equals(extent), |w, is_last| {
            if !is_last {
                return;
            }
            match w.simplify(extent % step / width).as_const() {
                Some(0) => {}
                Some(count) => w.isolated(|w| w.whole_vectors(done, (width, count), write)),
                None => w.repeat(done / width, extent / width, |w, n| {
                    w.whole_vectors(n * width, (width, 1), write)
                }),
            }
            w.tail(left, width, &mut |w, lanes| {
                write(w, &[extent / width * width + lanes.index()], lanes)
            });
        });
    }

    /// Writes `count` vectors of `width` side by side, from the index `first` on.
    fn whole_vectors(
        &mut self,
        first: Expr,
        (width, count): (i64, i64),
        write: &mut dyn FnMut(&mut Self, &[Expr], Lanes),
    ) {
        let lanes = self.lanes(width);
        let indices: Vec<Expr> = (0..count).map(|n| first + n * width + lanes.index()).collect();
        write(self, &indices, lanes);
    }

    /// An instruction of two operands, either of which may be a scalar beside a vector.
    pub fn binary(&mut self, op: BinaryOp, a: Var, b: Var) -> Var {
        let lanes = self.ty(a).lanes.max(self.ty(b).lanes);
        let dtype = if op.is_comparison() { DType::Bool } else { self.ty(a).dtype };
        let value = Rvalue::Binary(op, self.splat(a, lanes), self.splat(b, lanes));
        self.value(value, dtype, lanes)
    }

    /// An instruction of three operands, whose result has the dtype of the last.
    pub fn ternary(&mut self, make: fn(Var, Var, Var) -> Rvalue, operands: [Var; 3]) -> Var {
        let lanes = operands.iter().map(|&var| self.ty(var).lanes).max().unwrap_or(1);
        let [a, b, c] = operands.map(|var| self.splat(var, lanes));
        self.value(make(a, b, c), self.ty(c).dtype, lanes)
    }

    pub(super) fn not(&mut self, a: Var) -> Var {
        self.value(Rvalue::Unary(UnaryOp::Not, a), DType::Bool, self.ty(a).lanes)
    }

    /// `expr` in each lane, as an `i64` or a `bool`. `from_data` holds the symbols, other than the
    /// lane's number, that differ between lanes. The result is a scalar if it uses none of them.
    pub(super) fn across(
        &mut self,
        expr: Expr,
        dtype: DType,
        lanes: Lanes,
        from_data: &[(Sym, Var)],
    ) -> Var {
        let uses_data = from_data.iter().any(|&(symbol, _)| expr.uses(symbol));
        if !uses_data && !expr.uses(lanes.symbol()) {
            return self.value(Rvalue::Index(expr), dtype, 1);
        }
        let mut int = |w: &mut Self, e: Expr| w.across(e, DType::I64, lanes, from_data);
        let fold = |w: &mut Self, op: BinaryOp, dtype: DType, all: Vec<Expr>| {
            let vars: Vec<Var> =
                all.into_iter().map(|e| w.across(e, dtype, lanes, from_data)).collect();
            vars[1..].iter().fold(vars[0], |total, &var| w.binary(op, total, var))
        };
        let zero = Expr::from(0);
        let varies = |e: &Expr| e.uses(lanes.symbol()) || from_data.iter().any(|&(s, _)| e.uses(s));
        let result = match expr.view() {
            View::Sum(terms) => {
                // What is the same in all lanes is added up once, as a scalar.
                let (mut varying, uniform): (Vec<Expr>, Vec<Expr>) =
                    terms.into_iter().partition(varies);
                varying.extend(Some(uniform.iter().sum::<Expr>()).filter(|sum| !sum.is(0)));
                fold(self, BinaryOp::Add, DType::I64, varying)
            }
            View::Product(factors) => fold(self, BinaryOp::Mul, DType::I64, factors),
            View::Min(a, b) => fold(self, BinaryOp::Min, DType::I64, vec![a, b]),
            View::Max(a, b) => fold(self, BinaryOp::Max, DType::I64, vec![a, b]),
            View::And(all) => fold(self, BinaryOp::And, DType::Bool, all),
            View::Or(all) => fold(self, BinaryOp::Or, DType::Bool, all),
            View::IsZero(a) => fold(self, BinaryOp::Eq, DType::I64, vec![a, zero]),
            View::NonZero(a) => fold(self, BinaryOp::Ne, DType::I64, vec![a, zero]),
            View::NonNegative(a) => match a.linear_in(lanes.symbol()).filter(|_| !uses_data) {
                Some((step, rest)) if step.is(1) => self.lane_test(BinaryOp::Le, -rest, lanes),
                Some((step, rest)) if step.is(-1) => {
                    let past = self.lane_test(BinaryOp::Le, rest + 1, lanes);
                    self.not(past)
                }
                _ => fold(self, BinaryOp::Le, DType::I64, vec![zero, a]),
            },
            View::Select(condition, a, b) => {
                let condition = self.across(condition, DType::Bool, lanes, from_data);
                let operands = [condition, int(self, a), int(self, b)];
                self.ternary(Rvalue::Select, operands)
            }
            View::Div(a, b) => self.floor_division(a, b, &mut int),
            View::Mod(a, b) => {
                // A signed number from data may overflow a lane. A scalar's remainder is exact.
                let may_overflow = |term: &Expr| {
                    !varies(term) && term.symbols().iter().any(|symbol| !symbol.is_size())
                };
                let wide: Expr = match a.view() {
                    View::Sum(terms) if !varies(&b) => terms.into_iter().filter(may_overflow).sum(),
                    _ => zero,
                };
                let a = if wide.is(0) { a } else { a - wide + wide % b };
                let (quotient, a, b) =
                    (self.floor_division(a, b, &mut int), int(self, a), int(self, b));
                let whole = self.binary(BinaryOp::Mul, quotient, b);
                self.binary(BinaryOp::Sub, a, whole)
            }
            _ => match from_data.iter().find(|&&(symbol, _)| expr.as_sym() == Some(symbol)) {
                Some(&(_, var)) => var,
                None => self.value(Rvalue::Iota, DType::I64, lanes.count),
            },
        };
        match self.ty(result) {
            ty if ty.dtype == dtype => result,
            ty => self.value(Rvalue::Cast(result), dtype, ty.lanes),
        }
    }

    /// `limit op lane`, in 32 bits: masks are then as wide as the `f32`s that they select.
    fn lane_test(&mut self, op: BinaryOp, limit: Expr, lanes: Lanes) -> Var {
        let limit = self.simplify(limit.clamped(0, lanes.count));
        let limit = self.value(Rvalue::Index(limit), DType::I32, 1);
        let lane = self.value(Rvalue::Iota, DType::I32, lanes.count);
        self.binary(op, limit, lane)
    }

    fn floor_division(
        &mut self,
        a: Expr,
        b: Expr,
        int: &mut dyn FnMut(&mut Self, Expr) -> Var,
    ) -> Var {
        let (x, y, zero) = (int(self, a), int(self, b), int(self, 0.into()));
        if let Some(divisor) =
            b.as_const().filter(|&divisor| divisor > 0 && divisor.count_ones() == 1)
        {
            let shift = int(self, i64::from(divisor.trailing_zeros()).into());
            return self.binary(BinaryOp::Shr, x, shift);
        }
        // The instruction rounds toward zero, which is one too many if the signs differ.
        let quotient = self.binary(BinaryOp::Div, x, y);
        if self.facts().holds(a.greater_eq(0).and(b.greater_eq(0))) {
            return quotient;
        }
        let remainder = self.binary(BinaryOp::Rem, x, y);
        let is_inexact = self.binary(BinaryOp::Ne, remainder, zero);
        let signs = self.binary(BinaryOp::Xor, remainder, y);
        let signs_differ = self.binary(BinaryOp::Lt, signs, zero);
        let rounded_up = self.binary(BinaryOp::And, is_inexact, signs_differ);
        let excess = self.value(Rvalue::Cast(rounded_up), DType::I64, self.ty(rounded_up).lanes);
        self.binary(BinaryOp::Sub, quotient, excess)
    }
}
