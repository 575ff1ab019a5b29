//! The types of the graph IR's values.

use std::fmt;

use smallvec::SmallVec;
use tensmith_arith::{Expr, Sym};
use tensmith_runtime::{DType, ElementType, Tensor};

/// A tensor of known rank, with symbolic dims.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    dtype: DType,
    dims: SmallVec<[Expr; 4]>,
}

impl TensorType {
    /// A tensor of `dtype` with these dims.
    pub fn new(dtype: DType, dims: impl IntoIterator<Item = impl Into<Expr>>) -> Self {
        Self { dtype, dims: dims.into_iter().map(Into::into).collect() }
    }

    /// The type of a concrete tensor.
    pub fn of(tensor: &Tensor) -> Self {
        Self::new(tensor.dtype(), tensor.shape().iter().copied())
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The dims, outermost first.
    pub fn dims(&self) -> &[Expr] {
        &self.dims
    }

    /// The number of elements.
    pub fn elements(&self) -> Expr {
        self.dims.iter().product()
    }

    /// The dims, if all are constants.
    pub fn static_shape(&self) -> Option<Vec<usize>> {
        self.dims.iter().map(|dim| usize::try_from(dim.as_const()?).ok()).collect()
    }
}

/// What is known of the shapes of the tensors in a sequence or an optional.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PartialDims {
    /// There is no tensor.
    Empty,
    /// All have this rank, and these dims where they are given.
    Ranked(Vec<Option<Expr>>),
    /// Ranks may differ.
    Any,
}

/// What is known of the tensors in a sequence or an optional.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PartialType {
    dtype: DType,
    dims: PartialDims,
}

impl PartialType {
    /// Tensors of `dtype`.
    pub fn new(dtype: DType, dims: PartialDims) -> Self {
        Self { dtype, dims }
    }

    /// Tensors that all have exactly this type.
    pub fn of(ty: &TensorType) -> Self {
        Self::new(ty.dtype, PartialDims::Ranked(ty.dims.iter().copied().map(Some).collect()))
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// What is known of the shapes.
    pub fn dims(&self) -> &PartialDims {
        &self.dims
    }

    /// What holds for the tensors of both, or `None` if the dtypes differ.
    #[doc(hidden)]
    pub fn join(&self, other: &Self) -> Option<Self> {
        use PartialDims::{Any, Empty, Ranked};
        let dims = match (&self.dims, &other.dims) {
            (Empty, _) => return Some(other.clone()),
            (_, Empty) => return Some(self.clone()),
            (Ranked(a), Ranked(b)) if a.len() == b.len() => {
                Ranked(a.iter().zip(b).map(|(a, b)| a.filter(|_| a == b)).collect())
            }
            _ => Any,
        };
        (self.dtype == other.dtype).then(|| Self::new(self.dtype, dims))
    }

    pub(crate) fn filter_map(&self, change: &mut dyn FnMut(Expr) -> Option<Expr>) -> Self {
        match &self.dims {
            PartialDims::Ranked(dims) => {
                let dims = dims.iter().map(|dim| dim.and_then(&mut *change)).collect();
                Self::new(self.dtype, PartialDims::Ranked(dims))
            }
            _ => self.clone(),
        }
    }
}

/// The type of a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// A dense tensor.
    Tensor(TensorType),
    /// A list of integers. The type says everything, so the value takes no room at run time.
    Shape(Vec<Expr>),
    /// One integer; like a shape, it takes no room.
    Scalar(Expr),
    /// A fixed number of values.
    Tuple(Vec<Type>),
    /// Any number of tensors.
    Sequence(PartialType),
    /// A tensor or nothing.
    Optional(PartialType),
    /// A sequence or nothing.
    OptionalSequence(PartialType),
    /// An array of strings with these dims. Only builtins read and write strings.
    Strings(Vec<Expr>),
    /// An array of maps that have the same keys, however many.
    Maps {
        /// What the keys are: `i64` or strings.
        keys: ElementType,
        /// What the values are.
        values: ElementType,
        /// None for a single map, and one for a list of maps.
        dims: Vec<Expr>,
    },
}

