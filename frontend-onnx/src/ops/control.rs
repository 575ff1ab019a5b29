//! `If`, `Loop`, `Scan` and `SequenceMap`, as branches and loops.

use tensmith_ir::arith::MAX_SIZE;
use tensmith_ir::runtime::builtins::dtype_code;
use tensmith_ir::{Builder, DType, Error, Expr, LoopStep, Result, Type, Value};
use tensmith_ops::{self as ops, normalize_axis, sequence, strings};

use super::{Row, row};
use crate::containers::{self, conform, declared_rank};
use crate::lifting::no_containers;
use crate::node::{Node, Subgraph};
use crate::proto::{TypeProto, ValueInfo};
use crate::signature::{fixed_size, innermost};
use crate::tensor;

pub(super) const ROWS: &[Row] = &[
    row("If", 1, branch),
    row("Loop", 1, general_loop),
    row("Scan", 8, batched_scan).until(8),
    row("Scan", 9, scan),
    row("SequenceMap", 17, sequence_map),
];

fn branch(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let then: Subgraph<'_> = n.required("then_branch")?;
    let otherwise: Subgraph<'_> = n.required("else_branch")?;
    let condition = b.read_condition(n.input(0)?)?;
    b.branch(condition, &mut |b, taken| if taken { then } else { otherwise }.call(b, &[]))
}

/// Builds one trip from its number and the carried values. Gives whether another may follow, and
/// the next carried values followed by this trip's collected ones.
type Trip<'a> = dyn FnMut(&mut Builder, Expr, &[Value]) -> Result<(Expr, Vec<Value>)> + 'a;

/// What a loop leaves.
struct Finished {
    carried: Vec<Value>,
    /// For each collected output, a sequence with its value on each trip.
    collected: Vec<Value>,
    /// For each of those that holds packed strings, their dims if there is no trip.
    packed: Vec<Option<Vec<Expr>>>,
    /// The number of trips, unless the loop can end early.
    trips: Option<Expr>,
}

/// Runs up to `limit` trips. `outputs` declares the carried values and then the collected ones.
fn run_loop(
    b: &mut Builder,
    limit: Expr,
    initial: &[Value],
    outputs: &[ValueInfo],
    trip: &mut Trip<'_>,
) -> Result<Finished> {
    let count = initial.len();
    let (carried_outputs, collected_outputs) =
        outputs.split_at_checked(count).ok_or_else(|| {
            b.invalid(format!("it carries {count} values, but its body gives {}", outputs.len()))
        })?;
    let mut initial = initial.to_vec();
    for output in collected_outputs {
        // An empty sequence takes the dtype of its first tensor, so a wrong guess is harmless.
        let declared = output.ty.as_ref().and_then(innermost);
        let dtype = declared.and_then(|ty| tensor::dtype(ty.elem_type.into()).ok());
        initial.push(containers::empty(b, dtype.unwrap_or(DType::F32))?);
    }
    let mut trips = Some(b.simplify(limit.maximum(0)));
    // The builder skips a body that never runs, but the collected outputs need its types. It does
    // not know that an empty sequence's length is 0.
    let limit = match initial.get(count) {
        Some(&empty) if b.holds(limit.less_eq(0)) => sequence::length(b, empty)?,
        _ => limit,
    };
    let mut packed: Vec<Option<Vec<Expr>>> = vec![None; collected_outputs.len()];
    let mut results = b.repeat(limit, &initial, &mut |b, index, values| {
        let (again, mut carried) = trip(b, index, &values[..count])?;
        let collected = carried.iter_mut().zip(values).skip(count);
        for ((result, &sequence), when_empty) in collected.zip(&mut packed) {
            if strings::are_strings(b, *result) {
                let known = |dim: Expr| Expr::from(dim.as_const().unwrap_or(0));
                *when_empty = Some(b.dims(*result)?.into_iter().map(known).collect());
                *result = strings::pack(b, *result)?;
            }
            *result = containers::insert(b, sequence, *result, None)?;
        }
        trips = trips.filter(|trips| trips.is(0) || b.holds(again));
        Ok(LoopStep { again, carried })
    })?;
    let collected = results.split_off(count);
    let conformed = results.into_iter().zip(carried_outputs);
    let carried = conformed.map(|(value, output)| conform(b, value, output.ty.as_ref()));
    Ok(Finished { carried: carried.collect::<Result<_>>()?, collected, packed, trips })
}

impl Finished {
    /// The carried values, then each collected one stacked along the axis that `axes` gives it, or
    /// along the first.
    fn stacked(self, b: &mut Builder, outputs: &[ValueInfo], axes: &[i64]) -> Result<Vec<Value>> {
        let mut results = self.carried;
        let trips = self.trips.unwrap_or_else(|| b.fresh_size().into());
        let declared = &outputs[results.len()..];
        for (position, (&sequence, output)) in self.collected.iter().zip(declared).enumerate() {
            let axis = axes.get(position).copied().unwrap_or(0);
            results.push(match &self.packed[position] {
                Some(when_empty) => {
                    let axis = normalize_axis(b, axis, when_empty.len() + 1)?;
                    let all = strings::stack(b, sequence, trips, when_empty)?;
                    strings::moved(b, [all], |b, [x]| ops::move_axis(b, x, 0, axis))?
                }
                None => stack(b, sequence, trips, axis, output.ty.as_ref())?,
            });
        }
        Ok(results)
    }
}

