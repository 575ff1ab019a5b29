//! Optionals. One with content is represented by the content itself.

use super::{Args, Table};
use crate::error::invalid;
use crate::{Result, Tensor, Value};

/// | Name | Inputs | Result |
/// |---|---|---|
/// | `optional.none` | | the empty optional |
/// | `optional.some` | content | the optional |
/// | `optional.has_value` | optional | `bool[]` |
/// | `optional.get` | optional | its content; an error if it has none |
pub(super) const TABLE: Table = &[
    ("optional.none", |_| Ok(vec![Value::None])),
    ("optional.some", |args| Ok(vec![args.value()?])),
    ("optional.has_value", has_value),
    ("optional.get", get),
];

fn has_value(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let present = !matches!(args.value()?, Value::None);
    Ok(vec![Tensor::from_slice(&[], &[present])?.into()])
}

fn get(args: &mut Args<'_>) -> Result<Vec<Value>> {
    match args.value()? {
        Value::None => Err(invalid!("the optional is empty, but its content is needed")),
        content => Ok(vec![content]),
    }
}
