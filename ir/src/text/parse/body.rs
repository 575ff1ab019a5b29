//! Computations and their scalar bodies.

use std::num::NonZeroU16;

use rustc_hash::FxHashMap;
use tensmith_arith::{Expr, Facts};
use tensmith_runtime::DType;

use super::Parser;
use super::cursor::Cursor;
use super::group::GroupTensors;
use crate::fused::TOTAL;
use crate::scalar::{Access, BinaryOp, Body, Fault, Inst, UnaryOp, compute_type};
use crate::symbols::Role;
use crate::text::literal;
use crate::text::print_body::INFIX;
use crate::{
    Builder, Compute, Contraction, Error, MAX_RANK, PackedCodes, Packing, Reduction, Result,
    Scalar, Scope, Sym, TensorType, Value, symbols,
};

impl Parser<'_> {
    pub(super) fn compute(&mut self, b: &mut Builder, line: usize) -> Result<Value> {
        let (dtype, dims) = (self.dtype()?, self.exprs("[", "]")?);
        let reduction = match self.cursor.is_at("{") {
            true => None,
            false => Some((
                self.cursor.choice("`{` or a reduction", Reduction::from_word)?,
                self.exprs("[", "]")?,
            )),
        };
        let contraction = self.cursor.eat("columns").then(|| self.contraction()).transpose()?;
        let extents = reduction.as_ref().map_or(&[][..], |(_, extents)| extents);
        if dims.len().max(extents.len()) > MAX_RANK {
            return Err(Error::limit(format!("a computation has more than {MAX_RANK} axes")));
        }
        let parallel = dims.iter().enumerate().map(|(n, &dim)| (symbols::axis(n), dim));
        let reduced = extents.iter().enumerate().map(|(n, &e)| (symbols::reduced_axis(n), e));
        let body = self.scoped(|this| {
            let mut facts = b.facts().clone();
            for (axis, extent) in parallel.chain(reduced) {
                this.symbols.insert(Sym::size(axis.name()), axis.into());
                facts.bind(axis, extent);
            }
            this.body(Tensors::Values(b, &facts), Some(dtype), None)
        })?;
        let (body, inputs) = body.renumber_inputs();
        let inputs: Vec<Value> = inputs.into_iter().map(|index| Value(index as u32)).collect();
        self.source(b, line)?;
        for &extent in dims.iter().chain(extents).filter(|_| !self.is_trusted) {
            b.require(extent.greater_eq(0), "a size is negative: {}", &[extent])?;
        }
        b.structured(Compute::new(dims, reduction, body).with_contraction(contraction), &inputs)
    }

    /// A formula in braces, which must give `dtype` if that is known. `total` is the dtype of the
    /// reduction whose result it may use.
    pub(super) fn body(
        &mut self,
        tensors: Tensors<'_>,
        dtype: Option<DType>,
        total: Option<DType>,
    ) -> Result<Body> {
        let scope = Scope::default();
        let total = total.map(|dtype| {
            let access = Access { input: TOTAL, indices: &[], guard: true.into(), dtype };
            ("total", Term::Typed(scope.read(access)))
        });
        let lets = total.into_iter().collect();
        let result =
            self.scoped(|parser| BodyParser { parser, tensors, scope: &scope, lets }.block(dtype))?;
        scope.finish(result)
    }

    /// Passes leave conditions such as `select(a, 1, b)`, which trusted text keeps as they are.
    fn condition(&mut self) -> Result<Expr> {
        self.expr().map(|expr| if self.is_trusted { expr } else { expr.differs(0) })
    }

    /// Such as `[i0, i1 - 1 | i1 > 0]`: the indices and the guard.
    pub(super) fn element_at(&mut self) -> Result<(Vec<Expr>, Expr)> {
        self.cursor.expect("[")?;
        let mut indices = Vec::new();
        while !self.cursor.is_at("]") && !self.cursor.is_at("|") {
            if !indices.is_empty() {
                self.cursor.expect(",")?;
            }
            indices.push(self.expr()?);
        }
        let guard = if self.cursor.eat("|") { self.condition()? } else { true.into() };
        self.cursor.expect("]").map(|()| (indices, guard))
    }

    /// What follows `columns`, as in `columns i1 panels 16 by 4`.
    fn contraction(&mut self) -> Result<Contraction> {
        let axis = |word: &str| word.strip_prefix('i')?.parse().ok();
        Ok(Contraction { column: self.cursor.choice("an axis", axis)?, packing: self.packing()? })
    }

    pub(super) fn packing(&mut self) -> Result<Option<Packing>> {
        if !self.cursor.eat("panels") {
            return Ok(None);
        }
        let count = |word: &str| word.parse::<NonZeroU16>().ok().map(|count| count.get().into());
        let width = self.cursor.choice("the columns in a panel", count)?;
        let terms = self.cursor.eat("by").then(|| self.cursor.choice("the terms in a lane", count));
        let terms_per_lane = terms.transpose()?.unwrap_or(1);
        let bits = |word: &str| count(word).filter(|bits| (2..=8).contains(bits));
        let bits = self.cursor.eat("bits").then(|| self.cursor.choice("the bits of a code", bits));
        let codes = bits
            .transpose()?
            .map(|bits| PackedCodes { bits, is_signed: self.cursor.eat("signed") });
        Ok(Some(Packing { width, terms_per_lane, codes, is_in_place: self.cursor.eat("in_place") }))
    }

    /// A symbol as the text spells it.
    pub(super) fn symbol_name(&mut self) -> Result<Sym> {
        let is_signed = self.cursor.eat("$");
        let name = self.cursor.name()?;
        Ok(if is_signed { Sym::int(&name) } else { Sym::size(&name) })
    }

    /// The name of a symbol that is about to be bound.
    pub(super) fn new_symbol(&mut self) -> Result<Sym> {
        let (at, symbol) = (self.cursor.here(), self.symbol_name()?);
        match is_axis_name(symbol) || self.symbols.contains_key(&symbol) {
            true => Err(at.invalid(format!("the name `{symbol}` is taken"))),
            false => Ok(symbol),
        }
    }
}

