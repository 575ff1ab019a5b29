//! Weights that are quantised in blocks: their kernels, and what `--weights q8` and `q4` make.

use tensmith::{Compiler, DType, Model, Tensor};

use crate::programs::{compiled, compiled_by, program};

/// `m` rows against weights with two levels of scales, and offsets.
pub fn block_product(bits: usize, length: usize, columns: usize, is_rounded: bool) -> String {
    let (inputs, left) = match is_rounded {
        true => (format!("%x: i8[m, 4, {length}], %steps: f32[m, 4]"), "%x, %steps"),
        false => (format!("%x: f32[m, 4, {length}]"), "%x"),
    };
    let zero = (1 << (bits - 1)) - usize::from(bits == 5);
    format!(
        "func f({inputs}) {{
           %codes = weights u8[{columns}, 4, {length}]
           %coarse = weights f16[{columns}, 2]
           %fine = weights i8[{columns}, 4]
           %offsets = weights f32[{columns}, 4]
           %y = block_matmul({left}, %codes, %coarse, %fine, %offsets, bits={bits}, zero={zero}, scales=2, rounded={is_rounded})
           return y = %y
         }}"
    )
}

fn weight_bytes(model: &Model) -> usize {
    model.program().constants().iter().map(|constant| constant.bytes().len()).sum()
}

#[test]
fn products_of_codes_agree_for_every_width() {
    for (bits, length) in [(2, 16), (3, 32), (4, 32), (5, 16), (6, 16), (7, 32), (8, 32)] {
        let product = compiled(&block_product(bits, length, 37, true));
        assert_eq!(product.kernels.last().unwrap(), "contraction");
        [0, 1, 2, 7].into_iter().for_each(|m| product.assert_agrees(&[("m", m)]));
    }
}

#[test]
fn products_with_floats_agree() {
    for (bits, columns) in [(4, 37), (5, 1)] {
        let product = compiled(&block_product(bits, 16, columns, false));
        [1, 9].into_iter().for_each(|m| product.assert_agrees(&[("m", m)]));
    }
}

#[test]
fn sums_of_the_largest_codes_do_not_saturate() {
    for bits in [4, 5, 6, 8] {
        let text = format!(
            "func f(%x: i8[1, 1, 32], %steps: f32[1, 1]) {{
               %codes = compute u8[2, 1, 32] {{ u8(255) }}
               %scales = constant f32[2, 1] {{1.0, 1.0}}
               %y = block_matmul(%x, %steps, %codes, %scales, bits={bits}, zero=0, scales=1, rounded=true)
               return y = %y
             }}"
        );
        let target = if cfg!(target_arch = "x86_64") { "x86-64-v2" } else { "aarch64" };
        let model = Compiler::new().target(target).compile_function(program(&text)).unwrap();
        let x = Tensor::from_slice(&[1, 1, 32], &[i8::MIN; 32]).unwrap();
        let outputs =
            model.run([("x", x), ("steps", Tensor::from_slice(&[1, 1], &[1.0f32]).unwrap())]);
        let expected = f64::from(-128 * 32 * ((1 << bits) - 1));
        assert_eq!(outputs.unwrap().tensor("y").unwrap().to_f64s(), [expected; 2]);
    }
}

/// An embedding, two layers side by side whose depth is no whole number of blocks, and a tied output.
const TIED: &str = "func f(%tokens: u8[n]) {
      %table = weights f32[256, 80]
      %gate = weights f32[80, 80]
      %up = weights f32[80, 80]
      %x = gather(%table, %tokens, axis=0, batch_dims=0)
      %gates = matmul(%x, %gate)
      %ups = matmul(%x, %up)
      %hidden = add(%gates, %ups)
      %output = transpose(%table, perm=[1, 0])
      %y = matmul(%hidden, %output)
      return y = %y
    }";

#[test]
fn quantised_weights_cost_what_their_bits_allow_and_a_tied_table_is_stored_once() {
    // The table is also the last layer, which keeps 6 bits under `q4`. Each block has a `bf16`.
    for (dtype, most, [table_bits, other_bits]) in
        [(DType::I8, 0.02, [8, 8]), (DType::I4, 0.2, [6, 4])]
    {
        let tied = compiled_by(Compiler::new().weights(dtype), TIED);
        let error = tied.error(&[("n", 9)]);
        assert!(most / 10.0 < error && error < most, "{dtype}: {error}");
        let block_bytes = |bits: usize| 4 * bits + 2;
        let of_columns = 2 * 80 * 4;
        let expected =
            3 * (256 * block_bytes(table_bits) + 160 * block_bytes(other_bits)) + of_columns;
        assert_eq!(weight_bytes(&tied.model), expected, "{dtype}");
    }
}

