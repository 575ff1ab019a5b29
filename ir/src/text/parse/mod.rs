//! Reads the text form.
//!
//! A function is made by a [`Builder`], which checks all that is not provably safe. Fused groups and
//! kernels cannot be checked so, and are read only from text that the caller trusts.

mod body;
mod control;
mod cursor;
mod data;
mod group;
mod kernel;
mod launch;
mod node;
mod state;

use std::str::FromStr;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use tensmith_arith::{Expr, Sym};

use super::VERSION;
use crate::tir::Code;
use crate::{Builder, Error, Function, MAX_NESTING, Registry, Result, Type, Value, symbols};
use cursor::Cursor;

/// Reads a function in the text form, whose operators are those of `registry`.
///
/// Nothing is folded. A load that is not provably in range gets a run-time check. An error names
/// its line and column.
pub fn parse(text: &str, registry: &Registry) -> Result<Function> {
    Parser::new(text, registry).function()
}

/// **Unstable.** Reads a function as any pass left it, with its fused groups and kernels.
///
/// Names and types are checked, but loads, stores and reshapes are taken as they are written. So
/// to compile the function, or run passes on it, is to trust the text like any executable.
pub fn parse_trusted(text: &str, registry: &Registry) -> Result<Function> {
    let function = Parser { is_trusted: true, ..Parser::new(text, registry) }.function()?;
    crate::verify(&function)
        .map_err(|error| Error::invalid(error.cause()).at(error.node().unwrap_or_default()))?;
    Ok(function)
}

/// Reads one kernel, and [verifies](Code::verify) it. An error names its line and column.
impl FromStr for Code {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let registry = Registry::default();
        let mut parser = Parser::new(text, &registry);
        let (_, code) = parser.kernel()?;
        parser.end().map(|()| code)
    }
}

fn check_size_name(symbol: Sym) -> Result<()> {
    if body::is_axis_name(symbol) {
        let cause = format!("the name `{symbol}` is kept for the axes of computations");
        return Err(Error::invalid(cause).with_remedy("call the size something else"));
    }
    Ok(())
}

/// A value's name. An input called `"0"` is not the value numbered 0.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Name {
    text: String,
    is_numbered: bool,
}

/// A value that is being defined, with the type that the text gives it, in the text's symbols.
#[derive(Clone)]
struct Declared<'t> {
    at: Cursor<'t>,
    name: Name,
    ty: Option<Type>,
}

struct Parser<'t> {
    cursor: Cursor<'t>,
    registry: &'t Registry,
    values: IndexMap<Name, Value, FxBuildHasher>,
    /// What each of the text's symbols stands for.
    symbols: IndexMap<Sym, Expr, FxBuildHasher>,
    nesting: usize,
    is_trusted: bool,
    /// The kernel that each launch so far names.
    launches: Vec<launch::Wanted<'t>>,
}

impl<'t> Parser<'t> {
    fn new(text: &'t str, registry: &'t Registry) -> Self {
        let (values, symbols, launches) = Default::default();
        let cursor = Cursor::new(text);
        Self { cursor, registry, values, symbols, nesting: 0, is_trusted: false, launches }
    }

    fn require_trust(&self) -> Result<()> {
        let cause = "a model's text may not have kernels or fused groups, since nothing can check \
                     where they write";
        let refusal = || Error::unsupported(cause).with_remedy("print the function before `fuse`");
        self.is_trusted.then_some(()).ok_or_else(refusal)
    }

    fn end(&self) -> Result<()> {
        self.cursor
            .is_at_end()
            .then_some(())
            .ok_or_else(|| self.cursor.expected("the end of the text"))
    }

