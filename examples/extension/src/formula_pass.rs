//! Adds a pass that looks inside computations: it multiplies where they divide by a power of two.
//!
//! The reciprocal of such a number is exact, so the results stay the same.

use tensmith::Compiler;
use tensmith::ir::scalar::{BinaryOp, Inst, InstId};
use tensmith::ir::{Builder, Function, NodeKind, Result, Scope, Value, Visit};
use tensmith::passes::{Pass, Phase};

fn multiply_by_reciprocals(function: &Function) -> Result<Function> {
    function.rewrite(false, |rewriter, b, node| {
        let NodeKind::Compute(compute) = rewriter.kind(node)? else { return Ok(Visit::Keep) };
        let inputs = rewriter.values(node.inputs())?;
        let body = compute.body().rewrite(|scope, inst| {
            let &Inst::Binary(BinaryOp::Div, dividend, divisor) = inst else { return None };
            let number =
                known_float(b, &inputs, scope, divisor).filter(|&n| is_small_power_of_two(n))?;
            Some(scope.scalar(dividend) * (1.0 / number))
        })?;
        Ok(Visit::Replace(vec![b.structured(compute.with_body(body), &inputs)?]))
    })
}

/// The float that an instruction always gives. A model's constant is a tensor, and so a load.
fn known_float(b: &Builder, inputs: &[Value], scope: &Scope<'_>, id: InstId) -> Option<f64> {
    match scope.inst(id) {
        (_, dtype) if !dtype.is_float() => None,
        (Inst::Const(bits), dtype) => Some(dtype.decode(bits)),
        (Inst::Load { input, guard, .. }, _) if guard.is_true() => b
            .as_constant(inputs[input])
            .filter(|tensor| tensor.len() == 1)
            .map(|one| one.to_f64s()[0]),
        _ => None,
    }
}

fn is_small_power_of_two(number: f64) -> bool {
    (-64..=64).any(|exponent| number == 2_f64.powi(exponent))
}

/// A compiler that runs the pass once operators have become computations.
pub fn compiler() -> Compiler {
    let pass =
        Pass::new("multiply-by-reciprocals", |function, _| multiply_by_reciprocals(function));
    Compiler::new().pass(Phase::Computations, pass)
}

#[cfg(test)]
mod tests {
    use tensmith::Tensor;

    use super::*;

    #[test]
    fn only_divisions_by_powers_of_two_go() {
        let text = "func f(%x: f32[n], %ids: i64[m]) {
            %eight = constant f32[] {8.0}
            %eighths = div(%x, %eight)
            %y = compute f32[m] {
              bind id < n = %ids[i0]
              %eighths[id] / 0.25 + %x[id] / 3.0
            }
            return y = %y
        }";
        let function = tensmith::ir::parse(text, &tensmith_ops::registry()).unwrap();
        let passes = ["lower-ops", "multiply-by-reciprocals"];
        let dump = compiler().run_passes(function.clone(), &passes).unwrap().to_string();
        let counts = ["* 0.125", "* 4.0", " / ", "/ 3.0"].map(|part| dump.matches(part).count());
        assert_eq!(counts, [1, 1, 1, 1], "{dump}");

        let model = compiler().compile_function(function).unwrap();
        let run = |id: i64| {
            let x = Tensor::from_slice(&[2], &[1.0_f32, 6.0]).unwrap();
            model.run([("x", x), ("ids", Tensor::from_slice(&[1], &[id]).unwrap())])
        };
        assert_eq!(run(1).unwrap().tensor("y").unwrap().to_f64s(), [5.0]);
        assert!(run(2).unwrap_err().to_string().contains("out of range"));
    }
}
