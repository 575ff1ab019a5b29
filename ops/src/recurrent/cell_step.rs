//! The arithmetic of one step of each kind of cell.

use tensmith_ir::{Builder, Expr, Result, Value};

use super::cells::{Activation, Cell};
use crate::{Add, MatMul, Mul, Quantization, dynamic_matmul, map, narrow};

/// What is left to do inside the loop.
pub(super) struct Step<'a> {
    pub cell: Cell<'a>,
    /// The right operand of each of a step's products, in turn.
    pub weights: Vec<Value>,
    /// What the first of them means, if it is codes.
    pub quantization: Option<Quantization>,
    /// The bias of the hidden state's product, where it cannot join the input's.
    pub late_bias: Option<Value>,
    pub units: Expr,
    pub memory_limit: Option<f64>,
}

impl Step<'_> {
    /// The next states and then an LSTM's traces, given the input's product for this step.
    pub fn take(&self, b: &mut Builder, input: Value, states: &[Value]) -> Result<Vec<Value>> {
        let hidden = states[0];
        let block =
            |b: &mut Builder, x, gate: usize| narrow(b, x, 1, self.units * gate, self.units);
        let mut product = match self.quantization {
            None => b.op(MatMul, &[hidden, self.weights[0]])?,
            Some(Quantization { scale, zero_point }) => {
                dynamic_matmul(b, hidden, self.weights[0], scale, Some(zero_point))?
            }
        };
        match self.cell {
            Cell::Plain(activation) => {
                let total = b.op(Add, &[input, product])?;
                Ok(vec![activation(b, total)?])
            }
            Cell::Gru { gates, activations: [open, activate], resets_after } => {
                if let Some(bias) = self.late_bias {
                    product = b.op(Add, &[product, bias])?;
                }
                let finish =
                    |b: &mut Builder, gate: usize, recurrent, activation: Activation<'_>| {
                        let direct = block(b, input, gates[gate])?;
                        let total = b.op(Add, &[direct, recurrent])?;
                        activation(b, total)
                    };
                let [update, reset] = match resets_after {
                    true => [block(b, product, gates[0])?, block(b, product, gates[1])?],
                    false => [product, b.op(MatMul, &[hidden, self.weights[1]])?],
                };
                let (update, reset) = (finish(b, 0, update, open)?, finish(b, 1, reset, open)?);
                let recalled = if resets_after {
                    let whole = block(b, product, gates[2])?;
                    b.op(Mul, &[reset, whole])?
                } else {
                    let kept = b.op(Mul, &[reset, hidden])?;
                    b.op(MatMul, &[kept, self.weights[2]])?
                };
                let candidate = finish(b, 2, recalled, activate)?;
                Ok(vec![map(b, &[update, candidate, hidden], |_, v| {
                    (1.0 - v[0]) * v[1] + v[0] * v[2]
                })?])
            }
            Cell::Lstm { gates, activations, couples_gates, peepholes, .. } => {
                let [open, activate, emit] = activations;
                let totals = b.op(Add, &[input, product])?;
                let gate = |b: &mut Builder, gate: usize, memory| {
                    let mut total = block(b, totals, gates[gate])?;
                    if let Some(peepholes) = peepholes {
                        let operands = [total, peepholes[gate], memory];
                        total = map(b, &operands, |_, v| v[0] + v[1].widen() * v[2])?;
                    }
                    open(b, total)
                };
                let admit = gate(b, 0, states[1])?;
                let retain = match couples_gates {
                    true => map(b, &[admit], |_, admit| 1.0 - admit[0])?,
                    false => gate(b, 1, states[1])?,
                };
                let candidate = block(b, totals, gates[3])?;
                let candidate = activate(b, candidate)?;
                let memory = map(b, &[retain, states[1], admit, candidate], |_, v| {
                    let memory = v[0] * v[1] + v[2] * v[3];
                    self.memory_limit.map_or(memory, |limit| memory.min(limit).max(-limit))
                })?;
                let (release, emitted) = (gate(b, 2, memory)?, emit(b, memory)?);
                let mut hidden = b.op(Mul, &[release, emitted])?;
                if let Some(&projection) = self.weights.get(1) {
                    hidden = b.op(MatMul, &[hidden, projection])?;
                }
                Ok(vec![hidden, memory, memory, admit, retain, release, candidate, emitted])
            }
        }
    }
}
