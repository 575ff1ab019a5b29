//! Builds functions: infers types, tracks what is known, and adds the checks that it cannot prove.

mod apply;
mod control;
mod fold;
mod fold_builtin;
mod open;
mod sizes;
mod strings;
mod structured;
mod tuples;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_arith::{Expr, Facts, Proof, Sym};
use tensmith_runtime::{DType, Tensor};

pub use control::LoopStep;
use fold::Known;
use open::OpenQuestions;

use crate::fused::Group;
use crate::graph::{Input, Node, NodeKind, Region};
use crate::tir::Kernel;
use crate::{Error, Function, Result, TensorType, Type, Value, symbols};

/// The most dims that a tensor may have.
pub const MAX_RANK: usize = 32;

/// How deep regions may nest.
pub const MAX_NESTING: usize = 64;

/// A region that is being built.
#[derive(Default)]
struct Frame {
    region: Region,
    facts: Facts,
    symbols: FxHashSet<Sym>,
    /// What was known of outer values before this region read them into its own symbols.
    shadowed: Vec<(Value, Known)>,
    /// The symbols that stand for dims with long formulas.
    named_dims: FxHashMap<Expr, Sym>,
}

/// Builds one [`Function`], node by node.
pub struct Builder {
    name: String,
    inputs: Vec<Input>,
    input_names: FxHashSet<String>,
    types: Vec<Type>,
    known: Vec<Known>,
    frame: Frame,
    outer: Vec<Frame>,
    source: Arc<str>,
    open: OpenQuestions,
    taken_names: FxHashSet<&'static str>,
    /// The symbols that are some tensor's dim, and so are small in practice.
    dim_symbols: FxHashSet<Sym>,
    next_symbol: usize,
    retries: usize,
    folds: bool,
    /// The most terms of a computation on constants that is folded.
    most_folded: i64,
    keeps_names: bool,
}

