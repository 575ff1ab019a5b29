//! What a model takes and gives.

use std::sync::Arc;

use crate::error::invalid;
use crate::{Result, Tensor};

/// An input or output of a model. An optional is its content, or [`Value::None`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A tensor.
    Tensor(Tensor),
    /// A list of tensors of one element type.
    Sequence(Arc<Vec<Tensor>>),
    /// An optional with no content.
    #[default]
    None,
}

impl Value {
    /// The tensor, or an error that says what the value is instead.
    pub fn as_tensor(&self) -> Result<&Tensor> {
        match self {
            Value::Tensor(tensor) => Ok(tensor),
            other => Err(invalid!("expected a tensor, got {}", other.describe())),
        }
    }

    /// As [`Value::as_tensor`], by value.
    pub fn into_tensor(self) -> Result<Tensor> {
        match self {
            Value::Tensor(tensor) => Ok(tensor),
            other => Err(invalid!("expected a tensor, got {}", other.describe())),
        }
    }

    /// The sequence's elements, or an error that says what the value is instead.
    pub fn as_sequence(&self) -> Result<&[Tensor]> {
        match self {
            Value::Sequence(elements) => Ok(elements),
            other => Err(invalid!("expected a sequence, got {}", other.describe())),
        }
    }

    pub(crate) fn describe(&self) -> String {
        match self {
            Value::Tensor(tensor) => format!("{}{:?}", tensor.dtype(), tensor.shape()),
            Value::Sequence(elements) => format!("a sequence of {} tensors", elements.len()),
            Value::None => "none".to_owned(),
        }
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        Value::Tensor(tensor)
    }
}

impl From<Vec<Tensor>> for Value {
    fn from(elements: Vec<Tensor>) -> Self {
        Value::Sequence(Arc::new(elements))
    }
}
