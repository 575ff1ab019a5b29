//! The builtins that other crates add.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, PoisonError, RwLock};

use super::Args;
use crate::error::invalid;
use crate::{Result, Value};

/// No name of the runtime's own has it, so a later release cannot take a registered name.
pub(super) const SEPARATOR: &str = "::";

type Function = dyn Fn(&mut Args<'_>) -> Result<Vec<Value>> + Send + Sync;

static ALL: RwLock<Vec<Registered>> = RwLock::new(Vec::new());

#[derive(Clone)]
pub(super) struct Registered {
    name: Arc<str>,
    function: Arc<Function>,
}

/// Adds a builtin for the rest of the process. An operator calls it by `Builder::builtin`.
///
/// - `name` has the form `owner::name`, where the owner is usually your crate. It can be registered
///   only once. An artifact holds the name alone, so a program that loads one registers first.
/// - The results must depend only on the arguments: the compiler merges equal calls, drops unused
///   ones, and makes those on constants while it compiles.
/// - A tensor result whose dtype or shape is not what the caller declared fails the run, before any
///   kernel reads it. So does a panic. The model can then be run again.
/// - It is called on the thread that runs the model, and so perhaps on several at once.
///
/// A process with registered builtins does not use the compile cache.
pub fn register(
    name: &str,
    function: impl Fn(&mut Args<'_>) -> Result<Vec<Value>> + Send + Sync + 'static,
) -> Result<()> {
    if name.split_once(SEPARATOR).is_none_or(|(owner, rest)| owner.is_empty() || rest.is_empty()) {
        return Err(invalid!("cannot register `{name}`; give it a name like `my_crate::median`"));
    }
    let mut all = ALL.write().unwrap_or_else(PoisonError::into_inner);
    if all.iter().any(|known| *known.name == *name) {
        return Err(invalid!("`{name}` is already registered; register each builtin only once"));
    }
    all.push(Registered { name: name.into(), function: Arc::new(function) });
    Ok(())
}

/// Whether [`register`] has added a builtin of this name.
pub fn is_registered(name: &str) -> bool {
    Registered::named(name).is_some()
}

/// Whether [`register`] has added any builtin.
#[doc(hidden)]
pub fn any_registered() -> bool {
    !ALL.read().unwrap_or_else(PoisonError::into_inner).is_empty()
}

impl Registered {
    pub(super) fn named(name: &str) -> Option<Self> {
        let all = ALL.read().unwrap_or_else(PoisonError::into_inner);
        all.iter().find(|known| *known.name == *name).cloned()
    }

    pub(super) fn call(&self, args: &mut Args<'_>) -> Result<Vec<Value>> {
        // No launch is under way, and a failed run drops whatever the builtin had half made.
        catch_unwind(AssertUnwindSafe(|| (self.function)(args))).unwrap_or_else(|payload| {
            Err(invalid!("the builtin `{}` panicked: {}", self.name, message_of(&*payload)))
        })
    }
}

fn message_of(payload: &(dyn Any + Send)) -> &str {
    let formatted = || payload.downcast_ref::<String>().map(String::as_str);
    payload.downcast_ref::<&str>().copied().or_else(formatted).unwrap_or("it gave no message")
}
