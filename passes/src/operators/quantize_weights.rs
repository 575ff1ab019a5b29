//! `quantize-weights`: what `--weights q8` and `q4` do.
//!
//! The matrices of products and embeddings become block weights, and the products round their other
//! factor. Convolutions get a byte for each weight and a scale for each channel, and compute in
//! floats. The quantising is itself a computation on constants, which `prepare-weights` runs.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{Builder, DType, Expr, Function, Node, NodeKind, Reduction, Result, Tensor};
use tensmith_ir::{Region, Value, Visit};
use tensmith_ops::{self as ops, BLOCK_LENGTH, Conv, MatMul, quantize_blocks};

use super::flat_columns::FlatColumns;
use super::matrices::{Copier, Identity, Matrix};
use crate::analysis::constants::constant_values;
use crate::analysis::dataflow::Dataflow;
use crate::analysis::narrowing::is_finite;
use crate::graph::{common, dead};
use crate::options::Options;

/// The bits, under `q4`, of the products whose errors cost most: a model's last, which no later layer
/// evens out, and attention's projections, whose results are multiplied with each other.
const SENSITIVE_BITS: usize = 6;
/// With fewer weights or results, a layer has little to save.
const MIN_WEIGHTS: usize = 4096;
const MIN_RESULTS: usize = 16;

/// How one matrix is quantised.
#[derive(Clone, Copy)]
struct Recipe {
    bits: usize,
    /// Whether it is that of a product with no other after it.
    is_last: bool,
}

pub(crate) fn run(function: &Function, options: &Options) -> Result<Function> {
    let Some(asked) = options.weights.filter(|dtype| dtype.is_int()) else {
        return Ok(function.clone());
    };
    let flow = Dataflow::new(function);
    let recipes = recipes(&flow, asked.bits() as usize);
    let quantized = function.rewrite(false, |rewriter, b, node| {
        let at = node.outputs().first().and_then(|&output| flow.producer(output));
        let Some(at) = at.filter(|_| matches!(node.kind(), NodeKind::Op(_))) else {
            return Ok(Visit::Keep);
        };
        let (mut inputs, copier) =
            (rewriter.values(node.inputs())?, Copier { flow: &flow, rewriter });
        let with_recipe = |matrix: Matrix<'_>| recipes.get(&matrix.identity()).copied().flatten();
        let (product, lookup) = (Matrix::of_product(&flow, at), Matrix::of_lookup(&flow, at));
        let result = if let Some((matrix, recipe)) = product.zip(product.and_then(with_recipe)) {
            let (weights, flat) = block_weights(&copier, b, matrix, recipe)?;
            let multiply = |b: &mut Builder, x: Value| {
                in_whole_blocks(b, x).and_then(|x| weights.matmul(b, x, true))
            };
            match flat {
                Some(flat) => flat.product(b, inputs[0], multiply)?,
                None => multiply(b, inputs[0])?,
            }
        } else if let Some((matrix, recipe)) = lookup.zip(lookup.and_then(with_recipe)) {
            let (weights, flat) = block_weights(&copier, b, matrix, recipe)?;
            let rows = weights.gather(b, inputs[1])?;
            let rows = with_columns(b, rows, matrix.shape()[1].into())?;
            flat.map_or(Ok(rows), |flat| flat.restore(b, rows))?
        } else if has_large_filters(&flow, node) {
            inputs[1] = in_bytes(b, inputs[1])?;
            return rewriter.copy(b, node, &inputs).map(Visit::Replace);
        } else {
            return Ok(Visit::Keep);
        };
        let dtype = flow.function.ty(node.outputs()[0]).as_tensor().map(|ty| ty.dtype());
        Ok(Visit::Replace(vec![ops::cast(b, result, dtype.unwrap_or(DType::F32))?]))
    })?;
    // Products of one value now round it once, and a tied matrix is quantised once.
    dead::run(&common::run(&quantized, options)?, options)
}

/// `None` for a matrix that stays as it is. One with several uses gets the most bits that any needs.
fn recipes(flow: &Dataflow<'_>, bits: usize) -> FxHashMap<Identity, Option<Recipe>> {
    let (mut recipes, all_uses) = (FxHashMap::default(), Uses::of_values(flow));
    for (at, node) in flow.nodes.iter().enumerate() {
        let product = Matrix::of_product(flow, at);
        let Some(matrix) = product.or_else(|| Matrix::of_lookup(flow, at)) else { continue };
        let ([rows, columns], uses) = (matrix.shape(), all_uses[node.outputs()[0].index()]);
        let is_last = product.is_some() && !uses.multiplied;
        let stays = match product {
            // A router's small errors would change the experts that are chosen.
            Some(_) => uses.chooses && !is_last && rows < columns,
            // Such a table is no embedding: it holds rotations, or biases for positions.
            None => uses.attended,
        };
        let wanted = if is_last || uses.attended { SENSITIVE_BITS } else { bits };
        let recipe: &mut Option<Recipe> = recipes.entry(matrix.identity()).or_insert_with(|| {
            let suits = rows.min(columns) >= MIN_RESULTS && is_worth_it(matrix.stored);
            suits.then_some(Recipe { bits, is_last })
        });
        let widened =
            |own: Recipe| Recipe { bits: own.bits.max(wanted), is_last: own.is_last || is_last };
        *recipe = recipe.filter(|_| !stays).map(widened);
    }
    recipes
}

