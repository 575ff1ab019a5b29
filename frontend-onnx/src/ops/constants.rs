//! Operators that make a tensor from their attributes and from sizes.

use tensmith_ir::{Builder, DType, Error, Result, Strings, Tensor, Value, runtime};
use tensmith_ops as ops;

use super::{Row, row};
use crate::node::{Node, Sparse};

pub(super) const ROWS: &[Row] = &[
    row("Constant", 1, constant),
    row("ConstantOfShape", 9, constant_of_shape),
    row("EyeLike", 9, eye_like),
    row("Identity", 1, |_, n| Ok(vec![n.input(0)?])),
    row("OneHot", 9, one_hot),
    row("Range", 11, |b, n| {
        // 16-bit floats are computed one by one in `f64`, which is as exact as any stash type.
        n.ignore("stash_type");
        Ok(vec![ops::running_range(b, n.input(0)?, n.input(1)?, n.input(2)?)?])
    }),
];

fn constant(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let floats = |shape: &[usize], values: &[f64]| {
        Tensor::from_vec(shape, values.iter().map(|&value| value as f32).collect())
    };
    let numbers = [
        n.get("sparse_value")?.map(|Sparse(dense)| Ok(dense)),
        n.get("value_float")?.map(|value| floats(&[], &[value])),
        n.get::<Vec<f64>>("value_floats")?.map(|values| floats(&[values.len()], &values)),
        n.get::<i64>("value_int")?.map(|value| Tensor::from_slice(&[], &[value])),
        n.get::<Vec<i64>>("value_ints")?.map(|values| Tensor::from_vec(&[values.len()], values)),
    ];
    let others = [
        n.get::<runtime::Value>("value")?.map(Ok),
        n.get::<&[u8]>("value_string")?.map(|value| Strings::new(&[], [value]).map(Into::into)),
        n.get::<Strings>("value_strings")?.map(|values| Ok(values.into())),
    ];
    let numbers = numbers.into_iter().flatten().map(|tensor| tensor.map(Into::into));
    let mut given = numbers.chain(others.into_iter().flatten());
    match (given.next(), given.next()) {
        (Some(array), None) => Ok(vec![ops::strings::constant_array(b, &array?)?]),
        _ => Err(Error::invalid("it must have exactly one value")),
    }
}

fn constant_of_shape(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let dims = n.read_shape(b, 0)?;
    let value = n.get_or("value", Tensor::zeros(DType::F32, &[])?)?;
    let (dtype, bits) = (value.dtype(), value.reshaped(&[])?.bits(0));
    // A float holds all but the largest integers.
    if dtype.encode(dtype.decode(bits)) == bits {
        return Ok(vec![ops::fill(b, dtype, dtype.decode(bits), &dims)?]);
    }
    let value = b.constant(value.reshaped(&[])?)?;
    Ok(vec![ops::expand(b, value, &dims)?])
}

fn eye_like(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let [rows, columns] = b.dims(x)?[..] else {
        return Err(b.invalid(format!("expected a matrix, found {}", b.ty(x))));
    };
    let (dtype, diagonal) = (n.get_or("dtype", b.dtype(x)?)?, n.get_or("k", 0_i64)?.into());
    Ok(vec![b.op(ops::Eye { dtype, rows, columns, diagonal }, &[])?])
}

fn one_hot(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let [indices, depth, values] = n.inputs()?;
    let (indices, depth) = (ops::cast(b, indices, DType::I64)?, ops::cast(b, depth, DType::I64)?);
    let axis = ops::normalize_axis(b, n.get_or("axis", -1)?, b.rank(indices)? + 1)?;
    // onnxruntime counts negative indices from the end before opset 11 too.
    let op = ops::OneHot { axis, depth: b.read_int(depth)?, wraps: true };
    let off_and_on = ops::split(b, values, 0, &[1.into(); 2])?;
    Ok(vec![b.op(op, &[indices, off_and_on[0], off_and_on[1]])?])
}
