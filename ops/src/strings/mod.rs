//! **Unstable.** Arrays of strings. No kernel reads them, so everything here calls builtins.
//!
//! [`Builder::dims`] and [`Builder::rank`] take strings as they take tensors.

mod case;
mod moves;
mod numbers;
mod pairs;
mod pieces;
mod regex;
mod syntax;

pub use case::*;
pub use moves::*;
pub use numbers::*;
pub use pairs::*;
pub use pieces::*;
pub use regex::*;
use tensmith_ir::{Builder, Expr, Result, Strings, Type, Value, runtime};

/// Whether `value` is strings.
pub fn are_strings(b: &Builder, value: Value) -> bool {
    matches!(b.ty(value), Type::Strings(_))
}

/// The dims of `value`, which must be strings.
pub fn dims(b: &Builder, value: Value) -> Result<Vec<Expr>> {
    match b.ty(value) {
        Type::Strings(_) => b.dims(value),
        other => Err(b.invalid(format!("expected strings, found {other}"))),
    }
}

/// Strings that are known now.
pub fn constant(
    b: &mut Builder,
    shape: &[usize],
    items: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Result<Value> {
    b.constant_strings(&Strings::new(shape, items)?)
}

/// A constant that is a tensor or strings.
pub fn constant_array(b: &mut Builder, array: &runtime::Value) -> Result<Value> {
    match array {
        runtime::Value::Strings(strings) => b.constant_strings(strings),
        other => b.constant(other.as_tensor()?.clone()),
    }
}

/// The tensor or the strings that `value` is, if they are known.
pub fn as_constant_array(b: &Builder, value: Value) -> Option<runtime::Value> {
    let tensor = || b.as_constant(value).cloned().map(Into::into);
    b.as_constant_strings(value).cloned().map(Into::into).or_else(tensor)
}
