//! Attention's kernel against the interpreter: its masks, its parts, and where it reads its keys.

use tensmith::{Compiler, Model, RunOptions, Tensor};

use crate::programs::{Compiled, compiled, program, seeded_inputs};

/// Two heads of `m` queries that share `n` keys of this length, and see those where `condition` holds.
pub fn grouped(length: usize, condition: &str, hidden: &str) -> String {
    format!(
        "func f(%q: f32[1, 4, m, {length}], %k: f32[1, 2, n, {length}], %v: f32[1, 2, n, 5]) {{
           %keys = compute f32[1, 4, {length}, n] {{ %k[0, i1 / 2, i3, i2] * 0.75 }}
           %values = compute f32[1, 4, n, 5] {{ %v[0, i1 / 2, i2, i3] }}
           %products = matmul(%q, %keys)
           %scores = compute f32[1, 4, m, n] {{
             select(holds({condition}), %products[i0, i1, i2, i3] * 3.0, {hidden})
           }}
           %weights = softmax(%scores, axis=3)
           %y = matmul(%weights, %values)
           return y = %y
         }}"
    )
}

fn launches(model: &Model, inputs: Vec<(String, Tensor)>) -> Vec<String> {
    let outputs = model.run_with(inputs, &RunOptions::default().profile(true)).unwrap();
    outputs.profile().iter().map(|launch| launch.name.clone()).collect()
}

fn results(model: &Model, inputs: &[(String, Tensor)]) -> Vec<f64> {
    model.run(inputs.to_vec()).unwrap().tensor("y").unwrap().to_f64s()
}

#[track_caller]
fn assert_is_attention(attention: &Compiled, sizes: &[(&str, i64)]) {
    let names = launches(&attention.model, attention.inputs(sizes));
    assert!(names.contains(&"attention".to_owned()), "{names:?}");
}

#[test]
fn causal_and_sliding_masks_agree_on_lengths_that_miss_the_tiles() {
    for condition in ["i3 <= i2 + n - m", "i3 <= i2 + n - m && i3 > i2 + n - m - 70"] {
        let attention = compiled(&grouped(6, condition, "-inf"));
        assert_is_attention(&attention, &[("m", 3), ("n", 9)]);
        for (m, n) in [(0, 4), (1, 1), (1, 64), (1, 321), (2, 65), (5, 130), (25, 25), (7, 263)] {
            attention.assert_agrees(&[("m", m), ("n", n)]);
        }
    }
}

#[test]
fn a_row_that_sees_nothing_is_as_the_model_wrote_it() {
    // The least finite number leaves equal weights, and minus infinity leaves NaN.
    let even = compiled(&grouped(4, "i2 > 0 && i3 < 3", "-3.4028235e38"));
    [(1, 200), (6, 140), (2, 0)]
        .into_iter()
        .for_each(|(m, n)| even.assert_agrees(&[("m", m), ("n", n)]));

    let text = grouped(4, "i2 > 0 && i3 < 3", "-inf");
    let sizes = [("m", 2), ("n", 140)];
    let plain = compiled(&text);
    let found = results(&plain.model, &plain.inputs(&sizes));
    assert!(
        found.chunks(5).enumerate().all(|(row, y)| y.iter().all(|y| y.is_nan() == (row % 2 == 0)))
    );

    let zeroed = compiled(&text.replace(
        "%y = matmul(%weights, %values)",
        "%kept = compute f32[1, 4, m, n] {
           let weight = %weights[i0, i1, i2, i3]
           select(weight != weight, 0.0, weight)
         }
         %y = matmul(%kept, %values)",
    ));
    assert_is_attention(&zeroed, &sizes);
    zeroed.assert_agrees(&sizes);
}

#[test]
fn hidden_keys_are_not_read() {
    assert_hidden_keys_are_not_read(compiled);
}

pub fn assert_hidden_keys_are_not_read(compiled: fn(&str) -> Compiled) {
    let attention = compiled(&grouped(4, "i3 >= n - 100 && i3 < n - 90", "-inf"));
    let mut inputs = attention.inputs(&[("m", 1), ("n", 300)]);
    let expected = results(&attention.model, &inputs);
    for (_, tensor) in &mut inputs[1..] {
        let (mut elements, length) =
            (tensor.as_slice::<f32>().unwrap().to_vec(), tensor.shape()[3]);
        elements[..200 * length].fill(f32::NAN);
        elements[210 * length..300 * length].fill(f32::NAN);
        *tensor = Tensor::from_vec(tensor.shape(), elements).unwrap();
    }
    assert_eq!(results(&attention.model, &inputs), expected);
}

#[test]
fn a_mask_from_data_and_a_softmax_that_is_spelled_out_are_found() {
    let attention = compiled(
        "func f(%q: f32[b, m, 8], %k: f32[b, n, 8], %padding: f32[b, n], %bias: f32[m, n]) {
           %products = compute f32[b, m, n] sum [8] { %k[i0, i2, r0] * %q[i0, i1, r0] }
           %mask = compute f32[b, n] { select(%padding[i0, i1] < 0.3, f32(0.0), -1e35) }
           %scores = compute f32[b, m, n] { tanh(%products[i0, i1, i2]) * 5.0 + %bias[i1, i2] + %mask[i0, i2] }
           %largest = compute f32[b, m] max [n] { %scores[i0, i1, r0] }
           %powers = compute f32[b, m, n] { exp(%scores[i0, i1, i2] - %largest[i0, i1]) }
           %total = compute f32[b, m] sum [n] { %powers[i0, i1, r0] }
           %weights = compute f32[b, m, n] { %powers[i0, i1, i2] / %total[i0, i1] }
           %y = compute f32[b, 8, m] sum [n] { %k[i0, r0, i1] * %weights[i0, i2, r0] }
           return y = %y
         }",
    );
    assert_is_attention(&attention, &[("b", 1), ("m", 1), ("n", 1)]);
    for (b, m, n) in [(1, 1, 1), (2, 1, 200), (2, 8, 19), (1, 53, 17)] {
        attention.assert_agrees(&[("b", b), ("m", m), ("n", n)]);
    }
}

