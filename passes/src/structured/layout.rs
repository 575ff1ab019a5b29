//! `choose-layouts`: chooses the order in which each computation stores its axes.
//!
//! A contraction puts its columns last, which for a convolution is "channels last". Anything else
//! follows its largest input, so the order carries through maps, pools and concatenations. For each
//! computation, in order, the pass
//!
//! 1. chooses the order of its result;
//! 2. copies those inputs that it would read badly;
//! 3. builds it again on its inputs as they are now stored; and
//! 4. copies the result back to its own order, if anything but a computation needs it.

use rustc_hash::FxHashMap;
use tensmith_ir::axes::{linearize, lookup};
use tensmith_ir::scalar::Access;
use tensmith_ir::symbols::Role;
use tensmith_ir::{
    Builder, Compute, Contraction, Expr, Function, Node, NodeKind, Result, Rewriter,
};
use tensmith_ir::{Scope, Sym, Value, Visit, symbols};

use super::contraction::MIN_INNER_STEPS;
use super::operands::{Operands, reduction_of};
use crate::analysis::cost::body_cost;
use crate::analysis::dataflow::Dataflow;
use crate::analysis::estimates::Estimates;
use crate::analysis::strides::{is_consecutive, stride};
use crate::options::Options;

/// A map that has this many loads of one input combines neighbours, and gives more than it reads.
const MIN_TRANSFORM_LOADS: usize = 4;

/// From this many samples for each result, they repay a copy in which they are whole vectors.
const MIN_SAMPLED_TAPS: i64 = 4;

/// An axis of fewer points than this makes poor vectors.
const MIN_SHARED_EXTENT: i64 = 8;

/// Up to this many elements, one row after another is close enough to be read down the columns.
const MAX_NARROW_ROW: i64 = 256;

/// What a map that transposes may cost for each of its inputs.
const MAX_TRANSPOSED_COST: usize = 4;

/// For each stored axis, the original axis that it is.
type Order = Vec<usize>;

/// A value of the new function that holds an old one, with its axes in some order.
#[derive(Clone)]
struct Stored {
    value: Value,
    order: Order,
}

/// An input of a computation, and the one of its original dims that should be stored last.
#[derive(Clone, Copy)]
struct Wish {
    input: usize,
    dim: usize,
}

struct Layouts<'f> {
    flow: Dataflow<'f>,
    estimates: Estimates,
    /// The values that are stored in another order than their own.
    reordered: FxHashMap<Value, Stored>,
}

pub(crate) fn run(function: &Function, options: &Options) -> Result<Function> {
    let mut layouts = Layouts {
        flow: Dataflow::without_packed(function),
        estimates: Estimates::new(function, options),
        reordered: FxHashMap::default(),
    };
    function.rewrite(false, |rewriter, b, node| match rewriter.kind(node)? {
        NodeKind::Compute(compute) if !compute.is_packed() => {
            layouts.visit(rewriter, b, node, &compute)
        }
        _ => Ok(Visit::Keep),
    })
}

