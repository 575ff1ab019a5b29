//! Each family of kernels against the interpreter, by its default plan and by a random one.

use tensmith::{DType, Tensor};

use super::{checked, compiler, planned};
use crate::attention::{assert_hidden_keys_are_not_read, grouped};
use crate::block_weights::block_product;
use crate::programs::compiled_by;

/// Each of `sizes` lists the dims that `names` names.
#[track_caller]
fn assert_plans_agree<const N: usize>(
    family: &str,
    text: &str,
    names: [&str; N],
    sizes: &[[i64; N]],
) {
    let default = checked(text);
    assert!(default.kernels.iter().any(|name| name.contains(family)), "{:?}", default.kernels);
    for compiled in [default, planned(text, Some(text.len() as u64))] {
        for &sizes in sizes {
            compiled.assert_agrees(&Vec::from_iter(names.into_iter().zip(sizes)));
        }
    }
}

/// `y` of a program with one input `x`, on the device and in the interpreter.
fn both(text: &str, x: Tensor) -> [Tensor; 2] {
    let compiled = planned(text, None);
    let expected = tensmith::interpret(&compiled.function, [("x", x.clone())]).unwrap();
    let found = compiled.model.run([("x", x)]).unwrap().into_values();
    [found, expected].map(|mut values| values.remove(0).into_tensor().unwrap())
}

#[test]
fn maps_and_reductions_along_either_axis() {
    let text = "func f(%x: f32[m, n], %z: f32[n, m]) {
        %turned = transpose(%z, perm=[1, 0])
        %sum = add(%x, %turned)
        %shares = softmax(%sum, axis=1)
        %down = compute f32[n] sum [m] { %x[r0, i0] * %x[r0, i0] }
        return shares = %shares, down = %down
    }";
    assert_plans_agree("reduce", text, ["m", "n"], &[[0, 3], [1, 1], [7, 33], [130, 5], [3, 1031]]);
}

#[test]
fn products_with_many_rows_and_with_few() {
    let text = "func f(%x: f32[n, 300]) {
        %w = weights f32[300, 70]
        %product = matmul(%x, %w)
        %y = relu(%product)
        return y = %y
    }";
    assert_plans_agree("contraction", text, ["n"], &[[0], [1], [3], [67]]);
}

#[test]
fn products_in_which_every_size_is_dynamic() {
    let text = "func f(%a: f32[b, m, k], %c: f32[b, k, n]) { %y = matmul(%a, %c)  return y = %y }";
    let sizes = [[2, 1, 9, 5], [2, 33, 0, 7], [3, 17, 25, 65], [1, 2, 2100, 3]];
    assert_plans_agree("contraction", text, ["b", "m", "k", "n"], &sizes);
}

#[test]
fn convolutions() {
    for (channels, filter, groups) in [(6, "20, 6, 3, 3", 1), (9, "9, 1, 3, 3", 9)] {
        let text = format!(
            "func f(%x: f32[n, {channels}, h, w]) {{
               %w = weights f32[{filter}]
               %y = conv(%x, %w, strides=[2, 1], dilations=[1, 2], pads_before=[1, 2], pads_after=[1, 2], groups={groups})
               return y = %y
             }}"
        );
        assert_plans_agree("contraction", &text, ["n", "h", "w"], &[[2, 1, 1], [1, 9, 23]]);
    }
}

#[test]
fn attention_for_a_prompt_and_for_one_token() {
    let text = grouped(6, "i3 <= i2 + n - m && i3 > i2 + n - m - 70", "-inf");
    assert_plans_agree("attention", &text, ["m", "n"], &[[0, 4], [1, 1], [1, 321], [25, 90]]);
}

#[test]
fn attention_reads_no_key_outside_those_that_its_rows_see() {
    assert_hidden_keys_are_not_read(checked);
}

#[test]
fn weights_are_decoded_in_the_kernel() {
    for (bits, length, is_rounded) in [(4, 32, true), (6, 16, false)] {
        let text = block_product(bits, length, 37, is_rounded);
        assert_plans_agree("contraction", &text, ["m"], &[[1], [19]]);
    }
    let text =
        "func f(%x: f32[n, 40]) {\n%w = weights f32[40, 64]\n%y = matmul(%x, %w) return y = %y }";
    let narrow = compiled_by(compiler().weights(DType::F16), text);
    assert!((1e-5..1e-3).contains(&narrow.error(&[("n", 7)])));
    assert!(narrow.model.program().constants().iter().any(|weight| weight.dtype() == DType::F16));
}

#[test]
fn a_sum_of_millions_is_neither_cut_short_nor_rounded_away() {
    let text = "func f(%x: f32[n]) { %y = compute f32[] sum [n] { %x[r0] }  return y = %y }";
    let tenths = Tensor::from_vec(&[8 << 20], vec![0.1_f32; 8 << 20]).unwrap();
    let outputs = planned(text, None).model.run([("x", tenths)]).unwrap();
    let ratio = outputs.tensor("y").unwrap().to_f64s()[0] / (0.1 * f64::from(8 << 20));
    assert!((ratio - 1.0).abs() < 1e-5, "{ratio}");
}

#[test]
fn indices_past_32_bits_take_the_wide_shader() {
    let text = "func f(%x: f32[n]) {
        %y = compute f32[n] { %x[(i0 * i0 * n * 1000 + 7) / 1001 % n] }
        return y = %y
    }";
    let compiled = planned(text, None);
    [5, 30011].into_iter().for_each(|n| assert_eq!(compiled.error(&[("n", n)]), 0.0));
}

#[test]
fn nan_and_infinities_are_as_on_a_cpu() {
    let special = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -0.0, 0.0, 2.5, -7.5, 1e30];
    let x = Tensor::from_vec(&[40], special.repeat(5)).unwrap();
    for result in [
        "f32[n] { max(%x[i0], 1.0) + min(%x[i0], 0.0) }",
        "f32[n] { select(%x[i0] != %x[i0], 1.0, %x[i0] * 0.0) }",
        "f32[n] { 0.0 / %x[i0] }",
        "f32[n] { %x[i0] / 0.0 }",
        "f32[n] { %x[i0] + 0.0 }",
        "f32[n] { %x[i0] - %x[i0] }",
        "f32[n] { rem(%x[i0], 2.0) }",
        "i32[n] { i32(%x[i0]) }",
        "f32[2] max [n] { select(holds(i0 == 0 || r0 % 8 > 1), %x[r0], 0.0) }",
    ] {
        let text = format!("func f(%x: f32[n]) {{ %y = compute {result}  return y = %y }}");
        let [found, expected] = both(&text, x.clone()).map(|y| format!("{:?}", y.to_f64s()));
        assert_eq!(found, expected, "{result}");
    }
}

#[test]
fn a_widened_integer_keeps_its_sign_in_a_comparison() {
    let text = "func f(%x: i32[n]) {
        %y = compute bool[n] { (i64(%x[i0]) < i64(3)) & (i64(%x[i0]) >= i64(-7)) }
        return y = %y
    }";
    let [found, expected] =
        both(text, Tensor::from_vec(&[40], (-20..20).collect::<Vec<i32>>()).unwrap());
    assert_eq!(found, expected);
}
