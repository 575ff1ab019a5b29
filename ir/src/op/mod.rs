//! Named operators: the trait that they implement, their attributes, and the registry.

mod attr;
mod declare;
pub mod schema;

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use indexmap::IndexMap;

pub use attr::{Attr, AttrValue};
use schema::{Declared, OpSchema};

use crate::{Builder, Error, Result, Value};

/// A named operator. Declare its struct with [`op!`](crate::op), then say what it computes.
pub trait Op: Attributes {
    /// Builds the results from other operators, computations or builtins.
    ///
    /// This is the operator's whole meaning: its type rule, constant folding, interpretation and
    /// code all come from here. It must refuse inputs that it cannot take, and give the same
    /// definition when it is called again on inputs of the same types.
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>>;

    /// Whether passes can do more with it than with its result, if that is a constant.
    #[doc(hidden)]
    fn stays_on_constants(&self, _b: &Builder, _inputs: &[Value]) -> bool {
        false
    }
}

/// An operator's name and attributes as plain data. [`op!`](crate::op) implements it.
pub trait Attributes: Any + Debug + Send + Sync {
    /// The name in the text form.
    fn name(&self) -> &'static str;

    /// Every attribute, in the order of declaration.
    fn attrs(&self) -> Vec<(&'static str, Attr)>;

    /// The same operator with other attributes.
    fn with_attrs(&self, attrs: &[(&str, Attr)]) -> Result<Arc<dyn Op>>;

    /// **Unstable.** What it means to leave out the attribute `name`: its default, if it has one.
    fn implied_attr(&self, _name: &str) -> Attr {
        Attr::Absent
    }
}

impl dyn Op {
    /// **Unstable.** The attributes that the text form writes: those that cannot be left out.
    pub fn written_attrs(&self) -> Vec<(&'static str, Attr)> {
        let mut attrs = self.attrs();
        attrs.retain(|(name, value)| *value != self.implied_attr(name));
        attrs
    }

    /// The operator, if it is a `T`.
    pub fn downcast<T: Op>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

/// The inputs as an array, or an error if there are not `N` of them.
pub fn arity<const N: usize>(inputs: &[Value]) -> Result<[Value; N]> {
    inputs
        .try_into()
        .map_err(|_| Error::invalid(format!("expected {N} inputs, found {}", inputs.len())))
}

type Constructor = fn(&[(&str, Attr)]) -> Result<Arc<dyn Op>>;

/// The operators that the text form may name.
#[derive(Clone, Debug, Default)]
pub struct Registry {
    constructors: IndexMap<&'static str, Constructor>,
    schemas: IndexMap<&'static str, &'static OpSchema>,
}

impl Registry {
    /// Makes an operator known, given its `NAME` and `from_attrs`.
    pub fn add(&mut self, name: &'static str, constructor: Constructor) {
        self.constructors.insert(name, constructor);
        self.schemas.shift_remove(name);
    }

    /// **Unstable.** Makes an operator known, with its description.
    pub fn declare<T: Declared>(&mut self) {
        self.add(T::SCHEMA.name, T::SCHEMA.build);
        self.schemas.insert(T::SCHEMA.name, T::SCHEMA);
    }

    /// **Unstable.** The description of each operator that was [declared](Self::declare), in order.
    pub fn schemas(&self) -> impl Iterator<Item = &'static OpSchema> + '_ {
        self.schemas.values().copied()
    }

    /// The names, in the order in which they were added.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + '_ {
        self.constructors.keys().copied()
    }

    /// The operator `name` with these attributes.
    pub fn build(&self, name: &str, attrs: &[(&str, Attr)]) -> Result<Arc<dyn Op>> {
        let unknown = || Error::invalid(format!("there is no operator `{name}`"));
        self.constructors.get(name).ok_or_else(unknown)?(attrs)
    }
}