#[test]
fn what_is_nearly_attention_is_left_as_it_is() {
    let text = grouped(4, "i3 <= i2 + n - m", "-inf");
    let across_queries = text.replace("axis=3", "axis=2").replace("-inf", "0.0");
    let squared = text.replace(
        "%y = matmul(%weights,",
        "%squares = mul(%weights, %weights)\n%y = matmul(%squares,",
    );
    for text in [across_queries, squared, text.replace("y = %y", "y = %y, weights = %weights")] {
        let (other, sizes) = (compiled(&text), [("m", 9), ("n", 9)]);
        assert!(!launches(&other.model, other.inputs(&sizes)).contains(&"attention".to_owned()));
        other.assert_agrees(&sizes);
    }
}

#[test]
fn one_long_row_is_shared_by_threads_without_changing_its_result() {
    let function = program(&grouped(16, "i3 <= i2 + n - m", "-inf"));
    let inputs = seeded_inputs(&function, &[("m", 1), ("n", 32768)]);
    let model = Compiler::new().compile_function(function).unwrap();
    let with_threads = |threads| {
        model.set_threads(threads);
        results(&model, &inputs)
    };
    let alone = with_threads(1);
    assert!([2, 5].into_iter().all(|threads| with_threads(threads) == alone));

    let outputs = model.run_with(inputs, &RunOptions::default().profile(true)).unwrap();
    let keys_and_values = 2 * 32768 * (16 + 5) * 4;
    assert!(outputs.profile().iter().all(|launch| launch.bytes < keys_and_values + 20_000));
}

#[test]
fn a_mask_of_positions_is_never_stored() {
    let text = grouped(4, "i3 <= i2", "-inf")
        .replace(
            "%products =",
            "%mask = compute f32[m, n] { select(holds(i1 <= i0), f32(0.0), -inf) }\n%products =",
        )
        .replace("* 3.0,", "+ %mask[i2, i3],");
    let (function, sizes) = (program(&text), [("m", 2000), ("n", 2000)]);
    let inputs = seeded_inputs(&function, &sizes);
    let model = Compiler::new().compile_function(function).unwrap();
    let outputs = model.run_with(inputs, &RunOptions::default().profile(true)).unwrap();
    assert!(outputs.profile().iter().all(|launch| launch.bytes < 2000 * 2000 / 4));
}

#[test]
fn the_safe_softmax_of_a_decomposed_export_is_found() {
    let attention = compiled(&grouped(4, "i2 > 0 && i3 < 3", "-inf").replace(
        "%y = matmul(%weights, %values)",
        "%any = compute bool[1, 4, m] max [n] { !(%scores[i0, i1, i2, r0] == -inf) }
         %kept = compute f32[1, 4, m, n] { select(!%any[i0, i1, i2], 0.0, %weights[i0, i1, i2, i3]) }
         %y = matmul(%kept, %values)",
    ));
    assert_is_attention(&attention, &[("m", 2), ("n", 9)]);
    attention.assert_agrees(&[("m", 2), ("n", 9)]);
}

#[test]
fn sizes_that_can_have_only_one_other_value_may_be_zero() {
    let attention = compiled(
        "func f(%q: f32[4, m, 8], %k: f32[2, 4, 8], %v: f32[2, 4, 8], %count: f32[n]) {
           %last = compute f32[4, min(m, 1), 8] { %q[i0, m - 1, i2] }
           %scores = compute f32[4, min(m, 1), min(4 * n, 4)] sum [8] { %last[i0, i1, r0] * %k[i0 / 2, i2, r0] }
           %weights = softmax(%scores, axis=2)
           %y = compute f32[4, min(m, 1), 8] sum [min(4 * n, 4)] { %weights[i0, i1, r0] * %v[i0 / 2, r0, i2] }
           return y = %y
         }",
    );
    assert_is_attention(&attention, &[("m", 2), ("n", 3)]);
    for (m, n) in [(0, 3), (3, 0), (2, 3)] {
        attention.assert_agrees(&[("m", m), ("n", n)]);
    }
}

#[test]
fn the_diagonal_of_many_softmaxes_is_no_softmax() {
    compiled(
        "func f(%q: f32[m, 4], %k: f32[n, 4], %bias: f32[n, n]) {
           %products = compute f32[m, n] sum [4] { %q[i0, r0] * %k[i1, r0] }
           %scores = compute f32[m, n, n] { %products[i0, i2] + %bias[i1, i2] }
           %weights = softmax(%scores, axis=2)
           %y = compute f32[m, 4] sum [n] { %weights[i0, r0, r0] * %k[r0, i1] }
           return y = %y
         }",
    )
    .assert_agrees(&[("m", 3), ("n", 5)]);
}
