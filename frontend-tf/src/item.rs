//! What flows along an edge of a TensorFlow graph.

use std::cell::RefCell;
use std::rc::Rc;

use tensmith_ir::{Error, Result, Value};
use tensmith_ops::complex::Numbers;

use crate::list::List;
use crate::lookup::Table;

/// How to do without complex numbers where they are not supported.
pub(crate) const TAKE_PARTS: &str = "only the model's author can pass the parts there, which \
    `tf.math.real` and `tf.math.imag` give and `tf.complex` joins";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Item {
    /// Real numbers, or strings.
    Tensor(Value),
    /// Complex numbers, as a tensor with a last axis for the real and imaginary parts.
    Complex(Value),
    /// A variable's handle, or a reference to one of TensorFlow 1, which any op may read.
    Variable(Variable),
    /// A TensorList, or the flow of a TensorArray.
    List(List),
    /// A lookup table's handle.
    Table(Rc<Table>),
    /// Something that can be passed on but not read, with how errors describe it.
    Opaque(&'static str),
}

/// What a variable holds, as the nodes that have been built leave it.
pub(crate) type Variable = Rc<RefCell<Item>>;

impl From<Numbers> for Item {
    fn from(numbers: Numbers) -> Self {
        if numbers.are_complex() {
            Self::Complex(numbers.value())
        } else {
            Self::Tensor(numbers.value())
        }
    }
}

impl Item {
    pub fn tensor(&self) -> Result<Value> {
        match self {
            Self::Tensor(value) => Ok(*value),
            Self::Variable(variable) => variable.borrow().tensor(),
            _ => Err(self.is_not("a tensor of real numbers")),
        }
    }

    pub fn numbers(&self) -> Result<Numbers> {
        match self.read() {
            Self::Complex(pairs) => Ok(Numbers::Complex(pairs)),
            other => other.tensor().map(Numbers::Real),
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
            Self::Table(_) => "a lookup table",
            Self::Opaque(description) => description,
        };
        let error = Error::unsupported(format!("expected {expected}, found {found}"));
        if matches!(self, Self::Complex(_)) { error.with_remedy(TAKE_PARTS) } else { error }
    }
}
