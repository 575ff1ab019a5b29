//! The one error that lists every operator which a model has and nothing builds.

use std::collections::BTreeMap;

use tensmith_ir::{Error, Result};

/// Collects a model's unsupported operators before it is imported, so that one error names all.
#[derive(Debug, Default)]
pub struct Unsupported {
    /// How the error lists each, by its name.
    operators: BTreeMap<String, String>,
}

impl Unsupported {
    /// Notes an operator, by a name that [`Operators::find`](super::Operators::find) would take.
    /// The error lists it as `describe` says for its first node.
    pub fn add(&mut self, name: &str, describe: impl FnOnce() -> String) {
        if !self.operators.contains_key(name) {
            self.operators.insert(name.to_owned(), describe());
        }
    }

    /// The operators' names, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.operators.keys().map(String::as_str)
    }

    /// What an importer gives when it reaches such a node. [`Unsupported::explain`] replaces it.
    pub fn reached() -> Error {
        Error::unsupported("the operator is not supported")
    }

    /// `imported`, with the list in place of any error. An import that succeeds had those operators
    /// only in branches that folded away. `detour` is the format's own way to do without them.
    pub fn explain<T>(&self, imported: Result<T>, detour: &str) -> Result<T> {
        let Some(first) = self.names().next() else { return imported };
        imported.map_err(|_| {
            let list = Vec::from_iter(self.operators.values().map(String::as_str)).join(", ");
            let first = first.escape_debug();
            Error::unsupported(format!("unsupported operators: {list}"))
                .with_remedy(format!(
                    "define each by a .tsir function, as in `--operator {first}=FILE.tsir` or \
                     Python's `operators=` (docs/custom-operators.md), or {detour}"
                ))
                .with_operators(self.names())
        })
    }
}
