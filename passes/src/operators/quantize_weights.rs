//! `quantize-weights`: what `--weights q8` and `q4` do.
//!
//! The matrices of products and embeddings become block weights, and the products round their other
//! factor. Convolutions get a byte for each weight and a scale for each channel, and compute in
//! floats. The quantising is itself a computation on constants, which `prepare-weights` runs.

use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{Builder, DType, Expr, Function, Node, NodeKind, Reduction, Result, Tensor};
use tensmith_ir::{Region, Value, Visit};
use tensmith_ops::{self as ops, BLOCK_LENGTH, Conv, MatMul, quantize_blocks};

use super::matrices::{Copier, Identity, Matrix};
use crate::analysis::constants::constant_values;
use crate::analysis::dataflow::Dataflow;
use crate::analysis::narrowing::largest_magnitude;
use crate::graph::{common, dead};
use crate::options::Options;

/// The bits, under `q4`, of the products whose errors cost most: a model's last, which no later layer
/// evens out, and attention's projections, whose results are multiplied with each other.
const SENSITIVE_BITS: usize = 6;
/// With fewer weights or results, a layer has little to save.
const MIN_WEIGHTS: usize = 4096;
const MIN_RESULTS: usize = 16;
/// If a matrix's largest magnitude is in this range, `f16` holds its scales well.
const MAGNITUDES_FOR_F16: RangeInclusive<f64> = 1e-2..=1e4;
const LARGEST_BYTE: f64 = 127.0;

/// How one matrix is quantised.
#[derive(Clone, Copy)]
struct Recipe {
    bits: usize,
    scales: DType,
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
        let recipe = |matrix: Matrix<'_>| recipes.get(&matrix.identity()).copied().flatten();
        let (product, lookup) = (Matrix::of_product(&flow, at), Matrix::of_lookup(&flow, at));
        let result = if let Some((matrix, recipe)) = product.zip(product.and_then(recipe)) {
            let x = in_whole_blocks(b, inputs[0])?;
            block_weights(&copier, b, matrix, recipe)?.matmul(b, x, true)?
        } else if let Some((matrix, recipe)) = lookup.zip(lookup.and_then(recipe)) {
            let rows = block_weights(&copier, b, matrix, recipe)?.gather(b, inputs[1])?;
            with_columns(b, rows, matrix.shape()[1].into())?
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
    let (mut recipes, uses) = (FxHashMap::<_, Option<Recipe>>::default(), Uses::of_values(flow));
    for (at, node) in flow.nodes.iter().enumerate() {
        let (matrix, wanted) = match (Matrix::of_product(flow, at), Matrix::of_lookup(flow, at)) {
            (Some(matrix), _) => match uses[node.outputs()[0].index()] {
                // A router's small errors would change the experts that are chosen.
                Uses { chooses: true, multiplied: true, .. } if is_narrowing(matrix) => {
                    (matrix, None)
                }
                Uses { multiplied: false, .. } | Uses { attended: true, .. } => {
                    (matrix, Some(bits.max(SENSITIVE_BITS)))
                }
                _ => (matrix, Some(bits)),
            },
            (_, Some(matrix)) => (matrix, Some(bits)),
            _ => continue,
        };
        let recipe = recipes.entry(matrix.identity()).or_insert_with(|| first_recipe(matrix, bits));
        *recipe = recipe.zip(wanted).map(|(own, bits)| Recipe { bits: own.bits.max(bits), ..own });
    }
    recipes
}

fn is_narrowing(matrix: Matrix<'_>) -> bool {
    matrix.shape()[0] < matrix.shape()[1]
}

fn first_recipe(matrix: Matrix<'_>, bits: usize) -> Option<Recipe> {
    let [rows, columns] = matrix.shape();
    let largest =
        largest_if_worth_it(matrix.stored).filter(|_| rows.min(columns) >= MIN_RESULTS)?;
    let scales = if MAGNITUDES_FOR_F16.contains(&largest) { DType::F16 } else { DType::F32 };
    Some(Recipe { bits, scales })
}

/// The largest magnitude of weights that are many, and that are finite in `f32`.
fn largest_if_worth_it(weights: &Tensor) -> Option<f64> {
    let suits = weights.len() >= MIN_WEIGHTS && matches!(weights.dtype().size(), 2 | 4);
    (suits && weights.dtype().is_float())
        .then(|| largest_magnitude(weights))
        .filter(|x| x.is_finite())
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
) -> Result<ops::BlockWeights> {
    let weights = matrix.build(copier, b, matrix.stored.dtype())?;
    let weights = in_whole_blocks(b, weights)?;
    quantize_blocks(b, weights, recipe.bits, recipe.scales)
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
    filters.is_some_and(|all| all.shape()[1] > 1 && largest_if_worth_it(all).is_some())
}

/// Filters, as they come back from a byte for each weight and a scale for each filter.
fn in_bytes(b: &mut Builder, filters: Value) -> Result<Value> {
    let (dims, dtype) = (b.dims(filters)?, b.dtype(filters)?);
    let scales = b.reduce_unchecked(Reduction::Max, &dims[..1], &dims[1..], |k, i, r| {
        k.load(filters, &[i, r].concat()).widen().abs() / LARGEST_BYTE
    })?;
    let codes = b.compute_unchecked(&dims, |k, i| {
        let scale = k.load(scales, &i[..1]);
        scale.gt(0).select((k.load(filters, i).widen() / scale).round(), 0).cast(DType::I8)
    })?;
    b.compute_unchecked(&dims, |k, i| {
        (k.load(codes, i).cast(DType::F32) * k.load(scales, &i[..1])).cast(dtype)
    })
}
