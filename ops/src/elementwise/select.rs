//! Choosing between two tensors.

use tensmith_ir::{Builder, DType, Op, Result, Value, arity, op};

use crate::check::Takes;
use crate::map;

op! {
    /// On the inputs `condition, x, y`: `x` where the boolean is true, and `y` elsewhere.
    pub struct Select = "select";
}

impl Op for Select {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [condition, x, y] = arity(inputs)?;
        if b.dtype(condition)? != DType::Bool {
            return Err(b.invalid(format!("the condition must be bool, not {}", b.ty(condition))));
        }
        Takes::Any.check(b, &[x, y])?;
        Ok(vec![map(b, inputs, |_, v| v[0].select(v[1], v[2]))?])
    }
}