impl Layouts<'_> {
    fn visit(
        &mut self,
        rewriter: &Rewriter<'_>,
        b: &mut Builder,
        node: &Node,
        compute: &Compute,
    ) -> Result<Visit> {
        let output = node.outputs()[0];
        // A loop's body may be built more than once.
        self.reordered.remove(&output);
        let inputs = node.inputs().iter().map(|&input| self.stored(rewriter, input));
        let mut inputs: Vec<Stored> = inputs.collect::<Result<_>>()?;
        let strides = self.strides_in_largest_input(b, node, compute, &inputs)?;
        let transform = self.transform_wish(node, compute);
        let rank = compute.dims().len();
        let copied = transform.map(|wish| (wish, rank - 1));
        let copied = copied.or_else(|| self.sampling_wish(node, compute, &inputs));
        let copied = copied.or_else(|| self.enlarging_wish(node, compute));

        let order = match copied {
            Some((_, axis)) => with_last(rank, axis),
            None => self.result_order(output, compute, &strides),
        };
        let copied = copied.map(|(wish, _)| wish);
        for wish in self.wishes(node, compute, &strides).into_iter().chain(copied) {
            inputs[wish.input] = with_dim_last(b, &inputs[wish.input], wish.dim)?;
        }
        let value = rebuild(b, compute, &inputs, &order)?;
        if order.is_sorted() {
            return Ok(Visit::Replace(vec![value]));
        }
        let visit = match self.flow.is_pinned(output) {
            true => Visit::Replace(vec![transposed(b, value, &inverse(&order))?]),
            false => Visit::Drop,
        };
        self.reordered.insert(output, Stored { value, order });
        Ok(visit)
    }

    fn stored(&self, rewriter: &Rewriter<'_>, old: Value) -> Result<Stored> {
        match self.reordered.get(&old) {
            Some(stored) => Ok(stored.clone()),
            None => Ok(Stored {
                value: rewriter.value(old)?,
                order: unchanged(self.flow.dims(old).len()),
            }),
        }
    }

    fn result_order(&self, output: Value, compute: &Compute, strides: &[f64]) -> Order {
        let rank = compute.dims().len();
        if let Some(contraction) = compute.contraction() {
            return with_last(rank, contraction.column);
        }
        // A map that must end in its own order can be the copy back itself, unless that would
        // transpose a formula that is no plain copy. Constants are put in order by those who read them.
        let order = following(compute, strides);
        let is_the_copy_back = self.flow.is_pinned(output)
            && compute.reduction().is_none()
            && (order.last() == unchanged(rank).last() || can_transpose(compute));
        if is_the_copy_back || self.flow.is_constant(output) {
            return unchanged(rank);
        }
        let moves_only_unit_axes = order.iter().filter(|&&n| !compute.dims()[n].is(1)).is_sorted();
        if moves_only_unit_axes { unchanged(rank) } else { order }
    }

    /// How far each axis steps through the input that matters most.
    fn strides_in_largest_input(
        &self,
        b: &Builder,
        node: &Node,
        compute: &Compute,
        inputs: &[Stored],
    ) -> Result<Vec<f64>> {
        let axes = compute.axes();
        // Weights can be copied for nothing. Between equals, a reduction's result goes first, since
        // a map in its order can be its epilogue.
        // A lookup gives rows of its table, whatever the order of its indices.
        let is_of_table = |load: &Access<'_>| {
            let is_from_data = |index: &Expr| compute.body().is_from_data(*index);
            self.flow.is_constant(node.inputs()[load.input])
                && load.indices.iter().any(is_from_data)
        };
        let has_table = compute.body().loads().any(|load| is_of_table(&load));
        let is_index_of_table =
            |load: &Access<'_>| has_table && !load.dtype.is_float() && !is_of_table(load);
        let importance = |load: &Access<'_>| {
            let input = node.inputs()[load.input];
            let producer = self.flow.producer(input).and_then(|at| self.flow.compute(at));
            let is_reduced = producer.is_some_and(|producer| producer.reduction().is_some());
            let elements = self.estimates.product(self.flow.dims(input));
            (
                !is_index_of_table(load),
                !self.flow.is_constant(input),
                elements,
                is_reduced,
                self.reordered.contains_key(&input),
            )
        };
        let Some(load) = compute.body().loads().max_by_key(importance) else {
            return Ok(vec![0.0; axes.len()]);
        };
        let Stored { value, order } = &inputs[load.input];
        let offset = linearize(&permuted(load.indices, order), b.tensor(*value)?.dims());
        Ok(axes.iter().map(|&(axis, _)| stride(offset, axis, &axes)).collect())
    }

    /// The inputs that are worth a copy in another order.
    fn wishes(&self, node: &Node, compute: &Compute, strides: &[f64]) -> Vec<Wish> {
        let (body, mut axes) = (compute.body(), compute.axes());
        // A contraction's innermost loop should walk through its left factor.
        if let Some((left, _)) = compute.factors() {
            let is_long =
                |&(_, extent): &(Sym, Expr)| extent.as_const().is_none_or(|n| n >= MIN_INNER_STEPS);
            let Some((innermost, _)) = axes.pop().filter(is_long) else { return Vec::new() };
            // A tile's rows share the cache lines of a narrow matrix that lies across them.
            let is_narrow = |load: &Access<'_>| {
                let input = node.inputs()[load.input];
                let is_matrix = load.indices.len() == 2 && !self.reordered.contains_key(&input);
                is_matrix && self.flow.dims(input)[1].less_eq(MAX_NARROW_ROW).is_true()
            };
            let loads = body.loads_of(left).filter(|load| !is_narrow(load));
            return loads.filter_map(|load| wish_with_offset(load, innermost)).collect();
        }
        // Weights should lie as the data does. Their copy is made at compile time.
        let along_data = (0..axes.len()).rfind(|&n| strides[n] == 1.0 && !axes[n].1.is(1));
        let Some(n) = along_data.filter(|_| !self.flow.is_constant(node.outputs()[0])) else {
            return Vec::new();
        };
        let weights = body.loads().filter(|load| self.flow.is_constant(node.inputs()[load.input]));
        weights.filter_map(|load| wish(load, axes[n].0)).collect()
    }

    /// If the node transforms tiles of an input for contractions, as Winograd's method does: the
    /// wish to have that input in the node's order. The contractions need the result in that order,
    /// and the input is the smaller of the two to copy.
    fn transform_wish(&self, node: &Node, compute: &Compute) -> Option<Wish> {
        let (output, body) = (node.outputs()[0], compute.body());
        let contracts =
            |&at: &usize| self.flow.compute(at).and_then(Compute::contraction).is_some();
        let feeds_contractions = self.flow.consumers(output).iter().all(contracts);
        if compute.reduction().is_some() || self.flow.is_constant(output) || !feeds_contractions {
            return None;
        }
        let loads_of = |input: usize| body.loads().filter(|load| load.input == input).count();
        let load = body.loads().find(|load| loads_of(load.input) >= MIN_TRANSFORM_LOADS)?;
        wish(load, compute.axes().pop()?.0)
    }

    /// If the node samples an input many times at positions from data, along the dim that is stored
    /// last: the wish to have a dim there that all samples share, such as the channels, with its axis.
    fn sampling_wish(
        &self,
        node: &Node,
        compute: &Compute,
        inputs: &[Stored],
    ) -> Option<(Wish, usize)> {
        let body = compute.body();
        let is_from_data = |index: Expr| body.is_from_data(index);
        let is_gathered = |load: &Access<'_>| {
            let last = inputs[load.input].order.last();
            load.dtype.is_float() && last.is_some_and(|&dim| is_from_data(load.indices[dim]))
        };
        let load = body.loads().filter(is_gathered).max_by_key(|load| load.indices.len())?;
        let loads = body.loads().filter(|other| other.input == load.input).count();
        let taps = compute.reduced_extents().iter().product::<Expr>() * loads;
        let elements: Expr = self.flow.dims(node.inputs()[load.input]).iter().product();
        let reads = compute.dims().iter().product::<Expr>() * taps;
        if self.estimates.of(taps) < MIN_SAMPLED_TAPS || reads.less(elements).is_true() {
            return None;
        }
        let is_shared = |&n: &usize| {
            let mut others = body.loads().filter(|other| other.input != load.input);
            self.estimates.of(compute.dims()[n]) >= MIN_SHARED_EXTENT
                && others.all(|other| other.indices.iter().all(|i| !i.uses(symbols::axis(n))))
        };
        let mut shared = (0..compute.dims().len()).rev().filter(is_shared);
        shared.find_map(|n| Some((wish(load, symbols::axis(n))?, n)))
    }

    /// If the node must end in its own order and is much larger than the one input that lies in
    /// another: the wish to copy that input, and not the result.
    fn enlarging_wish(&self, node: &Node, compute: &Compute) -> Option<(Wish, usize)> {
        let last = compute.dims().len().checked_sub(1).filter(|_| compute.reduction().is_none())?;
        let is_reordered = |input: &Value| self.reordered.contains_key(input);
        let [input] = node.inputs().iter().copied().filter(is_reordered).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let elements = |value: Value| self.estimates.product(self.flow.dims(value));
        let output = node.outputs()[0];
        let load = compute.body().loads().find(|load| node.inputs()[load.input] == input)?;
        let wish = wish(load, symbols::axis(last))?;
        (self.flow.is_pinned(output) && 2 * elements(input) <= elements(output))
            .then_some((wish, last))
    }
}

