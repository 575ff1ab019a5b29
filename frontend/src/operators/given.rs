//! The options that give operators from outside. They hold no expressions, which belong to one
//! compilation, so a definition stays text until an import parses it.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use tensmith_ir::{Attr, Builder, Error, Op, Registry, Result, Value};

use super::Call;
use crate::Options;

pub(super) type Binding = dyn Fn(&mut Builder, &Call<'_>) -> Result<Vec<Value>> + Send + Sync;

/// The `from_attrs` of an operator that [`op!`](tensmith_ir::op) declares.
pub type OpConstructor = fn(&[(&str, Attr)]) -> Result<Arc<dyn Op>>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Given {
    pub(super) operators: Vec<(String, Meaning)>,
    ops: Vec<(&'static str, OpConstructor)>,
}

/// The compile cache's key is made from `Debug`, so that must show a definition's whole text.
#[derive(Clone, Debug)]
pub(super) enum Meaning {
    Binding(SharedBinding),
    Definition { origin: String, text: Arc<str> },
}

/// The wrapper keeps [`Options`] unwind-safe, which programs may rely on.
pub(super) struct SharedBinding(pub AssertUnwindSafe<Arc<Binding>>);

impl Clone for SharedBinding {
    fn clone(&self) -> Self {
        Self(AssertUnwindSafe(Arc::clone(&self.0)))
    }
}

impl fmt::Debug for SharedBinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl Options {
    /// **Unstable.** Has `build` make the results of each node whose operator is `name`.
    /// [`operators`](crate::operators) has the names and an example.
    ///
    /// `build` may be called several times for one node, as an importer tries ranks and sizes.
    pub fn with_binding(
        mut self,
        name: impl Into<String>,
        build: impl Fn(&mut Builder, &Call<'_>) -> Result<Vec<Value>> + Send + Sync + 'static,
    ) -> Self {
        let binding = SharedBinding(AssertUnwindSafe(Arc::new(build)));
        self.outside.operators.push((name.into(), Meaning::Binding(binding)));
        self
    }

    /// **Unstable.** Defines the operator `name` by the `.tsir` function in `text`. Errors
    /// call the text `origin`. Some node must have that operator.
    pub fn with_definition(
        mut self,
        name: impl Into<String>,
        origin: impl Into<String>,
        text: &str,
    ) -> Self {
        let definition = Meaning::Definition { origin: origin.into(), text: text.into() };
        self.outside.operators.push((name.into(), definition));
        self
    }

    /// **Unstable.** Lets `.tsir` text name an [`Op`] of your own, given its `NAME` and `from_attrs`.
    pub fn with_op(mut self, name: &'static str, constructor: OpConstructor) -> Self {
        self.outside.ops.push((name, constructor));
        self
    }

    /// **Unstable.** The operators that `.tsir` text may name: the library's, and those of
    /// [`with_op`](Self::with_op). It is an error if two have one name.
    pub fn registry(&self) -> Result<Registry> {
        let mut registry = tensmith_ops::registry();
        for &(name, constructor) in &self.outside.ops {
            if registry.names().any(|taken| taken == name) {
                return Err(Error::invalid(format!("two operators are called `{name}`"))
                    .with_remedy("give yours another name, and register it once"));
            }
            registry.add(name, constructor);
        }
        Ok(registry)
    }

    /// Whether importing may run Rust code from outside. Such code may keep expressions, and a
    /// cache cannot tell what it does.
    #[doc(hidden)]
    pub fn runs_outside_code(&self) -> bool {
        let is_binding = |(_, meaning): &(String, Meaning)| matches!(meaning, Meaning::Binding(_));
        !self.outside.ops.is_empty() || self.outside.operators.iter().any(is_binding)
    }
}
