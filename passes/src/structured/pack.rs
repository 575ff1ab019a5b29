//! Stores the right factor of each contraction in the order in which its register tiles read it:
//! `[batch.., panel, reduced.., column in panel]`, with zeros past the last column. Where integer
//! instructions take a run of terms at once, a last dim holds the run.

use tensmith_ir::scalar::{Access, Body, Inst, InstId};
use tensmith_ir::{
    Builder, Compute, DType, Error, Expr, Function, NodeKind, Reduction, Result, Scalar, Scope,
};
use tensmith_ir::{Sym, Tensor, Value, Visit, symbols};

use super::Operands;
use super::axes::{Axis, divisors, facts_of, linearize, lookup};
use super::contraction::{Contraction, cone, symbols_of};
use super::dataflow::Dataflow;
use super::estimate::stride;
use super::integer_run::{narrow_factors, sums_four};
use crate::Knob;
use crate::schedule::choices::{lanes, panel_vectors};
use crate::tuning::Site;

pub(crate) fn run(function: &Function, options: &crate::Options) -> Result<Function> {
    let flow = Dataflow::new(function);
    function.rewrite(false, |rewriter, b, node| {
        let NodeKind::Compute(compute) = rewriter.kind(node)? else { return Ok(Visit::Keep) };
        let is_constant = |n: usize| flow.is_constant(node.inputs()[n]);
        let recognize = |compute: &Compute| {
            Contraction::recognize(compute, &is_constant)
                .filter(|c| c.column + 1 == compute.dims().len())
        };
        let Some(contraction) =
            recognize(&compute).filter(|_| !flow.is_constant(node.outputs()[0]))
        else {
            return Ok(Visit::Keep);
        };
        let inputs = rewriter.values(node.inputs())?;
        let compute = order_reduced_axes(b, &compute, contraction, &inputs)?;
        let Some(contraction) = recognize(&compute) else { return Ok(Visit::Keep) };
        let pieces = pieces_to_pack(compute.body(), contraction, &is_constant);
        let (target, dtype) = (&options.target, compute.body().dtype());
        let site =
            Site::new("contraction", &[compute.dims(), compute.reduced_extents()], node.source());
        let vectors = panel_vectors(target, dtype, compute.dims()[contraction.column]);
        let width = options.tuning.choose(&site, Knob::PanelVectors, &[1, 2, 3], vectors)
            * lanes(target, dtype);
        let dims_of = |n: usize| rewriter.ty(node.inputs()[n]).sizes();
        let factors = |run: i64| narrow_factors(&compute, contraction, &dims_of, run);
        let (mut run, mut widened) = (1, None);
        if factors(4).is_some_and(|(left, right)| {
            sums_four(target, [left.dtype, right.dtype], flow.tensor(node.inputs()[right.input]))
        }) {
            run = 4;
        } else if let Some((left, _)) = factors(2) {
            let (narrow, dims) = (inputs[left.input], dims_of(left.input));
            (run, widened) =
                (2, Some(b.compute_unchecked(&dims, |k, i| k.load(narrow, i).cast(DType::I16))?));
        }
        let weights = match (&pieces[..], &compute.body().insts()[contraction.right].0) {
            ([_], Inst::Load { input, .. }) => flow.tensor(node.inputs()[*input]),
            _ => None,
        };
        let narrow = options
            .weights
            .filter(|&narrow| weights.is_some_and(|weights| fits_in(weights, narrow)));
        let packed = pack(b, &compute, &inputs, &pieces, Packing { width, run }, narrow)?;
        Ok(Visit::Replace(vec![contract(b, &compute, &inputs, &packed, widened)?]))
    })
}

/// Whether `weights` are `f32`s of which none overflows `narrow`.
fn fits_in(weights: &Tensor, narrow: DType) -> bool {
    let largest =
        |all: &[f32]| all.iter().filter(|w| w.is_finite()).fold(0.0, |most, w| w.abs().max(most));
    weights
        .as_slice::<f32>()
        .is_ok_and(|all| narrow.decode(narrow.encode(largest(all).into())).is_finite())
}

