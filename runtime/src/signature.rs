//! The names and types of a model's inputs and outputs, and the checking of inputs against them.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};
use smallvec::SmallVec;

use crate::{DType, ElementType, Error, Result, Tensor, Value};

/// The size of one dimension of an input or output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Dim {
    /// Always this size.
    Fixed(usize),
    /// A symbol such as `batch`, or an expression such as `past + 1`. Dims of one name may always
    /// be given equal sizes. They may differ where the model does not depend on it.
    Named(String),
    /// Any size.
    Any,
}

impl Dim {
    /// The name under which the `number`-th dim that a model calls `name` can have its own size.
    #[doc(hidden)]
    pub fn numbered(name: &str, number: usize) -> String {
        format!("{name}'{number}")
    }

    /// What the model calls a dim whose name may be [numbered](Dim::numbered).
    #[doc(hidden)]
    pub fn unnumbered(name: &str) -> &str {
        let parts = name.rsplit_once('\'').filter(|(_, number)| number.parse::<usize>().is_ok());
        parts.map_or(name, |(name, _)| name)
    }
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
    /// A tensor of any rank: the content of an optional, or an output whose rank depends on sizes.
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
    /// An array of [`Strings`](crate::Strings).
    Strings {
        /// One entry per dimension.
        dims: Vec<Dim>,
    },
    /// [`Maps`](crate::Maps), with any number of keys.
    Maps {
        /// What the keys are.
        keys: ElementType,
        /// What the values are.
        values: ElementType,
        /// None for a single map, and one for a list of maps.
        dims: Vec<Dim>,
    },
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
#[serde(from = "StoredPort", into = "StoredPort")]
pub struct Port {
    pub(crate) name: String,
    /// The type with the model's own names for its dims.
    pub(crate) ty: ValueType,
    /// The type that a value is checked against, in which equal names are equal sizes.
    pub(crate) checked: ValueType,
    pub(crate) has_default: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredPort {
    name: String,
    ty: ValueType,
    has_default: bool,
}

impl From<StoredPort> for Port {
    fn from(StoredPort { name, ty, has_default }: StoredPort) -> Self {
        Self::new(&name, ty, has_default)
    }
}

impl From<Port> for StoredPort {
    fn from(Port { name, checked, has_default, .. }: Port) -> Self {
        Self { name, ty: checked, has_default }
    }
}

impl Port {
    pub(crate) fn new(name: &str, checked: ValueType, has_default: bool) -> Self {
        let mut ty = checked.clone();
        if let ValueType::Tensor { dims, .. } | ValueType::Strings { dims } = &mut ty {
            for dim in dims {
                if let Dim::Named(name) = dim {
                    name.truncate(Dim::unnumbered(name).len());
                }
            }
        }
        Self { name: name.to_owned(), ty, checked, has_default }
    }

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

    fn mismatch(&self, found: &str, why: &str) -> Error {
        self.error(format!("expected {}, got {found}: {why}", self.ty))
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
        self.bind_sizes(named, default, &mut NamedSizes::default())
    }

    /// As [`Signature::bind`], and notes the size of each named dim.
    pub(crate) fn bind_sizes<'a, N: AsRef<str>>(
        &'a self,
        named: impl Iterator<Item = (N, Value)>,
        default: impl Fn(usize) -> Value,
        sizes: &mut NamedSizes<'a>,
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
        let complete = |(index, (port, value)): (usize, (&'a Port, Option<Value>))| {
            let value = match value {
                Some(value) => value,
                None if !port.is_required() => default(index),
                None => return Err(port.error(format!("missing; expected {}", port.ty))),
            };
            sizes.check(port, &port.checked, &value)?;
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
pub(crate) struct NamedSizes<'a> {
    /// Most models have only a few names, and a call then allocates nothing for them.
    first: SmallVec<[(&'a str, (usize, &'a Port)); 8]>,
    rest: HashMap<&'a str, (usize, &'a Port)>,
}

impl<'a> NamedSizes<'a> {
    /// What `name` was first found with, which is `found` if it is new.
    fn first_of(&mut self, name: &'a str, found: (usize, &'a Port)) -> (usize, &'a Port) {
        if let Some(&(_, first)) = self.first.iter().find(|(known, _)| *known == name) {
            return first;
        }
        if self.first.len() == self.first.inline_size() {
            return *self.rest.entry(name).or_insert(found);
        }
        self.first.push((name, found));
        found
    }

    /// The size of the dim `name`, or else of one that the model calls the same.
    pub(crate) fn size_like(&self, name: &str) -> Option<usize> {
        let all = || self.first.iter().copied().chain(self.rest.iter().map(|(k, v)| (*k, *v)));
        let alike = all().filter(|(known, _)| Dim::unnumbered(known) == Dim::unnumbered(name));
        alike.min_by_key(|&(known, _)| (known != name, known)).map(|(_, (size, _))| size)
    }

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
            (ValueType::Strings { dims }, Value::Strings(strings)) => {
                self.check_dims(port, dims, strings.shape(), &|| value.describe())
            }
            (ValueType::Maps { keys, values, dims }, Value::Maps(maps))
                if maps.element_types() == (*keys, *values) =>
            {
                self.check_dims(port, dims, maps.shape(), &|| value.describe())
            }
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
        self.check_shape(port, dtype, dims, tensor.dtype(), tensor.shape())
    }

    pub(crate) fn check_shape(
        &mut self,
        port: &'a Port,
        dtype: DType,
        dims: Option<&'a [Dim]>,
        found: DType,
        shape: &[usize],
    ) -> Result<()> {
        let describe = || format!("{found}{shape:?}");
        if found != dtype {
            return Err(port.mismatch(&describe(), &format!("the dtype must be {dtype}")));
        }
        dims.map_or(Ok(()), |dims| self.check_dims(port, dims, shape, &describe))
    }

    fn check_dims(
        &mut self,
        port: &'a Port,
        dims: &'a [Dim],
        shape: &[usize],
        describe: &dyn Fn() -> String,
    ) -> Result<()> {
        let mismatch = |why: String| Err(port.mismatch(&describe(), &why));
        if dims.len() != shape.len() {
            return mismatch(format!("the rank must be {}", dims.len()));
        }
        for (axis, (dim, &size)) in dims.iter().zip(shape).enumerate() {
            match dim {
                Dim::Fixed(fixed) if *fixed != size => {
                    return mismatch(format!("the size of axis {axis} must be {fixed}"));
                }
                Dim::Named(name) => {
                    let (first, origin) = self.first_of(name, (size, port));
                    if first != size {
                        let (name, origin) = (Dim::unnumbered(name), &origin.name);
                        return mismatch(format!(
                            "`{name}` is {size} here but {first} in `{origin}`"
                        ));
                    }
                }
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
            ValueType::Strings { dims } => write!(f, "string[{}]", list(dims)),
            ValueType::Maps { keys, values, dims } => {
                write!(f, "map<{keys}, {values}>[{}]", list(dims))
            }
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