/// Whether weights are many, and are all finite in `f32`.
fn is_worth_it(weights: &Tensor) -> bool {
    let dtype = weights.dtype();
    weights.len() >= MIN_WEIGHTS
        && dtype.is_float()
        && matches!(dtype.size(), 2 | 4)
        && is_finite(weights)
}

/// What becomes of a value before it reaches the next product.
#[derive(Clone, Copy, Default)]
struct Uses {
    /// There is such a product, or a convolution.
    multiplied: bool,
    /// That product is of two computed tensors.
    attended: bool,
    /// Its largest elements are picked.
    chooses: bool,
}

impl Uses {
    /// By [`Value::index`].
    fn of_values(flow: &Dataflow<'_>) -> Vec<Self> {
        let mut all = vec![Self::default(); flow.function.value_count()];
        Self::note(&constant_values(flow.function), flow.function.body(), &mut all);
        all
    }

    /// Goes through a region's nodes last to first. The uses of its results are known.
    fn note(constants: &FxHashSet<Value>, region: &Region, all: &mut [Self]) {
        let joined = |all: &[Self], values: &[Value]| {
            values.iter().fold(Self::default(), |so_far, value| so_far.or(all[value.index()]))
        };
        let add = |all: &mut [Self], values: &[Value], uses: Self| {
            values.iter().for_each(|value| all[value.index()] = all[value.index()].or(uses));
        };
        for node in region.nodes().iter().rev() {
            let mut own = joined(all, node.outputs());
            for inner in node.regions() {
                add(all, inner.results(), own);
                Self::note(constants, inner, all);
                own = own.or(joined(all, inner.params()));
            }
            if node.op::<MatMul>().is_some() || node.op::<Conv>().is_some() {
                let attended = !node.inputs().iter().any(|input| constants.contains(input));
                own = Self { multiplied: true, attended, chooses: false };
            }
            own.chooses |= node.op::<ops::ArgMax>().is_some()
                || matches!(node.kind(), NodeKind::Builtin(name, _) if name.starts_with("order."));
            add(all, node.inputs(), own);
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            multiplied: self.multiplied | other.multiplied,
            attended: self.attended | other.attended,
            chooses: self.chooses | other.chooses,
        }
    }
}

fn block_weights(
    copier: &Copier<'_>,
    b: &mut Builder,
    matrix: Matrix<'_>,
    recipe: Recipe,
) -> Result<(ops::BlockWeights, Option<FlatColumns>)> {
    let weights = matrix.build(copier, b, matrix.stored.dtype())?;
    let (flat, stretched) =
        recipe.is_last.then(|| FlatColumns::take_out(b, weights)).transpose()?.unzip();
    let weights = in_whole_blocks(b, stretched.unwrap_or(weights))?;
    Ok((quantize_blocks(b, weights, recipe.bits)?, flat))
}

fn in_whole_blocks(b: &mut Builder, x: Value) -> Result<Value> {
    let columns = b.dims(x)?.pop().unwrap_or(1.into());
    with_columns(b, x, columns.ceil_div(BLOCK_LENGTH) * BLOCK_LENGTH)
}

/// `x` with its last axis cut short, or made longer with zeros.
fn with_columns(b: &mut Builder, x: Value, columns: Expr) -> Result<Value> {
    let mut dims = b.dims(x)?;
    if dims.pop() == Some(columns) {
        return Ok(x);
    }
    b.compute_unchecked(&[&dims[..], &[columns]].concat(), |k, i| k.load_or_zero(x, i))
}

fn has_large_filters(flow: &Dataflow<'_>, node: &Node) -> bool {
    let filters = node.op::<Conv>().and_then(|_| flow.tensor(node.inputs()[1]));
    // A depthwise convolution has few weights, and each matters more.
    filters.is_some_and(|all| all.shape()[1] > 1 && is_worth_it(all))
}

/// Filters, as they come back from a byte for each weight and a scale for each filter.
fn in_bytes(b: &mut Builder, filters: Value) -> Result<Value> {
    let (dims, dtype) = (b.dims(filters)?, b.dtype(filters)?);
    let [codes, scales] = channel_codes(b, filters, 0, i8::MAX)?;
    b.compute_unchecked(&dims, |k, i| {
        (k.load(codes, i).cast(DType::F32) * k.load(scales, &i[..1])).cast(dtype)
    })
}

/// Rounds weights to `i8` codes of at most `largest`, with a scale for each position along `axis`.
/// Gives the codes and the scales.
pub(crate) fn channel_codes(
    b: &mut Builder,
    weights: Value,
    axis: usize,
    largest: i8,
) -> Result<[Value; 2]> {
    let dims = b.dims(weights)?;
    let others = [&dims[..axis], &dims[axis + 1..]].concat();
    let scales = b.reduce_unchecked(Reduction::Max, &[dims[axis]], &others, |k, i, r| {
        k.load(weights, &[&r[..axis], i, &r[axis..]].concat()).widen().abs() / f64::from(largest)
    })?;
    let codes = b.compute_unchecked(&dims, |k, i| {
        let scale = k.load(scales, &[i[axis]]);
        scale.gt(0).select((k.load(weights, i).widen() / scale).round(), 0).cast(DType::I8)
    })?;
    Ok([codes, scales])
}
