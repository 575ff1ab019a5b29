//! Rebuilds a function node by node. Every graph pass is a rule for this one driver.

use rustc_hash::FxHashMap;
use tensmith_arith::{Expr, Sym};

use crate::graph::{Node, NodeKind, Region};
use crate::{Builder, Error, Function, LoopStep, Result, Type, Value};

/// What a rule does with a node.
#[derive(Debug)]
#[non_exhaustive]
pub enum Visit {
    /// Adds it to the new function, and goes into its regions.
    Keep,
    /// Leaves it out. Its results must have no use that is kept.
    Drop,
    /// Uses these values of the new function for its results.
    Replace(Vec<Value>),
}

type Rule<'r> = &'r mut dyn FnMut(&mut Rewriter<'_>, &mut Builder, &Node) -> Result<Visit>;

/// Relates an old function to the new one that is being built from it.
///
/// Types are inferred again. Where a node's new results have sizes in place of the symbols that it
/// bound, those sizes stand for the symbols from there on.
pub struct Rewriter<'f> {
    old: &'f Function,
    values: Vec<Option<Value>>,
    symbols: FxHashMap<Sym, Expr>,
    /// The keys of `symbols` in order, so that what a region learnt can be forgotten.
    learnt: Vec<Sym>,
    folds: bool,
}

impl Function {
    /// A new function in which `rule` has had its say on every node, in order. The builder folds
    /// what is known if `folds` is set.
    pub fn rewrite(
        &self,
        folds: bool,
        mut rule: impl FnMut(&mut Rewriter<'_>, &mut Builder, &Node) -> Result<Visit>,
    ) -> Result<Function> {
        let mut b = Builder::new(&self.name);
        b.set_folding(folds);
        self.body.walk(&mut |node| {
            if node.regions.is_empty() {
                node.binds.iter().for_each(|&symbol| b.reserve(symbol));
            }
        });
        let mut rewriter = Rewriter {
            old: self,
            values: vec![None; self.value_count()],
            symbols: FxHashMap::default(),
            learnt: Vec::new(),
            folds,
        };
        for input in &self.inputs {
            let ty = self.ty(input.value).clone();
            rewriter
                .set(input.value, b.input_with_default(&input.name, ty, input.default.clone())?);
        }
        let results = rewriter.region(&mut b, &self.body, &mut rule)?;
        b.finish(self.output_names.iter().cloned().zip(results))
    }
}

impl<'f> Rewriter<'f> {
    /// The function that is being rewritten.
    pub fn old(&self) -> &'f Function {
        self.old
    }

    /// The new value for an old one.
    pub fn value(&self, old: Value) -> Result<Value> {
        self.values[old.index()]
            .ok_or_else(|| Error::internal("a pass dropped a value that is used"))
    }

    /// The new values for old ones.
    pub fn values(&self, old: &[Value]) -> Result<Vec<Value>> {
        old.iter().map(|&value| self.value(value)).collect()
    }

    /// Lets `new` stand for `old`.
    pub fn set(&mut self, old: Value, new: Value) {
        self.values[old.index()] = Some(new);
    }

    /// Lets `new` stand for `old` to the end of the present region.
    pub fn learn(&mut self, old: Sym, new: Expr) {
        if new.as_sym() != Some(old) {
            self.symbols.insert(old, new);
            self.learnt.push(old);
        }
    }

    /// An old expression in the new function's symbols.
    pub fn expr(&self, old: Expr) -> Expr {
        old.substitute(&|symbol| self.symbols.get(&symbol).copied())
    }

    /// An old value's type in the new function's symbols.
    pub fn ty(&self, old: Value) -> Type {
        self.old.ty(old).map(&mut |size| self.expr(size))
    }

    /// An old node's kind in the new function's symbols.
    pub fn kind(&self, node: &Node) -> Result<NodeKind> {
        if self.symbols.is_empty() {
            return Ok(node.kind.clone());
        }
        node.kind.substitute(&|symbol| self.symbols.get(&symbol).copied())
    }

