//! Packed sequences: the first step of every sequence, then the second of those that have one, and
//! so on. The sequences are sorted from the longest, and `batch_sizes` says how many have each step.

use tensmith_ir::{Builder, DType, Error, Expr, Reduction, Result, Scalar, Scope, Value};
use tensmith_ops::check::{dims_of, dims_of_ranks, require_dims, same_size};
use tensmith_ops::{self as ops, ReduceKind};

use super::{Row, many, one, reduce, replaced};
use crate::node::Node;
use crate::number::Number;

pub(super) const ROWS: &[Row] = &[
    many("_pack_padded_sequence", |b, n| {
        // The number of packed steps comes from data, and so must be a new symbol.
        if n.recorded.and_then(|meta| n.symbols.resolve(meta.sizes.first()?)).is_some() {
            return Err(Error::unsupported("`torch.export` has recorded a wrong shape for it")
                .with_remedy("in Python, give the module itself to `tensmith.compile`"));
        }
        let padded = oriented(b, n, n.input()?)?;
        let (dims, lengths) = (dims_of_ranks(b, padded, 2..)?, n.get("lengths")?);
        require_dims(b, lengths, &dims[1..2])?;
        let longest = first_of_descending(b, lengths, "the lengths")?;
        let message = "a sequence has a length of {}, but the input has only {} steps";
        b.require(longest.less_eq(dims[0]), message, &[longest, dims[0]])?;
        Ok(vec![pack(b, padded, lengths)?, counts_above(b, lengths, longest)?])
    }),
    many("_pad_packed_sequence", |b, n| {
        let (data, sizes) = (n.input()?, n.get("batch_sizes")?);
        let ([steps], asked) = (dims_of(b, sizes)?, n.get::<Expr>("total_length")?);
        let message = "`total_length` is {}, but a sequence has a length of {}";
        b.require(asked.less_eq(0).or(asked.greater_eq(steps)), message, &[asked, steps])?;
        let batch = first_of_descending(b, sizes, "the batch sizes")?;
        let dims = [b.simplify(asked.maximum(steps)), batch];
        let [padded, lengths] = pad(b, [data, sizes], dims, n.get("padding_value")?)?;
        Ok(vec![oriented(b, n, padded)?, lengths])
    }),
    one("pad_sequence", pad_each),
];

/// Stacks sequences, each made as long as the longest.
fn pad_each(b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
    let mut sequences: Vec<Value> = n.at(0)?;
    let is_left = n.choice("padding_side", &[("left", true), ("right", false)])?;
    let mut longest = Expr::from(0);
    for &sequence in &sequences {
        longest = b.simplify(longest.maximum(dims_of_ranks(b, sequence, 1..)?[0]));
    }
    for sequence in &mut sequences {
        let (x, dims) = (*sequence, b.dims(*sequence)?);
        let padding = n.get::<Number>("padding_value")?.tensor(b, b.dtype(x)?)?;
        let before = if is_left { longest - dims[0] } else { 0.into() };
        *sequence = b.compute(&replaced(&dims, 0, longest), |k, i| {
            let at = replaced(i, 0, i[0] - before);
            k.condition(k.in_bounds(x, &at)).select(k.load_or_zero(x, &at), k.load(padding, &[]))
        })?;
    }
    ops::stack(b, &sequences, if n.get("batch_first")? { 0 } else { 1 })
}

/// Between `[steps, batch, ..]` and the order that `batch_first` asks for.
pub(super) fn oriented(b: &mut Builder, n: &Node<'_, '_>, x: Value) -> Result<Value> {
    if n.get_or("batch_first", false)? { ops::swap_axes(b, x, 0, 1) } else { Ok(x) }
}

/// The steps of `[steps, batch, ..]` that lie within the `lengths`.
pub(super) fn pack(b: &mut Builder, padded: Value, lengths: Value) -> Result<Value> {
    let dims = b.dims(padded)?;
    let is_real = b.compute(&dims[..2], |k, i| k.index(i[0]).lt(count(k, lengths, i[1])))?;
    let (rows, is_real) = (ops::flatten(b, padded, 0..2)?, ops::flatten(b, is_real, 0..2)?);
    ops::compress(b, rows, is_real, 0)
}

/// A layer's packed input with zeros between, and the lengths of its `batch` sequences.
pub(super) fn pad_for_layer(
    b: &mut Builder,
    [data, sizes]: [Value; 2],
    batch: Expr,
) -> Result<[Value; 2]> {
    let ([steps], first) = (dims_of(b, sizes)?, first_of_descending(b, sizes, "the batch sizes")?);
    same_size(b, "the numbers of sequences and of initial states", first, batch)?;
    pad(b, [data, sizes], [steps, batch], Number::Float(0.0))
}

/// `[steps, batch, ..]` with `padding` past each sequence's end, and the lengths.
fn pad(
    b: &mut Builder,
    [data, sizes]: [Value; 2],
    [steps, batch]: [Expr; 2],
    padding: Number,
) -> Result<[Value; 2]> {
    let (dims, sizes) = (dims_of_ranks(b, data, 1..)?, ops::cast(b, sizes, DType::I64)?);
    let total = reduce::all_axes(b, ReduceKind::Sum, sizes).and_then(|total| b.read_int(total))?;
    same_size(b, "the sum of the batch sizes and the number of packed steps", total, dims[0])?;
    let before = ops::Scan { kind: Reduction::Sum, axis: 0, exclusive: true, reverse: false };
    let (starts, padding) = (b.op(before, &[sizes])?, padding.tensor(b, b.dtype(data)?)?);
    let padded = b.compute(&[&[steps, batch], &dims[1..]].concat(), |k, i| {
        let row = k.unchecked_index(k.load_or_zero(starts, &i[..1])) + i[1];
        let element = k.load_or_zero(data, &[&[row], &i[2..]].concat());
        k.index(i[1]).lt(k.load_or_zero(sizes, &i[..1])).select(element, k.load(padding, &[]))
    })?;
    Ok([padded, counts_above(b, sizes, batch)?])
}

/// How many of `counts` exceed each number below `limit`. It turns lengths into batch sizes, and back.
fn counts_above(b: &mut Builder, counts: Value, limit: Expr) -> Result<Value> {
    b.reduce(Reduction::Sum, &[limit], &b.dims(counts)?, |k, i, r| {
        count(k, counts, r[0]).gt(k.index(i[0])).cast(DType::I64)
    })
}

/// The first of `counts`, which must be positive and must not grow.
fn first_of_descending(b: &mut Builder, counts: Value, what: &str) -> Result<Expr> {
    let [length] = dims_of(b, counts)?;
    b.require(length.greater(0), "a packed sequence cannot be empty", &[])?;
    let fits = b.reduce(Reduction::Min, &[], &[length], |k, _, r| {
        let own = count(k, counts, r[0]);
        own.gt(0) & own.ge(count(k, counts, r[0] + 1))
    })?;
    let message = format!(
        "{what} must be positive and sorted from the largest; leave out empty sequences, and in the \
         model's source pass `enforce_sorted=False`"
    );
    b.read_condition(fits).and_then(|fits| b.require(fits, &message, &[]))?;
    let first = b.compute(&[], |k, _| count(k, counts, 0.into()))?;
    let first = b.read_int(first)?;
    b.require(first.greater(0), &message, &[]).map(|()| first)
}

/// An entry of a vector, or 0 past its end.
fn count<'s>(k: &'s Scope<'s>, counts: Value, at: Expr) -> Scalar<'s> {
    k.load_or_zero(counts, &[at]).cast(DType::I64)
}
