use insta::assert_snapshot;

use crate::after;

const PASSES: &str = "recognize-quantized,eliminate-dead-code";

#[test]
fn scales_move_past_a_product_through_reshapes_and_transposes() {
    assert_snapshot!(after(
        PASSES,
        "func f(%x: u8[n, 2, 4], %s: f32[], %z: u8[], %w: i8[3, 4, 2], %t: f32[3]) {
          %real = dequantize(%x, %s, %z, to=f32, axis=0)
          %rows = reshape %real to [n, 8]
          %weight = dequantize(%w, %t, to=f32, axis=0)
          %matrix = reshape %weight to [3, 8]
          %columns = transpose(%matrix, perm=[1, 0])
          %y = matmul(%rows, %columns)
          return %y
        }"
    ));
}

/// Whether the product of `x` and `w` is made on integers, if they have scales of `s` and `t`
/// along their last and `axis`.
fn is_recognized([x, s, w, t]: [&str; 4], axis: usize, to: &str) -> bool {
    let text = format!(
        "func f(%x: {x}, %s: f32[{s}], %w: {w}, %t: f32[{t}]) {{
          %left = dequantize(%x, %s, to={to}, axis=1)
          %right = dequantize(%w, %t, to={to}, axis={axis})
          %y = matmul(%left, %right)
          return %y
        }}"
    );
    after(PASSES, &text).to_string().contains("integer_matmul")
}

#[test]
fn only_exact_rewrites_are_made() {
    assert!(is_recognized(["u8[n, 4]", "", "i8[4, 4]", "4"], 1, "f32"));
    // The scale varies along the sum.
    assert!(!is_recognized(["u8[n, 4]", "", "i8[4, 4]", "4"], 0, "f32"));
    assert!(!is_recognized(["u8[n, 4]", "4", "i8[4, 4]", ""], 1, "f32"));
    // The operands are rounded, or are not bytes.
    assert!(!is_recognized(["u8[n, 4]", "", "i8[4, 4]", ""], 1, "f16"));
    assert!(!is_recognized(["i16[n, 4]", "", "i8[4, 4]", ""], 1, "f32"));
    // 65,793 terms of 255 * 128 are the most that fit.
    assert!(is_recognized(["u8[n, 65793]", "", "i8[65793, 4]", ""], 1, "f32"));
    assert!(!is_recognized(["u8[n, 65794]", "", "i8[65794, 4]", ""], 1, "f32"));
    assert!(!is_recognized(["u8[n, k]", "", "i8[k, 4]", ""], 1, "f32"));
}
