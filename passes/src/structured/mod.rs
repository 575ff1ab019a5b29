//! Passes over structured computations, which know no operator by name.

pub(crate) use tensmith_ir::axes;
pub(crate) mod contraction;
pub(crate) mod dataflow;
pub(crate) mod estimate;
pub(crate) mod inline;
pub(crate) mod integer_run;
pub(crate) mod layout;
pub(crate) mod pack;
pub(crate) mod split;
pub(crate) mod weights;

use std::cell::RefCell;

use indexmap::IndexSet;
use tensmith_ir::scalar::{Access, Body};
use tensmith_ir::{Builder, Compute, Expr, Reduction, Result, Scalar, Scope, Value};

/// How many source nodes a fused node names.
const MAX_SOURCES: usize = 24;

/// The inputs of a computation that is being put together from others.
#[derive(Default)]
pub(crate) struct Operands(RefCell<IndexSet<Value>>);

impl Operands {
    /// `access`, on `value`.
    pub fn read<'s>(&self, scope: &'s Scope<'s>, value: Value, access: Access<'_>) -> Scalar<'s> {
        let input = self.0.borrow_mut().insert_full(value).0;
        scope.read(Access { input, ..access })
    }

    /// Adds the computation of `body`, whose loads came from [`Operands::read`].
    pub fn emit(
        &self,
        b: &mut Builder,
        dims: Vec<Expr>,
        reduction: Option<(Reduction, Vec<Expr>)>,
        body: Body,
    ) -> Result<Value> {
        let (body, used) = body.renumber_inputs();
        let inputs: Vec<Value> = used.into_iter().map(|slot| self.0.borrow()[slot]).collect();
        b.structured(Compute::new(dims, reduction, body), &inputs)
    }
}

/// A computation's reduction, as [`Compute::new`] takes it.
pub(crate) fn reduction_of(compute: &Compute) -> Option<(Reduction, Vec<Expr>)> {
    compute.reduction().map(|kind| (kind, compute.reduced_extents().to_vec()))
}

/// One name for the source nodes that went into a computation.
pub(crate) fn joined_sources<'a>(sources: impl IntoIterator<Item = &'a str>) -> String {
    let names: IndexSet<&str> = sources.into_iter().flat_map(|s| s.split(" + ")).collect();
    let shown = names.iter().copied().filter(|name| !name.is_empty() && *name != "...");
    let mut shown: Vec<&str> = shown.collect();
    if shown.len() > MAX_SOURCES || names.contains("...") {
        shown.truncate(MAX_SOURCES);
        shown.push("...");
    }
    shown.join(" + ")
}
