//! Adds a builtin: Rust code that the runtime calls, for what no formula of an element can say.
//!
//! An artifact holds only the builtin's name, so every program that runs it must [`register`] it.

use std::sync::Once;

use tensmith::ir::{self, Builder, Op, Type, arity, op};
use tensmith::runtime::builtins::{self, Args};
use tensmith::runtime::{Result, Value};
use tensmith::{DType, Tensor};

const NAME: &str = "tensmith_extension::distinct";

/// Makes the builtin known to this process.
pub fn register() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| builtins::register(NAME, distinct).expect("no other crate has this name"));
}

fn distinct(args: &mut Args) -> Result<Vec<Value>> {
    let mut numbers = args.tensor()?.as_slice::<i64>()?.to_vec();
    // This is where a run that has been cancelled stops.
    args.advance(numbers.len())?;
    numbers.sort_unstable();
    numbers.dedup();
    Ok(vec![Tensor::from_vec(&[numbers.len()], numbers)?.into()])
}

op! {
    /// The distinct elements of an `i64` tensor, in order.
    pub struct Distinct = "distinct";
}

impl Op for Distinct {
    fn define(&self, b: &mut Builder, inputs: &[ir::Value]) -> ir::Result<Vec<ir::Value>> {
        let [x] = arity(inputs)?;
        if b.dtype(x)? != DType::I64 {
            return Err(b.invalid(format!("`distinct` takes i64, not {}", b.ty(x))));
        }
        // A new symbol in a result's type gets its value from what the builtin gives.
        let count = b.fresh_size();
        b.builtin(NAME, &[x], &[], vec![Type::tensor(DType::I64, [count])])
    }
}

#[cfg(test)]
mod tests {
    use tensmith::ir::Sym;
    use tensmith::{Compiler, Model};

    use super::*;

    #[test]
    fn an_artifact_and_the_interpreter_call_it() -> Result<(), Box<dyn std::error::Error>> {
        register();
        let mut b = Builder::new("distinct_squares");
        let x = b.input("x", Type::tensor(DType::I64, [Sym::size("n")]))?;
        let distinct = b.op(Distinct, &[x])?;
        let y = b.compute(&b.dims(distinct)?, |k, i| k.load(distinct, i) * k.load(distinct, i))?;
        let function = b.finish([("y".to_owned(), y)])?;

        let inputs = [("x", Tensor::from_slice(&[5], &[3_i64, 1, 3, 2, 1])?)];
        let expected = [Value::from(Tensor::from_slice(&[3], &[1_i64, 4, 9])?)];
        assert_eq!(tensmith::interpret(&function, inputs.clone())?, expected);

        let folder = tempfile::tempdir()?;
        let artifact = folder.path().join("model.tsm");
        Compiler::new().compile_function(function)?.save(&artifact)?;
        assert_eq!(Model::load(&artifact)?.run(inputs)?.values(), expected);
        Ok(())
    }
}