fn stack(
    b: &mut Builder,
    sequence: Value,
    trips: Expr,
    axis: i64,
    declared: Option<&TypeProto>,
) -> Result<Value> {
    let elements = sequence::element_type(b, sequence)?;
    let mut dims = containers::known_dims(&elements, declared_rank(declared))?;
    let axis = normalize_axis(b, axis, dims.len() + 1)?;
    // After no trips, a dim that only a trip could tell is the declared one, or else 0.
    let shape = declared.and_then(|ty| innermost(ty)?.shape.as_ref());
    let declared_dim = |at: usize| fixed_size(shape?.dim.get(at)?);
    let mut when_empty: Vec<Expr> = (dims.iter().enumerate())
        .map(|(at, dim)| dim.or_else(|| declared_dim(at)).unwrap_or(0.into()))
        .collect();
    when_empty.insert(axis, 0.into());
    dims.insert(axis, Some(trips));
    let ints = [&[axis.into(), dtype_code(elements.dtype()).into()], &when_empty[..]].concat();
    containers::take(b, "sequence.stack", sequence, &ints, elements.dtype(), dims)
}

fn general_loop(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let body: Subgraph<'_> = n.required("body")?;
    let ([counter, condition, ..], [_, outputs @ ..]) =
        (&body.proto.input[..], &body.proto.output[..])
    else {
        return Err(Error::invalid(
            "its body must take a trip count and a condition, and give one",
        ));
    };
    let most = n.optional_input(0).map(|most| b.read_int(most)).transpose()?;
    let starts = n.optional_input(1).map(|starts| b.read_condition(starts)).transpose()?;
    let limit = most.unwrap_or(MAX_SIZE.into());
    let limit = starts.map_or(limit, |starts| starts.select(limit, 0));
    let single = |declared: &ValueInfo| match declared_rank(declared.ty.as_ref()) {
        Some(1) => &[1][..],
        _ => &[],
    };
    let finished = run_loop(b, limit, &n.inputs_from(2)?, outputs, &mut |b, index, carried| {
        let index = b.ints(DType::I64, single(counter), &[index])?;
        let running = b.ints(DType::Bool, single(condition), &[true.into()])?;
        let mut results = body.call(b, &[&[index, running], carried].concat())?;
        // With a count and no first condition, the standard has this ignored. But exporters write
        // `break` so, and onnxruntime heeds it.
        let again = results.remove(0);
        Ok((b.read_condition(again)?, results))
    })?;
    finished.stacked(b, outputs, &[])
}

/// The slice of `x` at `position` along `axis`, which the caller knows to exist.
fn slice_at(b: &mut Builder, x: Value, axis: usize, position: Expr) -> Result<Value> {
    let mut dims = b.dims(x)?;
    dims.remove(axis);
    strings::moved(b, [x], |b, [x]| {
        b.compute_unchecked(&dims, |k, i| k.load(x, &ops::lists::inserted(i, axis, position)))
    })
}

/// The size that all of `inputs` have, each along its axis.
fn common_size(b: &mut Builder, inputs: &[Value], axes: &[usize]) -> Result<Expr> {
    let sizes = inputs.iter().zip(axes).map(|(&x, &axis)| Ok(b.dims(x)?[axis]));
    let sizes: Vec<Expr> = sizes.collect::<Result<_>>()?;
    let first = *sizes.first().ok_or_else(|| b.invalid("it has no input to scan"))?;
    for size in sizes {
        b.require(size.equals(first), "its inputs have lengths {} and {}", &[first, size])?;
    }
    Ok(first)
}

/// A list attribute with one entry for each of `count` inputs or outputs, 0 by default.
fn one_each(n: &Node<'_>, name: &str, count: usize) -> Result<Vec<i64>> {
    match n.get_or(name, vec![0; count])? {
        list if list.len() == count => Ok(list),
        _ => Err(Error::invalid(format!("attribute {name:?} must have {count} entries"))),
    }
}

/// How many of a scan's `count` inputs are carried.
fn state_count(n: &Node<'_>, count: usize) -> Result<usize> {
    (count.checked_sub(n.required("num_scan_inputs")?))
        .ok_or_else(|| Error::invalid("it has fewer inputs than \"num_scan_inputs\" says"))
}