    fn function(mut self) -> Result<Function> {
        let start = self.cursor.here();
        let version = self.cursor.eat("tsir").then(|| self.cursor.word());
        if let Some(version) = version.filter(|&version| version != VERSION.to_string()) {
            let cause = format!("the text is of version {version}, and this reads {VERSION}");
            return Err(start.locate(Error::unsupported(cause).with_remedy("upgrade Tensmith")));
        }
        self.cursor.expect("func")?;
        let mut b = Builder::new(&self.cursor.name()?);
        b.set_folding(false);
        for (at, ty) in self.list("(", ")", |this| this.input(&mut b))? {
            self.resolve_type(&ty).map_err(|error| at.locate(error))?;
        }
        let (states_at, states) = (self.cursor.here(), self.states()?);
        self.cursor.expect("{")?;
        self.nodes(&mut b, "return")?;
        let mut outputs: IndexMap<String, Value> = IndexMap::new();
        self.list("", "}", |this| {
            let at = this.cursor.here();
            let name = match at.is_at("%") {
                true => format!("output_{}", outputs.len()),
                false => (this.cursor.name()?, this.cursor.expect("=")?).0,
            };
            match outputs.insert(name, this.value()?) {
                Some(_) => Err(at.invalid("two outputs have this name")),
                None => Ok(()),
            }
        })?;
        let mut function =
            b.finish(outputs)?.with_states(states).map_err(|error| states_at.invalid(error))?;
        self.link(&mut function)?;
        self.end().map(|()| function)
    }

    fn input(&mut self, b: &mut Builder) -> Result<(Cursor<'t>, Type)> {
        let Declared { at, name, ty } = self.declared()?;
        let ty = ty.ok_or_else(|| self.cursor.expected("`:` and the input's type"))?;
        let default = match self.cursor.eat("=") {
            true => Some(self.cursor.expect("constant").and_then(|()| self.tensor())?),
            false => None,
        };
        for &symbol in ty.sizes().iter().flat_map(|size| size.symbols()) {
            check_size_name(symbol).map_err(|error| at.locate(error))?;
            self.symbols.insert(symbol, symbol.into());
        }
        let value = b.input_with_default(&name.text, ty.clone(), default);
        self.values.insert(name, value.map_err(|error| at.locate(error))?);
        Ok((at, ty))
    }

    /// Nodes, and then the keyword `end`.
    fn nodes(&mut self, b: &mut Builder, end: &str) -> Result<()> {
        while !self.cursor.eat(end) {
            let start = self.cursor.here();
            if start.is_at("}") || start.is_at_end() {
                return Err(start.expected(format!("`{end}`")));
            }
            self.node(b).map_err(|error| start.locate(error))?;
        }
        Ok(())
    }

