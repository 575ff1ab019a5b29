//! Recurrent networks, and their cells.

use tensmith_ir::{Builder, Error, Result, Value};
use tensmith_ops::check::dims_of;
use tensmith_ops::{self as ops, Activation, Cell, Recurrent};

use super::activation::inference_only;
use super::packed::{oriented, pack, pad_for_layer};
use super::{Row, many, with_rank};
use crate::node::Node;

const SIGMOID: Activation<'static> = &|b, x| b.op(ops::Sigmoid, &[x]);
const TANH: Activation<'static> = &|b, x| b.op(ops::Tanh, &[x]);
const RELU: Activation<'static> = &|b, x| b.op(ops::Relu, &[x]);

pub(super) const ROWS: &[Row] = &[
    many("lstm gru rnn_tanh rnn_relu", network),
    many("lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", |b, n| {
        let mut layer = Recurrent::new(cell(n, None), [n.get("w_ih")?, n.get("w_hh")?]);
        layer.biases = [n.get("b_ih")?, n.get("b_hh")?];
        for (initial, state) in layer.initial.iter_mut().zip(n.get::<Vec<Value>>("hx")?) {
            *initial = Some(state);
        }
        let step = with_rank(b, n.input()?, 3)?;
        Ok(layer.run(b, step)?.split_off(1))
    }),
];

fn cell(n: &Node<'_, '_>, projection: Option<Value>) -> Cell<'static> {
    match n.name.trim_end_matches("_cell") {
        "lstm" => Cell::Lstm {
            gates: [0, 1, 3, 2],
            activations: [SIGMOID, TANH, TANH],
            couples_gates: false,
            peepholes: None,
            projection,
        },
        "gru" => Cell::Gru { gates: [1, 0, 2], activations: [SIGMOID, TANH], resets_after: true },
        "rnn_relu" => Cell::Plain(RELU),
        _ => Cell::Plain(TANH),
    }
}

/// Each layer and direction has two weights, then perhaps two biases, then perhaps a projection.
fn network(b: &mut Builder, n: &Node<'_, '_>) -> Result<Vec<Value>> {
    inference_only(n.get::<bool>("train")? & (n.get::<f64>("dropout")? != 0.0))?;
    let (parameters, initial): (Vec<Value>, Vec<Value>) = (n.get("params")?, n.get("hx")?);
    let (directions, has_biases) =
        (1 + n.get::<usize>("bidirectional")?.min(1), n.get("has_biases")?);
    let (count, least) =
        (n.get::<usize>("num_layers")?.saturating_mul(directions), if has_biases { 4 } else { 2 });
    let each = parameters
        .len()
        .checked_div(count)
        .filter(|each| *each >= least && each * count == parameters.len());
    let each = each.ok_or_else(|| Error::invalid("its parameters do not fit its layers"))?;
    let (mut x, mut lengths) = (oriented(b, n, n.input()?)?, None);
    if let (Some(sizes), Some(&state)) = (n.get("batch_sizes")?, initial.first()) {
        let [_, batch, _] = dims_of(b, state)?;
        let [padded, own] = pad_for_layer(b, [x, sizes], batch)?;
        (x, lengths) = (padded, Some(own));
    }
    let (mut outputs, mut last) = (Vec::new(), vec![Vec::new(); initial.len()]);
    for (number, own) in parameters.chunks(each).enumerate() {
        let mut layer = Recurrent::new(cell(n, own.get(least).copied()), [own[0], own[1]]);
        layer.biases = [2, 3].map(|position| has_biases.then(|| own[position]));
        (layer.reverse, layer.lengths) = (number % directions == 1, lengths);
        for (state, &all) in layer.initial.iter_mut().zip(&initial) {
            *state = Some(ops::pick(b, all, 0, number)?);
        }
        let results = layer.run(b, x)?;
        last.iter_mut().zip(&results[1..]).for_each(|(states, &state)| states.push(state));
        outputs.push(results[0]);
        if outputs.len() == directions {
            x = ops::concat(b, &std::mem::take(&mut outputs), 2)?;
        }
    }
    let output = match lengths {
        Some(lengths) => pack(b, x, lengths),
        None => oriented(b, n, x),
    };
    [output].into_iter().chain(last.iter().map(|states| ops::stack(b, states, 0))).collect()
}
