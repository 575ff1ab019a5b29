//! The graph IR: a function of SSA values, whose nodes lie in nested regions.
//!
//! A symbol is bound once, where it first stands alone as a size: in the type of an input, of a
//! loop's parameter, or of a node's result. It is then in scope to the end of that region.

use std::sync::Arc;

use smallvec::SmallVec;
use tensmith_arith::{Expr, Facts, Sym};
use tensmith_runtime::Tensor;

use crate::fused::Group;
use crate::tir::Kernel;
use crate::{Compute, Op, Result, State, Type};

/// An immutable value of one [`Function`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub(crate) u32);

impl Value {
    /// **Unstable.** A number below [`Function::value_count`], for tables beside the function.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// **Unstable.** What a node does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum NodeKind {
    /// A tensor that is known now. Its bytes stay where they are, in the model's file.
    Constant(Tensor),
    /// A small integer or boolean tensor with these elements, in row-major order.
    Ints(Arc<[Expr]>),
    /// The shape or scalar that the result's type spells out.
    Sizes,
    /// A named operator. It binds no symbol, and the checks that it needs stand before it.
    Op(Arc<dyn Op>),
    /// A structured computation over the inputs.
    Compute(Arc<Compute>),
    /// The input's elements in the result's shape, which has as many.
    Reshape,
    /// A function of the runtime, called with the inputs and these integers.
    Builtin(Arc<str>, Vec<Expr>),
    /// Computations that will share a kernel.
    Fused(Arc<Group>),
    /// A kernel, whose buffers are the inputs and then the results.
    Launch(Arc<Kernel>),
    /// Fails unless `condition` holds.
    Check {
        /// What must hold.
        condition: Expr,
        /// The error, with a `{}` for each of `shown`.
        message: Arc<str>,
        /// The numbers in the message.
        shown: Vec<Expr>,
    },
    /// The input under the result's type: binds its new symbols and checks its other sizes. From
    /// an integer or boolean tensor to a shape or a scalar, it matches the tensor's elements.
    MatchCast,
    /// A tuple of the inputs.
    Tuple,
    /// One field of a tuple.
    Field(usize),
    /// Runs the first region if the condition holds, and else the second.
    If(Expr),
    /// Runs its region up to `limit` times. The inputs are the first values of its parameters.
    Loop {
        /// Counts the trips from 0.
        index: Sym,
        /// The most trips; none are made if it is 0 or less.
        limit: Expr,
        /// Whether another trip may follow, in terms of the region's symbols.
        again: Expr,
    },
}

impl NodeKind {
    /// This kind with every symbol that `lookup` knows replaced.
    pub fn substitute(&self, lookup: &dyn Fn(Sym) -> Option<Expr>) -> Result<Self> {
        let all = |exprs: &[Expr]| exprs.iter().map(|e| e.substitute(lookup)).collect::<Vec<_>>();
        Ok(match self {
            Self::Ints(elements) => Self::Ints(all(elements).into()),
            Self::Op(op) => {
                let before = op.attrs();
                let mut change = |e: Expr| e.substitute(lookup);
                let after: Vec<_> = before.iter().map(|(k, v)| (*k, v.map(&mut change))).collect();
                Self::Op(if after == before { op.clone() } else { op.with_attrs(&after)? })
            }
            Self::Compute(compute) => Self::Compute(Arc::new(compute.substitute(lookup))),
            Self::Builtin(name, ints) => Self::Builtin(name.clone(), all(ints)),
            Self::Fused(group) => Self::Fused(Arc::new(group.substitute(lookup))),
            Self::Launch(kernel) => Self::Launch(Arc::new(kernel.substitute(lookup))),
            Self::Check { condition, message, shown } => Self::Check {
                condition: condition.substitute(lookup),
                message: message.clone(),
                shown: all(shown),
            },
            Self::If(condition) => Self::If(condition.substitute(lookup)),
            Self::Loop { index, limit, again } => {
                Self::Loop { index: *index, limit: limit.substitute(lookup), again: *again }
            }
            _ => self.clone(),
        })
    }

    /// The symbols that the kind itself names, apart from those in the results' types.
    pub fn symbols(&self) -> Vec<Sym> {
        let mut exprs = Vec::new();
        match self {
            Self::Ints(elements) => exprs.extend_from_slice(elements),
            Self::Op(op) => {
                for (_, attr) in op.attrs() {
                    let _ = attr.map(&mut |e| {
                        exprs.push(e);
                        e
                    });
                }
            }
            Self::Compute(compute) => return compute.free_symbols(),
            Self::Builtin(_, ints) => exprs.extend(ints),
            Self::Fused(group) => return group.free_symbols(),
            Self::Launch(kernel) => exprs.extend(kernel.arguments()),
            Self::Check { condition, shown, .. } => exprs.extend(shown.iter().chain([condition])),
            Self::If(condition) => exprs.push(*condition),
            Self::Loop { limit, again, .. } => exprs.extend([limit, again]),
            _ => {}
        }
        exprs.iter().flat_map(|e| e.symbols()).copied().collect()
    }
}

