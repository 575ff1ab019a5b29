//! Puts a computation together from parts of others.

use std::cell::RefCell;

use indexmap::IndexSet;
use tensmith_ir::scalar::{Access, Body, Inst, InstId};
use tensmith_ir::{Builder, Compute, Contraction, Expr, Reduction, Result, Scalar, Scope, Value};

/// The inputs of a computation that is being put together.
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
        contraction: Option<Contraction>,
    ) -> Result<Value> {
        let (body, used) = body.renumber_inputs();
        let inputs: Vec<Value> = used.into_iter().map(|slot| self.0.borrow()[slot]).collect();
        b.structured(Compute::new(dims, reduction, body).with_contraction(contraction), &inputs)
    }
}

/// A computation's reduction, as [`Compute::new`] takes it.
pub(crate) fn reduction_of(compute: &Compute) -> Option<(Reduction, Vec<Expr>)> {
    compute.reduction().map(|kind| (kind, compute.reduced_extents().to_vec()))
}

/// Copies the part of `body` that `root` needs, which must read no index from data. `change` sees
/// each expression, and `replace` may give another result for an instruction.
pub(crate) fn copy_part<'s>(
    scope: &'s Scope<'s>,
    body: &Body,
    root: InstId,
    change: &dyn Fn(Expr) -> Expr,
    replace: &mut dyn FnMut(InstId, &Inst) -> Option<Scalar<'s>>,
) -> Scalar<'s> {
    let mut results = vec![0; root + 1];
    for id in body.needed_by(root) {
        let (inst, dtype) = &body.insts()[id];
        let inst = inst.map(&mut |operand| results[operand], &mut |e| change(e));
        results[id] = replace(id, &inst).unwrap_or_else(|| scope.add(inst, *dtype)).id();
    }
    scope.scalar(results[root])
}
