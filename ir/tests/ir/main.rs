//! Tests of the IR through its public interface.

mod builder;
mod growing_ops;
mod interpret;
mod kernels;
mod text;
mod verify;

use tensmith_ir::{
    Builder, Expr, Function, Op, Registry, Result, Tensor, Value, arity, op, runtime,
};

op! {
    /// Scales and shifts, and has an attribute of every kind.
    struct Affine = "affine" {
        factor: f64,
        offset: Option<Expr>,
        dtype: Option<tensmith_ir::DType>,
        notes: Option<Vec<Option<f64>>>,
    }
}

impl Op for Affine {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let (dtype, offset) = (self.dtype.unwrap_or(b.dtype(x)?), self.offset.unwrap_or(0.into()));
        let y = b.compute(&b.dims(x)?, |k, i| {
            k.load(x, i).cast(dtype) * self.factor + k.index(offset).cast(dtype)
        })?;
        Ok(vec![y])
    }
}

fn try_parse(text: &str) -> Result<Function> {
    let mut registry = Registry::default();
    registry.add(Affine::NAME, Affine::from_attrs);
    tensmith_ir::parse(text, &registry)
}

/// Parses `text`, and makes sure that the function is valid and survives printing.
#[track_caller]
fn parse(text: &str) -> Function {
    let function = try_parse(text).unwrap_or_else(|error| panic!("{error}"));
    tensmith_ir::verify(&function).unwrap();
    let printed = function.to_string();
    let again = try_parse(&printed).unwrap_or_else(|error| panic!("{error}\n{printed}"));
    assert_eq!(again.to_string(), printed);
    function
}

fn floats(elements: &[f32]) -> runtime::Value {
    Tensor::from_slice(&[elements.len()], elements).unwrap().into()
}

fn int(value: i64) -> runtime::Value {
    Tensor::from_slice(&[], &[value]).unwrap().into()
}
