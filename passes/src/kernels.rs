//! `plan-kernels` and `write-kernels`: the back end's two steps from a fused group to a kernel.

use std::any::Any;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tensmith_ir::fused::Group;
use tensmith_ir::tir::Kernel;
use tensmith_ir::{Error, Function, NodeKind, Result, Visit};

use crate::analysis::estimates::Estimates;
use crate::backend::{Backend, Context};
use crate::checked::check_accesses;
use crate::options::Options;

/// Gives each group its plan.
pub(crate) fn plan(
    function: &Function,
    options: &Options,
    backend: &impl Backend,
) -> Result<Function> {
    let estimates = Estimates::new(function, options);
    let cx = Context { target: &options.target, estimates: &estimates, tuning: &options.tuning };
    function.rewrite(false, |rewriter, b, node| {
        let NodeKind::Fused(group) = rewriter.kind(node)? else { return Ok(Visit::Keep) };
        let plan = backend.plan(&cx, &group)?;
        let planned = Group { plan: Some(Arc::new(plan)), ..Arc::unwrap_or_clone(group) };
        Ok(Visit::Replace(b.fused(Arc::new(planned), &rewriter.values(node.inputs())?)?))
    })
}

/// Replaces each group by the launch of a kernel.
pub(crate) fn write<B: Backend>(
    function: &Function,
    options: &Options,
    backend: &B,
) -> Result<Function> {
    // A layer's experts are hundreds of equal groups. A plan can be compared only as text.
    let mut written: FxHashMap<String, Arc<Kernel>> = FxHashMap::default();
    function.rewrite(false, |rewriter, b, node| {
        let NodeKind::Fused(group) = rewriter.kind(node)? else { return Ok(Visit::Keep) };
        let plan = group.plan.as_deref().and_then(|plan| (plan as &dyn Any).downcast_ref());
        let plan: &B::Plan = plan.ok_or_else(|| {
            Error::invalid("a fused group has no plan of this back end")
                .with_remedy("run `plan-kernels` before `write-kernels`")
        })?;
        let kernel = match written.entry(format!("{group:?}")) {
            Entry::Occupied(known) => Arc::clone(known.get()),
            Entry::Vacant(place) => {
                let mut kernel = backend.write(&options.target, &group, plan)?;
                if options.checked {
                    kernel.code = Arc::new(check_accesses(&kernel.code));
                }
                Arc::clone(place.insert(Arc::new(kernel)))
            }
        };
        let types = node.outputs().iter().map(|&output| rewriter.ty(output)).collect();
        Ok(Visit::Replace(b.launch(kernel, &rewriter.values(node.inputs())?, types)?))
    })
}
