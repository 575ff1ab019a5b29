//! The fused LSTMs.

use tensmith_ir::{Builder, Expr, Result, Value};
use tensmith_ops::check::Takes;
use tensmith_ops::{self as ops, Activation, Cell, PadMode, Recurrent};

use super::{Row, dims_of, require_dims, several};
use crate::node::Node;

const OUTPUTS: &[&str] = &["i", "cs", "f", "o", "ci", "co", "h"];

pub(super) const ROWS: &[Row] = &[
    several("BlockLSTM", |b, n| sequence(b, n, &Form::first(n)?)).outputs(OUTPUTS),
    several("BlockLSTMV2", |b, n| sequence(b, n, &Form::second(n)?)).outputs(OUTPUTS),
    several("LSTMBlockCell", single_step).outputs(OUTPUTS),
];

/// What the two versions differ in.
struct Form {
    /// Which block of the weights' columns is the input, forget and output gates', and the candidate's.
    gates: [usize; 4],
    forget_bias: f64,
    /// Nothing is clipped unless it is positive.
    clip: f64,
}

impl Form {
    fn first(n: &Node<'_>) -> Result<Self> {
        let (forget_bias, clip) = (n.float("forget_bias", 1.0)?, n.float("cell_clip", 3.0)?);
        Ok(Self { gates: [0, 2, 3, 1], forget_bias, clip })
    }

    fn second(n: &Node<'_>) -> Result<Self> {
        Ok(Self { gates: [0, 1, 3, 2], forget_bias: 0.0, clip: n.float("cell_clip", 0.0)? })
    }
}

/// Only the first `seq_len_max` steps are taken, and the outputs of the others are zero.
fn sequence(b: &mut Builder, n: &Node<'_>, form: &Form) -> Result<Vec<Value>> {
    let ([_, x, parameters @ ..], taken) = (n.inputs::<9>()?, n.int(b, 0)?);
    let [steps, _, _] = dims_of(b, x)?;
    let message = "`seq_len_max` is {}, but must be between 0 and the input's {} steps";
    b.require(taken.within(steps + 1), message, &[taken, steps])?;
    let x = ops::narrow(b, x, 0, 0, taken)?;
    let (zero, skipped) = (Expr::from(0), b.simplify(steps - taken));
    let pad = ops::Pad {
        mode: PadMode::Constant,
        before: vec![zero; 3],
        after: vec![skipped, zero, zero],
    };
    run(b, n, form, x, parameters)?.into_iter().map(|y| b.op(pad.clone(), &[y])).collect()
}

fn single_step(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [x, parameters @ ..] = n.inputs::<8>()?;
    let x = ops::unsqueeze(b, x, &[0])?;
    let outputs = run(b, n, &Form::first(n)?, x, parameters)?;
    outputs.into_iter().map(|y| ops::squeeze(b, y, &[0])).collect()
}

fn run(
    b: &mut Builder,
    n: &Node<'_>,
    form: &Form,
    x: Value,
    mut parameters: [Value; 7],
) -> Result<Vec<Value>> {
    let dtype = Takes::Floats.check(b, &[&[x], &parameters[..]].concat())?;
    let x = ops::widen(b, x)?;
    for parameter in &mut parameters {
        *parameter = ops::widen(b, *parameter)?;
    }
    let [memory, hidden, weights, to_input, to_forget, to_output, bias] = parameters;
    let ([_, _, features], [rows, columns]) = (dims_of(b, x)?, dims_of(b, weights)?);
    let units = ops::check::divided(b, "the number of the weights' columns", columns, 4.into())?;
    let message = "the weights have {} rows for {} features and {} units";
    b.require(rows.equals(features + units), message, &[rows, features, units])?;
    require_dims(b, bias, &[columns])?;

    let weights = ops::swap_axes(b, weights, 0, 1)?;
    let weights = ops::split(b, weights, 1, &[rows - units, units])?;
    let bias = b.compute_unchecked(&[columns], |k, i| {
        let is_forget = k.condition((i[0] - units * form.gates[1]).within(units));
        is_forget.select(k.load(bias, i) + form.forget_bias, k.load(bias, i))
    })?;
    let sigmoid: Activation<'_> = &|b, x| b.op(ops::Sigmoid, &[x]);
    let tanh: Activation<'_> = &|b, x| b.op(ops::Tanh, &[x]);
    let cell = Cell::Lstm {
        gates: form.gates,
        activations: [sigmoid, tanh, tanh],
        couples_gates: false,
        peepholes: n.flag("use_peephole")?.then_some([to_input, to_forget, to_output]),
        projection: None,
    };
    let mut layer = Recurrent::new(cell, [weights[0], weights[1]]);
    layer.biases[0] = Some(bias);
    layer.initial = [Some(hidden), Some(memory)];
    layer.memory_limit = (form.clip > 0.0).then_some(form.clip);
    layer.traces = true;
    let [h, _, _, cs, i, f, o, ci, co] = tensmith_ir::arity(&layer.run(b, x)?)?;
    [i, cs, f, o, ci, co, h].into_iter().map(|y| ops::cast(b, y, dtype)).collect()
}
