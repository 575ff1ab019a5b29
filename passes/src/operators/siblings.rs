//! `merge-siblings`: multiplies a value once by the weights of several matrix products, such as
//! attention's three projections, laid side by side. Each product is then a slice of the result.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use tensmith_ir::{
    Attr, Attributes, Builder, DType, Expr, Function, Node, Result, Tensor, Value, Visit,
};
use tensmith_ops::lists::replaced;
use tensmith_ops::{BlockMatMul, Concat, MatMul, cast, swap_axes};

use super::matrices::{Copier, Matrix};
use crate::analysis::constants::constant_values;
use crate::analysis::dataflow::Dataflow;
use crate::analysis::estimates::Estimates;
use crate::analysis::narrowing::exact_narrow_dtype;
use crate::analysis::sources::joined_sources;
use crate::options::Options;
use crate::tuning::{Knob, Site};

/// A merged product loses its siblings' epilogues, which costs more than the launches that it
/// saves unless each takes fewer multiplications than this.
const MAX_MERGED_WORK: i64 = 4 << 20;
/// Each member is read at an offset of its own, and so by a kernel of its own.
const MAX_SIBLINGS: usize = 8;

/// How a product's weights are stored. Only those of one form can be joined.
#[derive(PartialEq, Eq, Hash)]
enum Form {
    /// Whether the constant has a row for each result, and its dtype.
    Matrix(bool, DType),
    /// The operator's attributes, and each tensor's dtype and its dims after the rows.
    Blocks(Vec<(&'static str, Attr)>, Vec<(DType, Vec<Expr>)>),
}

pub(crate) fn run(function: &Function, options: &Options) -> Result<Function> {
    let (flow, estimates) = (Dataflow::new(function), Estimates::new(function, options));
    let mut sets = collect(&flow);
    sets.retain(|siblings| {
        let first = flow.nodes[siblings[0]];
        let (left, right) = (flow.dims(first.inputs()[0]), flow.dims(first.inputs()[1]));
        let work = estimates.product(left.iter().chain(flow.dims(first.outputs()[0]).last()));
        // A model with state mostly takes one step, whatever its dims could be.
        let is_small = work <= MAX_MERGED_WORK || !function.states().is_empty();
        let site = Site::new("siblings", &[left, right], &source_of(&flow, siblings));
        options.tuning.choose(&site, Knob::MergeSiblings, &[0, 1], is_small.into()) == 1
    });
    if sets.is_empty() {
        return Ok(function.clone());
    }
    let members = sets.iter().flat_map(|siblings| siblings.iter().map(move |&at| (at, siblings)));
    let siblings_of: FxHashMap<usize, &Vec<usize>> = members.collect();
    function.rewrite(false, |rewriter, b, node| {
        let at = node.outputs().first().and_then(|&output| flow.producer(output));
        let Some((at, siblings)) = at.and_then(|at| Some((at, siblings_of.get(&at)?))) else {
            return Ok(Visit::Keep);
        };
        if siblings[0] == at {
            b.set_source(&source_of(&flow, siblings));
            let copier = Copier { flow: &flow, rewriter };
            let product = match node.op::<BlockMatMul>() {
                Some(op) => merge_blocks(&copier, b, op, siblings)?,
                None => merge_matrices(&copier, b, siblings)?,
            };
            // A later member's own type may name these sizes by symbols that are not bound yet.
            let (dims, mut start) = (b.dims(product)?, Expr::from(0));
            let last = dims.len() - 1;
            for result in siblings.iter().map(|&member| flow.nodes[member].outputs()[0]) {
                let columns = flow.dims(result)[last];
                let slice = b.compute_unchecked(&replaced(&dims, last, columns), |k, i| {
                    k.load(product, &replaced(i, last, i[last] + start))
                })?;
                rewriter.set(result, slice);
                start += columns;
            }
        }
        Ok(Visit::Drop)
    })
}

fn merge_matrices(copier: &Copier<'_>, b: &mut Builder, siblings: &[usize]) -> Result<Value> {
    let x = copier.rewriter.value(copier.flow.nodes[siblings[0]].inputs()[0])?;
    let matrices: Vec<Matrix<'_>> =
        siblings.iter().filter_map(|&at| Matrix::of_product(copier.flow, at)).collect();
    let parts =
        matrices.iter().map(|matrix| copier.copy(b, matrix.source)).collect::<Result<Vec<_>>>()?;
    let merged = match matrices[0].is_transposed {
        true => b.op(Concat { axis: 1 }, &parts)?,
        false => b.op(Concat { axis: 0 }, &parts).and_then(|rows| swap_axes(b, rows, 0, 1))?,
    };
    let merged = cast(b, merged, b.dtype(x)?)?;
    b.op(MatMul, &[x, merged])
}

fn merge_blocks(
    copier: &Copier<'_>,
    b: &mut Builder,
    op: &BlockMatMul,
    siblings: &[usize],
) -> Result<Value> {
    let inputs_of = |at: usize| split_inputs(op, copier.flow.nodes[at]);
    let (left, weights) = inputs_of(siblings[0]);
    let mut inputs = copier.rewriter.values(left)?;
    for n in 0..weights.len() {
        let parts = siblings.iter().map(|&at| copier.copy(b, inputs_of(at).1[n]));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        // Once they are joined, nobody can see whether scales would be exact in fewer bits.
        let known: Option<Vec<&Tensor>> = parts.iter().map(|&part| b.as_constant(part)).collect();
        let narrow = known.and_then(|known| exact_narrow_dtype(&known));
        let joined = b.op(Concat { axis: 0 }, &parts)?;
        inputs.push(narrow.map_or(Ok(joined), |narrow| cast(b, joined, narrow))?);
    }
    b.op(op.clone(), &inputs)
}

/// The inputs that are the left factor, and those that are weights.
fn split_inputs<'n>(op: &BlockMatMul, node: &'n Node) -> (&'n [Value], &'n [Value]) {
    node.inputs().split_at(1 + usize::from(op.rounded))
}

fn source_of(flow: &Dataflow<'_>, siblings: &[usize]) -> String {
    joined_sources(siblings.iter().map(|&at| flow.nodes[at].source()))
}

/// The positions of each two or more products, in one region, of one value and weights of one form.
fn collect(flow: &Dataflow<'_>) -> Vec<Vec<usize>> {
    let constants = constant_values(flow.function);
    let left_and_form = |at: usize| {
        let node = flow.nodes[at];
        let Some(op) = node.op::<BlockMatMul>() else {
            let matrix = Matrix::of_product(flow, at)?;
            return Some((
                &node.inputs()[..1],
                Form::Matrix(!matrix.is_transposed, matrix.stored.dtype()),
            ));
        };
        let (left, weights) = split_inputs(op, node);
        let form = |value: &Value| {
            let ty = flow.function.ty(*value).as_tensor().filter(|_| constants.contains(value))?;
            Some((ty.dtype(), ty.dims()[1..].to_vec()))
        };
        Some((left, Form::Blocks(op.attrs(), weights.iter().map(form).collect::<Option<_>>()?)))
    };
    let mut sets: IndexMap<_, Vec<usize>> = IndexMap::new();
    for at in 0..flow.nodes.len() {
        if let Some(key) = left_and_form(at) {
            sets.entry((flow.regions[at], key)).or_default().push(at);
        }
    }
    let parts = sets.values().flat_map(|siblings| siblings.chunks(MAX_SIBLINGS));
    parts.filter(|siblings| siblings.len() > 1).map(<[_]>::to_vec).collect()
}
