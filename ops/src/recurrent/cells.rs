//! One direction of one layer of a plain, gated or long short-term recurrent network.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{Builder, DType, Expr, Reduction, Result, TensorType, Value};

use super::cell_step::Step;
use super::steps::take_steps;
use crate::check::{Takes, dims_of_rank, divided, same_dims};
use crate::{Add, Quantization, cast, dynamic_matmul, fill, flip, linear};
use crate::{narrow, pick, swap_axes, widen};

/// How many results [`Recurrent::traces`] adds.
const TRACES: usize = 6;

/// **Unstable.** An elementwise function.
pub type Activation<'a> = &'a dyn Fn(&mut Builder, Value) -> Result<Value>;

/// **Unstable.** What one step computes. A `gates` list says which block of the weights' rows is
/// each gate's.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Cell<'a> {
    /// `hidden = activation(x W + hidden R + bias)`.
    Plain(Activation<'a>),
    /// A gated recurrent unit.
    Gru {
        /// The update gate, the reset gate and the candidate.
        gates: [usize; 3],
        /// For the gates, and for the candidate.
        activations: [Activation<'a>; 2],
        /// Whether the reset gate scales the hidden state's product and bias, and not the state.
        resets_after: bool,
    },
    /// Long short-term memory.
    Lstm {
        /// The input, forget and output gates, and the candidate.
        gates: [usize; 4],
        /// For the gates, the candidate, and the memory on its way out.
        activations: [Activation<'a>; 3],
        /// Whether the forget gate is one minus the input gate.
        couples_gates: bool,
        /// The weights `[units]` by which the input, forget and output gates see the memory.
        peepholes: Option<[Value; 3]>,
        /// A matrix `[hidden, units]` that makes the hidden state smaller.
        projection: Option<Value>,
    },
}

/// **Unstable.** A recurrent layer. Start from [`Recurrent::new`].
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Recurrent<'a> {
    /// What one step computes.
    pub cell: Cell<'a>,
    /// `[gates * units, features]` and `[gates * units, hidden]`.
    pub weights: [Value; 2],
    /// What the weights mean, if they are 8-bit codes, as an LSTM's may be. Its scales may vary by
    /// row. The whole input is then quantised over its own range, and so is each step's state.
    pub quantization: Option<[Quantization; 2]>,
    /// `[gates * units]`, for each of the two products.
    pub biases: [Option<Value>; 2],
    /// The hidden state `[batch, hidden]` and the memory `[batch, units]` to start from, else zeros.
    pub initial: [Option<Value>; 2],
    /// The length of each sequence. Past it the states stay as they are and the output is zero.
    pub lengths: Option<Value>,
    /// Whether to go from the last step to the first.
    pub reverse: bool,
    /// The magnitude to which an LSTM's memory is clipped at each step.
    pub memory_limit: Option<f64>,
    /// Whether an LSTM also gives, last and for every step: its memory, its input, forget and output
    /// gates, its candidate, and its memory on the way out.
    pub traces: bool,
}

impl<'a> Recurrent<'a> {
    /// A forward layer with no biases, that starts from zeros.
    pub fn new(cell: Cell<'a>, weights: [Value; 2]) -> Self {
        Self {
            cell,
            weights,
            quantization: None,
            biases: [None; 2],
            initial: [None; 2],
            lengths: None,
            reverse: false,
            memory_limit: None,
            traces: false,
        }
    }

    /// Runs over `[steps, batch, features]`. Gives every step's hidden state, `[steps, batch,
    /// hidden]`, then the last hidden state and, for an LSTM, the last memory.
    pub fn run(&self, b: &mut Builder, x: Value) -> Result<Vec<Value>> {
        let (dtype, widths) = self.check(b, x)?;
        let (dims, wide) = (b.dims(x)?, compute_type(dtype));
        let (steps, batch) = (dims[0], dims[1]);
        let mut states = Vec::new();
        for (initial, &width) in self.initial.into_iter().zip(&widths) {
            states.push(match initial {
                Some(state) => {
                    let what = "the dims of an initial state and those that the layer needs";
                    same_dims(b, what, &b.dims(state)?, &[batch, width])?;
                    let state = widen(b, state)?;
                    b.reshape(state, &[batch, width])?
                }
                None => fill(b, wide, 0.0, &[batch, width])?,
            });
        }
        let (projected, step) = self.prepare(b, x, widths[widths.len() - 1])?;
        let mut rows = vec![TensorType::new(wide, [batch, widths[0]])];
        if let (true, &[_, units]) = (self.traces, &widths[..]) {
            rows.extend(vec![TensorType::new(wide, [batch, units]); TRACES]);
        }
        let mut results = take_steps(b, steps, &states, &rows, &mut |b, number, states| {
            let time = if self.reverse { steps - 1 - number } else { number };
            let input = pick(b, projected, 0, time)?;
            let mut next = step.take(b, input, states)?;
            next.insert(states.len(), next[0]);
            next.truncate(states.len() + rows.len());
            let Some(lengths) = self.lengths else { return Ok(next) };
            let hold = |(n, &new): (usize, &Value)| {
                b.compute_unchecked(&b.dims(new)?, |k, i| {
                    let old = states.get(n).map_or(k.constant(wide, 0.0), |&old| k.load(old, i));
                    let length = k.load(lengths, &i[..1]).cast(DType::I64);
                    k.index(time).lt(length).select(k.load(new, i), old)
                })
            };
            next.iter().enumerate().map(hold).collect()
        })?;
        for output in results[states.len()..].iter_mut().filter(|_| self.reverse) {
            *output = flip(b, *output, &[0])?;
        }
        results[..=states.len()].rotate_right(1);
        results.into_iter().map(|result| cast(b, result, dtype)).collect()
    }

    /// The dtype, and the width of each state.
    fn check(&self, b: &mut Builder, x: Value) -> Result<(DType, Vec<Expr>)> {
        let (gates, peepholes, projection) = match &self.cell {
            Cell::Plain(_) => (&[0][..], None, None),
            Cell::Gru { gates, .. } => (&gates[..], None, None),
            Cell::Lstm { gates, peepholes, projection, .. } => {
                (&gates[..], *peepholes, *projection)
            }
        };
        if !(0..gates.len()).all(|gate| gates.contains(&gate)) {
            return Err(b.invalid(format!("{gates:?} is not an order of the gates")));
        }
        let dims = dims_of_rank(b, "the input", x, 3)?;
        let rows = dims_of_rank(b, "the input's weights", self.weights[0], 2)?[0];
        let units = divided(b, "the number of the weights' rows", rows, gates.len().into())?;
        let hidden = match projection {
            Some(projection) => dims_of_rank(b, "the projection", projection, 2)?[0],
            None => units,
        };
        let mut parameters = vec![
            ("the input's weights", self.weights[0], vec![rows, dims[2]]),
            ("the hidden state's weights", self.weights[1], vec![rows, hidden]),
        ];
        parameters.extend(self.biases.iter().flatten().map(|&bias| ("a bias", bias, vec![rows])));
        parameters.extend(peepholes.iter().flatten().map(|&p| ("a peephole", p, vec![units])));
        parameters.extend(projection.map(|p| ("the projection", p, vec![hidden, units])));
        let mut floats: Vec<Value> = self.initial.into_iter().flatten().chain([x]).collect();
        for (name, value, expected) in parameters {
            let what = format!("the dims of {name} and those that the layer needs");
            same_dims(b, &what, &b.dims(value)?, &expected)?;
            if self.quantization.is_none() || !self.weights.contains(&value) {
                floats.push(value);
            }
        }
        if let Some(lengths) = self.lengths {
            check_lengths(b, lengths, dims[0], dims[1])?;
        }
        let widths = match self.cell {
            Cell::Lstm { .. } => vec![hidden, units],
            _ if self.quantization.is_some() => return Err(b.invalid("only an LSTM takes codes")),
            _ if self.initial[1].is_some() => return Err(b.invalid("only an LSTM has a memory")),
            _ => vec![hidden],
        };
        Ok((Takes::Floats.check(b, &floats)?, widths))
    }

    /// Does before the loop all that needs no state: the input's product for every step, above all.
    fn prepare(&self, b: &mut Builder, x: Value, units: Expr) -> Result<(Value, Step<'a>)> {
        let mut widened = |value: Option<Value>| value.map(|value| widen(b, value)).transpose();
        let (mut bias, mut late_bias) = (widened(self.biases[0])?, widened(self.biases[1])?);
        if !matches!(self.cell, Cell::Gru { resets_after: true, .. }) {
            bias = match (bias, late_bias.take()) {
                (Some(first), Some(second)) => Some(b.op(Add, &[first, second])?),
                (first, second) => first.or(second),
            };
        }
        let (x, weight) = (widen(b, x)?, widen(b, self.weights[0])?);
        let projected = match self.quantization {
            None => linear(b, x, weight, bias)?,
            Some([Quantization { scale, zero_point }, _]) => {
                let weight = swap_axes(b, weight, 0, 1)?;
                let product = dynamic_matmul(b, x, weight, scale, Some(zero_point))?;
                bias.map_or(Ok(product), |bias| b.op(Add, &[product, bias]))?
            }
        };
        let weight = widen(b, self.weights[1])?;
        let weight = swap_axes(b, weight, 0, 1)?;
        let weights = match self.cell {
            Cell::Gru { gates, resets_after: false, .. } => {
                gates.map(|gate| narrow(b, weight, 1, units * gate, units)).into_iter().collect()
            }
            Cell::Lstm { projection: Some(projection), .. } => {
                let projection = widen(b, projection)?;
                Ok(vec![weight, swap_axes(b, projection, 0, 1)?])
            }
            _ => Ok(vec![weight]),
        }?;
        let quantization = self.quantization.map(|[_, own]| own);
        let Self { cell, memory_limit, .. } = *self;
        Ok((projected, Step { cell, weights, quantization, late_bias, units, memory_limit }))
    }
}

fn check_lengths(b: &mut Builder, lengths: Value, steps: Expr, batch: Expr) -> Result<()> {
    Takes::Integers.check(b, &[lengths])?;
    same_dims(b, "the dims of the lengths and the batch", &b.dims(lengths)?, &[batch])?;
    let all_fit = b.reduce_unchecked(Reduction::Min, &[], &[batch], |k, _, r| {
        let length = k.load(lengths, r).cast(DType::I64);
        length.ge(0) & length.le(k.index(steps))
    })?;
    let all_fit = b.read_condition(all_fit)?;
    b.require(all_fit, "a sequence's length is not between 0 and {}", &[steps])
}
