//! The sizes that the exporter recorded, and what each of its symbols stands for.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use tensmith_ir::{Builder, Error, Expr, Proof, Result, Sym, Value};

use crate::layout::Layout;
use crate::program::{SymInt, TensorMeta};
use crate::tokens::Tokens;

/// What a symbol with no example is taken to be, when only the order of strides matters.
const ORDINARY_SIZE: i64 = 3;

/// A recorded size in the file's own symbols, or `None` if it is not integer arithmetic.
pub(crate) fn parse(size: &SymInt) -> Option<Expr> {
    match size {
        SymInt::Int(size) => Some((*size).into()),
        SymInt::Expr { expr_str, .. } => {
            let mut tokens = Tokens::new(expr_str);
            term(&mut tokens).filter(|size| tokens.is_empty() && !size.is_unknown())
        }
    }
}

/// One term of SymPy's `srepr`. Symbols are signed, so that nothing is assumed of them yet.
fn term(tokens: &mut Tokens<'_>) -> Option<Expr> {
    let head = tokens.word()?;
    tokens.expect("(")?;
    let result = match head {
        "Integer" => {
            let sign = if tokens.eat("-") { -1 } else { 1 };
            (sign * tokens.number()?.parse::<i64>().ok()?).into()
        }
        "Symbol" => {
            let symbol = Sym::int(tokens.string()?);
            while tokens.eat(",") {
                tokens.word()?;
                tokens.expect("=")?;
                tokens.word()?;
            }
            symbol.into()
        }
        _ => {
            tokens.descend()?;
            let mut operands = vec![term(tokens)?];
            while tokens.eat(",") {
                operands.push(term(tokens)?);
            }
            tokens.ascend();
            function(head, &operands)?
        }
    };
    tokens.expect(")").map(|()| result)
}

fn function(name: &str, operands: &[Expr]) -> Option<Expr> {
    Some(match (name, operands) {
        ("Add", _) => operands.iter().sum(),
        ("Mul", _) => operands.iter().product(),
        ("Max", _) => operands.iter().copied().reduce(Expr::maximum)?,
        ("Min", _) => operands.iter().copied().reduce(Expr::minimum)?,
        ("Identity", &[x]) => x,
        ("Abs", &[x]) => x.abs(),
        ("FloorDiv" | "CleanDiv", &[x, y]) => x / y,
        ("CeilDiv", &[x, y]) => x.ceil_div(y),
        ("Mod" | "PythonMod", &[x, y]) => x % y,
        ("ModularIndexing", &[x, divisor, modulus]) => x / divisor % modulus,
        ("Pow" | "PowByNatural", &[x, y]) => power(x, y)?,
        ("LShift", &[x, y]) => x * power(2.into(), y)?,
        ("RShift", &[x, y]) => x / power(2.into(), y)?,
        _ => return None,
    })
}

/// `base` to a small, constant power.
pub(crate) fn power(base: Expr, exponent: Expr) -> Option<Expr> {
    let count = exponent.as_const().filter(|count| (0..64).contains(count))?;
    Some((0..count).map(|_| base).product())
}

/// The file's symbols.
#[derive(Default)]
pub(crate) struct Symbols {
    values: HashMap<Sym, Expr>,
    /// The symbols in the order of their binding, so that a subgraph's can be forgotten.
    order: Vec<Sym>,
    examples: HashMap<Sym, i64>,
    waived: RefCell<HashSet<Expr>>,
}

impl Symbols {
    pub fn get(&self, symbol: Sym) -> Option<Expr> {
        self.values.get(&symbol).copied()
    }

    pub fn bind(&mut self, symbol: Sym, value: Expr) {
        self.values.insert(symbol, value);
        self.order.push(symbol);
    }

    /// Notes a condition that the exporter asserts only because it traced as if it held.
    pub fn waive(&self, condition: Expr) {
        self.waived.borrow_mut().insert(condition);
    }

    pub fn is_waived(&self, condition: Expr) -> bool {
        self.waived.borrow().contains(&condition)
    }

    pub fn count(&self) -> usize {
        self.order.len()
    }

    /// Forgets all but the first `count` symbols.
    pub fn truncate(&mut self, count: usize) {
        for symbol in self.order.split_off(count) {
            self.values.remove(&symbol);
        }
    }