/// Splits and sorts the reduced axes, so that the last one steps through the left factor
/// in long, short-strided runs.
fn order_reduced_axes(
    b: &Builder,
    compute: &Compute,
    contraction: Contraction,
    inputs: &[Value],
) -> Result<Compute> {
    let all = compute.axes();
    let (parallel, reduced) = all.split_at(compute.dims().len());
    let (mut reduced, mut body) = (reduced.to_vec(), compute.body().clone());
    let change = |body: &Body, reduced: &[Axis], pairs: &[(Sym, Expr)]| {
        let facts = facts_of(&[parallel, reduced].concat());
        body.map_exprs(&mut |e| facts.simplify(e.substitute(&lookup(pairs))))
    };
    let mut n = 0;
    while n < reduced.len() {
        let (axis, extent) = reduced[n];
        let mut whole = divisors(body.exprs(), axis)
            .into_iter()
            .filter_map(|d| Some((extent.exact_div(d)?, d)));
        match whole.find(|(count, run)| !count.is(1) && !run.is(1)).filter(|_| reduced.len() < 8) {
            Some((count, run)) => {
                let inner = symbols::reduced_axis(reduced.len());
                reduced[n].1 = count;
                reduced.insert(n + 1, (inner, run));
                body = change(&body, &reduced, &[(axis, axis * run + inner)]);
            }
            None => n += 1,
        }
    }
    let axes = [parallel, &reduced].concat();
    let left = cone(&body, contraction.left).into_iter().find_map(|id| match &body.insts()[id].0 {
        Inst::Load { input, indices, .. } => {
            Some(linearize(indices, b.tensor(inputs[*input]).ok()?.dims()))
        }
        _ => None,
    });
    let step = |&(axis, extent): &Axis| match stride(left.unwrap_or(0.into()), axis, &axes) {
        step if step > 0.0 && !extent.is(1) => step,
        _ => f64::INFINITY,
    };
    reduced.sort_by(|x, y| step(y).total_cmp(&step(x)));
    let renamed: Vec<Axis> =
        reduced.iter().enumerate().map(|(n, &(_, e))| (symbols::reduced_axis(n), e)).collect();
    let pairs: Vec<(Sym, Expr)> =
        reduced.iter().zip(&renamed).map(|(old, new)| (old.0, new.0.into())).collect();
    let extents = reduced.iter().map(|&(_, extent)| extent).collect();
    Ok(Compute::new(
        compute.dims().to_vec(),
        Some((Reduction::Sum, extents)),
        change(&body, &renamed, &pairs),
    ))
}

/// The instructions whose results are packed: the whole right factor, unless that would store it
/// wider than it is. Narrow weights are widened and scaled in registers.
fn pieces_to_pack(
    body: &Body,
    contraction: Contraction,
    is_constant: &dyn Fn(usize) -> bool,
) -> Vec<InstId> {
    let (insts, size) = (body.insts(), body.dtype().size());
    let column = symbols::axis(contraction.column);
    let varies = |id: &InstId| insts[*id].0.exprs().iter().any(|e| e.uses(column));
    let leaves: Vec<InstId> = cone(body, contraction.right).into_iter().filter(varies).collect();
    let is_weight =
        |id: &InstId| matches!(insts[*id].0, Inst::Load { input, .. } if is_constant(input));
    match insts[contraction.right].0 {
        Inst::Cast(narrow) if insts[narrow].1.size() < size => vec![narrow],
        _ if leaves.iter().all(is_weight) && leaves.iter().any(|&id| insts[id].1.size() < size) => {
            leaves
        }
        _ => vec![contraction.right],
    }
}

/// Evaluates the part of `body` that `root` needs, with `given` results for some instructions.
fn replay<'s>(
    scope: &'s Scope<'s>,
    body: &Body,
    root: InstId,
    change: &dyn Fn(Expr) -> Expr,
    given: &mut dyn FnMut(InstId, &Inst) -> Option<Scalar<'s>>,
) -> Scalar<'s> {
    let mut results = vec![0; root + 1];
    for id in cone(body, root) {
        let (inst, dtype) = &body.insts()[id];
        let inst = inst.map(&mut |operand| results[operand], &mut |e| change(e));
        results[id] = given(id, &inst).unwrap_or_else(|| scope.add(inst, *dtype)).id();
    }
    scope.scalar(results[root])
}

/// An instruction of the term, with the tensor that holds its results and the index to read it at.
type Packed = (InstId, Value, Vec<Expr>);