/// Whether the axes of a computation would hide a symbol of this name.
pub(super) fn is_axis_name(symbol: Sym) -> bool {
    [Role::Axis, Role::ReducedAxis].iter().any(|role| role.spells(symbol.name()))
}

/// A number, or a literal that has yet to take the dtype of what stands beside it.
#[derive(Clone, Copy)]
enum Term<'s, 't> {
    Typed(Scalar<'s>),
    Literal(&'t str, Cursor<'t>),
}

/// What a body may load from.
#[derive(Clone, Copy)]
pub(super) enum Tensors<'a> {
    /// The function's values, with what is known of the indices.
    Values(&'a Builder, &'a Facts),
    /// A fused group's tensors, each at one offset.
    Group(&'a GroupTensors),
}

struct BodyParser<'p, 's, 't> {
    parser: &'p mut Parser<'t>,
    tensors: Tensors<'p>,
    scope: &'s Scope<'s>,
    lets: FxHashMap<&'t str, Term<'s, 't>>,
}

impl<'s, 't> BodyParser<'_, 's, 't> {
    fn block(&mut self, dtype: Option<DType>) -> Result<Scalar<'s>> {
        self.parser.cursor.expect("{")?;
        loop {
            if self.parser.cursor.eat("let") {
                let (name, ()) = (self.parser.cursor.word(), self.parser.cursor.expect("=")?);
                let term = self.term(0)?;
                self.lets.insert(name, term);
            } else if self.parser.cursor.eat("bind") {
                self.bind()?;
            } else {
                break;
            }
        }
        let at = self.parser.cursor.here();
        let result = match (self.term(0)?, dtype) {
            (term, Some(dtype)) => self.typed(term, dtype)?,
            (term, None) => self.alike([term])?[0],
        };
        if let Some(dtype) = dtype.filter(|&dtype| dtype != result.dtype()) {
            return Err(at.invalid(format!("the body gives {}, not {dtype}", result.dtype())));
        }
        self.parser.cursor.expect("}").map(|()| result)
    }

    fn bind(&mut self) -> Result<()> {
        let at = self.parser.cursor.here();
        let symbol = self.parser.new_symbol()?;
        let extent = symbol
            .is_size()
            .then(|| self.parser.cursor.expect("<").and_then(|()| self.parser.expr()));
        let (extent, ()) = (extent.transpose()?, self.parser.cursor.expect("=")?);
        let value = self.term(0).and_then(|term| self.typed(term, DType::I64))?;
        if value.dtype().is_float() {
            return Err(at.invalid(format!("an index must be an integer, not {}", value.dtype())));
        }
        let index = match extent {
            Some(extent) => self.scope.checked_index(value, extent),
            None => self.scope.unchecked_index(value),
        };
        self.parser.symbols.insert(symbol, index);
        Ok(())
    }

    fn typed(&self, term: Term<'s, 't>, dtype: DType) -> Result<Scalar<'s>> {
        match term {
            Term::Typed(scalar) => Ok(scalar),
            Term::Literal(text, at) => match literal::read_number(dtype, text) {
                Some(bits) => Ok(self.scope.add(Inst::Const(bits), dtype)),
                None => Err(at.invalid(format!("`{text}` is not an element of {dtype}"))),
            },
        }
    }

    /// Operands that have one dtype.
    fn alike<const N: usize>(&self, terms: [Term<'s, 't>; N]) -> Result<[Scalar<'s>; N]> {
        let first = terms.iter().find_map(|term| match term {
            Term::Typed(scalar) => Some(*scalar),
            Term::Literal(..) => None,
        });
        let untyped =
            || Error::invalid("a number has no dtype").with_remedy("write it as in `f32(1.0)`");
        let mut scalars = [first.ok_or_else(untyped)?; N];
        for (scalar, term) in scalars.iter_mut().zip(terms) {
            *scalar = self.typed(term, scalar.dtype())?;
        }
        Ok(scalars)
    }

    /// Reports, at `at`, any mistake that making `result` left in the scope.
    fn made(&self, at: Cursor<'t>, result: Result<Scalar<'s>>) -> Result<Term<'s, 't>> {
        let result = result.and_then(|scalar| self.scope.status().map(|()| Term::Typed(scalar)));
        result.map_err(|error| at.locate(error))
    }

    fn binary(&self, op: BinaryOp, a: Term<'s, 't>, b: Term<'s, 't>) -> Result<Scalar<'s>> {
        let [a, b] = self.alike([a, b])?;
        // The check of an integer divisor is an instruction of its own, and is not added again.
        let is_total =
            matches!(op, BinaryOp::Div | BinaryOp::Rem) && compute_type(a.dtype()) == a.dtype();
        Ok(if is_total {
            self.scope.add(Inst::Binary(op, a.id(), b.id()), a.dtype())
        } else {
            a.binary(op, b)
        })
    }

    /// An expression whose operators bind more tightly than `loosest`. It ends with its line.
    fn term(&mut self, loosest: u8) -> Result<Term<'s, 't>> {
        const MIRRORED: &[(&str, BinaryOp, u8)] =
            &[(">=", BinaryOp::Le, 1), (">", BinaryOp::Lt, 1)];
        let mut left = self.operand()?;
        loop {
            let (line, at) = (self.parser.cursor.line(), { self.parser.cursor }.here());
            let next = INFIX.iter().chain(MIRRORED).find(|(sign, ..)| at.is_at(sign));
            let Some(next @ &(sign, op, binding)) =
                next.filter(|it| it.2 > loosest && at.line() == line)
            else {
                return Ok(left);
            };
            self.parser.cursor.eat(sign);
            let right = self.term(binding)?;
            let (a, b) = if MIRRORED.contains(next) { (right, left) } else { (left, right) };
            left = self.made(at, self.binary(op, a, b))?;
        }
    }

    fn operand(&mut self) -> Result<Term<'s, 't>> {
        self.parser.descend()?;
        let operand = self.unary();
        self.parser.nesting -= 1;
        operand
    }

    fn unary(&mut self) -> Result<Term<'s, 't>> {
        let cursor = &mut self.parser.cursor;
        let at = cursor.here();
        let prefixes = [("-", UnaryOp::Neg), ("!", UnaryOp::Not)];
        let number = cursor.number();
        let result = if !number.is_empty() {
            return Ok(Term::Literal(number, at));
        } else if let Some(&(_, op)) = prefixes.iter().find(|(sign, _)| cursor.eat(sign)) {
            self.operand().and_then(|a| self.alike([a])).map(|[a]| a.unary(op))
        } else if cursor.eat("(") {
            let inner = self.term(0)?;
            return self.parser.cursor.expect(")").map(|()| inner);
        } else if at.is_at("%") {
            self.load()
        } else {
            let name = cursor.word();
            if name.is_empty() || !cursor.is_at("(") || cursor.here().line() != at.line() {
                return self.lets.get(name).copied().ok_or_else(|| at.expected("a number"));
            }
            self.call(name)
        };
        self.made(at, result)
    }

    fn argument(&mut self, then: &str) -> Result<Term<'s, 't>> {
        let term = self.term(0)?;
        self.parser.cursor.expect(then).map(|()| term)
    }

    fn call(&mut self, name: &str) -> Result<Scalar<'s>> {
        self.parser.cursor.expect("(")?;
        if let Ok(dtype) = name.parse() {
            return self.argument(")").and_then(|a| Ok(self.typed(a, dtype)?.cast(dtype)));
        } else if let Some(op) = UnaryOp::from_word(name) {
            return self.argument(")").and_then(|a| self.alike([a])).map(|[a]| a.unary(op));
        } else if let Some(op) = BinaryOp::from_word(name) {
            let (a, b) = (self.argument(",")?, self.argument(")")?);
            return self.binary(op, a, b);
        }
        let result = match name {
            "index" => self.scope.index(self.parser.expr()?),
            "holds" => self.scope.condition(self.parser.condition()?),
            "mul_add" => {
                let terms = [self.argument(",")?, self.argument(",")?, self.term(0)?];
                self.alike(terms).map(|[a, b, c]| a.mul_add(b, c))?
            }
            "select" => {
                let (condition, arms) = (self.argument(",")?, [self.argument(",")?, self.term(0)?]);
                let [then, otherwise] = self.alike(arms)?;
                self.typed(condition, DType::Bool)?.select(then, otherwise)
            }
            "bitcast" => {
                let [a] = self.argument(",").and_then(|a| self.alike([a]))?;
                match self.parser.dtype()? {
                    // Not every byte is an element of these.
                    dtype if dtype.bits() < 8 && !dtype.is_float() => {
                        a.bitcast(DType::U8).cast(dtype)
                    }
                    dtype => a.bitcast(dtype),
                }
            }
            "checked" => {
                let (a, ok) = (self.argument(",")?, self.argument(",")?);
                let fault = self.parser.cursor.choice("a fault", Fault::from_word)?;
                self.alike([a])?[0].checked(self.typed(ok, DType::Bool)?, fault)
            }
            _ => return Err(Error::invalid(format!("there is no function `{name}`"))),
        };
        self.parser.cursor.expect(")").map(|()| result)
    }

    fn load(&mut self) -> Result<Scalar<'s>> {
        let (input, ty, facts) = match self.tensors {
            Tensors::Values(b, facts) => {
                let value = self.parser.value()?;
                (value.index(), b.tensor(value)?.clone(), Some(facts))
            }
            Tensors::Group(tensors) => {
                let (number, ty) = self.parser.group_tensor(tensors)?;
                (number, TensorType::new(ty.dtype(), [ty.elements()]), None)
            }
        };
        let (indices, guard) = self.parser.element_at()?;
        if ty.dims().len() != indices.len() {
            return Err(Error::invalid(format!("{ty} does not take {} indices", indices.len())));
        }
        let access = Access { input, indices: &indices, guard, dtype: ty.dtype() };
        Ok(match facts.filter(|_| !self.parser.is_trusted) {
            Some(facts) => self.scope.read_inside(access, ty.dims(), facts.clone()),
            None => self.scope.read(access),
        })
    }
}