    /// Notes the value that a symbol had in the example inputs, if `size` is one.
    pub fn note_example(&mut self, size: &SymInt) {
        if let SymInt::Expr { hint: Some(hint), .. } = size {
            self.examples.extend(parse(size).and_then(Expr::as_sym).zip(hint.as_int));
        }
    }

    /// An expression of the file's symbols in the function's, if all are bound.
    pub fn translate(&self, size: Expr) -> Option<Expr> {
        let is_bound = size.symbols().iter().all(|symbol| self.values.contains_key(symbol));
        is_bound.then(|| size.substitute(&|symbol| self.get(symbol)))
    }

    pub fn resolve(&self, size: &SymInt) -> Option<Expr> {
        self.translate(parse(size)?)
    }

    /// Makes sure that a computed size is the recorded one, and gives the form to go on with. A
    /// data-dependent symbol is bound where it first appears.
    pub fn conform_size(&mut self, b: &mut Builder, size: Expr, recorded: &SymInt) -> Result<Expr> {
        let Some(formula) = parse(recorded) else { return Ok(size) };
        let Some(recorded) = self.translate(formula) else {
            formula.as_sym().into_iter().for_each(|symbol| self.bind(symbol, size));
            return Ok(size);
        };
        if size == recorded || b.facts().prove(size.equals(recorded)) == Proof::Yes {
            return Ok(size);
        }
        let message = "a size is {} where the exporter recorded {}; \
                       the program holds only for inputs that are shaped more like its examples";
        b.require(size.equals(recorded), message, &[size, recorded])?;
        Ok(b.simplify(recorded))
    }

    /// Binds the offset of a slice from `start`, which has a symbol if that is read from data.
    pub fn bind_offset(&mut self, whole: &TensorMeta, part: &TensorMeta, axis: usize, start: Expr) {
        let symbol = parse(&part.storage_offset).and_then(Expr::as_sym);
        if let Some(symbol) = symbol.filter(|&symbol| self.get(symbol).is_none())
            && let Some(stride) = whole.strides.get(axis).and_then(|stride| self.resolve(stride))
            && let Some(offset) = self.resolve(&whole.storage_offset)
        {
            self.bind(symbol, offset + start * stride);
        }
    }

    /// Makes sure that a tensor is as recorded, and gives the dims to go on with.
    pub fn conform(&mut self, b: &mut Builder, x: Value, meta: &TensorMeta) -> Result<Vec<Expr>> {
        let parts = meta.is_complex().then_some(SymInt::Int(2));
        let (dtype, rank) = (meta.dtype()?, meta.sizes.len() + parts.iter().len());
        if (b.dtype(x)?, b.rank(x)?) != (dtype, rank) {
            let ty = b.ty(x);
            return Err(Error::invalid(format!(
                "it gives {ty}, but the exporter recorded {dtype} of rank {rank}"
            )));
        }
        let dims = b.dims(x)?.into_iter().zip(meta.sizes.iter().chain(&parts));
        dims.map(|(size, recorded)| self.conform_size(b, size, recorded)).collect()
    }

    /// How a tensor lies in memory, if the function knows all that its strides depend on.
    pub fn layout(&self, meta: &TensorMeta) -> Option<Layout> {
        let axes = meta.sizes.iter().zip(&meta.strides);
        let axes = axes.map(|(size, stride)| self.resolve(size).zip(self.resolve(stride)));
        axes.collect::<Option<_>>().map(Layout)
    }

    /// How a tensor lay in memory for the example inputs.
    pub fn example_layout(&self, meta: &TensorMeta) -> Layout {
        let example = |symbol| Some(self.examples.get(&symbol).copied().unwrap_or(ORDINARY_SIZE));
        let value = |size: &SymInt| {
            let hint = || match size {
                SymInt::Expr { hint: Some(hint), .. } => hint.as_int,
                _ => None,
            };
            let value = parse(size).map_or_else(hint, |size| size.eval(&example));
            Expr::from(value.unwrap_or(ORDINARY_SIZE).max(0))
        };
        let axes = meta.sizes.iter().zip(&meta.strides);
        Layout(axes.map(|(size, stride)| (value(size), value(stride))).collect())
    }
}
