//! What a model takes and gives.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::invalid;
use crate::{DType, Error, Maps, Result, Strings, Tensor};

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
    /// An array of strings.
    Strings(Strings),
    /// A map, or an array of maps that have the same keys.
    Maps(Maps),
}

/// What the keys or the values of a map are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ElementType {
    /// The elements of a [`Tensor`].
    Number(DType),
    /// Those of [`Strings`].
    String,
}

impl ElementType {
    /// `string`, or the dtype's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Number(dtype) => dtype.name(),
            Self::String => "string",
        }
    }

    /// Whether the keys of a map may be of this type.
    #[doc(hidden)]
    pub fn can_be_key(self) -> bool {
        matches!(self, Self::Number(DType::I64) | Self::String)
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for ElementType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        if name == "string" { Ok(Self::String) } else { name.parse().map(Self::Number) }
    }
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

    /// The strings, or an error that says what the value is instead.
    pub fn as_strings(&self) -> Result<&Strings> {
        match self {
            Value::Strings(strings) => Ok(strings),
            other => Err(invalid!("expected strings, got {}", other.describe())),
        }
    }

    /// The maps, or an error that says what the value is instead.
    pub fn as_maps(&self) -> Result<&Maps> {
        match self {
            Value::Maps(maps) => Ok(maps),
            other => Err(invalid!("expected maps, got {}", other.describe())),
        }
    }

    /// The elements' type and the shape of a tensor or of strings.
    #[doc(hidden)]
    pub fn array(&self) -> Option<(ElementType, &[usize])> {
        match self {
            Value::Tensor(tensor) => Some((ElementType::Number(tensor.dtype()), tensor.shape())),
            Value::Strings(strings) => Some((ElementType::String, strings.shape())),
            _ => None,
        }
    }

    /// The shape of a tensor, of strings or of maps.
    #[doc(hidden)]
    pub fn shape(&self) -> Option<&[usize]> {
        match self {
            Value::Maps(maps) => Some(maps.shape()),
            _ => self.array().map(|(_, shape)| shape),
        }
    }

    /// What it is, for a message.
    #[doc(hidden)]
    pub fn describe(&self) -> String {
        match self {
            Value::Strings(strings) => format!("string{:?}", strings.shape()),
            Value::Maps(maps) => {
                let (keys, values) = maps.element_types();
                format!("map<{keys}, {values}>{:?}", maps.shape())
            }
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

impl From<Strings> for Value {
    fn from(strings: Strings) -> Self {
        Value::Strings(strings)
    }
}

impl From<Maps> for Value {
    fn from(maps: Maps) -> Self {
        Value::Maps(maps)
    }
}
