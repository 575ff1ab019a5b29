//! Only what is asked for is computed, and weights are no wider than they need be.

use tensmith::{Compiler, DType, RunOptions, Tensor};

use crate::programs::{Compiled, compiled, compiled_by};

fn flops(program: &Compiled, n: i64) -> u64 {
    let outputs =
        program.model.run_with(program.inputs(&[("n", n)]), &RunOptions::default().profile(true));
    outputs.unwrap().profile().iter().map(|launch| launch.flops).sum()
}

const LAST_ROW: &str = "func f(%x: f32[1, n, 64]) {
      %scale = weights f32[64]
      %w = weights f32[64, 96]
      %normal = layer_norm(%x, %scale, %scale, axis=2, epsilon=1e-5)
      %logits = matmul(%normal, %w)
      %last = constant i64[] {-1}
      %y = gather(%logits, %last, axis=1, batch_dims=0)
      return y = %y
    }";

#[test]
fn the_last_position_costs_the_same_for_any_length() {
    let floats = compiled(LAST_ROW);
    [1, 2, 19].into_iter().for_each(|n| floats.assert_agrees(&[("n", n)]));
    let error = floats.model.run(floats.inputs(&[("n", 0)])).unwrap_err().to_string();
    assert!(error.contains("out of range"), "{error}");

    let blocks = compiled_by(Compiler::new().weights(DType::I8), LAST_ROW);
    assert!(blocks.error(&[("n", 19)]) < 0.02);
    for program in [floats, blocks] {
        assert_eq!(flops(&program, 1), flops(&program, 100));
    }
}

#[test]
fn a_result_with_another_reader_stays_whole() {
    let both = compiled(&LAST_ROW.replace("y = %y", "y = %y, all = %normal"));
    both.assert_agrees(&[("n", 7)]);
    assert!(flops(&both, 100) > flops(&both, 1));
}

#[test]
fn weights_that_came_from_bf16_go_back_to_it_and_change_no_result() {
    let run = |first: f32| {
        let mut weights: Vec<f32> = (0..256 * 384).map(|n| (n % 251 - 125) as f32 / 64.0).collect();
        weights[0] = first;
        let mut b = tensmith::ir::Builder::new("f");
        let x = b.input("x", tensmith::ir::Type::tensor(DType::F32, [1, 256])).unwrap();
        let weights = b.constant(Tensor::from_vec(&[256, 384], weights).unwrap()).unwrap();
        let y = b.op(tensmith_ops::MatMul, &[x, weights]).unwrap();
        let model =
            Compiler::new().compile_function(b.finish([("y".to_owned(), y)]).unwrap()).unwrap();
        let x: Vec<f32> = (0..256).map(|n| n as f32 / 3.0).collect();
        let outputs = model.run([("x", Tensor::from_vec(&[1, 256], x).unwrap())]).unwrap();
        (model.program().constants()[0].dtype(), outputs.tensor("y").unwrap().to_f64s())
    };
    // The first weight meets an input of 0.
    let ((narrow, found), (wide, expected)) = (run(0.5), run(0.1));
    assert_eq!((narrow, wide), (DType::BF16, DType::F32));
    assert_eq!(found, expected);
}
