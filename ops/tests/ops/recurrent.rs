use tensmith_ir::{Builder, Result, Value};
use tensmith_ops::*;

use crate::harness::*;

fn identity(_: &mut Builder, x: Value) -> Result<Value> {
    Ok(x)
}

#[test]
fn a_short_sequence_holds_its_state_in_both_directions() {
    let layer = |reverse| {
        move |b: &mut Builder, x: &[Value]| {
            let mut layer = Recurrent::new(Cell::Plain(&identity), [x[1], x[2]]);
            (layer.lengths, layer.reverse) = (Some(x[3]), reverse);
            layer.run(b, x[0])
        }
    };
    let inputs = |steps, lengths: &[i64]| {
        [counting(&[steps, 2, 1]), f32s(&[1, 1], &[1]), f32s(&[1, 1], &[10]), i64s(&[2], lengths)]
    };
    let results =
        |all: &[i32], last: &[i32]| [f32s(&[all.len() / 2, 2, 1], all), f32s(&[2, 1], last)];
    check(layer(false), &inputs(3, &[3, 2]), &results(&[1, 2, 13, 24, 135, 0], &[135, 24]));
    check(layer(true), &inputs(3, &[3, 2]), &results(&[531, 42, 53, 4, 5, 0], &[531, 42]));
    check(layer(false), &inputs(0, &[0, 0]), &results(&[], &[0, 0]));
    refused(layer(false), &inputs(3, &[4, 0]), "length");
}

#[test]
fn a_gru_resets_before_or_after_its_bias() {
    let layer = |resets_after| {
        one(move |b, x| {
            let cell = Cell::Gru { gates: [1, 0, 2], activations: [&identity; 2], resets_after };
            let mut layer = Recurrent::new(cell, [x[1], x[2]]);
            (layer.biases[1], layer.initial[0]) = (Some(x[3]), Some(x[4]));
            Ok(layer.run(b, x[0])?[1])
        })
    };
    let inputs = [
        counting(&[1, 1, 1]),
        f32s(&[3, 1], &[2.0, 0.5, 1.0]),
        f32s(&[3, 1], &[0, 0, 3]),
        f32s(&[3], &[0, 0, 10]),
        f32s(&[1, 1], &[1]),
    ];
    check(layer(false), &inputs, &[f32s(&[1, 1], &[9])]);
    check(layer(true), &inputs, &[f32s(&[1, 1], &[14])]);
}

#[test]
fn an_lstm_peeps_at_the_old_memory_and_then_the_new() {
    let layer = |b: &mut Builder, x: &[Value]| {
        let cell = Cell::Lstm {
            gates: [0, 1, 3, 2],
            activations: [&identity; 3],
            couples_gates: false,
            peepholes: Some([x[2]; 3]),
            projection: Some(x[3]),
        };
        let mut layer = Recurrent::new(cell, [x[1], x[1]]);
        layer.initial[1] = Some(x[3]);
        layer.run(b, x[0])
    };
    let inputs = [counting(&[1, 1, 1]), counting(&[4, 1]), counting(&[1]), f32s(&[1, 1], &[2])];
    // The memory is (2 + 2) * 2 + (1 + 2) * 3, and the output gate 4 more.
    let expected = [f32s(&[1, 1, 1], &[714]), f32s(&[1, 1], &[714]), f32s(&[1, 1], &[17])];
    check(layer, &inputs, &expected);
}

#[test]
fn a_causal_convolution_continues_from_its_history() {
    let step =
        |b: &mut Builder, x: &[Value]| Ok(causal_conv(b, x[0], x[1], None, Some(x[2]), 2)?.into());
    let inputs = [counting(&[1, 1, 1]), f32s(&[1, 1, 2], &[10, 1]), f32s(&[1, 1, 2], &[7, 8])];
    check(step, &inputs, &[f32s(&[1, 1, 1], &[71]), f32s(&[1, 1, 2], &[8, 1])]);
}

#[test]
fn the_delta_rule_replaces_what_a_key_recalls() {
    let layer = one(|b, x| {
        let mut options = LinearAttention::default();
        options.rate = x.get(2).copied();
        Ok(linear_attention(b, [x[0], x[0], x[1]], &options)?[0])
    });
    let tokens = |values: &[i32]| f32s(&[1, 2, 1, 1], values);
    let inputs = [tokens(&[1, 1]), tokens(&[3, 5]), f32s(&[], &[1])];
    check(&layer, &inputs[..2], &[tokens(&[3, 8])]);
    check(&layer, &inputs, &[tokens(&[3, 5])]);
}