#[test]
fn a_float_table_is_stored_once_even_if_the_file_has_a_transposed_copy() {
    let table: Vec<f32> = (0..192 * 24).map(|n| (n % 97) as f32 / 7.0).collect();
    let copy: Vec<f32> = (0..table.len()).map(|n| table[n % 192 * 24 + n / 192]).collect();
    let listed = |all: &[f32]| all.iter().map(|x| format!("{x:?}")).collect::<Vec<_>>().join(", ");
    let tied = compiled(&format!(
        "func f(%tokens: u8[n]) {{
           %table = constant f32[192, 24] {{{}}}
           %copy = constant f32[24, 192] {{{}}}
           %rows = compute u8[n] {{ %tokens[i0] >> 1 }}
           %x = gather(%table, %rows, axis=0, batch_dims=0)
           %y = matmul(%x, %copy)
           return y = %y
         }}",
        listed(&table),
        listed(&copy),
    ));
    tied.assert_agrees(&[("n", 5)]);
    assert_eq!(weight_bytes(&tied.model), 4 * table.len());
}

#[test]
fn weights_that_are_not_finite_stay_floats_and_a_nan_in_a_row_stays_in_it() {
    let text = |first: &str| {
        let rest = vec!["0.5"; 64 * 64 - 1].join(", ");
        format!(
            "func f(%x: f32[n, 64]) {{
               %w = constant f32[64, 64] {{{first}, {rest}}}
               %y = matmul(%x, %w)
               return y = %y
             }}"
        )
    };
    let compile = |first| compiled_by(Compiler::new().weights(DType::I8), &text(first)).model;
    assert!(weight_bytes(&compile("inf")) >= 4 * 64 * 64);

    let mut x = vec![1.0f32; 3 * 64];
    (x[5], x[64 + 40]) = (f32::NAN, f32::INFINITY);
    let outputs = compile("0.5").run([("x", Tensor::from_vec(&[3, 64], x).unwrap())]).unwrap();
    let y = outputs.tensor("y").unwrap().to_f64s();
    assert!(
        y[..128].iter().all(|y| !y.is_finite()) && y[128..].iter().all(|y| (y - 32.0).abs() < 0.05)
    );
}

#[test]
fn a_convolution_s_filters_take_a_byte_each() {
    let conv = compiled_by(
        Compiler::new().weights(DType::I4),
        "func f(%x: f32[1, 32, n, n]) {
           %w = weights f32[96, 32, 3, 3]
           %y = conv(%x, %w, strides=[1, 1], dilations=[1, 1], pads_before=[1, 1], pads_after=[1, 1], groups=1)
           return y = %y
         }",
    );
    assert!((1e-4..1e-2).contains(&conv.error(&[("n", 3)])));
    assert!(weight_bytes(&conv.model) < 2 * 96 * 32 * 9);
}

#[test]
fn a_table_of_rotations_is_no_embedding() {
    let text = "func f(%x: f32[n, 32], %positions: u8[n]) {
          %table = weights f32[256, 32]
          %cosines = gather(%table, %positions, axis=0, batch_dims=0)
          %queries = mul(%x, %cosines)
          %keys = transpose(%x, perm=[1, 0])
          %y = matmul(%queries, %keys)
          return y = %y
        }";
    compiled_by(Compiler::new().weights(DType::I4), text).assert_agrees(&[("n", 5)]);
}

#[test]
fn tiny_rows_beside_large_ones_keep_their_precision() {
    let table =
        (0..128 * 32).map(|n| format!("{:?}", if n < 32 { 1.0 } else { f64::from(n % 7) * 1e-9 }));
    let text = format!(
        "func f(%at: i64[]) {{
           %table = constant f32[128, 32] {{{}}}
           %y = gather(%table, %at, axis=0, batch_dims=0)
           return y = %y
         }}",
        table.collect::<Vec<_>>().join(", ")
    );
    let model = compiled_by(Compiler::new().weights(DType::I8), &text).model;
    assert!(weight_bytes(&model) < 2 * 128 * 32);
    let outputs = model.run([("at", Tensor::from_slice(&[], &[7_i64]).unwrap())]).unwrap();
    let row = outputs.tensor("y").unwrap().to_f64s();
    assert!(row.iter().zip(0..).all(|(y, n)| (y * 1e9 - f64::from(n % 7)).abs() < 0.05), "{row:?}");
}

#[test]
fn a_huge_input_to_a_flat_column_of_the_last_layer_does_not_drown_the_others() {
    let model = compiled_by(
        Compiler::new().weights(DType::I8),
        "func f(%x: f32[n, 64]) {
           %large = compute f32[n, 64] { select(holds(i1 == 5), 1000.0, %x[i0, i1]) }
           %w = constant f32[64, 64] {WEIGHTS}
           %logits = matmul(%large, %w)
           %y = compute f32[n, 63] { %logits[i0, i1 + 1] - %logits[i0, 0] }
           return y = %y
         }"
        .replace("WEIGHTS", &{
            let weight =
                |n: i32| f64::from(n * n % 101 - 50) / if n / 64 == 5 { 5e4 } else { 50.0 };
            let weights = (0..64 * 64).map(|n| format!("{:?}", weight(n) + f64::from(n / 64 == 5)));
            weights.collect::<Vec<_>>().join(", ")
        })
        .as_str(),
    );
    assert!(model.error(&[("n", 3)]) < 0.02);
}
