//! The schedules that only large or unusual sizes reach, against the interpreter.

use tensmith::{Compiler, RunOptions, Tensor};

use crate::programs::{Compiled, compiled, compiled_by, program};

fn of_one_line(inputs: &str, line: &str) -> Compiled {
    compiled(&format!("func f({inputs}) {{\n{line}\nreturn y = %y\n}}"))
}

fn assert_any_threads_agree(compiled: &Compiled, sizes: &[(&str, i64)]) {
    let results = [1, 2, 7].map(|threads| -> Tensor {
        compiled.model.set_threads(threads);
        compiled.model.run(compiled.inputs(sizes)).unwrap().tensor("y").unwrap().clone()
    });
    assert!(results.iter().all(|result| *result == results[0]), "{sizes:?}");
}

#[test]
fn a_factor_that_arrives_at_run_time_is_read_in_place() {
    for (right, line) in [
        ("k, n", "%y = matmul(%a, %c)"),
        ("n, k", "%t = transpose(%c, perm=[1, 0])\n%y = matmul(%a, %t)"),
    ] {
        let product = of_one_line(&format!("%a: f32[m, k], %c: f32[{right}]"), line);
        for (m, k, n) in
            [(1, 70, 530), (2, 33, 97), (3, 1100, 70), (19, 2100, 5), (0, 9, 9), (2, 0, 70)]
        {
            product.assert_agrees(&[("m", m), ("k", k), ("n", n)]);
        }
        assert_any_threads_agree(&product, &[("m", 150), ("k", 1300), ("n", 210)]);
    }
}

#[test]
fn a_very_long_sum_is_shared_in_parts() {
    let gram = of_one_line("%x: f32[k, 4]", "%t = transpose(%x, perm=[1, 0])\n%y = matmul(%t, %x)");
    [5, 16_383, 16_384 + 77].into_iter().for_each(|k| gram.assert_agrees(&[("k", k)]));
    assert_any_threads_agree(&gram, &[("k", 300_000)]);
    let options = RunOptions::default().profile(true);
    let outputs = gram.model.run_with(gram.inputs(&[("k", 300_000)]), &options).unwrap();
    let contractions =
        outputs.profile().iter().filter(|launch| launch.name.contains("contraction"));
    assert!(contractions.map(|launch| launch.tasks).max() >= Some(32));
}

#[test]
fn a_reduction_to_one_number_is_shared_in_parts() {
    for (dtype, kind) in [("i32", "sum"), ("i64", "max"), ("u8", "min")] {
        let line = format!("%y = compute {dtype}[] {kind} [m, n] {{ %x[r0, r1] }}");
        let whole = of_one_line(&format!("%x: {dtype}[m, n]"), &line);
        for (m, n) in [(0, 5), (3, 7), (1, 70_000), (7, 9401), (65_537, 1)] {
            assert_eq!(whole.error(&[("m", m), ("n", n)]), 0.0, "{kind} {m}x{n}");
        }
        let (inputs, options) = (whole.inputs(&[("m", 1000), ("n", 1100)]), RunOptions::default());
        let outputs = whole.model.run_with(inputs, &options.profile(true)).unwrap();
        assert!(outputs.profile().iter().any(|launch| launch.tasks >= 32), "{kind}");
    }
    let sum = of_one_line("%x: f32[n]", "%y = compute f32[] sum [n] { %x[r0] }");
    assert_any_threads_agree(&sum, &[("n", 1_000_003)]);
}

#[test]
fn the_phases_of_a_transposed_convolution_to_few_channels_are_one_product() {
    let conv = of_one_line(
        "%x: f32[1, 16, h, w]",
        "%f = weights f32[16, 3, 4, 4]
         %y = conv_transpose(%x, %f, strides=[2, 2], dilations=[1, 1], pads_before=[1, 1], pads_after=[1, 1], groups=1)",
    );
    assert!(conv.kernels.iter().any(|name| name.contains("contraction")), "{:?}", conv.kernels);
    [(1, 1), (5, 19)].into_iter().for_each(|(h, w)| conv.assert_agrees(&[("h", h), ("w", w)]));
}

