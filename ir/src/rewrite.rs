//! Rebuilds a function node by node. Every graph pass is a rule for this one driver.

mod call;

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_arith::{Expr, Sym};

use crate::graph::{Input, Node, NodeKind, Region};
use crate::{Builder, Error, Function, LoopStep, Result, Type, Value};

/// **Unstable.** What a rule does with a node.
#[derive(Debug)]
#[non_exhaustive]
pub enum Visit {
    /// Adds it to the new function, and goes into its regions.
    Keep,
    /// Keeps an `If` or a `Loop` with only the results, and carried values, that are marked.
    KeepOnly(Vec<bool>),
    /// Leaves it out. Its results must have no use that is kept.
    Drop,
    /// Uses these values of the new function for its results.
    Replace(Vec<Value>),
}

type Rule<'r> = &'r mut dyn FnMut(&mut Rewriter<'_>, &mut Builder, &Node) -> Result<Visit>;

/// **Unstable.** Relates an old function to the new one that is being built from it.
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
    flattens: bool,
}

impl Function {
    /// **Unstable.** A new function in which `rule` has had its say on every node, in order. The
    /// builder folds what is known if `folds` is set.
    pub fn rewrite(
        &self,
        folds: bool,
        mut rule: impl FnMut(&mut Rewriter<'_>, &mut Builder, &Node) -> Result<Visit>,
    ) -> Result<Function> {
        self.rebuild(folds, false, &mut rule)
    }

    /// [`Function::rewrite`] without folding, in which tuples enter and leave every region as
    /// their fields. Those of an input or output `name` are called `name.0`, `name.1` and so on.
    #[doc(hidden)]
    pub fn rewrite_flat(
        &self,
        mut rule: impl FnMut(&mut Rewriter<'_>, &mut Builder, &Node) -> Result<Visit>,
    ) -> Result<Function> {
        self.rebuild(false, true, &mut rule)
    }

    /// The start of a [`Function::rewrite`], for a pass that changes the ports. It declares the
    /// inputs, calls [`Rewriter::body`], and finishes the builder.
    #[doc(hidden)]
    pub fn rewriter(&self, folds: bool) -> (Rewriter<'_>, Builder) {
        let mut b = Builder::new(&self.name);
        b.set_folding(folds);
        self.body.walk(&mut |node| {
            if node.regions.is_empty() {
                node.binds.iter().for_each(|&symbol| b.reserve(symbol));
            }
        });
        let rewriter = Rewriter {
            old: self,
            values: vec![None; self.value_count()],
            symbols: FxHashMap::default(),
            learnt: Vec::new(),
            folds,
            flattens: false,
        };
        (rewriter, b)
    }

    fn rebuild(&self, folds: bool, flattens: bool, rule: Rule<'_>) -> Result<Function> {
        let (mut rewriter, mut b) = self.rewriter(folds);
        rewriter.flattens = flattens;
        let mut params = Vec::new();
        for Input { name, value, default } in &self.inputs {
            for (path, ty) in rewriter.parts(self.ty(*value)) {
                params.push(b.input_with_default(&format!("{name}{path}"), ty, default.clone())?);
            }
        }
        rewriter.receive(&mut b, &self.body.params, &params, &[])?;
        rewriter.region(&mut b, &self.body, rule)?;
        let results = rewriter.send(&mut b, &self.body.results)?;
        let names = self.outputs().flat_map(|(name, value)| {
            let parts = rewriter.parts(self.ty(value)).into_iter();
            parts.map(move |(path, _)| format!("{name}{path}"))
        });
        Ok(Function { states: self.states.clone(), ..b.finish(names.zip(results))? })
    }
}

impl<'f> Rewriter<'f> {
    /// The function that is being rewritten.
    pub fn old(&self) -> &'f Function {
        self.old
    }

    /// Lets `rule` have its say on every node; see [`Function::rewriter`].
    #[doc(hidden)]
    pub fn body(
        &mut self,
        b: &mut Builder,
        mut rule: impl FnMut(&mut Rewriter<'_>, &mut Builder, &Node) -> Result<Visit>,
    ) -> Result<()> {
        self.region(b, &self.old.body, &mut rule)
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
        if new.as_sym() != Some(old) || self.symbols.contains_key(&old) {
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
            NodeKind::Op(op) if self.is_unchanged(b, node, inputs) => {
                return b.apply_typed(op, inputs, types());
            }
            NodeKind::Op(op) => return b.apply(op, inputs),
            NodeKind::Compute(compute) => b.structured((*compute).clone(), inputs)?,
            NodeKind::Reshape if self.folds => b.reshape(inputs[0], &ty().sizes())?,
            NodeKind::Reshape => b.reinterpret(inputs[0], &ty().sizes())?,
            NodeKind::Builtin(name, ints) => return b.builtin(&name, inputs, &ints, types()),
            NodeKind::Fused(group) => return b.fused(group, inputs),
            NodeKind::Launch(kernel) => return b.launch(kernel, inputs, types()),
            NodeKind::Check { condition, message, shown } => {
                // A check that must fail is no fault of the program where it may never be reached.
                let may_be_unreached = b.is_in_region() && b.holds(!condition);
                let proves = self.folds && !may_be_unreached;
                let add = if proves { Builder::require } else { Builder::check };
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

    /// Whether building an operator's definition again would tell nothing new.
    fn is_unchanged(&self, b: &Builder, node: &Node, inputs: &[Value]) -> bool {
        let is_kept = |&old: &Value| self.ty(old) == *self.old.ty(old);
        let same_type = |(&old, &new): (&Value, &Value)| self.old.ty(old) == b.ty(new);
        inputs.len() == node.inputs.len()
            && node.inputs.iter().zip(inputs).all(same_type)
            && (self.symbols.is_empty()
                || node.outputs.iter().all(is_kept)
                    && node.kind.symbols().iter().all(|symbol| !self.symbols.contains_key(symbol)))
    }

    fn region(&mut self, b: &mut Builder, region: &Region, rule: Rule<'_>) -> Result<()> {
        for node in &region.nodes {
            b.set_source(&node.source);
            self.visit(b, node, rule).map_err(|error| error.at(&node.source))?;
        }
        Ok(())
    }

    fn visit(&mut self, b: &mut Builder, node: &Node, rule: Rule<'_>) -> Result<()> {
        // A branch that is folded into its parent leaves its symbols there.
        for &symbol in &node.binds {
            if node.regions.is_empty() && b.in_scope(symbol) {
                self.learn(symbol, b.fresh_like(symbol).into());
            }
        }
        let outputs = match rule(self, b, node)? {
            Visit::Drop => return Ok(()),
            Visit::Replace(outputs) => outputs,
            Visit::Keep if node.regions.is_empty() => {
                self.copy(b, node, &self.values(&node.inputs)?)?
            }
            Visit::Keep => return self.control(b, node, &vec![true; node.outputs.len()], rule),
            Visit::KeepOnly(kept) => return self.control(b, node, &kept, rule),
        };
        if outputs.len() != node.outputs.len() {
            return Err(Error::internal("a pass changed the number of results"));
        }
        self.relate(b, &node.outputs, &outputs, &node.binds);
        Ok(())
    }

    /// Lets `new` stand for `old`, and their sizes for the symbols that `old` bound.
    fn relate(&mut self, b: &Builder, old: &[Value], new: &[Value], binds: &[Sym]) {
        let mut unbound: FxHashSet<Sym> = binds.iter().copied().collect();
        for (&old, &new) in old.iter().zip(new) {
            self.set(old, new);
            if unbound.is_empty() {
                continue;
            }
            for (was, is) in self.old.ty(old).sizes_beside(b.ty(new)) {
                if let Some(symbol) = was.as_sym().filter(|symbol| unbound.remove(symbol)) {
                    self.learn(symbol, is);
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

    /// The types under which a value of type `ty` crosses a region's boundary, with their paths.
    fn parts(&self, ty: &Type) -> Vec<(String, Type)> {
        if self.flattens { ty.leaves() } else { vec![(String::new(), ty.clone())] }
    }

    /// The new values that cross a region's boundary for `old`.
    fn send(&self, b: &mut Builder, old: &[Value]) -> Result<Vec<Value>> {
        let mut sent = Vec::new();
        for value in self.values(old)? {
            sent.extend(if self.flattens { b.leaves(value)? } else { vec![value] });
        }
        Ok(sent)
    }

    /// Relates `old` to the values that crossed a region's boundary for them.
    fn receive(
        &mut self,
        b: &mut Builder,
        old: &[Value],
        new: &[Value],
        binds: &[Sym],
    ) -> Result<()> {
        let mut new = new.iter().copied();
        let whole = old.iter().map(|&value| match self.flattens {
            true => b.gather(self.old.ty(value), &mut new),
            false => new.next().ok_or_else(|| Error::internal("a region lost a result")),
        });
        let whole = whole.collect::<Result<Vec<Value>>>()?;
        self.relate(b, old, &whole, binds);
        Ok(())
    }

    /// Rebuilds an `If` or a `Loop` with the results that `kept` marks.
    fn control(
        &mut self,
        b: &mut Builder,
        node: &Node,
        kept: &[bool],
        rule: Rule<'_>,
    ) -> Result<()> {
        let only = |values: &[Value]| -> Vec<Value> {
            values.iter().zip(kept).filter(|(_, kept)| **kept).map(|(value, _)| *value).collect()
        };
        let results = match node.kind {
            NodeKind::If(condition) => b.branch(self.expr(condition), &mut |b, taken| {
                let region = &node.regions[usize::from(!taken)];
                self.scoped(|this| {
                    this.region(b, region, rule)?;
                    this.send(b, &only(&region.results))
                })
            })?,
            NodeKind::Loop { index, limit, again } => {
                let (body, params) = (&node.regions[0], only(&node.regions[0].params));
                let initial = self.send(b, &only(&node.inputs))?;
                let guess = self.scoped(|this| {
                    for &symbol in &body.binds {
                        this.learn(symbol, b.fresh_like(symbol).into());
                    }
                    let parts = params.iter().flat_map(|&param| this.parts(&this.ty(param)));
                    parts.map(|(_, ty)| ty).collect()
                });
                b.repeat_from(self.expr(limit), &initial, guess, &mut |b, trip, carried| {
                    self.scoped(|this| {
                        this.learn(index, trip);
                        this.receive(b, &params, carried, &body.binds)?;
                        this.region(b, body, rule)?;
                        let carried = this.send(b, &only(&body.results))?;
                        Ok(LoopStep { again: this.expr(again), carried })
                    })
                })?
            }
            _ => return Err(Error::internal("only a node with regions can lose results")),
        };
        self.receive(b, &only(&node.outputs), &results, &node.binds)
    }
}