/// Whether a map is short and reads plainly, so that it can exchange its lanes in registers. So can each
/// piece of a concatenation.
fn can_transpose(compute: &Compute) -> bool {
    let body = compute.body();
    let is_straight = |index: &Expr| {
        let axes = index.symbols().iter().filter(|&&symbol| symbols::is_kernel_local(symbol));
        axes.copied().all(|axis| Role::of(axis) == Role::Axis && index.linear_in(axis).is_some())
    };
    let inputs = body.loads().map(|load| load.input).max().map_or(1, |last| last + 1);
    body.loads().all(|load| load.indices.iter().all(is_straight))
        && body_cost(body) <= MAX_TRANSPOSED_COST * inputs
}

/// As [`wish`], but the index may also add something to `axis`, as a group's channels do.
fn wish_with_offset(load: Access<'_>, axis: Sym) -> Option<Wish> {
    let dim = || load.indices.iter().position(|&index| is_consecutive(index, axis));
    wish(load, axis).or_else(|| Some(Wish { input: load.input, dim: dim()? }))
}

/// The wish that a load be consecutive along `axis`, if that axis is one of its indices.
fn wish(load: Access<'_>, axis: Sym) -> Option<Wish> {
    let dim = load.indices.iter().position(|index| index.as_sym() == Some(axis))?;
    Some(Wish { input: load.input, dim })
}