#[test]
fn rows_are_right_when_leading_axes_are_exchanged() {
    let heads = of_one_line("%x: f32[s, h, d]", "%y = transpose(%x, perm=[1, 0, 2])");
    for (s, h, d) in [(1, 1, 1), (9, 3, 64), (20, 5, 21)] {
        assert_eq!(heads.error(&[("s", s), ("h", h), ("d", d)]), 0.0);
    }
}

#[test]
fn transposes_of_every_width_of_element() {
    for dtype in ["u8", "f16", "f32", "i64"] {
        let turned =
            of_one_line(&format!("%x: {dtype}[b, m, n]"), "%y = transpose(%x, perm=[0, 2, 1])");
        for (m, n) in [(0, 5), (1, 40), (3, 70), (70, 3), (16, 16), (37, 131)] {
            assert_eq!(turned.error(&[("b", 2), ("m", m), ("n", n)]), 0.0, "{dtype} {m}x{n}");
        }
    }
}

#[test]
fn padding_of_every_mode_is_right_at_the_ends_and_in_the_middle() {
    for mode in ["constant", "reflect", "symmetric", "edge", "wrap"] {
        let line = format!("%y = pad(%x, mode={mode}, before=[1, 3], after=[2, 19])");
        let padded = of_one_line("%x: f32[m, n]", &line);
        for n in [2, 5, 20, 67, 150] {
            assert_eq!(padded.error(&[("m", 3), ("n", n)]), 0.0, "{mode} {n}");
        }
    }
}

#[test]
fn rows_of_any_length_are_reduced() {
    let sums = of_one_line("%x: f32[m, n]", "%y = compute f32[m] sum [n] { %x[i0, r0] }");
    for (m, n) in [(40, 0), (40, 1), (33, 3), (17, 16), (5, 17), (1, 700)] {
        sums.assert_agrees(&[("m", m), ("n", n)]);
    }
}

#[test]
fn a_dilated_window_that_is_mostly_padding() {
    let conv = of_one_line(
        "%x: f32[1, 16, h, w]",
        "%f = weights f32[20, 16, 3, 3]
         %y = conv(%x, %f, strides=[1, 1], dilations=[6, 6], pads_before=[6, 6], pads_after=[6, 6], groups=1)",
    );
    [(1, 1), (5, 9), (8, 14), (3, 0)]
        .into_iter()
        .for_each(|(h, w)| conv.assert_agrees(&[("h", h), ("w", w)]));
}

#[test]
fn quantised_convolutions_use_floats_only_where_those_are_faster() {
    let text = "func f(%x: u8[1, 64, 28, 28]) {
        %w = weights i8[64, 64, 3, 3]
        %s = constant f32[] {0.02}
        %a = dequantize(%x, %s, to=f32, axis=0)
        %f = dequantize(%w, %s, to=f32, axis=0)
        %y = conv(%a, %f, strides=[1, 1], dilations=[1, 1], pads_before=[1, 1], pads_after=[1, 1], groups=1)
        return y = %y
    }";
    let uses_codes = |target: &str, text: &str| {
        let after =
            Compiler::new().target(target).run_passes(program(text), &["recognize-quantized"]);
        after.unwrap().to_string().contains("integer_conv")
    };
    assert!(uses_codes("x86-64-v3+avxvnni", text) && !uses_codes("x86-64-v3", text));
    assert!(uses_codes("x86-64-v3", &text.replace("strides=[1, 1]", "strides=[2, 2]")));

    let small = text.replace("28, 28", "h, 8").replace("[64, 64,", "[16, 64,");
    compiled_by(Compiler::new().target("x86-64-v2"), &small).assert_agrees(&[("h", 3)]);
}
