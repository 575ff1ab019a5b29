//! The operators that look labels and categories up.

use tensmith_ir::runtime::Value as Array;
use tensmith_ir::{Builder, DType, ElementType, Error, Result, Strings, Tensor, Value};
use tensmith_ops::strings::{self, are_strings, constant_array};
use tensmith_ops::{self as ops, Lookup, ReduceKind, Repeated, check};

use crate::node::Node;

/// A list that the node may give in any of these attributes, but must give in just one. The ending
/// of an attribute's name tells its type.
fn list(b: &mut Builder, n: &Node<'_>, names: &[&str]) -> Result<Value> {
    let mut given = Vec::new();
    for &name in names {
        let array: Option<Array> = match name.rsplit('_').next() {
            Some("tensor") => n.get(name)?,
            Some("floats") => {
                let floats = n.get::<Vec<f64>>(name)?;
                floats.map(|all| vector(all.iter().map(|&x| x as f32).collect())).transpose()?
            }
            _ if name.contains("int64") => n.get::<Vec<i64>>(name)?.map(vector).transpose()?,
            _ => n.get::<Strings>(name)?.map(Into::into),
        };
        given.extend(array);
    }
    // Converters leave empty lists beside the one that they mean.
    if given.len() > 1 {
        given.retain(|array| array.shape() != Some(&[0]));
    }
    let [array] = &given[..] else {
        return Err(Error::invalid(format!("it must have just one of the attributes {names:?}")));
    };
    let list = constant_array(b, array)?;
    strings::reshape(b, list, &[b.dims(list)?.iter().product()])
}

fn vector<T: tensmith_ir::runtime::Element>(elements: Vec<T>) -> Result<Array> {
    Ok(Tensor::from_vec(&[elements.len()], elements)?.into())
}

/// What a key that is absent gives, where the others give `values`.
fn default(b: &mut Builder, n: &Node<'_>, values: Value) -> Result<Value> {
    let text = n.get_or::<&[u8]>("default_string", b"_Unused")?;
    let (int, float) = (n.get_or("default_int64", -1_i64)?, n.float("default_float", -0.0)?);
    if let Some(array) = n.get::<Array>("default_tensor")? {
        let default = constant_array(b, &array)?;
        return strings::reshape(b, default, &[]);
    }
    match b.element_type(values)? {
        ElementType::Number(DType::I64) => b.constant(Tensor::from_slice(&[], &[int])?),
        ElementType::Number(DType::F32) => b.number(DType::F32, float),
        ElementType::Number(dtype) => b.number(dtype, if dtype.is_float() { -0.0 } else { -1.0 }),
        _ => strings::constant(b, &[], [text]),
    }
}

/// From strings to integers or back, whichever the input needs.
fn either_way(b: &mut Builder, n: &Node<'_>, texts: Value, ints: Value) -> Result<Vec<Value>> {
    let x = n.input(0)?;
    let (keys, values) = if are_strings(b, x) { (texts, ints) } else { (ints, texts) };
    let default = default(b, n, values)?;
    Ok(vec![Lookup::new(b, keys, Repeated::Last)?.values(b, x, values, default)?])
}

pub(super) fn map_categories(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (texts, ints) = (list(b, n, &["cats_strings"])?, list(b, n, &["cats_int64s"])?);
    either_way(b, n, texts, ints)
}

pub(super) fn encode_labels(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    if n.opset == 1 {
        let classes = list(b, n, &["classes_strings"])?;
        let numbers = vector((0..b.dims(classes)?[0].as_const().unwrap_or(0)).collect())?;
        let numbers = constant_array(b, &numbers)?;
        return either_way(b, n, classes, numbers);
    }
    let keys = list(b, n, &["keys_floats", "keys_int64s", "keys_strings", "keys_tensor"])?;
    let values =
        list(b, n, &["values_floats", "values_int64s", "values_strings", "values_tensor"])?;
    let (x, default) = (n.input(0)?, default(b, n, values)?);
    let found = Lookup::new(b, keys, Repeated::First)?.values(b, x, values, default)?;
    if n.opset >= 4 || !b.dtype(x).is_ok_and(DType::is_float) {
        return Ok(vec![found]);
    }
    // Whatever the standard says, onnxruntime finds no NaN before version 4.
    let is_nan = ops::map(b, &[x], |_, x| x[0].is_nan())?;
    Ok(vec![strings::moved(b, [is_nan, default, found], |b, all| b.op(ops::Select, &all))?])
}

pub(super) fn one_hot(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let (mut x, categories) = (n.input(0)?, list(b, n, &["cats_int64s", "cats_strings"])?);
    if !are_strings(b, x) {
        // A cast would make category 0 of NaN.
        x = ops::map(b, &[x], |k, x| {
            x[0].eq(x[0]).select(x[0].cast(DType::I64), k.int(DType::I64, i64::MIN.into()))
        })?;
    }
    let positions = Lookup::new(b, categories, Repeated::Last)?.positions(b, x)?;
    let (axis, depth) = (b.rank(x)?, b.dims(categories)?[0]);
    if !n.get_or("zeros", true)? {
        let is_known = ops::map(b, &[positions], |_, position| position[0].ge(0))?;
        let all = ops::reduce(b, ReduceKind::All, is_known, &Vec::from_iter(0..axis), false)?;
        let all = b.read_condition(all)?;
        b.check(all, "the input has a category that the model does not know", &[])?;
    }
    let inputs = [positions, b.number(DType::F32, 0.0)?, b.number(DType::F32, 1.0)?];
    Ok(vec![b.op(ops::OneHot { axis, depth, wraps: false }, &inputs)?])
}

/// The map's value for each word of the vocabulary, as a row.
pub(super) fn vectorize_map(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Value>> {
    let vocabulary = list(b, n, &["int64_vocabulary", "string_vocabulary"])?;
    let (keys, values) = ops::maps::parts(b, n.input(0)?)?;
    check::dims_of::<1>(b, values)?;
    let absent = match b.element_type(values)? {
        ElementType::Number(dtype) => b.number(dtype, 0.0)?,
        _ => strings::constant(b, &[], [""])?,
    };
    let row = strings::reshape(b, vocabulary, &[1.into(), b.dims(vocabulary)?[0]])?;
    Ok(vec![Lookup::new(b, keys, Repeated::Last)?.values(b, row, values, absent)?])
}
