//! Which computations become one kernel, and what is left of their index arithmetic.

use tensmith::Compiler;

use crate::programs::{compiled, program};

#[test]
fn layer_norm_is_one_kernel_as_an_operator_and_spelled_out() {
    let whole = compiled(
        "func f(%x: f32[b, s, 48], %scale: f32[48], %bias: f32[48]) {
           %y = layer_norm(%x, %scale, %bias, axis=2, epsilon=1e-5)
           return y = %y
         }",
    );
    let spelled = compiled(
        "func f(%x: f32[b, s, 48], %scale: f32[48], %bias: f32[48]) {
           %mean = reduce(%x, kind=mean, reduced=[0, 0, 1], keep_dims=true)
           %centred = sub(%x, %mean)
           %two = constant f32[] {2.0}
           %square = pow(%centred, %two)
           %variance = reduce(%square, kind=mean, reduced=[0, 0, 1], keep_dims=true)
           %epsilon = constant f32[] {1e-5}
           %padded = add(%variance, %epsilon)
           %deviation = sqrt(%padded)
           %normal = div(%centred, %deviation)
           %scaled = mul(%normal, %scale)
           %y = add(%scaled, %bias)
           return y = %y
         }",
    );
    for norm in [whole, spelled] {
        assert_eq!(norm.kernels, ["reduce+reduce+map"]);
        norm.assert_agrees(&[("b", 2), ("s", 7)]);
    }
}

#[test]
fn a_convolution_with_bias_residual_and_relu_is_one_kernel() {
    // Channels are last in the inputs and the output, so there is nothing to rearrange either.
    for (kernel, stride, pad, out) in [(1, 1, 0, 6), (3, 2, 1, 3)] {
        let block = compiled(&format!(
            "func f(%image: f32[n, 6, 6, 16], %skip: f32[n, {out}, {out}, 24]) {{
               %w = weights f32[24, 16, {kernel}, {kernel}]
               %bias = weights f32[24, 1, 1]
               %x = transpose(%image, perm=[0, 3, 1, 2])
               %residual = transpose(%skip, perm=[0, 3, 1, 2])
               %conv = conv(%x, %w, strides=[{stride}, {stride}], dilations=[1, 1], pads_before=[{pad}, {pad}], pads_after=[{pad}, {pad}], groups=1)
               %biased = add(%conv, %bias)
               %sum = add(%biased, %residual)
               %active = relu(%sum)
               %y = transpose(%active, perm=[0, 2, 3, 1])
               return y = %y
             }}"
        ));
        assert_eq!(block.kernels, ["contraction"]);
        block.assert_agrees(&[("n", 2)]);
    }
}

#[test]
fn attention_stores_neither_its_scores_nor_its_causal_mask() {
    let attention = compiled(
        "func f(%q: f32[b, 2, s, 16], %k: f32[b, 2, s, 16], %v: f32[b, 2, s, 16]) {
           %keys = transpose(%k, perm=[0, 1, 3, 2])
           %scores = matmul(%q, %keys)
           %never = compute f32[s, s] { f32(-inf) }
           %mask = trilu(%never, upper=true, diagonal=1)
           %masked = add(%scores, %mask)
           %weights = softmax(%masked, axis=3)
           %lost = is_nan(%weights)
           %zero = constant f32[] {0.0}
           %guarded = select(%lost, %zero, %weights)
           %y = matmul(%guarded, %v)
           return y = %y
         }",
    );
    // The maps find the two ends of each row's keys, and put the keys in tiles.
    assert_eq!(attention.kernels, ["map", "map", "map", "attention"]);
    for length in [0, 1, 5, 17, 41] {
        attention.assert_agrees(&[("b", 1), ("s", length)]);
    }
}

#[test]
fn producers_write_a_concatenation_in_place() {
    let joined = compiled(
        "func f(%x: f32[1, n, 8], %z: f32[1, n, 5]) {
           %a = weights f32[8, 16]
           %b = weights f32[5, 19]
           %left = matmul(%x, %a)
           %product = matmul(%z, %b)
           %right = relu(%product)
           %y = concat(%left, %z, %right, axis=2)
           return y = %y
         }",
    );
    assert_eq!(joined.kernels, ["contraction|map|contraction"]);
    [0, 1, 23].into_iter().for_each(|n| joined.assert_agrees(&[("n", n)]));
}

