//! Integer expressions, each computed once and outside the loops that it ignores. All of a shader's
//! have one width, which wraps.

use rspirv::spirv::{GlslStd450Op as Glsl, Op};
use rustc_hash::FxHashMap;
use tensmith_ir::arith::View;
use tensmith_ir::{Expr, Sym};

use crate::Result;
use crate::emitter::{Class, Emitter, Id};

/// One of the nested blocks of statements that are open.
#[derive(Default)]
struct Scope {
    symbols: FxHashMap<Sym, Id>,
    /// By the expression, and by whether it is taken as a condition.
    computed: FxHashMap<(Expr, bool), Id>,
    /// If it is a loop's body, the position of the block that leads into the loop.
    before_loop: Option<usize>,
}

pub(crate) struct Indices {
    pub class: Class,
    scopes: Vec<Scope>,
}

fn is_at_least(expr: Expr, least: i64) -> bool {
    expr.bounds().min().is_some_and(|min| min >= least)
}

impl Indices {
    pub fn new(class: Class) -> Self {
        Self { class, scopes: vec![Scope::default()] }
    }

    pub fn open(&mut self, before_loop: Option<usize>) {
        self.scopes.push(Scope { before_loop, ..Scope::default() });
    }

    pub fn close(&mut self) {
        self.scopes.pop();
    }

    pub fn bind(&mut self, symbol: Sym, value: Id) {
        if let Some(scope) = self.scopes.last_mut() {
            // The name may have had another value until now.
            scope.computed.retain(|(expr, _), _| !expr.uses(symbol));
            scope.symbols.insert(symbol, value);
        }
    }

    /// The innermost scope that binds a symbol of `expr`.
    fn home(&self, expr: Expr) -> usize {
        let binds =
            |scope: &Scope| expr.symbols().iter().any(|own| scope.symbols.contains_key(own));
        self.scopes.iter().rposition(binds).unwrap_or(0)
    }

    fn once(
        &mut self,
        emit: &mut Emitter,
        key: (Expr, bool),
        compute: impl FnOnce(&mut Self, &mut Emitter) -> Result<Id>,
    ) -> Result<Id> {
        let home = self.home(key.0);
        let ignored_loop =
            (home + 1..self.scopes.len()).find(|&at| self.scopes[at].before_loop.is_some());
        let end = ignored_loop.unwrap_or(self.scopes.len());
        if let Some(&known) =
            self.scopes[home..end].iter().find_map(|scope| scope.computed.get(&key))
        {
            return Ok(known);
        }
        let block = ignored_loop.and_then(|at| self.scopes[at].before_loop);
        let outer = std::mem::replace(&mut emit.hoisting_to, block);
        let value = compute(self, emit)?;
        emit.hoisting_to = outer;
        self.scopes[end - 1].computed.insert(key, value);
        Ok(value)
    }

    /// Whether `expr` differs from 0.
    pub fn condition(&mut self, emit: &mut Emitter, expr: Expr) -> Result<Id> {
        self.once(emit, (expr, true), |this, emit| {
            let (op, operand) = match expr.view() {
                View::Const(value) => return Ok(emit.constant(Class::Bool, (value != 0).into())),
                View::And(all) => return this.fold(emit, Op::LogicalAnd, all),
                View::Or(all) => return this.fold(emit, Op::LogicalOr, all),
                View::NonNegative(operand) => (Op::SGreaterThanEqual, operand),
                View::IsZero(operand) => (Op::IEqual, operand),
                View::NonZero(operand) => (Op::INotEqual, operand),
                _ => (Op::INotEqual, expr),
            };
            let (operand, zero) = (this.integer(emit, operand)?, emit.constant(this.class, 0));
            Ok(emit.test(op, operand, zero))
        })
    }

