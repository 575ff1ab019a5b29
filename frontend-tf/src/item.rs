//! What flows along an edge of a TensorFlow graph.

use std::cell::RefCell;
use std::rc::Rc;

use tensmith_ir::{Error, Result, Value};

use crate::list::List;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Item {
    Tensor(Value),
    /// Complex numbers, as a tensor with a last axis for the real and imaginary parts.
    Complex(Value),
    /// A variable's handle, or a reference to one of TensorFlow 1, which any op may read.
    Variable(Variable),
    /// A TensorList, or the flow of a TensorArray.
    List(List),
    /// Something that can be passed on but not read, with how errors describe it.
    Opaque(&'static str),
}

/// What a variable holds, as the nodes that have been built leave it.
pub(crate) type Variable = Rc<RefCell<Item>>;

impl Item {
    pub fn tensor(&self) -> Result<Value> {
        match self {
            Self::Tensor(value) => Ok(*value),
            Self::Variable(variable) => variable.borrow().tensor(),
            _ => Err(self.is_not("a tensor of real numbers")),
        }
    }

    /// What a variable holds now. Anything else is itself.
    pub fn read(&self) -> Self {
        match self {
            Self::Variable(variable) => variable.borrow().clone(),
            other => other.clone(),
        }
    }

    /// The error for finding this in place of `expected`.
    pub fn is_not(&self, expected: &str) -> Error {
        let found = match self {
            Self::Tensor(_) => "a tensor of real numbers",
            Self::Complex(_) => "complex numbers",
            Self::Variable(_) => "a variable's handle",
            Self::List(_) => "a list of tensors",
            Self::Opaque(description) => description,
        };
        Error::unsupported(format!("expected {expected}, found {found}"))
    }
}