/// The parallel axes in the order in which they step through the largest input.
fn following(compute: &Compute, strides: &[f64]) -> Order {
    let mut order = unchanged(compute.dims().len());
    let is_proper = |n: usize| !compute.dims()[n].is(1);
    // Axes that move through indices from data show no stride, but are no axes for vectors either.
    let consecutive = (0..order.len()).find(|&n| strides[n] == 1.0 && is_proper(n));
    if let Some(last) = consecutive.filter(|_| compute.body().has_data_indices()) {
        return with_last(order.len(), last);
    }
    // The axes that move are sorted among themselves, and the others keep their positions.
    let moving: Order = (0..order.len()).filter(|&n| strides[n] > 0.0 && is_proper(n)).collect();
    let mut sorted = moving.clone();
    sorted.sort_by(|&x, &y| strides[y].total_cmp(&strides[x]));
    moving.into_iter().zip(sorted).for_each(|(position, axis)| order[position] = axis);
    order
}

/// `stored`, or a copy of it in which its original `dim` is consecutive.
fn with_dim_last(b: &mut Builder, stored: &Stored, dim: usize) -> Result<Stored> {
    let position = inverse(&stored.order)[dim];
    if b.tensor(stored.value)?.dims()[position + 1..].iter().all(|later| later.is(1)) {
        return Ok(stored.clone());
    }
    let change = with_last(stored.order.len(), position);
    Ok(Stored {
        value: transposed(b, stored.value, &change)?,
        order: permuted(&stored.order, &change),
    })
}

/// `compute` with its axes in `order`, on inputs that are stored in their own orders.
fn rebuild(
    b: &mut Builder,
    compute: &Compute,
    inputs: &[Stored],
    order: &[usize],
) -> Result<Value> {
    let new_position = inverse(order);
    let renamed = |(old, &new): (usize, &usize)| (symbols::axis(old), symbols::axis(new).into());
    let renamed: Vec<(Sym, Expr)> = new_position.iter().enumerate().map(renamed).collect();
    let (scope, operands) = (Scope::default(), Operands::default());
    let result = scope.splice(compute.body(), &lookup(&renamed), &|e| e, &mut |load| {
        let Stored { value, order } = &inputs[load.input];
        operands.read(&scope, *value, Access { indices: &permuted(load.indices, order), ..load })
    });
    let contraction = compute
        .contraction()
        .map(|old| Contraction { column: new_position[old.column], packing: None });
    operands.emit(
        b,
        permuted(compute.dims(), order),
        reduction_of(compute),
        scope.finish(result)?,
        contraction,
    )
}

/// A copy of `value` whose axis `n` is its axis `order[n]`.
fn transposed(b: &mut Builder, value: Value, order: &[usize]) -> Result<Value> {
    let dims = permuted(b.tensor(value)?.dims(), order);
    b.compute_unchecked(&dims, |k, i| k.load(value, &permuted(i, &inverse(order))))
}

fn unchanged(rank: usize) -> Order {
    (0..rank).collect()
}

fn with_last(rank: usize, last: usize) -> Order {
    (0..rank).filter(|&n| n != last).chain([last]).collect()
}

fn permuted<T: Copy>(items: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&n| items[n]).collect()
}

fn inverse(order: &[usize]) -> Order {
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(stored, &own)| inverse[own] = stored);
    inverse
}
