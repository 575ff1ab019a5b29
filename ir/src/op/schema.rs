//! **Unstable.** What [`op!`](crate::op) records of an operator: its attributes, their defaults and
//! the docs. A [`Registry`](crate::Registry) lists these.

use super::{Attr, AttrValue, Constructor};
use crate::{Error, Result};

/// An operator that [`op!`](crate::op) declared.
pub trait Declared {
    /// Its description.
    const SCHEMA: &'static OpSchema;
}

/// The description of an operator.
#[derive(Debug)]
pub struct OpSchema {
    /// The name in the text form.
    pub name: &'static str,
    /// The struct's doc comment. Each line keeps the space that follows `///`.
    pub doc: &'static str,
    /// The attributes, in the order of declaration.
    pub attrs: &'static [AttrSchema],
    /// The struct's `from_attrs`.
    pub build: Constructor,
}

/// The description of an attribute.
#[derive(Debug)]
pub struct AttrSchema {
    /// The name of the field, and of the attribute in the text form.
    pub name: &'static str,
    /// The field's doc comment. Each line keeps the space that follows `///`.
    pub doc: &'static str,
    /// Gives the [values that it takes](AttrValue::kind).
    pub kind: fn() -> String,
    /// Gives the default of an `optional` attribute.
    pub default: fn() -> Option<Attr>,
}

impl OpSchema {
    /// What it means to leave out the attribute `name`.
    #[doc(hidden)]
    pub fn implied(&self, name: &str) -> Attr {
        let attr = self.attrs.iter().find(|attr| attr.name == name);
        attr.and_then(|attr| (attr.default)()).unwrap_or(Attr::Absent)
    }

    /// Refuses an attribute that the operator does not have.
    #[doc(hidden)]
    pub fn check_names(&self, given: &[(&str, Attr)]) -> Result<()> {
        match given.iter().find(|(key, _)| self.attrs.iter().all(|attr| attr.name != *key)) {
            Some((key, _)) => {
                Err(Error::invalid(format!("`{}` has no attribute `{key}`", self.name)))
            }
            None => Ok(()),
        }
    }

    /// Reads the attribute `name` from those that are `given`.
    #[doc(hidden)]
    pub fn read<T: AttrValue>(&self, name: &str, given: &[(&str, Attr)]) -> Result<T> {
        let (value, fault) = match given.iter().find(|(key, _)| *key == name) {
            Some((_, value)) => (T::from_attr(value), "has a value of the wrong kind"),
            None => (T::from_attr(&self.implied(name)), "is missing"),
        };
        value
            .ok_or_else(|| Error::invalid(format!("attribute `{name}` of `{}` {fault}", self.name)))
    }
}
