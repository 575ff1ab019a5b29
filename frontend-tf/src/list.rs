//! TensorLists and TensorArrays. One becomes a sequence only once an element of it is written.

use tensmith_ir::{Builder, DType, Error, Expr, LoopStep, PartialDims, PartialType, Result, Value};
use tensmith_ops::{self as ops, sequence};

/// A known rank, and the dims that are known.
pub(crate) type Dims = Vec<Option<Expr>>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct List {
    pub dtype: DType,
    /// Whether the elements are complex. Their shapes then end in the 2 of the parts.
    pub holds_pairs: bool,
    /// What the graph says of the elements' shape.
    pub declared: Option<Dims>,
    /// Whether a write past the end makes it longer.
    pub grows: bool,
    /// `None` if only the sequence can tell.
    pub length: Option<Expr>,
    pub contents: Contents,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Contents {
    /// Nothing is written, so every element reads as zeros.
    Blank,
    /// The elements are the slices of a tensor along its first axis.
    Rows(Value),
    Sequence(Value),
}

impl List {
    pub fn blank(b: &mut Builder, dtype: DType, length: Expr) -> Result<Self> {
        b.require(length.greater_eq(0), "a list cannot have {} elements", &[length])?;
        let length = Some(length);
        Ok(Self {
            dtype,
            holds_pairs: false,
            declared: None,
            grows: false,
            length,
            contents: Contents::Blank,
        })
    }

    pub fn of_rows(b: &mut Builder, rows: Value) -> Result<Self> {
        ops::normalize_axis(b, 0, b.rank(rows)?)?;
        let blank = Self::blank(b, b.dtype(rows)?, b.dims(rows)?[0])?;
        Ok(Self { contents: Contents::Rows(rows), ..blank })
    }

    /// This list with one more statement of its elements' shape.
    pub fn declaring(mut self, mut dims: Option<Dims>) -> Self {
        if let Some(dims) = dims.as_mut().filter(|_| self.holds_pairs) {
            dims.push(Some(2.into()));
        }
        self.declared = completed(self.declared, dims);
        self
    }

    pub fn length(&self, b: &mut Builder) -> Result<Expr> {
        match (self.length, self.contents) {
            (Some(length), _) => Ok(length),
            (None, Contents::Sequence(value)) => sequence::length(b, value),
            (None, _) => Err(Error::internal("a list lost its length")),
        }
    }

    /// What the elements that have been written say of their shape.
    pub fn written_dims(&self, b: &Builder) -> Result<Option<Dims>> {
        Ok(match self.contents {
            Contents::Blank => None,
            Contents::Rows(rows) => Some(b.dims(rows)?[1..].iter().copied().map(Some).collect()),
            Contents::Sequence(value) => match sequence::element_type(b, value)?.dims() {
                PartialDims::Ranked(dims) => Some(dims.clone()),
                _ => None,
            },
        })
    }

    /// The shape of an element that is not written.
    fn blank_dims(&self) -> Result<Vec<Expr>> {
        let dims = self.declared.as_ref().and_then(|dims| dims.iter().copied().collect());
        dims.ok_or_else(|| {
            Error::invalid("a list is read before it is written, and its shape is not known")
                .with_remedy(
                    "only the model's author can tell it, by the TensorArray's `element_shape`",
                )
        })
    }

    /// The elements as a sequence, with zeros of `blank` dims for those that are not written.
    pub fn sequence(&self, b: &mut Builder, blank: &[Option<Expr>]) -> Result<Value> {
        match self.contents {
            Contents::Sequence(value) => Ok(value),
            Contents::Rows(rows) => sequence::unstack(b, rows, 0),
            Contents::Blank => {
                let ty = PartialType::new(self.dtype, PartialDims::Ranked(blank.to_vec()));
                let (empty, length) = (sequence::empty(b, ty)?, self.length(b)?);
                self.with_zeros(b, empty, length, blank)
            }
        }
    }

    /// `value` with `count` more elements, which all share one tensor of zeros.
    pub fn with_zeros(
        &self,
        b: &mut Builder,
        value: Value,
        count: Expr,
        dims: &[Option<Expr>],
    ) -> Result<Value> {
        let dims: Vec<Expr> = dims.iter().map(|dim| dim.unwrap_or(0.into())).collect();
        let zeros = ops::fill(b, self.dtype, 0.0, &dims)?;
        let results = b.repeat(count, &[value], &mut |b, _, carried| {
            Ok(LoopStep::counted(vec![sequence::insert(b, carried[0], zeros, None)?]))
        })?;
        Ok(results[0])
    }

    fn holding(&self, value: Value, length: Expr) -> Self {
        Self { contents: Contents::Sequence(value), length: Some(length), ..self.clone() }
    }

    pub fn get(&self, b: &mut Builder, index: Expr) -> Result<Value> {
        let length = self.length(b)?;
        require_element(b, index, length)?;
        match self.contents {
            Contents::Blank => ops::fill(b, self.dtype, 0.0, &self.blank_dims()?),
            Contents::Rows(rows) => ops::pick(b, rows, 0, index),
            Contents::Sequence(value) => sequence::at(b, value, index),
        }
    }

    pub fn set(&self, b: &mut Builder, index: Expr, element: Value) -> Result<Self> {
        let dims: Dims = b.dims(element)?.into_iter().map(Some).collect();
        let (mut value, mut length) = (self.sequence(b, &dims)?, self.length(b)?);
        if self.grows && !b.holds(index.less(length)) {
            value = self.with_zeros(b, value, (index + 1 - length).maximum(0), &dims)?;
            length = b.simplify(length.maximum(index + 1));
        }
        require_element(b, index, length)?;
        Ok(self.holding(sequence::set(b, value, element, index)?, length))
    }

    pub fn push(&self, b: &mut Builder, element: Value) -> Result<Self> {
        let dims: Dims = b.dims(element)?.into_iter().map(Some).collect();
        let (value, length) = (self.sequence(b, &dims)?, self.length(b)?);
        Ok(self.holding(sequence::insert(b, value, element, None)?, length + 1))
    }

    /// The list without its last element, and that element.
    pub fn pop(&self, b: &mut Builder) -> Result<(Self, Value)> {
        let last = self.length(b)? - 1;
        let element = self.get(b, last)?;
        let dims: Dims = b.dims(element)?.into_iter().map(Some).collect();
        let value = self.sequence(b, &dims)?;
        Ok((self.holding(sequence::erase(b, value, None)?, last), element))
    }

    /// The elements, which must have one shape, along a new first axis.
    pub fn stack(&self, b: &mut Builder) -> Result<Value> {
        let length = self.length(b)?;
        match self.contents {
            Contents::Rows(rows) => Ok(rows),
            Contents::Blank => {
                ops::fill(b, self.dtype, 0.0, &[vec![length], self.blank_dims()?].concat())
            }
            Contents::Sequence(value) => {
                let stacked = sequence::stack(b, value, 0)?;
                let known = completed(self.written_dims(b)?, self.declared.clone());
                let mut dims = b.dims(stacked)?;
                let known = [Some(length)].into_iter().chain(known.into_iter().flatten());
                dims.iter_mut().zip(known).for_each(|(dim, known)| *dim = known.unwrap_or(*dim));
                b.reshape(stacked, &dims)
            }
        }
    }

    /// The elements joined along their first axis.
    pub fn concat(&self, b: &mut Builder) -> Result<Value> {
        match self.contents {
            Contents::Sequence(value) => sequence::concat(b, value, 0),
            _ => {
                let stacked = self.stack(b)?;
                ops::flatten(b, stacked, 0..2)
            }
        }
    }
}

fn require_element(b: &mut Builder, index: Expr, length: Expr) -> Result<()> {
    b.require(index.within(length), "index {} is out of range for a list of {}", &[index, length])
}

/// `first`, with what it leaves open taken from `second`.
pub(crate) fn completed(first: Option<Dims>, second: Option<Dims>) -> Option<Dims> {
    match (first, second) {
        (Some(first), Some(second)) if first.len() == second.len() => {
            Some(first.into_iter().zip(second).map(|(a, b)| a.or(b)).collect())
        }
        (first, second) => first.or(second),
    }
}
