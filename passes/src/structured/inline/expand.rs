//! Builds a root's body, with the producers that are inlined spliced into it.

use std::cell::RefCell;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use tensmith_ir::axes::lookup;
use tensmith_ir::scalar::{Access, Inst, InstId};
use tensmith_ir::{Builder, Expr, Facts, NodeKind, Result, Rewriter, Scalar, Scope, Tensor, Value};

use super::graph::{Graph, is_view};
use crate::analysis::formulas::axis_values;
use crate::analysis::sources::joined_sources;
use crate::structured::operands::{Operands, reduction_of};

/// Adds the root at `at` to the new function. `is_inlined` has an entry for each node.
pub(super) fn root(
    graph: &Graph<'_>,
    is_inlined: &[bool],
    rewriter: &Rewriter<'_>,
    b: &mut Builder,
    at: usize,
) -> Result<Value> {
    let node = graph.flow.nodes[at];
    let NodeKind::Compute(compute) = rewriter.kind(node)? else {
        return Err(tensmith_ir::Error::internal("a root is no computation"));
    };
    let scope = Scope::default();
    let expansion = Expansion {
        graph,
        is_inlined,
        region: graph.flow.regions[at],
        rewriter,
        scope: &scope,
        facts: compute.facts(b.facts()),
        operands: Operands::default(),
        seen: RefCell::default(),
        nodes: RefCell::new(IndexSet::from([at])),
        error: RefCell::default(),
    };
    let simplify = |e: Expr| expansion.facts.simplify(e);
    let result = scope.splice(compute.body(), &|_| None, &simplify, &mut |load| {
        expansion.read(node.inputs()[load.input], load)
    });
    if let Some(error) = expansion.error.take() {
        return Err(error);
    }
    // An error at run time should lead with the node that can fail.
    let mut nodes: Vec<usize> = expansion.nodes.take().into_iter().collect();
    nodes.sort_by_key(|&n| (!graph.compute(n).is_some_and(|c| c.body().is_fallible()), n));
    nodes.retain(|&n| n == at || !graph.compute(n).is_some_and(is_view));
    b.set_source(&joined_sources(nodes.iter().map(|&n| graph.flow.nodes[n].source())));
    let (dims, body) = (compute.dims().to_vec(), scope.finish(result)?);
    expansion.operands.emit(b, dims, reduction_of(&compute), body, None)
}

/// A value, an index into it, and a guard.
type Element = (Value, Vec<Expr>, Expr);

/// The body of one root, as its inlined producers are spliced into it.
struct Expansion<'a, 's> {
    graph: &'a Graph<'a>,
    is_inlined: &'a [bool],
    region: usize,
    rewriter: &'a Rewriter<'a>,
    scope: &'s Scope<'s>,
    facts: Facts,
    operands: Operands,
    seen: RefCell<FxHashMap<Element, InstId>>,
    nodes: RefCell<IndexSet<usize>>,
    error: RefCell<Option<tensmith_ir::Error>>,
}

impl<'s> Expansion<'_, 's> {
    fn read(&self, value: Value, access: Access<'_>) -> Scalar<'s> {
        if let Some(bits) = self.graph.flow.tensor(value).and_then(round_number) {
            return self
                .scope
                .condition(access.guard)
                .select(self.scope.add(Inst::Const(bits), access.dtype), 0);
        }
        // A view that another region reads is stored for it.
        let is_inlined_here =
            |&at: &usize| self.is_inlined[at] && self.graph.flow.regions[at] == self.region;
        let inlined = self.graph.flow.producer(value).filter(is_inlined_here);
        let Some((at, compute)) = inlined.and_then(|at| Some((at, self.graph.compute(at)?))) else {
            return match self.rewriter.value(value) {
                Ok(stored) => self.operands.read(self.scope, stored, access),
                Err(error) => {
                    self.error.replace(Some(error));
                    self.scope.int(access.dtype, 0)
                }
            };
        };
        let key = (value, access.indices.to_vec(), access.guard);
        if let Some(&id) = self.seen.borrow().get(&key) {
            return self.scope.scalar(id);
        }
        self.nodes.borrow_mut().insert(at);
        let pairs = axis_values(access.indices);
        let symbols =
            |symbol| lookup(&pairs)(symbol).or_else(|| Some(self.rewriter.expr(symbol.into())));
        let inputs = self.graph.flow.nodes[at].inputs();
        let mut result = self.scope.splice(
            compute.body(),
            &symbols,
            &|e| self.facts.simplify(e),
            &mut |inner| {
                self.read(
                    inputs[inner.input],
                    Access { guard: inner.guard.and(access.guard), ..inner },
                )
            },
        );
        // A guarded load is zero already, but a formula of it need not be.
        if !matches!(compute.body().insts(), [(Inst::Load { .. }, _)]) {
            result = self.scope.condition(access.guard).select(result, 0);
        }
        self.seen.borrow_mut().insert(key, result.id());
        result
    }
}

/// A constant's one element, if it is the kind that layers share. Others stay in memory, so that
/// layers that differ only in them share a kernel.
fn round_number(tensor: &Tensor) -> Option<u64> {
    let bits = (tensor.len() == 1).then(|| tensor.bits(0))?;
    let number = tensor.dtype().decode(bits);
    // Such a float has 9 significant bits at most, as 0.125 and 6 do and a learnt number does not.
    let is_round =
        if tensor.dtype().is_float() { number.to_bits() << 20 == 0 } else { number.abs() <= 2.0 };
    is_round.then_some(bits)
}