    /// Items with commas between them. `open` may be empty.
    fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.cursor.expect(open)?;
        let mut items = Vec::new();
        while !self.cursor.eat(close) {
            items.push(item(self)?);
            if !self.cursor.eat(",") && !self.cursor.is_at(close) {
                return Err(self.cursor.expected(format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    /// Goes one level deeper, up to a limit, so that no text can exhaust the stack.
    fn descend(&mut self) -> Result<()> {
        if self.nesting == MAX_NESTING {
            let cause = format!("this is nested more than {MAX_NESTING} deep");
            return Err(self.cursor.locate(Error::limit(cause)));
        }
        self.nesting += 1;
        Ok(())
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.descend()?;
        let result = read(self);
        self.nesting -= 1;
        result
    }

    /// Runs `read`, and forgets the values and symbols that it names.
    fn scoped<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (values, symbols) = (self.values.len(), self.symbols.len());
        let result = read(self);
        self.values.truncate(values);
        self.symbols.truncate(symbols);
        result
    }

    fn value_name(&mut self) -> Result<Name> {
        if !self.cursor.eat("%") {
            return Err(self.cursor.expected("a value such as `%x`"));
        }
        let is_numbered = { self.cursor }.word().starts_with(|c: char| c.is_ascii_digit());
        Ok(Name { text: self.cursor.name()?, is_numbered })
    }

    fn value(&mut self) -> Result<Value> {
        let at = self.cursor.here();
        let name = self.value_name()?;
        let unknown = || at.invalid(format!("there is no `%{}` here", name.text.escape_debug()));
        self.values.get(&name).copied().ok_or_else(unknown)
    }

    fn declared(&mut self) -> Result<Declared<'t>> {
        let at = self.cursor.here();
        let name = self.value_name()?;
        Ok(Declared { at, name, ty: self.cursor.eat(":").then(|| self.ty()).transpose()? })
    }

    /// Names `values`, and checks them against their declared types. A new symbol in such a type
    /// names the size that is found there, if `names_sizes` is set.
    fn define(
        &mut self,
        b: &Builder,
        declared: &[Declared<'t>],
        values: &[Value],
        names_sizes: bool,
    ) -> Result<()> {
        if declared.len() != values.len() {
            let (named, given) = (declared.len(), values.len());
            return Err(Error::invalid(format!(
                "{named} values are named, but the number given is {given}"
            )));
        }
        let typed = declared.iter().zip(values).filter_map(|(d, &v)| Some((d.ty.as_ref()?, v)));
        for (written, found) in typed.flat_map(|(ty, value)| ty.sizes_beside(b.ty(value))) {
            if let Some(symbol) = written.as_sym()
                && (names_sizes || found.as_sym().is_some_and(|s| symbols::is_fresh(s.name())))
                && (!symbol.is_size() || b.holds(found.greater_eq(0)))
            {
                self.symbols.entry(symbol).or_insert(found);
            }
        }
        for (Declared { at, name, ty }, &value) in declared.iter().zip(values) {
            if let Some(written) = ty {
                let (ty, found) =
                    (self.resolve_type(written).map_err(|e| at.locate(e))?, b.ty(value));
                let is_equal = |(a, c): (Expr, Expr)| a == c || b.holds(a.equals(c));
                if !found.same_form(&ty)
                    || !found.implies_partial_types(&ty)
                    || !found.sizes_beside(&ty).into_iter().all(is_equal)
                {
                    return Err(at.invalid(format!("the type is {found}, not {written}")));
                }
            }
            if self.values.insert(name.clone(), value).is_some() {
                return Err(at.invalid(format!("`%{}` is defined twice", name.text.escape_debug())));
            }
        }
        Ok(())
    }

    fn resolve(&self, expr: Expr) -> Result<Expr> {
        match expr.symbols().iter().find(|&symbol| !self.symbols.contains_key(symbol)) {
            Some(symbol) => Err(Error::invalid(format!("nothing binds the size `{symbol}` here"))),
            None => Ok(expr.substitute(&|symbol| self.symbols.get(&symbol).copied())),
        }
    }

    fn resolve_type(&self, ty: &Type) -> Result<Type> {
        ty.symbols().into_iter().try_for_each(|symbol| self.resolve(symbol.into()).map(drop))?;
        Ok(ty.map(&mut |size| size.substitute(&|symbol| self.symbols.get(&symbol).copied())))
    }

    /// Types whose new symbols are about to be bound.
    fn patterns(&mut self, b: &mut Builder, types: &[Type]) -> Result<Vec<Type>> {
        for symbol in types.iter().flat_map(Type::sizes).filter_map(Expr::as_sym) {
            check_size_name(symbol)?;
            self.symbols.entry(symbol).or_insert_with(|| {
                let is_taken = symbols::is_fresh(symbol.name()) || b.in_scope(symbol);
                if is_taken { b.fresh_like(symbol) } else { symbol }.into()
            });
        }
        types.iter().map(|ty| self.resolve_type(ty)).collect()
    }

    fn expr(&mut self) -> Result<Expr> {
        let at = self.cursor.here();
        let expr = self.cursor.expr()?;
        self.resolve(expr).map_err(|error| at.locate(error))
    }

    fn exprs(&mut self, open: &str, close: &str) -> Result<Vec<Expr>> {
        self.list(open, close, Self::expr)
    }

    /// Reads `@ "source"` if it is next. What has none is known by its `line`.
    fn source_or_line(&mut self, line: usize) -> Result<String> {
        if self.cursor.eat("@") { self.cursor.string() } else { Ok(format!("line {line}")) }
    }

    fn source(&mut self, b: &mut Builder, line: usize) -> Result<()> {
        self.source_or_line(line).map(|source| b.set_source(&source))
    }
}