fn pack(
    b: &mut Builder,
    compute: &Compute,
    inputs: &[Value],
    pieces: &[InstId],
    packing: Packing,
    narrow: Option<DType>,
) -> Result<Vec<Packed>> {
    let Packing { width, run } = packing;
    let (body, axes) = (compute.body(), compute.axes());
    let (parallel, reduced) = axes.split_at(compute.dims().len());
    let (&(column, columns), others) =
        parallel.split_last().ok_or_else(|| Error::internal("no columns"))?;
    let mut packed = Vec::new();
    for &piece in pieces {
        let used = symbols_of(body, piece);
        let of = |axes: &[Axis]| -> Vec<(Expr, Expr)> {
            axes.iter()
                .filter(|(axis, _)| used.contains(axis))
                .map(|&(a, e)| (a.into(), e))
                .collect()
        };
        let (batch, mut depth) = (of(others), of(reduced));
        let inner = reduced.last().filter(|_| run > 1).copied();
        if let Some((axis, extent)) = inner {
            depth.retain(|(index, _)| !index.uses(axis));
            depth.push((axis / run, extent / run));
        }
        let in_run: Vec<(Expr, Expr)> =
            inner.iter().map(|&(axis, _)| (axis % run, run.into())).collect();
        let at_column = batch.len() + 1 + depth.len();
        let panel = [(column / width, columns.ceil_div(width))];
        let (indices, dims): (Vec<Expr>, Vec<Expr>) =
            [&batch[..], &panel, &depth, &[(column % width, width.into())], &in_run]
                .concat()
                .into_iter()
                .unzip();

        let own = |n: usize| Expr::from(symbols::axis(n));
        let own_column = own(batch.len()) * width + own(at_column);
        let renamed =
            indices.iter().enumerate().filter_map(|(n, index)| Some((index.as_sym()?, own(n))));
        let pairs: Vec<(Sym, Expr)> = [(column, own_column)]
            .into_iter()
            .chain(inner.map(|(axis, _)| (axis, own(at_column - 1) * run + own(at_column + 1))))
            .chain(renamed)
            .collect();
        let facts = facts_of(
            &dims.iter().enumerate().map(|(n, &dim)| (symbols::axis(n), dim)).collect::<Vec<_>>(),
        );
        let exists = facts.simplify(own_column.less(columns));
        // The copy lacks the axes that its piece does not use. It is made even if one of those is
        // empty, when the contraction itself would have read nothing.
        let unused = axes.iter().filter(|(axis, _)| !used.contains(axis));
        let has_terms = Expr::all(unused.map(|(_, extent)| extent.greater(0)));
        let (scope, operands) = (Scope::default(), Operands::default());
        let change = |e: Expr| facts.simplify(e.substitute(&lookup(&pairs)));
        let mut element = replay(&scope, body, piece, &change, &mut |id, inst| match inst {
            Inst::Load { input, indices, guard } => {
                let access = Access {
                    input: 0,
                    indices,
                    guard: guard.and(exists),
                    dtype: body.insts()[id].1,
                };
                let dims = b.ty(inputs[*input]).sizes();
                let is_safe = dims.iter().all(|dim| dim.as_const().is_some())
                    || access.stays_inside(&dims, &facts);
                let guard = access.guard.and(has_terms.or(is_safe));
                Some(operands.read(&scope, inputs[*input], Access { guard, ..access }))
            }
            _ => None,
        });
        if !matches!(body.insts()[piece].0, Inst::Load { .. }) {
            element = scope.condition(exists).select(element, 0);
        }
        let element = element.cast(narrow.unwrap_or(element.dtype()));
        packed.push((piece, operands.emit(b, dims, None, scope.finish(element)?)?, indices));
    }
    Ok(packed)
}

/// The contraction on its packed factor, and on a `widened` copy of its left one if there is one.
fn contract(
    b: &mut Builder,
    compute: &Compute,
    inputs: &[Value],
    packed: &[Packed],
    widened: Option<Value>,
) -> Result<Value> {
    let body = compute.body();
    let (scope, operands) = (Scope::default(), Operands::default());
    let term = replay(&scope, body, body.result(), &|e| e, &mut |id, inst| {
        let mut dtype = body.insts()[id].1;
        let (value, indices, guard) = match (packed.iter().find(|(piece, ..)| *piece == id), inst) {
            (Some((_, value, indices)), _) => {
                let stored = b.dtype(*value).ok()?;
                let access = Access { input: 0, indices, guard: true.into(), dtype: stored };
                return Some(operands.read(&scope, *value, access).cast(dtype));
            }
            (None, Inst::Load { input, indices, guard }) => {
                dtype = widened.map_or(dtype, |_| DType::I16);
                (widened.unwrap_or(inputs[*input]), indices, *guard)
            }
            _ => return None,
        };
        Some(operands.read(&scope, value, Access { input: 0, indices, guard, dtype }))
    });
    let reduction = Some((Reduction::Sum, compute.reduced_extents().to_vec()));
    operands.emit(b, compute.dims().to_vec(), reduction, scope.finish(term)?)
}

/// The shape of a contraction's panels.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Packing {
    pub width: i64,
    /// How many consecutive terms of a column lie together.
    pub run: i64,
}

/// How a contraction is packed, if [`run`] has packed it.
pub(crate) fn packing_of(
    compute: &Compute,
    dims_of: &dyn Fn(usize) -> Vec<Expr>,
) -> Option<(Contraction, Packing)> {
    let contraction = Contraction::recognize(compute, &|_| true)?;
    let (body, column) = (compute.body(), symbols::axis(contraction.column));
    let mut packing = None;
    for id in cone(body, contraction.right) {
        let inst = &body.insts()[id].0;
        if !inst.exprs().iter().any(|e| e.uses(column)) {
            continue;
        }
        let Inst::Load { input, indices, guard } = inst else { return None };
        let (dims, at) = (dims_of(*input), indices.iter().rposition(|index| index.uses(column))?);
        let width = dims[at].as_const()?;
        let (inner, _) = compute.axes().pop()?;
        let run = match dims[at + 1..] {
            [] => 1,
            [run]
                if indices[at + 1] == inner % run
                    && indices[..at].last() == Some(&(inner / run)) =>
            {
                run.as_const()?
            }
            _ => return None,
        };
        let is_packed = guard.is_true()
            && indices[at] == column % width
            && indices[..at].iter().all(|&index| !index.uses(column) || index == column / width);
        let own = Packing { width, run };
        if !is_packed || *packing.get_or_insert(own) != own {
            return None;
        }
    }
    Some((contraction, packing?)).filter(|_| contraction.column + 1 == compute.dims().len())
}