impl Builder {
    /// Starts a function. It folds what is known and keeps operators' names.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            inputs: Vec::new(),
            input_names: FxHashSet::default(),
            types: Vec::new(),
            known: Vec::new(),
            frame: Frame::default(),
            outer: Vec::new(),
            source: "".into(),
            open: OpenQuestions::default(),
            taken_names: FxHashSet::default(),
            dim_symbols: FxHashSet::default(),
            next_symbol: 0,
            retries: 0,
            folds: true,
            most_folded: fold::MAX_CONSTANT_TERMS,
            keeps_names: true,
        }
    }

    /// Whether known values, proved checks and decided branches are folded as they are added.
    #[doc(hidden)]
    pub fn set_folding(&mut self, folds: bool) {
        self.folds = folds;
    }

    /// Whether operators become nodes, or are replaced by their definitions.
    #[doc(hidden)]
    pub fn set_keeping_names(&mut self, keeps_names: bool) {
        self.keeps_names = keeps_names;
    }

    /// Names the source node that the next nodes come from, such as `Conv "stem"`.
    pub fn set_source(&mut self, source: &str) {
        if *self.source != *source {
            self.source = source.into();
        }
    }

    /// The source node that is being imported.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Adds an input. The symbols of its type that are not yet bound are bound on entry.
    pub fn input(&mut self, name: &str, ty: Type) -> Result<Value> {
        self.input_with_default(name, ty, None)
    }

    /// Adds an input that callers may leave out if it has a default.
    pub fn input_with_default(
        &mut self,
        name: &str,
        ty: Type,
        default: Option<Tensor>,
    ) -> Result<Value> {
        if !self.outer.is_empty() || !self.input_names.insert(name.to_owned()) {
            return Err(Error::invalid(format!("input `{name}` is declared twice")));
        }
        let symbols: Vec<Sym> = ty.sizes().iter().flat_map(|e| e.symbols()).copied().collect();
        let binds = self.bind_symbols(symbols, &ty)?;
        self.frame.region.binds.extend(binds);
        for (_, leaf) in ty.leaves() {
            let dims = leaf.dims().unwrap_or_default().iter();
            let unproved = dims.map(|dim| dim.greater_eq(0)).filter(|e| e.as_const().is_none());
            unproved.for_each(|is_size| self.frame.facts.assume(is_size));
        }
        let value = self.new_value(ty).map_err(|error| error.at(&format!("input `{name}`")))?;
        self.frame.region.params.push(value);
        self.inputs.push(Input { name: name.to_owned(), value, default });
        Ok(value)
    }

    /// Ends the function with these named outputs.
    pub fn finish(
        mut self,
        outputs: impl IntoIterator<Item = (String, Value)>,
    ) -> Result<Function> {
        if !self.outer.is_empty() {
            return Err(Error::internal("a region was left open"));
        }
        let (output_names, results) = outputs.into_iter().unzip();
        self.frame.region.results = results;
        let Self { name, inputs, types, frame, .. } = self;
        Ok(Function { name, inputs, output_names, states: Vec::new(), body: frame.region, types })
    }

    /// A value's type.
    pub fn ty(&self, value: Value) -> &Type {
        &self.types[value.index()]
    }

    /// A value's type, which must be a tensor's.
    pub fn tensor(&self, value: Value) -> Result<&TensorType> {
        let ty = self.ty(value);
        ty.as_tensor().ok_or_else(|| self.invalid(format!("expected a tensor, found {ty}")))
    }

    /// The dims of a tensor or of strings, as simple as what is known here makes them.
    pub fn dims(&self, value: Value) -> Result<Vec<Expr>> {
        Ok(self.array(value)?.1.iter().map(|&dim| self.simplify(dim)).collect())
    }

    /// The rank of a tensor or of strings.
    pub fn rank(&self, value: Value) -> Result<usize> {
        Ok(self.array(value)?.1.len())
    }

    /// A tensor's dtype.
    pub fn dtype(&self, value: Value) -> Result<DType> {
        Ok(self.tensor(value)?.dtype())
    }

    /// What is known of the symbols here.
    pub fn facts(&self) -> &Facts {
        &self.frame.facts
    }

    /// `expr`, as simple as what is known here makes it.
    pub fn simplify(&self, expr: Expr) -> Expr {
        self.facts().simplify(expr)
    }

    /// Whether `condition` provably holds here.
    pub fn holds(&self, condition: Expr) -> bool {
        self.facts().holds(condition)
    }

    /// An error at the present source node.
    pub fn invalid(&self, cause: impl std::fmt::Display) -> Error {
        let error = Error::invalid(cause).at(&self.source);
        if self.open.is_lenient { error.foreseen() } else { error }
    }

    /// Makes sure that `condition` holds: by a proof, else by a run-time check, after which it is
    /// known. It is an error if it provably fails. `message` has a `{}` for each of `shown`.
    pub fn require(&mut self, condition: Expr, message: &str, shown: &[Expr]) -> Result<()> {
        match self.facts().prove(condition) {
            Proof::Yes => Ok(()),
            Proof::No => {
                let filled = |text: String, e: &Expr| text.replacen("{}", &e.to_string(), 1);
                Err(self.invalid(shown.iter().fold(message.to_owned(), filled)).foreseen())
            }
            _ => self.check(self.simplify(condition), message, shown),
        }
    }

    /// Adds a run-time check without trying to prove it.
    #[doc(hidden)]
    pub fn check(&mut self, condition: Expr, message: &str, shown: &[Expr]) -> Result<()> {
        if condition.is_unknown() {
            return Err(Error::size_overflow().at(&self.source));
        }
        let kind = NodeKind::Check { condition, message: message.into(), shown: shown.to_vec() };
        self.frame.facts.assume(condition);
        self.push(kind, &[], Vec::new()).map(drop)
    }

    /// **Unstable.** Calls a [builtin](tensmith_runtime::builtins) on `inputs` and `ints`. Its
    /// results are checked against `types` when it runs, and bind the symbols there that are new.
    pub fn builtin(
        &mut self,
        name: &str,
        inputs: &[Value],
        ints: &[Expr],
        types: Vec<Type>,
    ) -> Result<Vec<Value>> {
        let mut all = inputs.iter().map(|&input| self.ty(input)).chain(&types);
        if all.any(|ty| matches!(ty, Type::Tuple(_))) {
            return Err(self.invalid("a builtin neither takes nor gives tuples"));
        }
        if let Some(results) = self.fold_builtin(name, inputs, ints, &types) {
            return results.into_iter().map(|result| self.constant(result)).collect();
        }
        let kind = NodeKind::Builtin(name.into(), ints.to_vec());
        let results = self.push_binding(kind, inputs, types, Vec::new())?;
        self.note_constant_strings(name, inputs, &results);
        Ok(results)
    }

    /// Adds a fused group, whose first tensors are `inputs`. Its loads and stores are trusted.
    #[doc(hidden)]
    pub fn fused(&mut self, group: Arc<Group>, inputs: &[Value]) -> Result<Vec<Value>> {
        let results = group.tensors.iter().take(group.arguments).skip(inputs.len());
        let types = results.map(|result| Type::Tensor(result.ty.clone())).collect();
        self.push(NodeKind::Fused(group), inputs, types)
    }

    /// Launches a kernel that writes tensors of these types.
    #[doc(hidden)]
    pub fn launch(
        &mut self,
        kernel: Arc<Kernel>,
        inputs: &[Value],
        types: Vec<Type>,
    ) -> Result<Vec<Value>> {
        self.push(NodeKind::Launch(kernel), inputs, types)
    }

    fn new_value(&mut self, ty: Type) -> Result<Value> {
        if let Some(dims) = ty.dims() {
            if dims.len() > MAX_RANK {
                return Err(Error::limit(format!("a tensor has more than {MAX_RANK} dims")));
            }
            if dims.iter().any(|dim| dim.as_const().is_some_and(|size| size < 0)) {
                return Err(Error::invalid(format!("{ty} has a negative dim")));
            }
            for size in dims.iter().copied().chain([dims.iter().product()]) {
                if size.is_unknown() {
                    return Err(Error::size_overflow());
                }
                if size.as_const().is_some_and(|size| size > tensmith_arith::MAX_SIZE) {
                    return Err(Error::limit(format!("{ty} is too large for any memory")));
                }
            }
        }
        let index = u32::try_from(self.types.len()).map_err(|_| Error::limit("too many values"))?;
        self.types.push(ty);
        self.known.push(Known::Nothing);
        Ok(Value(index))
    }

    fn push(&mut self, kind: NodeKind, inputs: &[Value], types: Vec<Type>) -> Result<Vec<Value>> {
        let outputs: Result<Vec<Value>> = types.into_iter().map(|ty| self.new_value(ty)).collect();
        let outputs = outputs.map_err(|error| error.at(&self.source))?;
        self.frame.region.nodes.push(Node {
            kind,
            inputs: inputs.into(),
            outputs: outputs[..].into(),
            regions: Vec::new(),
            binds: Vec::new(),
            source: self.source.clone(),
        });
        Ok(outputs)
    }

    fn push_one(
        &mut self,
        kind: NodeKind,
        inputs: &[Value],
        ty: Type,
        known: Known,
    ) -> Result<Value> {
        let value = self.push(kind, inputs, vec![ty])?[0];
        self.known[value.index()] = known;
        Ok(value)
    }

    /// Adds a node whose results bind those of their sizes that are symbols not yet in scope.
    fn push_binding(
        &mut self,
        kind: NodeKind,
        inputs: &[Value],
        types: Vec<Type>,
        regions: Vec<Region>,
    ) -> Result<Vec<Value>> {
        let mut binds = Vec::new();
        for ty in &types {
            binds.extend(self.bind_symbols(ty.sizes().iter().filter_map(|e| e.as_sym()), ty)?);
        }
        let sizes = types.iter().flat_map(Type::sizes);
        if let Some(free) = sizes.flat_map(|e| e.symbols()).find(|&&s| !self.in_scope(s)) {
            return Err(self.invalid(format!("`{free}` is used before anything binds it")));
        }
        let outputs = self.push(kind, inputs, types)?;
        if let Some(node) = self.frame.region.nodes.last_mut() {
            (node.binds, node.regions) = (binds, regions);
        }
        Ok(outputs)
    }

    /// Brings those of `candidates` that are not in scope into it, and lists them.
    fn bind_symbols(
        &mut self,
        candidates: impl IntoIterator<Item = Sym>,
        ty: &Type,
    ) -> Result<Vec<Sym>> {
        let mut bound = Vec::new();
        for symbol in candidates {
            if symbols::is_kernel_local(symbol) {
                return Err(self
                    .invalid(format!("`{symbol}` is an index of a computation, and is no size"))
                    .with_remedy("use it only inside that computation"));
            }
            if !self.in_scope(symbol) {
                self.frame.symbols.insert(symbol);
                self.taken_names.insert(symbol.name());
                if ty.dims().is_some() {
                    self.dim_symbols.insert(symbol);
                }
                bound.push(symbol);
            }
        }
        Ok(bound)
    }

    /// Whether a branch or a loop's body is being built.
    pub(crate) fn is_in_region(&self) -> bool {
        !self.outer.is_empty()
    }

    /// Whether `symbol` is bound here.
    #[doc(hidden)]
    pub fn in_scope(&self, symbol: Sym) -> bool {
        self.outer.iter().chain([&self.frame]).any(|frame| frame.symbols.contains(&symbol))
    }

    /// Keeps [`Builder::fresh_size`] and [`Builder::fresh_int`] from giving this symbol's name.
    #[doc(hidden)]
    pub fn reserve(&mut self, symbol: Sym) {
        self.taken_names.insert(symbol.name());
    }

    /// A size symbol that nothing uses yet.
    pub fn fresh_size(&mut self) -> Sym {
        loop {
            let symbol = symbols::Role::Size.size(self.next_symbol);
            self.next_symbol += 1;
            if self.taken_names.insert(symbol.name()) {
                return symbol;
            }
        }
    }

    /// A symbol that nothing uses yet, of the same kind as `symbol`.
    pub(crate) fn fresh_like(&mut self, symbol: Sym) -> Sym {
        if symbol.is_size() { self.fresh_size() } else { self.fresh_int() }
    }

    /// A signed symbol that nothing uses yet.
    pub fn fresh_int(&mut self) -> Sym {
        Sym::int(self.fresh_size().name())
    }
}
