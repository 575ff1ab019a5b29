//! Higher-order operators: branches, loops, and the regions of `no_grad` and `autocast`.

use tensmith_ir::{Builder, Error, Expr, LoopStep, Result, Type, Value};
use tensmith_ops as ops;
use tensmith_ops::check::dims_of_ranks;

use crate::argument::{Arg, FromArg};
use crate::graph::State;
use crate::number::Number;
use crate::ops::{Output, check_failures};
use crate::program::Graph;
use crate::step::{self, Step};

pub(crate) type Build =
    for<'p> fn(&mut Builder, &mut State<'p>, &Arguments<'p>) -> Result<Vec<Output<'p>>>;

pub(crate) const ROWS: &[(&str, Build)] = &[
    ("higher_order.cond", cond),
    ("higher_order.while_loop", while_loop),
    ("higher_order.scan", |b, state, args| {
        scan(b, state, args.get(0)?, &args.get::<Vec<_>>(1)?, &args.get::<Vec<_>>(2)?, args.get(3)?)
    }),
    ("higher_order.map_impl", |b, state, args| {
        scan(b, state, args.get(0)?, &[], &args.get::<Vec<_>>(1)?, args.get(2)?)
    }),
    ("higher_order.wrap_with_set_grad_enabled", |b, state, args| inline(b, state, args, 1)),
    ("higher_order.wrap_with_autocast", |b, state, args| {
        state.autocast.regions.push((args.get(0)?, args.get(2)?));
        let outputs = inline(b, state, args, 4);
        state.autocast.regions.pop();
        outputs
    }),
    ("higher_order.with_effects", with_effects),
];

/// The arguments of a higher-order operator, which have no names.
pub(crate) struct Arguments<'p>(pub Vec<Arg<'p>>);

impl<'p> Arguments<'p> {
    fn get<T: FromArg<'p>>(&self, position: usize) -> Result<T> {
        let fault =
            || Error::invalid(format!("argument {position} is missing or of the wrong kind"));
        self.0.get(position).and_then(T::from_arg).ok_or_else(fault)
    }
}

/// A decomposed program keeps an operator with no result by passing a token through it.
fn with_effects<'p>(
    b: &mut Builder,
    _: &mut State<'p>,
    args: &Arguments<'p>,
) -> Result<Vec<Output<'p>>> {
    match args.get::<&str>(1)?.trim_start_matches("torch.ops.") {
        "aten._linalg_check_errors.default" => check_failures(b, args.get(2)?, args.get(3)?)?,
        other => {
            return Err(Error::unsupported(format!("the side effect of {other} is not supported"))
                .with_remedy("in the model's source, leave it out"));
        }
    }
    Ok(vec![Output::Existing(Arg::None), Output::Existing(Arg::None)])
}

/// Runs the graph at `position` in place, on the arguments after it.
fn inline<'p>(
    b: &mut Builder,
    state: &mut State<'p>,
    args: &Arguments<'p>,
    position: usize,
) -> Result<Vec<Output<'p>>> {
    let outputs = state.run(b, args.get(position)?, args.0[position + 1..].to_vec())?;
    Ok(outputs.into_iter().map(Output::Existing).collect())
}

/// Builds `graph` in a region of its own, so on copies of its operands.
fn call<'p>(
    b: &mut Builder,
    state: &mut State<'p>,
    graph: &'p Graph,
    operands: &[Arg<'p>],
) -> Result<Vec<Arg<'p>>> {
    let copy = |operand: &Arg<'p>| match operand {
        Arg::Tensor(tensor) => Arg::Tensor(state.allocate(tensor.value, tensor.meta)),
        other => other.clone(),
    };
    let inputs: Vec<Arg<'p>> = operands.iter().map(copy).collect();
    let bound = state.symbols.count();
    let outputs = state.run(b, graph, inputs.clone());
    // The builder may go on without a region that fails.
    state.symbols.truncate(bound);
    let outputs = outputs?;
    if inputs.iter().any(|input| matches!(input, Arg::Tensor(x) if state.heap.was_written(x.id))) {
        return Err(Error::unsupported("a branch or a loop's body changes an operand in place")
            .with_remedy(
                "in the model's source, clone the operand and return the changed tensor",
            ));
    }
    Ok(outputs)
}

/// What a region gives or carries for `arg`.
fn to_value(b: &mut Builder, arg: &Arg<'_>) -> Result<Value> {
    match *arg {
        Arg::Tensor(tensor) => Ok(tensor.value),
        Arg::Number(Number::Int(value)) => b.sizes(Type::Scalar(value)),
        _ => Err(Error::unsupported(format!("a branch or a loop cannot give {}", arg.describe()))),
    }
}

