//! Each schedule against the interpreter, on sizes that miss its tiles.

use tensmith::{Compiler, DType, Tensor};

use crate::programs::{Compiled, compiled, compiled_by};

const AWKWARD: [i64; 9] = [0, 1, 2, 5, 7, 8, 9, 25, 33];

fn product(depth: usize, columns: usize) -> String {
    format!(
        "func f(%x: f32[n, {depth}]) {{
           %w = weights f32[{depth}, {columns}]
           %y = matmul(%x, %w)
           return y = %y
         }}"
    )
}

#[test]
fn products_with_weights() {
    for (depth, columns) in [(1, 4), (13, 17), (9, 48), (300, 125)] {
        let product = compiled(&product(depth, columns));
        assert_eq!(product.kernels, ["contraction"]);
        AWKWARD
            .into_iter()
            .take(if depth > 100 { 4 } else { 9 })
            .for_each(|n| product.assert_agrees(&[("n", n)]));
    }
}

#[test]
fn products_in_which_every_size_is_dynamic() {
    let product = compiled(
        "func f(%a: f32[b, m, k], %c: f32[b, k, n]) {
           %product = matmul(%a, %c)
           %y = tanh(%product)
           return y = %y
         }",
    );
    for (at, m) in AWKWARD.into_iter().enumerate() {
        product.assert_agrees(&[
            ("b", 2),
            ("m", m),
            ("k", AWKWARD[(at + 4) % 9]),
            ("n", AWKWARD[(at + 2) % 9]),
        ]);
    }
}

#[test]
fn integer_products_are_exact_at_the_ends_of_their_ranges() {
    for (input, weights, depth) in [
        ("u8", "small i8", 24),
        ("u8", "weights i8", 24),
        ("i8", "weights u8", 22),
        ("u8", "weights i8", 7),
    ] {
        let product = compiled(&format!(
            "func f(%x: {input}[n, {depth}]) {{
               %w = {weights}[{depth}, 21]
               %y = compute i32[n, 21] sum [{depth}] {{ i32(%x[i0, r0]) * i32(%w[r0, i1]) }}
               return y = %y
             }}"
        ));
        assert_eq!(product.kernels.last().unwrap(), "contraction");
        [1, 6, 33].into_iter().for_each(|n| assert_eq!(product.error(&[("n", n)]), 0.0));
    }
}

#[test]
fn narrow_weights_cost_one_rounding_each() {
    for (dtype, most) in [(DType::F16, 1e-3), (DType::BF16, 8e-3)] {
        let error =
            compiled_by(Compiler::new().weights(dtype), &product(40, 29)).error(&[("n", 7)]);
        assert!(most / 100.0 < error && error < most, "{dtype}: {error}");
    }
}

#[test]
fn weights_that_would_overflow_stay_wide() {
    let text = "func f(%x: f32[n, 1]) {
                  %w = constant f32[1, 4] {1e6, 0.1, 0.2, 0.3}
                  %y = matmul(%x, %w)
                  return y = %y
                }";
    compiled_by(Compiler::new().weights(DType::F16), text).assert_agrees(&[("n", 3)]);
}

#[test]
fn convolutions_of_every_kind() {
    let kinds = [
        ("stem", 3, "8, 3, 3, 3", 2, 1, 1),
        ("dilated", 16, "5, 16, 2, 3", 1, 2, 1),
        ("depthwise", 11, "11, 1, 3, 3", 1, 1, 11),
        ("strided depthwise", 9, "9, 1, 3, 3", 2, 1, 9),
        ("grouped", 4, "10, 2, 1, 3", 1, 1, 2),
    ];
    for (kind, channels, filter, stride, dilation, groups) in kinds {
        let conv = compiled(&format!(
            "func f(%image: f32[n, h, w, {channels}]) {{
               %w = weights f32[{filter}]
               %x = transpose(%image, perm=[0, 3, 1, 2])
               %y = conv(%x, %w, strides=[{stride}, {stride}], dilations=[{dilation}, {dilation}], pads_before=[1, 2], pads_after=[1, 2], groups={groups})
               return y = %y
             }}"
        ));
        for (n, h, w) in [(0, 3, 3), (2, 1, 1), (1, 3, 23)] {
            let error = conv.error(&[("n", n), ("h", h), ("w", w)]);
            assert!(error < 1e-5, "{kind} on {n}x{h}x{w}: {error}");
        }
    }
}

#[test]
fn winograd_convolutions_with_partial_tiles() {
    for (dims, filter, ones, sizes) in
        [("h, w", "3, 3", "1, 1", [(1, 1), (5, 7)]), ("w", "5", "1", [(0, 3), (0, 18)])]
    {
        let conv = compiled(&format!(
            "func f(%x: f32[n, 32, {dims}]) {{
               %w = weights f32[32, 32, {filter}]
               %y = conv(%x, %w, strides=[{ones}], dilations=[{ones}], pads_before=[{ones}], pads_after=[{ones}], groups=1)
               return y = %y
             }}"
        ));
        let passes = Compiler::new().run_passes(conv.function.clone(), &["winograd"]).unwrap();
        assert!(passes.body().nodes().len() > conv.function.body().nodes().len());
        sizes.into_iter().for_each(|(h, w)| conv.assert_agrees(&[("n", 1), ("h", h), ("w", w)]));
    }
}