/// Runs `body` over the first `length` slices of `inputs`, each along its axis and in its direction.
fn scan_slices(
    b: &mut Builder,
    body: Subgraph<'_>,
    state: &[Value],
    (inputs, axes, directions): (&[Value], &[usize], &[i64]),
    length: Expr,
) -> Result<Finished> {
    run_loop(b, length, state, &body.proto.output, &mut |b, index, state| {
        let mut arguments = state.to_vec();
        for ((&x, &axis), &direction) in inputs.iter().zip(axes).zip(directions) {
            let position = if direction == 0 { index } else { length - 1 - index };
            arguments.push(slice_at(b, x, axis, position)?);
        }
        Ok((true.into(), body.call(b, &arguments)?))
    })
}

fn scan(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let body: Subgraph<'_> = n.required("body")?;
    let all = n.inputs_from(0)?;
    let (state, inputs) = all.split_at(state_count(n, all.len())?);
    let axes = one_each(n, "scan_input_axes", inputs.len())?;
    let axes = inputs.iter().zip(axes).map(|(&x, axis)| normalize_axis(b, axis, b.rank(x)?));
    let axes: Vec<usize> = axes.collect::<Result<_>>()?;
    let directions = one_each(n, "scan_input_directions", inputs.len())?;
    let length = common_size(b, inputs, &axes)?;
    let finished = scan_slices(b, body, state, (inputs, &axes, &directions), length)?;

    let axes = one_each(n, "scan_output_axes", finished.collected.len())?;
    let directions = one_each(n, "scan_output_directions", axes.len())?;
    let mut results = finished.stacked(b, &body.proto.output, &axes)?;
    for ((result, axis), direction) in results[state.len()..].iter_mut().zip(axes).zip(directions) {
        if direction != 0 {
            let axis = normalize_axis(b, axis, b.rank(*result)?)?;
            *result = strings::moved(b, [*result], |b, [x]| ops::flip(b, x, &[axis]))?;
        }
    }
    Ok(results)
}

/// Opset 8's `Scan` has a batch axis first, and each sample may have its own length.
fn batched_scan(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let body: Subgraph<'_> = n.required("body")?;
    let all = n.inputs_from(1)?;
    let states = state_count(n, all.len())?;
    let directions = one_each(n, "directions", all.len() - states)?;
    let batched: Vec<Value> = all.iter().copied().chain(n.optional_input(0)).collect();
    let first_axes = batched.iter().map(|&x| normalize_axis(b, 0, b.rank(x)?));
    let first_axes: Vec<usize> = first_axes.collect::<Result<_>>()?;
    let batch = common_size(b, &batched, &first_axes)?;
    let time_axes = all[states..].iter().map(|&x| normalize_axis(b, 1, b.rank(x)?));
    let time_axes: Vec<usize> = time_axes.collect::<Result<_>>()?;
    let longest = common_size(b, &all[states..], &time_axes)?;

    let outputs = vec![ValueInfo::default(); body.proto.output.len()];
    let finished = run_loop(b, batch, &[], &outputs, &mut |b, sample, _| {
        let slices = batched.iter().map(|&x| slice_at(b, x, 0, sample));
        let slices: Vec<Value> = slices.collect::<Result<_>>()?;
        let length = slices.get(all.len()).map_or(Ok(longest), |&length| b.read_int(length))?;
        b.require(length.within(longest + 1), "a length is {}, of at most {}", &[length, longest])?;
        let inputs = (&slices[states..all.len()], &first_axes[..], &directions[..]);
        let finished = scan_slices(b, body, &slices[..states], inputs, length)?;
        let mut results = finished.stacked(b, &body.proto.output, &[])?;
        for result in &mut results[states..] {
            let mut dims = b.dims(*result)?;
            dims[0] = longest;
            *result = strings::moved(b, [*result], |b, [x]| {
                b.compute_unchecked(&dims, |k, i| k.load_or_zero(x, i))
            })?;
        }
        Ok((true.into(), results))
    })?;
    finished.stacked(b, &outputs, &[])
}

fn sequence_map(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let body: Subgraph<'_> = n.required("body")?;
    let inputs = n.inputs_from(0)?;
    let length = sequence::length(b, n.input(0)?)?;
    let is_sequence = |b: &Builder, value| matches!(b.ty(value), Type::Sequence(_));
    for &input in &inputs[1..] {
        if is_sequence(b, input) {
            let other = sequence::length(b, input)?;
            b.require(
                other.equals(length),
                "its sequences have lengths {} and {}",
                &[length, other],
            )?;
        }
    }
    let finished = run_loop(b, length, &[], &body.proto.output, &mut |b, index, _| {
        let mut arguments = inputs.clone();
        for (argument, declared) in arguments.iter_mut().zip(&body.proto.input) {
            if is_sequence(b, *argument) {
                *argument = containers::at(b, *argument, index, declared.ty.as_ref())?;
            }
        }
        Ok((true.into(), body.call(b, &arguments)?))
    })?;
    if finished.packed.iter().any(Option::is_some) {
        return Err(no_containers());
    }
    Ok(finished.collected)
}
