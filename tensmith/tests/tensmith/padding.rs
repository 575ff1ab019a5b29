//! Rows of padding that cannot reach an output are not multiplied, and all others are.

use tensmith::{Compiler, Tensor};

use crate::programs::{Compiled, compiled, program};

const CLASSIFY: &str = "%y = compute f32[b, 16] { %h2[i0, 0, i1] }";
const POOL: &str = "%y = compute f32[b, 16] sum [s] { %h2[i0, r0, i1] * f32(%mask[i0, r0]) }";

/// Two layers of two heads, whose padding is hidden by `hidden`, and then `head`.
fn encoder(hidden: &str, head: &str) -> String {
    let layer = |n: usize| {
        format!(
            "%wq{n} = weights f32[16, 16]
             %wk{n} = weights f32[16, 16]
             %wv{n} = weights f32[16, 16]
             %wo{n} = weights f32[16, 16]
             %q{n} = matmul(%h{n}, %wq{n})
             %k{n} = matmul(%h{n}, %wk{n})
             %v{n} = matmul(%h{n}, %wv{n})
             %norms{n} = compute f32[b, s] sum [16] {{ abs(%k{n}[i0, i1, r0]) }}
             %qs{n} = compute f32[b, 2, s, 8] {{ %q{n}[i0, i2, 8*i1 + i3] }}
             %ks{n} = compute f32[b, 2, 8, s] {{ %k{n}[i0, i3, 8*i1 + i2] / %norms{n}[i0, i3] }}
             %vs{n} = compute f32[b, 2, s, 8] {{ %v{n}[i0, i2, 8*i1 + i3] }}
             %p{n} = matmul(%qs{n}, %ks{n})
             %scores{n} = add(%p{n}, %bias)
             %w{n} = softmax(%scores{n}, axis=3)
             %mixed{n} = matmul(%w{n}, %vs{n})
             %turned{n} = transpose(%mixed{n}, perm=[0, 2, 1, 3])
             %flat{n} = reshape %turned{n} to [b*s, 16]
             %o{n} = matmul(%flat{n}, %wo{n})
             %rows{n} = reshape %o{n} to [b, s, 16]
             %sum{n} = add(%rows{n}, %h{n})
             %h{} = tanh(%sum{n})\n",
            n + 1
        )
    };
    format!(
        "func f(%h0: f32[b, s, 16], %mask: bool[b, s]) {{
           %bias = compute f32[b, 1, 1, s] {{ select(%mask[i0, i3], f32(0.0), {hidden}) }}
           {}{}{head}
           return y = %y
         }}",
        layer(0),
        layer(1)
    )
}

/// How many values the pass sets to zero outside the needed rows.
fn zeroed(text: &str) -> usize {
    let selects = |passes: &[&str]| {
        let after = Compiler::new().run_passes(program(text), passes).unwrap().to_string();
        after.lines().filter(|line| line.contains("select(") && line.contains(", 0.0)")).count()
    };
    let before = ["lower-ops", "narrow-results"];
    selects(&[&before[..], &["skip-padding"]].concat()) - selects(&before)
}

/// Sentences that are padded at either end, in the middle, not at all, and all through.
fn assert_agrees_with_padding(model: &Compiled) {
    let mask = ["1".repeat(5) + &"0".repeat(35), "0".repeat(30) + &"1".repeat(10)];
    let holes = "1".repeat(3) + &"0".repeat(34) + "111";
    let mask = mask.concat() + &holes + &"1".repeat(40) + &"0".repeat(40);
    let mask: Vec<bool> = mask.chars().map(|flag| flag == '1').collect();
    let mut inputs = model.inputs(&[("b", 5), ("s", 40)]);
    inputs[1].1 = Tensor::from_vec(&[5, 40], mask).unwrap();
    let expected = tensmith::interpret(&model.function, inputs.clone()).unwrap();
    let expected = expected[0].clone().into_tensor().unwrap().to_f64s();
    let found = model.model.run(inputs).unwrap().tensor("y").unwrap().to_f64s();
    for (at, (found, expected)) in found.into_iter().zip(expected).enumerate() {
        assert!((found - expected).abs() < 1e-4, "{found} is not {expected} at {at}");
    }
    model.assert_agrees(&[("b", 0), ("s", 3)]);
    model.assert_agrees(&[("b", 1), ("s", 1)]);
}

#[test]
fn a_classifier_and_a_masked_mean_skip_their_padding() {
    // The keys are divided by their norms, so a skipped row would be NaN if it were left as it is.
    for head in [CLASSIFY, POOL] {
        let text = encoder("-3.4028235e38", head);
        let text = text.replace("%bias =", "check s > 0 else \"no token\"\n%bias =");
        assert!(zeroed(&text) >= 6, "{head}");
        assert_agrees_with_padding(&compiled(&text));
    }
}

#[test]
fn padding_that_can_reach_an_output_is_computed() {
    let unweighted = "%y = compute f32[b, 16] sum [s] { %h2[i0, r0, i1] }";
    let shifted =
        "%y = compute f32[b, 16] sum [s] { %h2[i0, s - 1 - r0, i1] * f32(%mask[i0, r0]) }";
    for head in ["%y = tanh(%h2)", unweighted, shifted] {
        assert_eq!(zeroed(&encoder("-3.4028235e38", head)), 0, "{head}");
    }
}

#[test]
fn tokens_that_a_mild_mask_leaves_or_only_the_mean_reads_are_computed() {
    assert_agrees_with_padding(&compiled(&encoder("-3.0", POOL)));
    let opposite = POOL.replace("f32(%mask[i0, r0])", "select(%mask[i0, r0], f32(0.0), 0.5)");
    let text = encoder("-3.4028235e38", &opposite);
    assert!(zeroed(&text) > 0);
    assert_agrees_with_padding(&compiled(&text));
}
