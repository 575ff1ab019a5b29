//! Named operators, whose types and checks come from their definitions.

use std::sync::Arc;

use super::fold::may_be_followed;
use super::{Builder, Known};
use crate::{Error, Node, NodeKind, Op, Result, Type, Value};

impl Builder {
    /// Applies an operator with one result.
    pub fn op(&mut self, op: impl Op, inputs: &[Value]) -> Result<Value> {
        match self.apply(Arc::new(op), inputs)?[..] {
            [result] => Ok(result),
            _ => Err(Error::internal("an operator gave several results where one was expected")),
        }
    }

    /// Applies an operator.
    ///
    /// Its definition is built to learn the results' types and checks. A definition that is pure
    /// computation is then taken back, and the operator stands for it; one that has control flow,
    /// calls a builtin or binds a symbol stays in its place.
    pub fn apply(&mut self, op: Arc<dyn Op>, inputs: &[Value]) -> Result<Vec<Value>> {
        let (first_node, first_value) = (self.frame.region.nodes.len(), self.types.len());
        // A definition always folds, so that it is the same whenever it is built.
        let folds = std::mem::replace(&mut self.folds, true);
        let results = op.define(self, inputs).map_err(|error| error.at(&self.source));
        self.folds = folds;
        let results = results?;
        let stays = |node: &Node| {
            use NodeKind::{Check, Compute, Constant, Ints, Op, Reshape};
            !matches!(
                node.kind,
                Check { .. } | Compute(_) | Constant(_) | Ints(_) | Op(_) | Reshape
            )
        };
        if !self.keeps_names || self.frame.region.nodes[first_node..].iter().any(stays) {
            return Ok(results);
        }
        let types: Vec<Type> = results.iter().map(|&value| self.ty(value).clone()).collect();
        let known: Vec<Known> = results.iter().map(|v| self.known[v.index()].clone()).collect();
        let definition = self.frame.region.nodes.split_off(first_node);
        let checks = definition.into_iter().filter(|n| matches!(n.kind, NodeKind::Check { .. }));
        self.frame.region.nodes.extend(checks);
        self.types.truncate(first_value);
        self.known.truncate(first_value);

        let is_old = |value: &Value| value.index() < first_value;
        if folds
            && !op.stays_on_constants(self, inputs)
            && results.iter().zip(&known).all(|(value, known)| is_old(value) || known.is_whole())
        {
            let rebuilt = results.iter().zip(types).zip(known).map(|((value, ty), known)| {
                if is_old(value) { Ok(*value) } else { self.materialize(ty, known) }
            });
            return rebuilt.collect();
        }
        let outputs = self.push(NodeKind::Op(op), inputs, types)?;
        for (output, known) in outputs.iter().zip(known) {
            self.known[output.index()] = known;
        }
        Ok(outputs)
    }

    /// Applies an operator whose results' types are known, and whose checks are already there.
    /// Its definition is built only if it may be needed for folding or for its elements.
    pub(crate) fn apply_typed(
        &mut self,
        op: Arc<dyn Op>,
        inputs: &[Value],
        types: Vec<Type>,
    ) -> Result<Vec<Value>> {
        if self.folds || !self.keeps_names || types.iter().any(may_be_followed) {
            return self.apply(op, inputs);
        }
        self.push(NodeKind::Op(op), inputs, types)
    }

    /// Whether a node could stand here with no check before it: it would give results of `types`,
    /// stay inside its inputs, and never fail. Nothing is added.
    #[doc(hidden)]
    pub fn is_total(&mut self, kind: &NodeKind, inputs: &[Value], types: &[Type]) -> bool {
        let mut dims = types.iter().filter_map(Type::as_tensor).flat_map(|ty| ty.dims());
        if !dims.all(|dim| self.holds(dim.greater_eq(0))) {
            return false;
        }
        let elements = |ty: &Type| Some(ty.as_tensor()?.elements());
        match kind {
            NodeKind::Constant(_) | NodeKind::Sizes | NodeKind::Tuple | NodeKind::Field(_) => true,
            NodeKind::Reshape => (elements(self.ty(inputs[0])).zip(elements(&types[0])))
                .is_some_and(|(from, to)| self.holds(from.equals(to))),
            NodeKind::Compute(compute) => {
                let facts = compute.facts(self.facts());
                !compute.body().is_fallible()
                    && compute.reduced_extents().iter().all(|n| self.holds(n.greater_eq(0)))
                    && compute
                        .body()
                        .loads()
                        .all(|load| load.stays_inside(&self.ty(inputs[load.input]).sizes(), &facts))
            }
            NodeKind::Op(op) => self.adds_only_total_nodes(types, |b| op.define(b, inputs)),
            NodeKind::Ints(elements) => self.adds_only_total_nodes(types, |b| {
                let form =
                    types[0].as_tensor().and_then(|ty| Some((ty.dtype(), ty.static_shape()?)));
                form.iter().map(|(dtype, shape)| b.ints(*dtype, shape, elements)).collect()
            }),
            _ => false,
        }
    }

    /// Tries `build`, and takes back what it adds.
    fn adds_only_total_nodes(
        &mut self,
        types: &[Type],
        build: impl FnOnce(&mut Self) -> Result<Vec<Value>>,
    ) -> bool {
        let (modes, first_value) = ((self.folds, self.keeps_names), self.types.len());
        (self.folds, self.keeps_names) = (true, false);
        let trial = self.region(|b| Ok((build(b)?, ())));
        (self.folds, self.keeps_names) = modes;
        let is_total = trial.is_ok_and(|(region, ())| {
            region.results.iter().map(|&value| self.ty(value)).eq(types)
                && region.nodes.iter().all(|node| match &node.kind {
                    NodeKind::Compute(compute) => !compute.body().is_fallible(),
                    kind => matches!(
                        kind,
                        NodeKind::Constant(_) | NodeKind::Ints(_) | NodeKind::Reshape
                    ),
                })
        });
        self.types.truncate(first_value);
        self.known.truncate(first_value);
        is_total
    }
}
