//! A reshape as index arithmetic.

use std::borrow::Cow;

use tensmith_ir::axes::{delinearize, linearize};
use tensmith_ir::scalar::Access;
use tensmith_ir::{Compute, Expr, Node, NodeKind, Result, Scope, Value, symbols};

use crate::analysis::dataflow::Dataflow;

/// What `node` computes, if it is a computation or a reshape.
pub(crate) fn as_compute<'f>(
    flow: &Dataflow<'_>,
    node: &'f Node,
) -> Result<Option<Cow<'f, Compute>>> {
    Ok(match node.kind() {
        NodeKind::Compute(compute) => Some(Cow::Borrowed(compute)),
        NodeKind::Reshape => {
            reshape_as_map(flow, node.inputs()[0], node.outputs()[0])?.map(Cow::Owned)
        }
        _ => None,
    })
}

/// A reshape as a view. Dims that both shapes have at their ends keep their own index.
pub(crate) fn reshape_as_map(
    flow: &Dataflow<'_>,
    input: Value,
    output: Value,
) -> Result<Option<Compute>> {
    let (from, to) = (flow.dims(input), flow.dims(output));
    let Some(dtype) = flow.function.ty(input).as_tensor().map(|ty| ty.dtype()) else {
        return Ok(None);
    };
    let proper = |dims: &[Expr]| (0..dims.len()).filter(|&n| !dims[n].is(1)).collect::<Vec<_>>();
    let (sources, targets) = (proper(from), proper(to));
    let same = |(s, t): &(&usize, &usize)| from[**s] == to[**t];
    let head = sources.iter().zip(&targets).take_while(same).count();
    let tail =
        sources[head..].iter().rev().zip(targets[head..].iter().rev()).take_while(same).count();
    let axes: Vec<Expr> = targets.iter().map(|&n| symbols::axis(n).into()).collect();
    let middle = |kept: &[usize], dims: &[Expr]| {
        kept[head..kept.len() - tail].iter().map(|&n| dims[n]).collect::<Vec<_>>()
    };
    let offset = linearize(&axes[head..axes.len() - tail], &middle(&targets, to));
    let found =
        [&axes[..head], &delinearize(offset, &middle(&sources, from)), &axes[axes.len() - tail..]]
            .concat();
    let mut indices = vec![Expr::from(0); from.len()];
    sources.iter().zip(found).for_each(|(&n, index)| indices[n] = index);
    let scope = Scope::default();
    let body = scope.finish(scope.read(Access {
        input: 0,
        indices: &indices,
        guard: true.into(),
        dtype,
    }))?;
    Ok(Some(Compute::new(to.to_vec(), None, body)))
}