/// Sets one element of the first input to each of some values that would spoil its neighbours,
/// among ordinary ones and among zeros. Each output must be right by its own size.
fn assert_contains_outliers(conv: &Compiled, sizes: &[(&str, i64)]) {
    for (outlier, scale) in
        [(f64::NAN, 1.0), (f64::INFINITY, 1.0), (-1e9, 1.0), (3e4, 0.0), (1.0, 1e-9)]
    {
        let mut inputs = conv.inputs(sizes);
        let mut elements: Vec<f32> =
            inputs[0].1.to_f64s().iter().map(|x| (x * scale) as f32).collect();
        let middle = elements.len() / 2 + 5;
        elements[middle] = outlier as f32;
        inputs[0].1 = Tensor::from_vec(inputs[0].1.shape(), elements).unwrap();
        let expected = tensmith::interpret(&conv.function, inputs.clone()).unwrap().remove(0);
        let found = conv.model.run(inputs).unwrap().into_values().remove(0);
        let [found, expected] = [found, expected].map(|y| y.into_tensor().unwrap().to_f64s());
        for (found, expected) in found.into_iter().zip(expected) {
            let is_close = (found - expected).abs() <= 1e-4 * (expected.abs() + scale);
            let is_same = found == expected || (found.is_nan() && expected.is_nan());
            assert!(is_close || is_same, "beside {outlier}: {found}, not {expected}");
        }
    }
}

#[test]
fn winograd_keeps_an_outlier_from_the_outputs_that_do_not_depend_on_it() {
    for (dims, filter, ones, before, after) in
        [("h, w", "3, 3", "1, 1", "1, 1", "1, 1"), ("w", "5", "1", "4", "0")]
    {
        let conv = compiled(&format!(
            "func f(%x: f32[n, 32, {dims}]) {{
               %w = weights f32[32, 32, {filter}]
               %c = conv(%x, %w, strides=[{ones}], dilations=[{ones}], pads_before=[{before}], pads_after=[{after}], groups=1)
               %y = neg(%c)
               return y = %y
             }}"
        ));
        assert_contains_outliers(&conv, &[("n", 2), ("h", 5), ("w", 11)]);
    }
}

#[test]
fn maps_and_reductions_along_either_axis() {
    let mixed = compiled(
        "func f(%x: f32[m, n], %z: f32[n, m], %row: f32[k]) {
           %turned = transpose(%z, perm=[1, 0])
           %sum = add(%x, %turned)
           %stretched = mul(%sum, %row)
           %across = compute f32[m] sum [n] { %sum[i0, r0] }
           %down = compute f32[n] sum [m] { %x[r0, i0] * %x[r0, i0] }
           return stretched = %stretched, across = %across, down = %down
         }",
    );
    for (at, m) in AWKWARD.into_iter().enumerate() {
        let n = AWKWARD[(at + 3) % 9];
        [1, n].into_iter().for_each(|k| mixed.assert_agrees(&[("m", m), ("n", n), ("k", k)]));
    }
}

#[test]
fn long_sums_do_not_lose_their_small_terms() {
    let sums = compiled(
        "func f(%x: f32[n, 8]) {
           %down = compute f32[8] sum [n] { %x[r0, i0] }
           %all = compute f32[] sum [n, 8] { %x[r0, r1] }
           return down = %down, all = %all
         }",
    );
    let tenths = tensmith::Tensor::from_vec(&[1 << 20, 8], vec![0.1_f32; 8 << 20]).unwrap();
    let outputs = sums.model.run([("x", tenths)]).unwrap();
    for (name, terms) in [("down", 1 << 20), ("all", 8 << 20)] {
        let ratio = outputs.tensor(name).unwrap().to_f64s()[0] / (0.1 * f64::from(terms));
        assert!((ratio - 1.0).abs() < 1e-4, "{name}: {ratio}");
    }
}

#[test]
fn results_do_not_depend_on_the_number_of_threads() {
    let product = compiled(&product(300, 125));
    let inputs = product.inputs(&[("n", 211)]);
    let results = [1, 2, 5].map(|threads| {
        product.model.set_threads(threads);
        product.model.run(inputs.clone()).unwrap().tensor("y").unwrap().clone()
    });
    assert!(results.iter().all(|result| *result == results[0]));
}

#[test]
fn indices_may_divide_products_of_numbers_from_data() {
    let bits = compiled(
        "func f(%x: f32[64], %given: u8[2]) {
           %sizes = cast(%given, to=i64)
           %square = mul(%sizes, %sizes)
           %read = match_cast %square as shape[$a, $b]
           %y = compute f32[9] { %x[(i0*$a*$b / 7 + i0*$b / ($a*$a + 1)) % 64] }
           return y = %y
         }",
    );
    assert_eq!(bits.error(&[]), 0.0);
}

#[test]
fn a_product_is_rounded_before_the_sum_that_decides_an_integer() {
    // Fused, this is just under 1.
    let floor = compiled(
        "func f(%x: f32[n]) {
       %y = compute f32[n] { floor(%x[i0] * f32(0.7) + f32(-6.0)) }
       return y = %y
     }",
    );
    let y = floor.model.run([("x", Tensor::from_vec(&[9], vec![10_f32; 9]).unwrap())]).unwrap();
    assert_eq!(y.tensor("y").unwrap().to_f64s(), [1.0; 9]);
}