#[test]
fn small_sibling_products_are_one_contraction() {
    let gated = compiled(
        "func f(%x: f32[n, 12]) {
           %a = weights f32[12, 20]
           %b = weights f32[12, 20]
           %gate = matmul(%x, %a)
           %up = matmul(%x, %b)
           %open = sigmoid(%gate)
           %y = mul(%open, %up)
           return y = %y
         }",
    );
    assert_eq!(gated.kernels.join("+").matches("contraction").count(), 1);
    gated.assert_agrees(&[("n", 9)]);
}

fn scheduled(text: &str) -> String {
    let passes = ["lower-ops", "inline-producers", "fuse-and-schedule"];
    Compiler::new().target("x86-64-v3").run_passes(program(text), &passes).unwrap().to_string()
}

#[test]
fn splitting_heads_and_joining_them_leaves_no_division_in_an_address() {
    let kernel = scheduled(
        "func f(%x: f32[b, s, 384]) {
           %heads = reshape %x to [b, s, 12, 32]
           %active = relu(%heads)
           %y = reshape %active to [b, s, 384]
           return y = %y
         }",
    );
    insta::assert_snapshot!(kernel);
}

#[test]
fn saturation_moves_a_division_through_a_minimum() {
    // The index is `min(384*i0 + i1, 384*n - 1) / 384`, which the normal form leaves as it is.
    let kernel = scheduled(
        "func f(%scale: f32[n]) {
           check n > 0 else \"no rows\" ()
           %rows = compute f32[n, 384] { %scale[i0] }
           %flat = reshape %rows to [384*n]
           %y = compute f32[n + 2, 384] { %flat[min(384*i0 + i1, 384*n - 1)] }
           return y = %y
         }",
    );
    insta::assert_snapshot!(kernel);
}

#[test]
fn a_product_gets_the_fast_kernel_however_it_is_spelled() {
    let (x, w) = ("%x[i0, r0]", "%w[r0, i1]");
    let spellings = [
        format!("{x} * ({w} * 0.125)"),
        format!("{x} * {w} * 0.125"),
        format!("0.125 * ({w} * {x})"),
        format!("{w} * {x}"),
        format!("{x} * {w} / 3.0"),
        format!("-({x} * {w})"),
        format!("{x} * {w} * %by_column[i1]"),
        format!("{w} * %by_term[r0] * {x} / %by_column[i1]"),
        format!("{x} * {w} * %by_row[i0]"),
    ];
    for term in spellings {
        let product = compiled(&format!(
            "func f(%x: f32[n, 12], %by_row: f32[n]) {{
               %w = weights f32[12, 20]
               %by_column = weights f32[20]
               %by_term = weights f32[12]
               %y = compute f32[n, 20] sum [12] {{ {term} }}
               return y = %y
             }}"
        ));
        assert_eq!(product.kernels, ["contraction"], "{term}");
        [1, 7].into_iter().for_each(|n| product.assert_agrees(&[("n", n)]));
    }
}

#[test]
fn a_scaled_product_of_two_inputs_is_a_contraction_as_operators_too() {
    let scores = compiled(
        "func f(%q: f32[n, 1, 12], %k: f32[1, m, 12], %scale: f32[]) {
           %products = mul(%q, %k)
           %scaled = mul(%products, %scale)
           %y = reduce(%scaled, kind=sum, reduced=[0, 0, 1], keep_dims=false)
           return y = %y
         }",
    );
    // The map packs the keys.
    assert_eq!(scores.kernels, ["map", "contraction"]);
    scores.assert_agrees(&[("n", 7), ("m", 19)]);
}

#[test]
fn a_dim_may_be_called_as_the_compiler_calls_its_own_symbols() {
    for name in ["n1", "d0", "j0", "k0", "l8", "p0", "t0", "v1"] {
        let layer = compiled(&format!(
            "func f(%x: f32[{name}, 12]) {{
               %w = weights f32[12, 20]
               %scores = matmul(%x, %w)
               %y = softmax(%scores, axis=1)
               return y = %y
             }}"
        ));
        assert_eq!(layer.model.signature().outputs()[0].to_string(), format!("y: f32[{name}, 20]"));
        layer.assert_agrees(&[(name, 9)]);
    }
}