/// One operation.
#[derive(Clone, Debug)]
pub struct Node {
    pub(crate) kind: NodeKind,
    pub(crate) inputs: SmallVec<[Value; 3]>,
    pub(crate) outputs: SmallVec<[Value; 1]>,
    pub(crate) regions: Vec<Region>,
    pub(crate) binds: Vec<Sym>,
    pub(crate) source: Arc<str>,
}

impl Node {
    /// **Unstable.** What it does.
    pub fn kind(&self) -> &NodeKind {
        &self.kind
    }

    /// Its operands. Values that its regions use from outside are not listed.
    pub fn inputs(&self) -> &[Value] {
        &self.inputs
    }

    /// Its results.
    pub fn outputs(&self) -> &[Value] {
        &self.outputs
    }

    /// The branches of an `If`, or the body of a `Loop`.
    pub fn regions(&self) -> &[Region] {
        &self.regions
    }

    /// **Unstable.** The symbols that its results' types bind.
    pub fn binds(&self) -> &[Sym] {
        &self.binds
    }

    /// The node of the source model that it came from, as errors name it.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The named operator, if it is a `T`.
    pub fn op<T: Op>(&self) -> Option<&T> {
        match &self.kind {
            NodeKind::Op(op) => op.downcast(),
            _ => None,
        }
    }
}

/// Nodes that run in order. They may use the values and symbols of the regions around them.
#[derive(Clone, Debug, Default)]
pub struct Region {
    pub(crate) params: Vec<Value>,
    pub(crate) binds: Vec<Sym>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) results: Vec<Value>,
}

impl Region {
    /// The function's inputs, or a loop's carried values.
    pub fn params(&self) -> &[Value] {
        &self.params
    }

    /// **Unstable.** The symbols that the parameters' types bind.
    pub fn binds(&self) -> &[Sym] {
        &self.binds
    }

    /// The nodes.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// What the region gives.
    pub fn results(&self) -> &[Value] {
        &self.results
    }

    /// Visits every node in order, each before those of its regions.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Node)) {
        for node in &self.nodes {
            visit(node);
            node.regions.iter().for_each(|region| region.walk(visit));
        }
    }
}

/// A named input of a function.
#[derive(Clone, Debug)]
pub struct Input {
    pub(crate) name: String,
    pub(crate) value: Value,
    pub(crate) default: Option<Tensor>,
}

impl Input {
    /// The name by which callers give it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The parameter.
    pub fn value(&self) -> Value {
        self.value
    }

    /// What is used when the caller leaves it out.
    pub fn default(&self) -> Option<&Tensor> {
        self.default.as_ref()
    }
}

/// A whole model. Importers inline calls, so there is only one function.
#[derive(Clone, Debug)]
pub struct Function {
    pub(crate) name: String,
    pub(crate) inputs: Vec<Input>,
    pub(crate) output_names: Vec<String>,
    pub(crate) states: Vec<State>,
    pub(crate) body: Region,
    pub(crate) types: Vec<Type>,
}

impl Function {
    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The inputs, in the order of the body's parameters.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The outputs with their names.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, Value)> {
        self.output_names.iter().map(String::as_str).zip(self.body.results.iter().copied())
    }

    /// **Unstable.** The same function with other outputs, which must be values of its outermost
    /// region. A state stays if its output does.
    #[must_use]
    pub fn with_outputs(mut self, outputs: impl IntoIterator<Item = (String, Value)>) -> Self {
        (self.output_names, self.body.results) = outputs.into_iter().unzip();
        self.drop_broken_states();
        self
    }

    /// The outermost region.
    pub fn body(&self) -> &Region {
        &self.body
    }

    /// The type of one of this function's values.
    pub fn ty(&self, value: Value) -> &Type {
        &self.types[value.index()]
    }

    /// **Unstable.** One more than the largest [`Value::index`].
    pub fn value_count(&self) -> usize {
        self.types.len()
    }

    /// **Unstable.** Every value, in the order of [`Value::index`].
    pub fn values(&self) -> impl Iterator<Item = Value> + use<> {
        (0..self.types.len() as u32).map(Value)
    }

    /// What the checks outside branches and loops make sure of, in every run that succeeds.
    #[doc(hidden)]
    pub fn checked_facts(&self) -> Facts {
        let mut facts = Facts::default();
        for node in &self.body.nodes {
            if let NodeKind::Check { condition, .. } = node.kind {
                facts.assume(condition);
            }
        }
        facts
    }

    /// **Unstable.** How often each value is an operand or a region's result, by [`Value::index`].
    pub fn use_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.value_count()];
        let mut count = |values: &[Value]| values.iter().for_each(|v| counts[v.index()] += 1);
        count(&self.body.results);
        self.body.walk(&mut |node| {
            count(&node.inputs);
            node.regions.iter().for_each(|region| count(&region.results));
        });
        counts
    }

    /// **Unstable.** The node that gives each value, by [`Value::index`]; `None` for a parameter.
    pub fn producers(&self) -> Vec<Option<&Node>> {
        let mut producers = vec![None; self.value_count()];
        self.body.walk(&mut |node| {
            node.outputs.iter().for_each(|value| producers[value.index()] = Some(node));
        });
        producers
    }
}