fn to_values(b: &mut Builder, args: &[Arg<'_>]) -> Result<Vec<Value>> {
    args.iter().map(|arg| to_value(b, arg)).collect()
}

fn to_output<'p>(b: &Builder, value: Value) -> Output<'p> {
    match *b.ty(value) {
        Type::Scalar(value) => Output::Existing(Arg::Number(Number::Int(value))),
        _ => Output::Fresh(value),
    }
}

/// The carried values, followed by what every trip is given.
fn operands<'p>(
    b: &Builder,
    state: &mut State<'p>,
    own: &[Value],
    rest: &[Arg<'p>],
) -> Vec<Arg<'p>> {
    let operand = |&value: &Value| match to_output(b, value) {
        Output::Existing(number) => number,
        _ => Arg::Tensor(state.allocate(value, None)),
    };
    own.iter().map(operand).chain(rest.iter().cloned()).collect()
}

fn truth(b: &mut Builder, predicate: Option<&Arg<'_>>) -> Result<Expr> {
    match predicate {
        Some(Arg::Tensor(tensor)) => Number::item(b, tensor.value)?.truth(b),
        Some(Arg::Number(number)) => number.truth(b),
        _ => Err(Error::invalid("its predicate is neither a tensor nor a number")),
    }
}

fn cond<'p>(
    b: &mut Builder,
    state: &mut State<'p>,
    args: &Arguments<'p>,
) -> Result<Vec<Output<'p>>> {
    let (condition, operands) = (truth(b, args.0.first())?, args.get::<Vec<Arg<'p>>>(3)?);
    let mut is_none = Vec::new();
    let results = b.branch(condition, &mut |b, taken| {
        let mut outputs = call(b, state, args.get(if taken { 1 } else { 2 })?, &operands)?;
        is_none = outputs.iter().map(|output| matches!(output, Arg::None)).collect();
        outputs.retain(|output| !matches!(output, Arg::None));
        to_values(b, &outputs)
    })?;
    let mut results = results.into_iter().map(|value| to_output(b, value));
    let output = |is_none| if is_none { Some(Output::Existing(Arg::None)) } else { results.next() };
    Ok(is_none.into_iter().filter_map(output).collect())
}

fn while_loop<'p>(
    b: &mut Builder,
    state: &mut State<'p>,
    args: &Arguments<'p>,
) -> Result<Vec<Output<'p>>> {
    let (test, body, shared) = (args.get(0)?, args.get(1)?, args.get::<Vec<Arg<'p>>>(3)?);
    let initial = to_values(b, &args.get::<Vec<_>>(2)?)?;
    let goes_on = |b: &mut Builder, state: &mut State<'p>, carried: &[Value]| {
        let inputs = operands(b, state, carried, &shared);
        let outputs = call(b, state, test, &inputs)?;
        truth(b, outputs.first())
    };
    let limit = goes_on(b, state, &initial)?.select(tensmith_ir::arith::MAX_SIZE, 0);
    let results = b.repeat(limit, &initial, &mut |b, _, carried| {
        let inputs = operands(b, state, carried, &shared);
        let outputs = call(b, state, body, &inputs)?;
        let carried = to_values(b, &outputs)?;
        Ok(LoopStep { again: goes_on(b, state, &carried)?, carried })
    })?;
    Ok(results.into_iter().map(|value| to_output(b, value)).collect())
}

/// Runs `body` on the carried values and one row of each of `scanned`. It gives the next carried
/// values, and then one row of each further result.
fn scan<'p>(
    b: &mut Builder,
    state: &mut State<'p>,
    body: &'p Graph,
    initial: &[Value],
    scanned: &[Value],
    shared: Vec<Arg<'p>>,
) -> Result<Vec<Output<'p>>> {
    let first = *scanned.first().ok_or_else(|| Error::invalid("it has nothing to loop over"))?;
    let trips = dims_of_ranks(b, first, 1..)?[0];
    let mut carried = initial.to_vec();
    for output in body.outputs.iter().skip(initial.len()) {
        let meta = output.name().and_then(|name| body.tensor_values.get(name));
        let meta = meta.ok_or_else(|| Error::unsupported("its body must give tensors"))?;
        let row = meta.sizes.iter().map(|size| state.symbols.resolve(size));
        let row = row.chain(meta.is_complex().then_some(Some(2.into())));
        let dims: Option<Vec<Expr>> = [Some(trips)].into_iter().chain(row).collect();
        let dims = dims.ok_or_else(|| Error::unsupported("the shape of a row depends on data"))?;
        carried.push(ops::fill(b, meta.dtype()?, 0.0, &dims)?);
    }
    let results = b.repeat(trips, &carried, &mut |b, trip, carried| {
        let (own, stacks) = carried.split_at(initial.len());
        let mut own = own.to_vec();
        for &x in scanned {
            own.push(ops::pick(b, x, 0, trip)?);
        }
        let inputs = operands(b, state, &own, &shared);
        let outputs = call(b, state, body, &inputs)?;
        let mut next = to_values(b, &outputs)?;
        for (row, &stack) in next.iter_mut().skip(initial.len()).zip(stacks) {
            let place = [Step::Slice { axis: 0, span: ops::Span::new(trip, 1, 1) }];
            let update = ops::unsqueeze(b, *row, &[0])?;
            *row = step::write(b, stack, &place, update)?;
        }
        Ok(LoopStep::counted(next))
    })?;
    Ok(results.into_iter().map(Output::Fresh).collect())
}
