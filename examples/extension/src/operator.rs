//! Adds an operator, and binds it to nodes that the importers do not know.
//!
//! An operator is its definition. Its types, its constant folding, its place in fused kernels and
//! its vector code all follow from `define`.

use tensmith::Compiler;
use tensmith::ir::{Builder, Op, Result, Value, arity, op};
use tensmith::operators::Call;
use tensmith_ops::map_wide;

op! {
    /// `x * sigmoid(beta * x)`.
    pub struct Swish = "swish" {
        /// How sharply it bends.
        beta: f64,
    }
}

impl Op for Swish {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        if !b.dtype(x)?.is_float() {
            return Err(b.invalid(format!("`swish` takes floats, not {}", b.ty(x))));
        }
        // The formula sees narrow floats as `f32`, and its result is rounded once.
        Ok(vec![map_wide(b, &[x], |_, x| x[0] / (1.0 + (x[0] * -self.beta).exp()))?])
    }
}

/// A node looks the same in every format, so one binding serves all three.
fn build(b: &mut Builder, node: &Call<'_>) -> Result<Vec<Value>> {
    let beta = node.attributes().float("beta", 1.0)?;
    Ok(vec![b.op(Swish { beta }, &node.inputs::<1>()?)?])
}

/// A compiler that knows the operator by its names in ONNX, PyTorch, TensorFlow and `.tsir` text.
pub fn compiler() -> Compiler {
    Compiler::new()
        .bind("com.example.Swish", build)
        .bind("example::swish", build)
        .bind("ExampleSwish", build)
        .register_op(Swish::NAME, Swish::from_attrs)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use tensmith::{Model, RunOptions, Tensor};

    use super::*;

    /// Each model is `swish(x + 1, beta=1.5)`, which must become one kernel.
    #[track_caller]
    fn assert_is_swish(model: &Model) {
        let x = Tensor::from_slice(&[4], &[-3.0_f32, -1.0, 0.0, 2.0]).unwrap();
        let outputs =
            model.run_with([("x", x.clone())], &RunOptions::default().profile(true)).unwrap();
        assert_eq!(outputs.profile().len(), 1);
        let y = outputs.values()[0].as_tensor().unwrap();
        assert_eq!(y.shape(), [4]);
        for (x, y) in x.to_f64s().into_iter().zip(y.to_f64s()) {
            let expected = (x + 1.0) / (1.0 + (-1.5 * (x + 1.0)).exp());
            assert!((y - expected).abs() < 1e-6, "{y} is not {expected}");
        }
    }

    #[test]
    fn it_stands_for_a_node_of_each_format() {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures");
        for (file, fetched) in [("swish.onnx", None), ("swish.pt2", None), ("swish.pb", Some("y"))]
        {
            let path = fixtures.join(file);
            let refusal = Compiler::new().fetch(fetched).compile(&path).unwrap_err().to_string();
            assert!(refusal.to_lowercase().contains("swish"), "{refusal}");
            assert_is_swish(&compiler().fetch(fetched).compile(&path).unwrap());
        }
    }

    #[test]
    fn text_can_name_it() {
        let text = "func f(%x: f32[n]) {
            %shifted = compute f32[n] { %x[i0] + 1.0 }
            %y = swish(%shifted, beta=1.5)
            return y = %y
        }";
        assert_is_swish(&compiler().compile_bytes(text).unwrap());
        let refusal = compiler().compile_bytes(text.replace("f32", "i32").replace("1.0", "1"));
        assert!(refusal.unwrap_err().to_string().contains("takes floats"));
    }
}
