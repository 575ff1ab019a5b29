//! What is in scope at a point of a kernel, and how far out of its loops a value can be computed.

use inkwell::basic_block::BasicBlock;
use rustc_hash::FxHashMap;
use tensmith_ir::tir::BufferId;
use tensmith_ir::{Expr, Sym};

use crate::Result;
use crate::emitter::Value;

/// Something that expressions and addresses refer to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Name {
    Symbol(Sym),
    Buffer(BufferId),
}

#[derive(Clone, Copy)]
pub(crate) struct Binding<'c> {
    pub(crate) value: Value<'c>,
    /// The depth of the scope that computes it.
    pub(crate) depth: usize,
    /// Whether it comes from a signed number in the data, and so may be near the limits of `i64`.
    pub(crate) unbounded: bool,
}

/// What is made of an expression.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    /// Its low 64 bits.
    Narrow,
    /// An `i128`.
    Wide,
    /// Whether it differs from 0.
    Condition,
    /// The address of that element of a buffer.
    Address(BufferId),
}

struct Scope<'c> {
    /// For a loop, the block that enters it. What the loop does not change is computed there.
    before_loop: Option<BasicBlock<'c>>,
    computed: FxHashMap<(Form, Expr), Value<'c>>,
    /// The names bound here, with what they meant before.
    bound: Vec<(Name, Option<Binding<'c>>)>,
}

/// The blocks of statements around the present one, outermost first.
#[derive(Default)]
pub(crate) struct Scopes<'c> {
    stack: Vec<Scope<'c>>,
    names: FxHashMap<Name, Binding<'c>>,
}

impl<'c> Scopes<'c> {
    pub(crate) fn enter(&mut self, before_loop: Option<BasicBlock<'c>>) {
        self.stack.push(Scope { before_loop, computed: FxHashMap::default(), bound: Vec::new() });
    }

    pub(crate) fn leave(&mut self) {
        let Some(scope) = self.stack.pop() else { return };
        for (name, shadowed) in scope.bound.into_iter().rev() {
            self.replace(name, shadowed);
        }
    }

    /// The depth of the innermost scope.
    pub(crate) fn depth(&self) -> usize {
        self.stack.len() - 1
    }

    /// Gives `name` a meaning until the innermost scope ends.
    pub(crate) fn bind(&mut self, name: Name, binding: Binding<'c>) {
        let (shadowed, depth) = (self.replace(name, Some(binding)), self.depth());
        self.stack[depth].bound.push((name, shadowed));
    }

    fn replace(&mut self, name: Name, new: Option<Binding<'c>>) -> Option<Binding<'c>> {
        let old = match new {
            Some(binding) => self.names.insert(name, binding),
            None => self.names.remove(&name),
        }?;
        for scope in self.stack.iter_mut().skip(old.depth) {
            scope.computed.retain(|&(form, expr), _| match name {
                Name::Symbol(symbol) => !expr.uses(symbol),
                Name::Buffer(buffer) => form != Form::Address(buffer),
            });
        }
        Some(old)
    }

    pub(crate) fn get(&self, name: Name) -> Result<Binding<'c>> {
        self.names.get(&name).copied().ok_or_else(|| match name {
            Name::Symbol(symbol) => format!("symbol `{}` is not in scope", symbol.name()),
            Name::Buffer(BufferId(number)) => format!("buffer {number} is not in scope"),
        })
    }

    pub(crate) fn is_unbounded(&self, expr: Expr) -> bool {
        let unbounded = |&symbol: &Sym| self.get(Name::Symbol(symbol)).is_ok_and(|b| b.unbounded);
        expr.symbols().iter().any(|symbol| !symbol.is_size() && unbounded(symbol))
    }

    /// The scope in which to compute `expr`: see [`Self::home_below`].
    pub(crate) fn home(&self, expr: Expr) -> Result<usize> {
        let mut depth = 0;
        for &symbol in expr.symbols() {
            depth = depth.max(self.get(Name::Symbol(symbol))?.depth);
        }
        Ok(self.home_below(depth))
    }

    /// The scope in which to compute what is known from `depth` on: outside every loop that does
    /// not change it, but inside every branch that is outside those loops.
    pub(crate) fn home_below(&self, depth: usize) -> usize {
        (depth..self.depth()).find(|&depth| self.end_of(depth).is_some()).unwrap_or(self.depth())
    }

    /// The block at which a home stands now, unless it is the innermost scope.
    pub(crate) fn end_of(&self, home: usize) -> Option<BasicBlock<'c>> {
        self.stack.get(home + 1)?.before_loop
    }

    pub(crate) fn recall(&self, home: usize, form: Form, expr: Expr) -> Option<Value<'c>> {
        self.stack[..=home].iter().find_map(|scope| scope.computed.get(&(form, expr)).copied())
    }

    pub(crate) fn remember(&mut self, home: usize, form: Form, expr: Expr, value: Value<'c>) {
        self.stack[home].computed.insert((form, expr), value);
    }
}
