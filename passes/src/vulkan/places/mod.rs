//! `place-transfers`: says which groups stay on the CPU, and copies each tensor to where it is read.
//!
//! A tensor is copied at most once each way, just before the first node that needs that, and outside
//! any loop or branch that it comes from outside of. The outputs come back together, but for states.

pub(super) mod host;
mod sides;
mod updates;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::fused::Group;
use tensmith_ir::runtime::program::DeviceCall;
use tensmith_ir::{Builder, Function, Node, NodeKind, Result, Rewriter, Value, Visit};

use crate::options::Options;
use sides::{Side, Sides};
use updates::Update;

/// Stands for a group's plan until it has one.
#[derive(Debug)]
struct OnHost;

impl fmt::Display for OnHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("on the CPU")
    }
}

/// Whether this pass has left `group` to the CPU.
pub(super) fn is_on_host(group: &Group) -> bool {
    group.plan.as_deref().is_some_and(|plan| (plan as &dyn Any).is::<OnHost>())
}

pub(super) fn run(function: &Function, options: &Options) -> Result<Function> {
    let mut placer =
        Placer { sides: Sides::of(function, &options.target), copies: FxHashMap::default() };
    let (mut rewriter, mut b) = function.rewriter(false);
    for input in function.inputs() {
        let (ty, default) = (function.ty(input.value()).clone(), input.default().cloned());
        rewriter.set(input.value(), b.input_with_default(input.name(), ty, default)?);
    }
    rewriter.body(&mut b, |rewriter, b, node| placer.visit(rewriter, b, node, options))?;

    let states: FxHashSet<&str> = function.states().iter().map(|state| state.output()).collect();
    let given = function.outputs().filter(|(name, _)| !states.contains(name));
    let far =
        given.map(|(_, value)| value).filter(|&value| placer.sides.needs_copy(value, Side::Host));
    let far: Vec<Value> = far.map(|value| placer.sides.original(value)).collect();
    b.set_source("outputs");
    placer.copy(&rewriter, &mut b, far, Side::Host)?;
    let mut outputs = Vec::new();
    for (name, value) in function.outputs() {
        let value = match states.contains(name) {
            // A state that is only read would otherwise be uploaded by each run.
            true if placer.is_input_of_device_alone(&rewriter, value)? => {
                placer.on(&rewriter, &mut b, value, Side::Device)
            }
            true => rewriter.value(value),
            false => placer.on(&rewriter, &mut b, value, Side::Host),
        };
        outputs.push((name.to_owned(), value?));
    }
    b.finish(outputs)?.with_states(function.states().to_vec())
}

struct Placer<'f> {
    sides: Sides<'f>,
    /// By the new function's value, since a loop's body may be built several times.
    copies: FxHashMap<(Value, Side), Value>,
}

impl Placer<'_> {
    fn visit(
        &mut self,
        rewriter: &Rewriter<'_>,
        b: &mut Builder,
        node: &Node,
        options: &Options,
    ) -> Result<Visit> {
        let wanted = self.sides.copies_for(node);
        for side in [Side::Host, Side::Device] {
            let values = wanted.iter().filter(|(_, own)| *own == side).map(|&(value, _)| value);
            self.copy(rewriter, b, values.collect(), side)?;
        }
        let Some(side) = self.sides.of_node(node) else { return Ok(Visit::Keep) };
        let inputs = node.inputs().iter().map(|&input| self.on(rewriter, b, input, side));
        let inputs = inputs.collect::<Result<Vec<Value>>>()?;
        Ok(Visit::Replace(match (rewriter.kind(node)?, side, Update::of(rewriter.old(), node)) {
            (NodeKind::Fused(group), Side::Host, _) => {
                let marked = Group { plan: Some(Arc::new(OnHost)), ..Arc::unwrap_or_clone(group) };
                b.fused(Arc::new(marked), &inputs)?
            }
            (_, Side::Device, Some(update)) => {
                let (update, ty) =
                    (update.map(|e| rewriter.expr(e)), rewriter.ty(node.outputs()[0]));
                vec![update.add(b, options, [inputs[0], inputs[1]], ty)?]
            }
            _ => rewriter.copy(b, node, &inputs)?,
        }))
    }

    /// Copies those of some `originals` that have no copy on `side` yet, all in one call.
    fn copy(
        &mut self,
        rewriter: &Rewriter<'_>,
        b: &mut Builder,
        originals: Vec<Value>,
        side: Side,
    ) -> Result<()> {
        let values = rewriter.values(&originals)?.into_iter();
        let values: IndexSet<Value> =
            values.filter(|&value| !self.copies.contains_key(&(value, side))).collect();
        if values.is_empty() {
            return Ok(());
        }
        let (values, call) = (
            Vec::from_iter(values),
            match side {
                Side::Host => DeviceCall::Download,
                Side::Device => DeviceCall::Upload,
            },
        );
        let types = values.iter().map(|&value| b.ty(value).clone()).collect();
        let copies = b.builtin(call.name(), &values, &[], types)?;
        self.copies.extend(values.into_iter().map(|value| (value, side)).zip(copies));
        Ok(())
    }

    /// Whether an old value is one of the function's inputs, and the CPU has asked for no copy of it.
    fn is_input_of_device_alone(&self, rewriter: &Rewriter<'_>, old: Value) -> Result<bool> {
        let original = self.sides.original(old);
        Ok(rewriter.old().body().params().contains(&original)
            && !self.copies.contains_key(&(rewriter.value(original)?, Side::Host)))
    }

    /// What `side` reads for an old value.
    fn on(
        &self,
        rewriter: &Rewriter<'_>,
        b: &mut Builder,
        old: Value,
        side: Side,
    ) -> Result<Value> {
        let original = self.sides.original(old);
        match self.copies.get(&(rewriter.value(original)?, side)) {
            Some(&copy) if old == original => Ok(copy),
            Some(&copy) => b.reinterpret(copy, &rewriter.ty(old).sizes()),
            None => rewriter.value(old),
        }
    }
}
