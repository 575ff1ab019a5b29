//! **Unstable.** A node's attributes, read by name as Rust types.
//!
//! An attribute that is overlooked would give a wrong number, so [`NodeAttributes`] remembers which
//! were read, and a node with any other is refused.

use std::cell::Cell;

use tensmith_ir::{DType, Error, Expr, Result, Value};

/// An attribute's value, in terms that every format has.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Attribute<'a> {
    /// An integer, or a truth value as 0 or 1. In a PyTorch program it may depend on sizes.
    Int(Expr),
    /// A float.
    Float(f64),
    /// A list of integers, or an empty list of any kind.
    Ints(Vec<Expr>),
    /// A list of floats.
    Floats(Vec<f64>),
    /// A string.
    Text(&'a str),
    /// An element type.
    DType(DType),
    /// A tensor.
    Tensor(Value),
    /// Something else, such as a subgraph. It can only be [ignored](NodeAttributes::ignore).
    Other,
}

/// A Rust type that an attribute can be read as. `A` is how the attribute is held.
pub trait FromAttribute<A>: Sized {
    /// What the attribute must be, such as `an integer`.
    const DESCRIPTION: &'static str;

    /// The value, or `None` if the attribute holds one that this type cannot.
    fn read(attribute: &A) -> Result<Option<Self>>;
}

/// **Unstable.** Implements [`FromAttribute`] for several types, which may use the lifetime `'a`.
/// Each row has the type, its description, and how to read it as an `Option`.
#[macro_export]
macro_rules! from_attribute {
    (for $held:ty; $($ty:ty, $description:literal, |$attribute:ident| $read:expr;)*) => {$(
        impl<'a> $crate::attributes::FromAttribute<$held> for $ty {
            const DESCRIPTION: &'static str = $description;

            fn read($attribute: &$held) -> ::tensmith_ir::Result<Option<Self>> {
                Ok($read)
            }
        }
    )*};
}

impl Attribute<'_> {
    fn int(&self) -> Option<Expr> {
        if let Self::Int(value) = self { Some(*value) } else { None }
    }

    fn constants(&self) -> Option<Vec<i64>> {
        let Self::Ints(values) = self else { return None };
        values.iter().map(|value| value.as_const()).collect()
    }
}

from_attribute! {
    for Attribute<'a>;
    Attribute<'a>, "anything", |a| Some(a.clone());
    Expr, "an integer", |a| a.int();
    i64, "a constant integer", |a| a.int().and_then(Expr::as_const);
    usize, "a constant integer that is not negative",
        |a| a.int().and_then(|value| value.as_const()?.try_into().ok());
    bool, "a truth value", |a| a.int().and_then(Expr::as_const).map(|value| value != 0);
    f64, "a constant number", |a| match a {
        Attribute::Float(value) => Some(*value),
        _ => a.int().and_then(Expr::as_const).map(|value| value as f64),
    };
    Vec<Expr>, "a list of integers",
        |a| if let Attribute::Ints(values) = a { Some(values.clone()) } else { None };
    Vec<i64>, "a list of constant integers", |a| a.constants();
    Vec<f64>, "a list of constant numbers", |a| match a {
        Attribute::Floats(values) => Some(values.clone()),
        _ => a.constants().map(|values| values.into_iter().map(|value| value as f64).collect()),
    };
    &'a str, "a string", |a| if let Attribute::Text(text) = a { Some(*text) } else { None };
    DType, "a dtype", |a| if let Attribute::DType(dtype) = a { Some(*dtype) } else { None };
    Value, "a tensor", |a| if let Attribute::Tensor(value) = a { Some(*value) } else { None };
}

/// The attributes of one node. An importer holds each as an `A` of its own.
#[derive(Debug)]
pub struct NodeAttributes<'a, A = Attribute<'a>> {
    entries: Vec<Entry<'a, A>>,
}

#[derive(Debug)]
struct Entry<'a, A> {
    name: &'a str,
    value: A,
    was_read: Cell<bool>,
}

impl<'a, A> FromIterator<(&'a str, A)> for NodeAttributes<'a, A> {
    fn from_iter<I: IntoIterator<Item = (&'a str, A)>>(attributes: I) -> Self {
        let entry = |(name, value)| Entry { name, value, was_read: Cell::new(false) };
        Self { entries: attributes.into_iter().map(entry).collect() }
    }
}

impl<'a, A> NodeAttributes<'a, A> {
    /// An attribute's value, if the node has it.
    pub fn get<T: FromAttribute<A>>(&self, name: &str) -> Result<Option<T>> {
        let Some(attribute) = self.find(name) else { return Ok(None) };
        let mistyped = || Error::invalid(format!("attribute {name:?} must be {}", T::DESCRIPTION));
        T::read(attribute)?.ok_or_else(mistyped).map(Some)
    }

    /// An attribute's value, or `default`. Files leave out an attribute that has its default, and
    /// do not say what that is.
    pub fn get_or<T: FromAttribute<A>>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.get(name)?.unwrap_or(default))
    }

    /// The value of an attribute that has to be there.
    pub fn required<T: FromAttribute<A>>(&self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| Error::invalid(format!("attribute {name:?} is missing")))
    }

    /// A truth value that is false by default.
    pub fn flag(&self, name: &str) -> Result<bool>
    where
        bool: FromAttribute<A>,
    {
        self.get_or(name, false)
    }

    /// A float. ONNX and TensorFlow hold floats in 32 bits, so the default is one too.
    pub fn float(&self, name: &str, default: f32) -> Result<f64>
    where
        f64: FromAttribute<A>,
    {
        self.get_or(name, f64::from(default))
    }

    /// What stands beside the word that a string attribute holds. The first is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T>
    where
        &'a str: FromAttribute<A>,
    {
        crate::choose(&format!("attribute {name:?}"), self.get::<&'a str>(name)?, choices)
    }

    /// Accepts an attribute that has no bearing on the results.
    pub fn ignore(&self, name: &str) {
        self.find(name);
    }

    /// The attributes that were neither read nor ignored. Of several with one name, only the first
    /// can be.
    pub fn unread(&self) -> impl Iterator<Item = (&'a str, &A)> {
        let unread = self.entries.iter().filter(|entry| !entry.was_read.get());
        unread.map(|entry| (entry.name, &entry.value))
    }

    fn find(&self, name: &str) -> Option<&A> {
        let entry = self.entries.iter().find(|entry| entry.name == name)?;
        entry.was_read.set(true);
        Some(&entry.value)
    }
}
