//! The names and types of a model's inputs and outputs, and the checking of inputs against them.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};
use smallvec::SmallVec;

use crate::{DType, Error, Result, Tensor, Value};

/// The size of one dimension of an input or output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Dim {
    /// Always this size.
    Fixed(usize),
    /// A symbol such as `batch`, or an expression such as `past + 1`. Equal names are equal sizes.
    Named(String),
    /// Any size.
    Any,
}

/// The type of an input or output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ValueType {
    /// A tensor.
    Tensor {
        /// The element type.
        dtype: DType,
        /// One entry per dimension.
        dims: Vec<Dim>,
    },
    /// A tensor of any rank, as the content of an optional may be.
    UnrankedTensor {
        /// The element type.
        dtype: DType,
    },
    /// A list of tensors.
    Sequence {
        /// The tensors' element type.
        dtype: DType,
        /// The dimensions of every tensor, if their rank is known.
        dims: Option<Vec<Dim>>,
    },
    /// A value of the inner type, or [`Value::None`].
    Optional(#[serde(deserialize_with = "read_content")] Box<ValueType>),
}

/// Reads what an optional holds, which is never another optional: a file could nest those until
/// the stack is used up.
fn read_content<'de, D: Deserializer<'de>>(reader: D) -> Result<Box<ValueType>, D::Error> {
    #[derive(Deserialize)]
    #[serde(remote = "ValueType")]
    enum Content {
        Tensor { dtype: DType, dims: Vec<Dim> },
        UnrankedTensor { dtype: DType },
        Sequence { dtype: DType, dims: Option<Vec<Dim>> },
    }
    Content::deserialize(reader).map(Box::new)
}

/// One input or output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    pub(crate) name: String,
    pub(crate) ty: ValueType,
    pub(crate) has_default: bool,
}

impl Port {
    /// The name that `run` knows it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it holds.
    pub fn ty(&self) -> &ValueType {
        &self.ty
    }

    /// Whether an input must be given. Optionals and inputs with a default value need not be.
    pub fn is_required(&self) -> bool {
        !self.has_default && !matches!(self.ty, ValueType::Optional(_))
    }

    fn error(&self, problem: String) -> Error {
        Error::Input { name: self.name.clone(), problem }
    }
}

/// A model's inputs and outputs, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    pub(crate) inputs: Vec<Port>,
    pub(crate) outputs: Vec<Port>,
}

impl Signature {
    /// The inputs.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// The outputs.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// Puts named values in the order of the inputs, taking `default(index)` for those left out,
    /// and checks them.
    #[doc(hidden)]
    pub fn bind<N: AsRef<str>>(
        &self,
        named: impl Iterator<Item = (N, Value)>,
        default: impl Fn(usize) -> Value,
    ) -> Result<Vec<Value>> {
        let mut given = vec![None; self.inputs.len()];
        let mut next = 0;
        for (name, value) in named {
            let name = name.as_ref();
            // Inputs mostly come in order, so the search starts after the last match.
            let mut order = (next..self.inputs.len()).chain(0..next);
            let index = order.find(|&index| self.inputs[index].name == name);
            let index = index.ok_or_else(|| self.unknown_input(name))?;
            if given[index].replace(value).is_some() {
                return Err(self.inputs[index].error("given twice".to_owned()));
            }
            next = index + 1;
        }
        let mut sizes = NamedSizes::default();
        let complete = |(index, (port, value)): (usize, (_, Option<Value>))| {
            let port: &Port = port;
            let value = match value {
                Some(value) => value,
                None if !port.is_required() => default(index),
                None => return Err(port.error(format!("missing; expected {}", port.ty))),
            };
            sizes.check(port, &port.ty, &value)?;
            Ok(value)
        };
        self.inputs.iter().zip(given).enumerate().map(complete).collect()
    }

    fn unknown_input(&self, name: &str) -> Error {
        let known: Vec<_> = self.inputs.iter().map(|port| format!("`{}`", port.name)).collect();
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        let problem = format!("the model has no such input; expected {known}");
        Error::Input { name: name.to_owned(), problem }
    }
}

/// Each dimension name met so far, with its size and the input that gave it.
#[derive(Default)]
struct NamedSizes<'a>(SmallVec<[(&'a str, usize, &'a Port); 8]>);

impl<'a> NamedSizes<'a> {
    fn check(&mut self, port: &'a Port, ty: &'a ValueType, value: &Value) -> Result<()> {
        match (ty, value) {
            (ValueType::Optional(_), Value::None) => Ok(()),
            (ValueType::Optional(content), _) => self.check(port, content, value),
            (ValueType::Tensor { dtype, dims }, Value::Tensor(tensor)) => {
                self.check_tensor(port, *dtype, Some(dims), tensor)
            }
            (ValueType::UnrankedTensor { dtype }, Value::Tensor(tensor)) => {
                self.check_tensor(port, *dtype, None, tensor)
            }
            (ValueType::Sequence { dtype, dims }, Value::Sequence(elements)) => elements
                .iter()
                .try_for_each(|tensor| self.check_tensor(port, *dtype, dims.as_deref(), tensor)),
            _ => Err(port.error(format!("expected {}, got {}", port.ty, value.describe()))),
        }
    }

    fn check_tensor(
        &mut self,
        port: &'a Port,
        dtype: DType,
        dims: Option<&'a [Dim]>,
        tensor: &Tensor,
    ) -> Result<()> {
        let shape = tensor.shape();
        let mismatch = |why: String| {
            Err(port.error(format!("expected {}, got {}{shape:?}: {why}", port.ty, tensor.dtype())))
        };
        if tensor.dtype() != dtype {
            return mismatch(format!("the dtype must be {dtype}"));
        }
        let Some(dims) = dims else { return Ok(()) };
        if dims.len() != shape.len() {
            return mismatch(format!("the rank must be {}", dims.len()));
        }
        for (axis, (dim, &size)) in dims.iter().zip(shape).enumerate() {
            match dim {
                Dim::Fixed(fixed) if *fixed != size => {
                    return mismatch(format!("the size of axis {axis} must be {fixed}"));
                }
                Dim::Named(name) => match self.0.iter().find(|(known, ..)| known == name) {
                    Some(&(_, first, origin)) if first != size => {
                        let origin = &origin.name;
                        return mismatch(format!(
                            "`{name}` is {size} here but {first} in `{origin}`"
                        ));
                    }
                    Some(_) => {}
                    None => self.0.push((name, size, port)),
                },
                _ => {}
            }
        }
        Ok(())
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Dim::Fixed(size) => write!(f, "{size}"),
            Dim::Named(name) => f.write_str(name),
            Dim::Any => f.write_str("?"),
        }
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |dims: &[Dim]| dims.iter().map(Dim::to_string).collect::<Vec<_>>().join(", ");
        match self {
            ValueType::Tensor { dtype, dims } => write!(f, "{dtype}[{}]", list(dims)),
            ValueType::UnrankedTensor { dtype } => write!(f, "{dtype}[..]"),
            ValueType::Sequence { dtype, dims } => {
                write!(f, "sequence<{dtype}[{}]>", dims.as_deref().map_or("..".to_owned(), list))
            }
            ValueType::Optional(content) => write!(f, "optional<{content}>"),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let default = if self.has_default { " (has a default)" } else { "" };
        write!(f, "{}: {}{default}", self.name, self.ty)
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inputs.iter().try_for_each(|port| writeln!(f, "input  {port}"))?;
        self.outputs.iter().try_for_each(|port| writeln!(f, "output {port}"))
    }
}