    pub fn integer(&mut self, emit: &mut Emitter, expr: Expr) -> Result<Id> {
        let class = self.class;
        self.once(emit, (expr, false), |this, emit| {
            let mut both = |emit: &mut Emitter, a, b| -> Result<_> {
                Ok([this.integer(emit, a)?, this.integer(emit, b)?])
            };
            Ok(match expr.view() {
                View::Const(value) => emit.constant(class, value as u64),
                View::Sym(symbol) => this.scopes[this.home(expr)].symbols[&symbol],
                View::Sum(terms) => this.fold(emit, Op::IAdd, terms)?,
                View::Product(factors) => this.fold(emit, Op::IMul, factors)?,
                View::Div(a, b) => this.floor_quotient(emit, a, b)?,
                View::Mod(a, b) => {
                    let [x, y] = both(emit, a, b)?;
                    if is_power_of_two(b) {
                        let mask = this.integer(emit, b - 1)?;
                        return Ok(emit.op(Op::BitwiseAnd, class, &[x, mask]));
                    }
                    let quotient = this.floor_quotient(emit, a, b)?;
                    emit.rest(class, x, y, quotient)
                }
                View::Min(a, b) => {
                    both(emit, a, b).map(|ids| emit.call(Glsl::SMin, class, &ids))?
                }
                View::Max(a, b) => {
                    both(emit, a, b).map(|ids| emit.call(Glsl::SMax, class, &ids))?
                }
                View::Select(condition, a, b) => {
                    let ([a, b], condition) = (both(emit, a, b)?, this.condition(emit, condition)?);
                    emit.select(class, condition, a, b)
                }
                View::NonNegative(_)
                | View::IsZero(_)
                | View::NonZero(_)
                | View::And(_)
                | View::Or(_) => {
                    let [one, zero] = [1, 0].map(|number| emit.constant(class, number));
                    let holds = this.condition(emit, expr)?;
                    emit.select(class, holds, one, zero)
                }
                _ => return Err(format!("the index `{expr}` cannot be computed")),
            })
        })
    }

    /// Combines operands, those that can be computed further out first and by themselves.
    fn fold(&mut self, emit: &mut Emitter, op: Op, operands: Vec<Expr>) -> Result<Id> {
        let innermost = operands.iter().map(|&operand| self.home(operand)).max();
        let (mut inner, outer): (Vec<Expr>, Vec<Expr>) =
            operands.into_iter().partition(|&operand| Some(self.home(operand)) == innermost);
        inner.extend((!outer.is_empty()).then(|| match op {
            Op::IAdd => outer.into_iter().sum(),
            Op::IMul => outer.into_iter().product(),
            Op::LogicalAnd => Expr::all(outer),
            _ => Expr::any(outer),
        }));
        let mut total = None;
        for operand in inner {
            let (class, value) = match op {
                Op::IAdd | Op::IMul => (self.class, self.integer(emit, operand)?),
                _ => (Class::Bool, self.condition(emit, operand)?),
            };
            total = Some(total.map_or(value, |total| emit.op(op, class, &[total, value])));
        }
        total.ok_or_else(|| "an expression has no operands".to_owned())
    }

    fn floor_quotient(&mut self, emit: &mut Emitter, dividend: Expr, divisor: Expr) -> Result<Id> {
        let (class, a, b) =
            (self.class, self.integer(emit, dividend)?, self.integer(emit, divisor)?);
        let signed = !(is_at_least(dividend, 0) && is_at_least(divisor, 0));
        match divisor.as_const() {
            Some(power) if is_power_of_two(divisor) => {
                let amount = emit.word(power.ilog2());
                return Ok(emit.op(Op::ShiftRightArithmetic, class, &[a, amount]));
            }
            Some(1..) if !signed => return Ok(emit.op(Op::UDiv, class, &[a, b])),
            _ if !signed => return Ok(emit.quotient(class, false, a, b)),
            _ => {}
        }
        // Rounding toward zero gives one too many if the rest and the divisor differ in sign.
        let (quotient, zero) = (emit.quotient(class, true, a, b), emit.constant(class, 0));
        let rest = emit.rest(class, a, b, quotient);
        let signs = [rest, b].map(|value| emit.call(Glsl::SSign, class, &[value]));
        let signs = emit.op(Op::IMul, class, &signs);
        let excess = emit.call(Glsl::SMin, class, &[signs, zero]);
        Ok(emit.op(Op::IAdd, class, &[quotient, excess]))
    }
}

fn is_power_of_two(expr: Expr) -> bool {
    expr.as_const().is_some_and(|number| number > 0 && number.count_ones() == 1)
}
