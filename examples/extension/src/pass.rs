//! Adds a pass, which finds `x * sigmoid(x)` and puts one operator in its place.
//!
//! A pass is a rule for `Function::rewrite`, which builds a new function and asks the rule about
//! each node of the old one, in order. What the pass leaves unused, a later one removes.

use std::collections::HashMap;

use tensmith::Compiler;
use tensmith::ir::{Function, Result, Visit};
use tensmith::passes::{Pass, Phase};
use tensmith_ops::{Mul, Sigmoid};

use crate::operator::Swish;

fn recognize_swish(function: &Function) -> Result<Function> {
    // The operand of each sigmoid so far, by its result. Both are values of the old function.
    let mut sigmoids = HashMap::new();
    function.rewrite(false, |rewriter, b, node| {
        if node.op::<Sigmoid>().is_some() {
            sigmoids.insert(node.outputs()[0], node.inputs()[0]);
        }
        let (Some(Mul), &[left, right]) = (node.op::<Mul>(), node.inputs()) else {
            return Ok(Visit::Keep);
        };
        let mut orders = [(left, right), (right, left)].into_iter();
        let Some((x, _)) = orders.find(|(x, gate)| sigmoids.get(gate) == Some(x)) else {
            return Ok(Visit::Keep);
        };
        Ok(Visit::Replace(vec![b.op(Swish { beta: 1.0 }, &[rewriter.value(x)?])?]))
    })
}

/// A compiler that runs the pass while operators still have their names.
pub fn compiler() -> Compiler {
    let pass = Pass::new("recognize-swish", |function, _options| recognize_swish(function));
    Compiler::new().pass(Phase::Operators, pass)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use tensmith::Tensor;

    use super::*;

    #[test]
    fn it_replaces_the_pattern_and_nothing_else() {
        let text = "func f(%x: f32[n], %z: f32[n]) {
            %gate = sigmoid(%x)
            %own = mul(%gate, %x)
            %other = mul(%gate, %z)
            return own = %own, other = %other
        }";
        let (sender, dumps) = mpsc::channel();
        let compiler = compiler().after_pass(move |pass, function| {
            if pass == "recognize-swish" {
                sender.send(function.to_string()).unwrap();
            }
        });
        let model = compiler.compile_bytes(text).unwrap();
        let dump = dumps.try_recv().unwrap();
        assert_eq!(
            ["swish(%x, beta=1.0)", "mul("].map(|it| dump.matches(it).count()),
            [1, 1],
            "{dump}"
        );

        let number = |value: f32| Tensor::from_slice(&[1], &[value]).unwrap();
        let outputs = model.run([("x", number(3_f32.ln())), ("z", number(4.0))]).unwrap();
        for (name, expected) in [("own", 0.75 * 3_f64.ln()), ("other", 3.0)] {
            assert!((outputs.tensor(name).unwrap().to_f64s()[0] - expected).abs() < 1e-6);
        }
    }
}
