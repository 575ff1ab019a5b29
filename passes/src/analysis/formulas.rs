//! An element of a value as a formula of the values further up, through maps and reshapes.
//!
//! A formula's loads number their inputs by [`Value::index`]. Equal parts of formulas in one scope
//! are one instruction, so structures can be compared by their results' ids.

use std::borrow::Cow;
use std::cell::RefCell;

use rustc_hash::FxHashMap;
use tensmith_ir::axes::lookup;
use tensmith_ir::scalar::{Access, Inst, InstId};
use tensmith_ir::{Compute, Expr, Facts, NodeKind, Scalar, Scope, Sym, Value, symbols};

use super::dataflow::Dataflow;
use super::reshapes::reshape_as_map;

/// The most maps that are followed. Past it values are read as they are stored.
const BUDGET: usize = 200;

/// Whether to go on into a map, which gives this value and is read at these indices.
pub(crate) type Follows<'a> = &'a dyn Fn(Value, &Compute, &[Expr]) -> bool;

/// A value, an index into it, and a guard.
type Element = (Value, Vec<Expr>, Expr);

pub(crate) struct Formulas<'a, 's> {
    flow: &'a Dataflow<'a>,
    scope: &'s Scope<'s>,
    facts: &'a Facts,
    follows: Follows<'a>,
    seen: RefCell<FxHashMap<Element, InstId>>,
}

impl<'a, 's> Formulas<'a, 's> {
    /// `facts` has the ranges of the axes in which indices will be given.
    pub fn new(
        flow: &'a Dataflow<'a>,
        scope: &'s Scope<'s>,
        facts: &'a Facts,
        follows: Follows<'a>,
    ) -> Self {
        Self { flow, scope, facts, follows, seen: RefCell::default() }
    }

    /// One term of the computation at `at`, for its element at `indices`. Each of its reduced axes
    /// that has more than one point is at `reduced`.
    pub fn term(&self, at: usize, indices: &[Expr], reduced: Expr) -> Option<Scalar<'s>> {
        let compute = self.flow.compute(at)?;
        let mut axes = axis_values(indices);
        for (n, extent) in compute.reduced_extents().iter().enumerate() {
            axes.push((symbols::reduced_axis(n), if extent.is(1) { 0.into() } else { reduced }));
        }
        Some(self.splice(at, compute, &axes, true.into()))
    }

    /// What `access` reads of `value`.
    pub fn element(&self, value: Value, access: Access<'_>) -> Scalar<'s> {
        let guarded = |x: Scalar<'s>| self.scope.condition(access.guard).select(x, 0);
        if let Some(number) = self.flow.tensor(value).filter(|tensor| tensor.len() == 1) {
            return guarded(self.scope.add(Inst::Const(number.bits(0)), access.dtype));
        }
        let key = (value, access.indices.to_vec(), access.guard);
        if let Some(&id) = self.seen.borrow().get(&key) {
            return self.scope.scalar(id);
        }
        let is_followed = |(_, map): &(usize, Cow<'_, Compute>)| {
            let reads_data = map.body().has_data_indices();
            self.seen.borrow().len() < BUDGET
                && (access.guard.is_true() || !reads_data)
                && (self.follows)(value, map, access.indices)
        };
        let stored = self.scope.read(Access { input: value.index(), ..access });
        let Some((at, map)) = self.map_of(value).filter(is_followed) else { return stored };
        // The entry is made first, so that the budget bounds the depth too.
        self.seen.borrow_mut().insert(key.clone(), stored.id());
        let result = self.splice(at, &map, &axis_values(access.indices), access.guard);
        let result = if map.body().insts().len() == 1 && map.body().load(0).is_some() {
            result
        } else {
            guarded(result)
        };
        self.seen.borrow_mut().insert(key, result.id());
        result
    }

    fn splice(
        &self,
        at: usize,
        compute: &Compute,
        axes: &[(Sym, Expr)],
        guard: Expr,
    ) -> Scalar<'s> {
        let simplify = |e: Expr| self.facts.simplify(e);
        self.scope.splice(compute.body(), &lookup(axes), &simplify, &mut |load| {
            let input = self.flow.nodes[at].inputs()[load.input];
            self.element(input, Access { guard: load.guard.and(guard), ..load })
        })
    }

    /// The node that gives `value`, if it is a map that cannot fail, or a reshape.
    fn map_of(&self, value: Value) -> Option<(usize, Cow<'a, Compute>)> {
        let at = self.flow.producer(value)?;
        let node = self.flow.nodes[at];
        let map = match node.kind() {
            NodeKind::Compute(compute) => Cow::Borrowed(&**compute),
            NodeKind::Reshape => {
                Cow::Owned(reshape_as_map(self.flow, node.inputs()[0], value).ok()??)
            }
            _ => return None,
        };
        (map.reduction().is_none() && !map.body().is_fallible()).then_some((at, map))
    }
}

/// The value of each of a computation's axes, where it is read at `indices`.
pub(crate) fn axis_values(indices: &[Expr]) -> Vec<(Sym, Expr)> {
    indices.iter().enumerate().map(|(n, &index)| (symbols::axis(n), index)).collect()
}