    /// Adds a node without regions to the new function, on other inputs.
    pub fn copy(&self, b: &mut Builder, node: &Node, inputs: &[Value]) -> Result<Vec<Value>> {
        let types = || node.outputs.iter().map(|&output| self.ty(output)).collect::<Vec<_>>();
        let ty = || self.ty(node.outputs[0]);
        Ok(vec![match self.kind(node)? {
            NodeKind::Constant(tensor) => b.constant(tensor)?,
            NodeKind::Ints(elements) => {
                let ty = ty();
                let form = ty.as_tensor().and_then(|ty| Some((ty.dtype(), ty.static_shape()?)));
                let (dtype, shape) =
                    form.ok_or_else(|| Error::internal("`ints` has no static shape"))?;
                b.ints(dtype, &shape, &elements)?
            }
            NodeKind::Sizes => b.sizes(ty())?,
            NodeKind::Op(op) => return b.apply(op, inputs),
            NodeKind::Compute(compute) => b.structured((*compute).clone(), inputs)?,
            NodeKind::Reshape if self.folds => b.reshape(inputs[0], &ty().sizes())?,
            NodeKind::Reshape => b.reinterpret(inputs[0], &ty().sizes())?,
            NodeKind::Builtin(name, ints) => return b.builtin(&name, inputs, &ints, types()),
            NodeKind::Launch(kernel) => return b.launch(kernel, inputs, types()),
            NodeKind::Check { condition, message, shown } => {
                let add = if self.folds { Builder::require } else { Builder::check };
                return add(b, condition, &message, &shown).map(|()| Vec::new());
            }
            NodeKind::MatchCast => b.match_cast(inputs[0], ty())?,
            NodeKind::Tuple => b.tuple(inputs)?,
            NodeKind::Field(index) => b.field(inputs[0], index)?,
            NodeKind::If(_) | NodeKind::Loop { .. } => {
                return Err(Error::internal("a node with regions cannot be copied alone"));
            }
        }])
    }

    fn region(&mut self, b: &mut Builder, region: &Region, rule: Rule<'_>) -> Result<Vec<Value>> {
        for node in &region.nodes {
            b.set_source(&node.source);
            let outputs = match rule(self, b, node).map_err(|error| error.at(&node.source))? {
                Visit::Drop => continue,
                Visit::Replace(outputs) => outputs,
                Visit::Keep => self.keep(b, node, rule).map_err(|error| error.at(&node.source))?,
            };
            if outputs.len() != node.outputs.len() {
                return Err(
                    Error::internal("a pass changed the number of results").at(&node.source)
                );
            }
            self.relate(b, &node.outputs, &outputs, &node.binds);
        }
        self.values(&region.results)
    }

    /// Lets `new` stand for `old`, and their sizes for the symbols that `old` bound.
    fn relate(&mut self, b: &Builder, old: &[Value], new: &[Value], binds: &[Sym]) {
        let mut unbound = binds.to_vec();
        for (&old, &new) in old.iter().zip(new) {
            self.set(old, new);
            if unbound.is_empty() || !self.old.ty(old).same_form(b.ty(new)) {
                continue;
            }
            for (was, is) in self.old.ty(old).sizes().into_iter().zip(b.ty(new).sizes()) {
                if let Some(at) = unbound.iter().position(|&symbol| was.as_sym() == Some(symbol)) {
                    self.learn(unbound.swap_remove(at), is);
                }
            }
        }
    }

    /// Runs `rebuild`, and forgets the symbols that it learns.
    fn scoped<T>(&mut self, rebuild: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.learnt.len();
        let result = rebuild(self);
        for symbol in self.learnt.split_off(mark) {
            self.symbols.remove(&symbol);
        }
        result
    }

    fn keep(&mut self, b: &mut Builder, node: &Node, rule: Rule<'_>) -> Result<Vec<Value>> {
        let inputs = self.values(&node.inputs)?;
        match node.kind {
            NodeKind::If(condition) => b.branch(self.expr(condition), &mut |b, taken| {
                self.scoped(|this| this.region(b, &node.regions[usize::from(!taken)], rule))
            }),
            NodeKind::Loop { index, limit, again } => {
                let body = &node.regions[0];
                let guess = self.scoped(|this| {
                    for &symbol in &body.binds {
                        let fresh = if symbol.is_size() { b.fresh_size() } else { b.fresh_int() };
                        this.learn(symbol, fresh.into());
                    }
                    body.params.iter().map(|&param| this.ty(param)).collect()
                });
                b.repeat_from(self.expr(limit), &inputs, guess, &mut |b, trip, params| {
                    self.scoped(|this| {
                        this.learn(index, trip);
                        this.relate(b, &body.params, params, &body.binds);
                        let carried = this.region(b, body, rule)?;
                        Ok(LoopStep { again: this.expr(again), carried })
                    })
                })
            }
            _ => self.copy(b, node, &inputs),
        }
    }
}
