//! `RNN`, `GRU` and `LSTM`, and onnxruntime's LSTM with quantised weights.

use tensmith_ir::{Builder, Error, Expr, Result, Value};
use tensmith_ops::{self as ops, Activation, Cell, Quantization, Recurrent};

use super::activation::{Function, by_name};
use super::microsoft::own;
use super::{Row, row};
use crate::node::Node;

pub(super) const ROWS: &[Row] = &[
    own("DynamicQuantizeLSTM", |b, n| recurrent(b, n, Kind::Lstm, true)),
    row("GRU", 3, |b, n| recurrent(b, n, Kind::Gru, false)),
    row("LSTM", 1, |b, n| recurrent(b, n, Kind::Lstm, false)),
    row("RNN", 1, |b, n| recurrent(b, n, Kind::Plain, false)),
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Gru,
    Lstm,
}

impl Kind {
    fn default_activations(self) -> &'static [&'static str] {
        match self {
            Self::Plain => &["Tanh"],
            Self::Gru => &["Sigmoid", "Tanh"],
            Self::Lstm => &["Sigmoid", "Tanh", "Tanh"],
        }
    }
}

/// Weights that are codes have a column for each result, where others have a row.
fn recurrent(b: &mut Builder, n: &Node<'_>, kind: Kind, has_codes: bool) -> Result<Vec<Value>> {
    let directions: [(&str, &[bool]); 3] =
        [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let directions = n.choice("direction", &directions)?;
    let activations = activations(n, kind, directions.len())?;
    let is_batch_first = n.get_or("layout", false)?;
    // It only said whether the first output is wanted.
    n.ignore("output_sequence");
    let mut x = n.input(0)?;
    if is_batch_first {
        x = ops::swap_axes(b, x, 0, 1)?;
    }
    let state_axis = usize::from(is_batch_first);
    let mut results = Vec::new();
    for (direction, activations) in
        activations.chunks(activations.len() / directions.len()).enumerate()
    {
        let part = |b: &mut Builder, x: Value, axis: usize| {
            let part = ops::pick(b, x, axis, direction)?;
            let count = b.dims(x)?[axis];
            let message = format!("an input has {{}} directions, not {}", directions.len());
            b.require(count.equals(directions.len()), &message, &[count])?;
            Ok::<_, Error>(part)
        };
        let optional = |b: &mut Builder, position: usize, axis: usize| {
            n.optional_input(position).map(|input| part(b, input, axis)).transpose()
        };
        let peepholes = if kind == Kind::Lstm { optional(b, 7, 0)? } else { None };
        let activations: Vec<Activation<'_>> = activations.iter().map(|f| &**f as _).collect();
        let cell = cell(b, n, kind, &activations, peepholes)?;
        let mut layer = Recurrent::new(cell, [part(b, n.input(1)?, 0)?, part(b, n.input(2)?, 0)?]);
        if has_codes {
            let mut meaning = |at: usize| {
                let scale = part(b, n.input(at)?, 0)?;
                Ok::<_, Error>(Quantization { scale, zero_point: part(b, n.input(at + 1)?, 0)? })
            };
            layer.quantization = Some([meaning(8)?, meaning(10)?]);
            for weights in &mut layer.weights {
                *weights = ops::swap_axes(b, *weights, 0, 1)?;
            }
        }
        if let Some(biases) = optional(b, 3, 0)? {
            layer.biases = equal_parts(b, biases)?.map(Some);
        }
        layer.lengths = n.optional_input(4);
        layer.initial[0] = optional(b, 5, state_axis)?;
        if kind == Kind::Lstm {
            layer.initial[1] = optional(b, 6, state_axis)?;
        }
        layer.reverse = directions[direction];
        let mut outputs = layer.run(b, x)?;
        if let Some(lengths) = layer.lengths {
            // As in onnxruntime, an empty sequence ends in zeros and not in its initial state.
            for state in &mut outputs[1..] {
                *state = b.compute_unchecked(&b.dims(*state)?, |k, i| {
                    k.load(lengths, &i[..1]).ne(0).select(k.load(*state, i), 0.0)
                })?;
            }
        }
        results.push(outputs);
    }
    if let Some(declared) = n.get::<i64>("hidden_size")? {
        let (declared, actual) = (Expr::from(declared), b.dims(results[0][1])?[1]);
        let message = "\"hidden_size\" is {}, but the weights have {}";
        b.require(actual.equals(declared), message, &[declared, actual])?;
    }
    let joined = (0..results[0].len()).map(|output| {
        let parts: Vec<Value> = results.iter().map(|results| results[output]).collect();
        let joined = ops::stack(b, &parts, if output == 0 { 1 } else { state_axis })?;
        match output == 0 && is_batch_first {
            true => ops::move_axis(b, joined, 2, 0),
            false => Ok(joined),
        }
    });
    joined.collect()
}

fn cell<'a>(
    b: &mut Builder,
    n: &Node<'_>,
    kind: Kind,
    activations: &[Activation<'a>],
    peepholes: Option<Value>,
) -> Result<Cell<'a>> {
    Ok(match kind {
        Kind::Plain => Cell::Plain(activations[0]),
        Kind::Gru => Cell::Gru {
            gates: [0, 1, 2],
            activations: [activations[0], activations[1]],
            resets_after: n.get_or("linear_before_reset", false)?,
        },
        Kind::Lstm => Cell::Lstm {
            // ONNX's order is input, output, forget.
            gates: [0, 2, 1, 3],
            activations: [activations[0], activations[1], activations[2]],
            couples_gates: n.get_or("input_forget", false)?,
            peepholes: (peepholes.map(|all| equal_parts(b, all)).transpose()?)
                .map(|[input, output, forget]| [input, forget, output]),
            projection: None,
        },
    })
}

fn equal_parts<const N: usize>(b: &mut Builder, vector: Value) -> Result<[Value; N]> {
    let size = b.tensor(vector)?.elements() / N;
    tensmith_ir::arity(&ops::split(b, vector, 0, &[size; N])?)
}

/// The activations of every direction, in order.
fn activations(n: &Node<'_>, kind: Kind, directions: usize) -> Result<Vec<Function>> {
    let defaults = kind.default_activations();
    let count = defaults.len() * directions;
    let names = n.get_or("activations", defaults.repeat(directions))?;
    // The schema's default for `RNN` names two, even for one direction.
    if names.len() != count && !(kind == Kind::Plain && names.len() == 2) {
        return Err(Error::invalid(format!("attribute \"activations\" needs {count} entries")));
    }
    let mut alphas = n.get_or::<Vec<f64>>("activation_alpha", Vec::new())?.into_iter();
    let mut betas = n.get_or::<Vec<f64>>("activation_beta", Vec::new())?.into_iter();
    let clip: Option<f64> = n.get("clip")?;
    let functions = names[..count].iter().enumerate().map(|(position, name)| {
        let function = by_name(name, &mut alphas, &mut betas)?;
        // As in onnxruntime, an LSTM's memory is not clipped on its way out.
        let Some(clip) = clip.filter(|_| position % defaults.len() < 2) else {
            return Ok(function);
        };
        Ok(Box::new(move |b: &mut Builder, x| {
            let clipped = ops::map(b, &[x], |_, x| x[0].max(-clip).min(clip))?;
            function(b, clipped)
        }) as Function)
    });
    functions.collect()
}
