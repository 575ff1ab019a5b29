//! Integer expressions and addresses, each computed once and outside the loops that it ignores.
//!
//! Arithmetic is on 64 bits, which hold whatever is made of sizes: they measure memory that exists.
//! A signed number from the data can be anything, so comparisons and divisions that could see it
//! overflow are made on 128 bits.

use std::num::NonZero;

use inkwell::IntPredicate as Int;
use inkwell::values::InstructionOpcode as Op;
use tensmith_ir::arith::View;
use tensmith_ir::tir::Address;
use tensmith_ir::{DType, Expr};

use crate::Result;
use crate::emitter::{Type, Value};
use crate::kernel::Kernel;
use crate::scopes::{Form, Name};

/// LLVM divides on 128 bits by calling its runtime library, and on more with a loop of its own.
const INLINE_DIVISION_BITS: NonZero<u32> = NonZero::new(129).unwrap();

fn is_at_least(expr: Expr, least: i64) -> bool {
    expr.bounds().min().is_some_and(|min| min >= least)
}

fn terms_of(expr: Expr) -> Vec<Expr> {
    match expr.view() {
        View::Sum(terms) => terms,
        _ => vec![expr],
    }
}

impl<'c> Kernel<'_, 'c> {
    /// The low 64 bits of `expr`.
    pub(crate) fn index(&mut self, expr: Expr) -> Result<Value<'c>> {
        self.integer(expr, Form::Narrow)
    }

    /// Whether `expr` differs from 0.
    pub(crate) fn condition(&mut self, expr: Expr) -> Result<Value<'c>> {
        let emit = self.emit;
        self.once(Form::Condition, expr, self.scopes.home(expr)?, |this| {
            let (predicate, operand) = match expr.view() {
                View::And(operands) => return this.fold(Op::And, &operands, Form::Condition),
                View::Or(operands) => return this.fold(Op::Or, &operands, Form::Condition),
                View::NonNegative(operand) => (Int::SGE, operand),
                View::IsZero(operand) => (Int::EQ, operand),
                View::NonZero(operand) => (Int::NE, operand),
                _ => (Int::NE, expr),
            };
            // With the invariant terms on the other side, a loop is left with one comparison.
            let form = this.exact_form(&[operand]);
            let (outer, inner) = this.partition(terms_of(operand))?;
            let (outer, inner): (Expr, Expr) = (outer.into_iter().sum(), inner.into_iter().sum());
            let (left, right) = (this.integer(inner, form)?, this.integer(outer, form)?);
            let right = this.at(this.scopes.home(outer)?, |_| {
                Ok(emit.op(Op::Sub, right.get_type().const_zero(), right))
            })?;
            Ok(emit.compare(predicate, left, right))
        })
    }

    /// The address of an element, as a chain of steps: one for each loop, and last the constant.
    pub(crate) fn address(&mut self, address: Address) -> Result<Value<'c>> {
        let Address { buffer, offset } = address;
        let base = self.scopes.get(Name::Buffer(buffer))?;
        if offset.is(0) {
            return Ok(base.value);
        }
        let (emit, dtype) = (self.emit, self.code.buffers[buffer.0].dtype);
        let mut terms = terms_of(offset);
        if let Some(constant) = terms.pop_if(|term| term.as_const().is_some()) {
            // It is free in the instruction that uses it, where hoisting would cost a register.
            let start = self.address(Address { buffer, offset: terms.into_iter().sum() })?;
            return Ok(emit.advance(start, dtype, self.index(constant)?));
        }
        let home = self.home_of(address)?;
        self.once(Form::Address(buffer), offset, home, |this| {
            let (mut outer, mut inner) = this.partition(terms)?;
            if this.scopes.home_below(base.depth) == home {
                inner.append(&mut outer);
            }
            let start = this.address(Address { buffer, offset: outer.into_iter().sum() })?;
            Ok(emit.advance(start, dtype, this.index(inner.into_iter().sum())?))
        })
    }

    /// The scope in which everything that `address` needs is known.
    pub(crate) fn home_of(&self, address: Address) -> Result<usize> {
        let base = self.scopes.get(Name::Buffer(address.buffer))?;
        Ok(self.scopes.home(address.offset)?.max(self.scopes.home_below(base.depth)))
    }

    /// Runs `compute` with its instructions going into the scope `home`.
    pub(crate) fn at(
        &mut self,
        home: usize,
        compute: impl FnOnce(&mut Self) -> Result<Value<'c>>,
    ) -> Result<Value<'c>> {
        let Some(block) = self.scopes.end_of(home) else { return compute(self) };
        let here = self.emit.block();
        self.emit.resume(block);
        let value = compute(self);
        self.emit.resume(here);
        value
    }

    fn once(
        &mut self,
        form: Form,
        expr: Expr,
        home: usize,
        compute: impl FnOnce(&mut Self) -> Result<Value<'c>>,
    ) -> Result<Value<'c>> {
        if let Some(value) = self.scopes.recall(home, form, expr) {
            return Ok(value);
        }
        let value = self.at(home, compute)?;
        self.scopes.remember(home, form, expr, value);
        Ok(value)
    }

    /// Parts operands into those that can be computed further out than the innermost, and the rest.
    fn partition(&self, operands: Vec<Expr>) -> Result<(Vec<Expr>, Vec<Expr>)> {
        let home = |&operand: &Expr| self.scopes.home(operand);
        let homes = operands.iter().map(home).collect::<Result<Vec<_>>>()?;
        let innermost = homes.iter().max();
        let mut homes = homes.iter();
        Ok(operands.into_iter().partition(|_| homes.next() < innermost))
    }

    /// The form that holds all of `operands` exactly.
    fn exact_form(&self, operands: &[Expr]) -> Form {
        let fits = |expr: Expr| expr.bounds().min().and(expr.bounds().max()).is_some();
        let may_overflow = |&expr: &Expr| !fits(expr) && self.scopes.is_unbounded(expr);
        if operands.iter().any(may_overflow) { Form::Wide } else { Form::Narrow }
    }

    fn integer_type(&self, form: Form) -> Type<'c> {
        let context = self.emit.context;
        if form == Form::Wide { context.i128_type() } else { context.i64_type() }.into()
    }

    /// Extends or truncates a signed integer.
    fn resize(&self, value: Value<'c>, to: Type<'c>) -> Value<'c> {
        let [from_bits, to_bits] =
            [value.get_type(), to].map(|t| t.into_int_type().get_bit_width());
        self.emit.convert(if from_bits < to_bits { Op::SExt } else { Op::Trunc }, value, to)
    }

    fn fold(&mut self, opcode: Op, operands: &[Expr], form: Form) -> Result<Value<'c>> {
        let (outer, mut inner) = self.partition(operands.to_vec())?;
        if !outer.is_empty() {
            let invariant = match opcode {
                Op::Add => outer.into_iter().sum(),
                Op::Mul => outer.into_iter().product(),
                Op::And => Expr::all(outer),
                _ => Expr::any(outer),
            };
            inner.insert(0, invariant);
        }
        let mut total = None;
        for operand in inner {
            let value = match form {
                Form::Condition => self.condition(operand)?,
                _ => self.integer(operand, form)?,
            };
            total = Some(total.map_or(value, |total| self.emit.op(opcode, total, value)));
        }
        total.ok_or_else(|| "an expression has no operands".to_owned())
    }

    fn integer(&mut self, expr: Expr, form: Form) -> Result<Value<'c>> {
        let (emit, ty) = (self.emit, self.integer_type(form));
        self.once(form, expr, self.scopes.home(expr)?, |this| {
            let value = match expr.view() {
                View::Const(value) => emit.int(DType::I64, value),
                View::Sym(symbol) => this.scopes.get(Name::Symbol(symbol))?.value,
                View::Sum(terms) => this.fold(Op::Add, &terms, form)?,
                View::Product(factors) => this.fold(Op::Mul, &factors, form)?,
                View::Div(a, b) => this.floor_divide(a, b, form)?[0],
                View::Mod(a, b) => this.floor_divide(a, b, Form::Narrow)?[1],
                View::Min(a, b) => emit.intrinsic("llvm.smin", &this.exactly(a, b)?),
                View::Max(a, b) => emit.intrinsic("llvm.smax", &this.exactly(a, b)?),
                View::Select(condition, a, b) => {
                    let condition = this.condition(condition)?;
                    emit.select(condition, this.integer(a, form)?, this.integer(b, form)?)
                }
                View::NonNegative(_)
                | View::IsZero(_)
                | View::NonZero(_)
                | View::And(_)
                | View::Or(_) => emit.convert(Op::ZExt, this.condition(expr)?, ty),
                _ => return Err(format!("the index `{expr}` cannot be computed")),
            };
            Ok(this.resize(value, ty))
        })
    }

    fn exactly(&mut self, a: Expr, b: Expr) -> Result<[Value<'c>; 2]> {
        let form = self.exact_form(&[a, b]);
        Ok([self.integer(a, form)?, self.integer(b, form)?])
    }

    /// The quotient rounded down, and its remainder. LLVM drops the one that is not used.
    fn floor_divide(
        &mut self,
        dividend: Expr,
        divisor: Expr,
        form: Form,
    ) -> Result<[Value<'c>; 2]> {
        let emit = self.emit;
        let [mut a, mut b] = self.exactly(dividend, divisor)?;
        let literal = |like: Value<'c>, n: u64| like.get_type().into_int_type().const_int(n, false);
        let power_of_two = divisor.as_const().filter(|&n| n > 0 && n.count_ones() == 1);
        if let Some(power) = power_of_two {
            let quotient = emit.op(Op::AShr, a, literal(a, power.ilog2().into()).into());
            return Ok([quotient, emit.op(Op::And, a, literal(a, power as u64 - 1).into())]);
        }
        // Of operands that fit, only the least `i64` over -1 has a quotient that does not.
        let may_overflow = form == Form::Wide && divisor.bounds().contains(-1);
        if may_overflow || a.get_type() == self.integer_type(Form::Wide) {
            let wider = emit.context.custom_width_int_type(INLINE_DIVISION_BITS)?.into();
            [a, b] = [a, b].map(|value| self.resize(value, wider));
        }
        // Even a divisor proved positive is tested, since this may be ahead of the branch that
        // makes it so.
        let signed = !(is_at_least(dividend, 0) && is_at_least(divisor, 0));
        // LLVM would try to derive an unsigned quotient again inside loops. By a variable it may not,
        // and then leaves their addresses unreduced, which can make a tile spill.
        let is_opaque = signed || divisor.as_const().is_none();
        let [mut quotient, mut remainder] = emit.divide(is_opaque, a, b, literal(a, 1).into());
        if signed {
            let signs_differ = emit.compare_zero(Int::SLT, emit.op(Op::Xor, remainder, b));
            let rounded_up = emit.op(Op::And, emit.compare_zero(Int::NE, remainder), signs_differ);
            quotient = emit.op(Op::Add, quotient, emit.convert(Op::SExt, rounded_up, a.get_type()));
            remainder = emit.select(rounded_up, emit.op(Op::Add, remainder, b), remainder);
        }
        if !is_at_least(divisor, 1) {
            remainder = emit.select(emit.compare_zero(Int::EQ, b), a, remainder);
        }
        Ok([quotient, remainder])
    }
}