impl Type {
    /// A tensor of `dtype` with these dims.
    pub fn tensor(dtype: DType, dims: impl IntoIterator<Item = impl Into<Expr>>) -> Self {
        Self::Tensor(TensorType::new(dtype, dims))
    }

    /// The tensor type, if this is one.
    pub fn as_tensor(&self) -> Option<&TensorType> {
        match self {
            Self::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// **Unstable.** A tensor or strings, with these dims.
    pub fn array(element: ElementType, dims: impl IntoIterator<Item = impl Into<Expr>>) -> Self {
        match element {
            ElementType::Number(dtype) => Self::tensor(dtype, dims),
            _ => Self::Strings(dims.into_iter().map(Into::into).collect()),
        }
    }

    /// **Unstable.** The elements' type and the dims of a tensor or of strings.
    pub fn as_array(&self) -> Option<(ElementType, &[Expr])> {
        match self {
            Self::Tensor(ty) => Some((ElementType::Number(ty.dtype), ty.dims())),
            Self::Strings(dims) => Some((ElementType::String, dims)),
            _ => None,
        }
    }

    /// The dims of a tensor, of strings or of maps.
    #[doc(hidden)]
    pub fn dims(&self) -> Option<&[Expr]> {
        match self {
            Self::Maps { dims, .. } => Some(dims),
            _ => self.as_array().map(|(_, dims)| dims),
        }
    }

    /// This type with every size changed.
    #[must_use]
    #[doc(hidden)]
    pub fn map(&self, change: &mut dyn FnMut(Expr) -> Expr) -> Self {
        match self {
            Self::Tensor(ty) => Self::tensor(ty.dtype, ty.dims.iter().map(|&dim| change(dim))),
            Self::Shape(dims) => Self::Shape(dims.iter().map(|&dim| change(dim)).collect()),
            Self::Strings(dims) => Self::Strings(dims.iter().map(|&dim| change(dim)).collect()),
            &Self::Maps { keys, values, ref dims } => {
                Self::Maps { keys, values, dims: dims.iter().map(|&dim| change(dim)).collect() }
            }
            Self::Scalar(value) => Self::Scalar(change(*value)),
            Self::Tuple(fields) => Self::Tuple(fields.iter().map(|ty| ty.map(change)).collect()),
            Self::Sequence(ty) => Self::Sequence(ty.filter_map(&mut |dim| Some(change(dim)))),
            Self::Optional(ty) => Self::Optional(ty.filter_map(&mut |dim| Some(change(dim)))),
            Self::OptionalSequence(ty) => {
                Self::OptionalSequence(ty.filter_map(&mut |dim| Some(change(dim))))
            }
        }
    }

    /// The sizes that every value of this type has, in order: those that can bind a symbol.
    #[doc(hidden)]
    pub fn sizes(&self) -> Vec<Expr> {
        match self {
            Self::Tensor(ty) => ty.dims.to_vec(),
            Self::Shape(dims) | Self::Strings(dims) | Self::Maps { dims, .. } => dims.clone(),
            Self::Scalar(value) => vec![*value],
            Self::Tuple(fields) => fields.iter().flat_map(Self::sizes).collect(),
            _ => Vec::new(),
        }
    }

    /// Every symbol in it.
    pub fn symbols(&self) -> Vec<Sym> {
        let mut symbols = Vec::new();
        let _ = self.map(&mut |size| {
            symbols.extend(size.symbols());
            size
        });
        symbols
    }

    /// The types inside its tuples, each with a path such as `.0.1`; itself if it is no tuple.
    #[doc(hidden)]
    pub fn leaves(&self) -> Vec<(String, Self)> {
        let Self::Tuple(fields) = self else { return vec![(String::new(), self.clone())] };
        let leaves = fields.iter().enumerate().flat_map(|(n, field)| {
            field.leaves().into_iter().map(move |(path, leaf)| (format!(".{n}{path}"), leaf))
        });
        leaves.collect()
    }

    /// Its sizes beside those of `other`, in the parts that have one form.
    pub(crate) fn sizes_beside(&self, other: &Self) -> Vec<(Expr, Expr)> {
        match (self, other) {
            (Self::Tuple(a), Self::Tuple(b)) => {
                a.iter().zip(b).flat_map(|(a, b)| a.sizes_beside(b)).collect()
            }
            _ if self.same_form(other) => self.sizes().into_iter().zip(other.sizes()).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether `other` says no more than this of the tensors in its sequences and optionals.
    pub(crate) fn implies_partial_types(&self, other: &Self) -> bool {
        use Type::{Optional, OptionalSequence, Sequence, Tuple};
        match (self, other) {
            (Tuple(a), Tuple(b)) => a.iter().zip(b).all(|(a, b)| a.implies_partial_types(b)),
            (Sequence(a), Sequence(b))
            | (Optional(a), Optional(b))
            | (OptionalSequence(a), OptionalSequence(b)) => a.join(b).as_ref() == Some(b),
            _ => true,
        }
    }

    /// Whether the types differ in their sizes at most.
    #[doc(hidden)]
    pub fn same_form(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Tensor(a), Self::Tensor(b)) => {
                a.dtype == b.dtype && a.dims.len() == b.dims.len()
            }
            (Self::Shape(a), Self::Shape(b)) | (Self::Strings(a), Self::Strings(b)) => {
                a.len() == b.len()
            }
            (Self::Maps { keys, values, dims }, Self::Maps { keys: k, values: v, dims: d }) => {
                (keys, values, dims.len()) == (k, v, d.len())
            }
            (Self::Scalar(_), Self::Scalar(_)) => true,
            (Self::Tuple(a), Self::Tuple(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.same_form(b))
            }
            (Self::Sequence(a), Self::Sequence(b))
            | (Self::Optional(a), Self::Optional(b))
            | (Self::OptionalSequence(a), Self::OptionalSequence(b)) => a.dtype == b.dtype,
            _ => false,
        }
    }
}

fn write_list<T: fmt::Display>(
    f: &mut fmt::Formatter<'_>,
    items: impl IntoIterator<Item = T>,
) -> fmt::Result {
    items
        .into_iter()
        .enumerate()
        .try_for_each(|(index, item)| write!(f, "{}{item}", if index == 0 { "" } else { ", " }))
}

fn write_sizes(f: &mut fmt::Formatter<'_>, head: &dyn fmt::Display, sizes: &[Expr]) -> fmt::Result {
    write!(f, "{head}[")?;
    write_list(f, sizes)?;
    f.write_str("]")
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_sizes(f, &self.dtype, &self.dims)
    }
}

impl fmt::Display for PartialType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[", self.dtype)?;
        match &self.dims {
            PartialDims::Empty => f.write_str("empty")?,
            PartialDims::Any => f.write_str("..")?,
            PartialDims::Ranked(dims) => {
                write_list(
                    f,
                    dims.iter().map(|dim| dim.map_or("?".to_owned(), |d| d.to_string())),
                )?;
            }
        }
        f.write_str("]")
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tensor(ty) => ty.fmt(f),
            Self::Shape(dims) => write_sizes(f, &"shape", dims),
            Self::Strings(dims) => write_sizes(f, &"string", dims),
            Self::Maps { keys, values, dims } => {
                write_sizes(f, &format_args!("map<{keys}, {values}>"), dims)
            }
            Self::Scalar(value) => write!(f, "scalar[{value}]"),
            Self::Tuple(fields) => {
                f.write_str("(")?;
                write_list(f, fields)?;
                f.write_str(")")
            }
            Self::Sequence(ty) => write!(f, "sequence<{ty}>"),
            Self::Optional(ty) => write!(f, "optional<{ty}>"),
            Self::OptionalSequence(ty) => write!(f, "optional<sequence<{ty}>>"),
        }
    }
}
