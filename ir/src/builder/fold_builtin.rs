//! Calls a registered builtin while a function is built, if its arguments are constants.

use tensmith_arith::Expr;
use tensmith_runtime::{self as runtime, Tensor, builtins};

use super::Builder;
use crate::{TensorType, Type, Value};

/// How many more elements than its inputs a folded call's results may have. Larger results are made
/// by each run, so that they do not swell the artifact.
const MAX_ADDED_ELEMENTS: usize = 1 << 14;

impl Builder {
    /// The results of a call, if it can be made now. Their `types` must be tensors of fixed shapes.
    ///
    /// A call that fails, or gives other types, is left to fail when it runs, which may be never.
    /// The runtime's own builtins are left too: some are random, or make sequences.
    pub(super) fn fold_builtin(
        &self,
        name: &str,
        inputs: &[Value],
        ints: &[Expr],
        types: &[Type],
    ) -> Option<Vec<Tensor>> {
        if !self.folds || !builtins::is_registered(name) {
            return None;
        }
        let inputs: Vec<Tensor> =
            inputs.iter().map(|&input| self.as_constant(input).cloned()).collect::<Option<_>>()?;
        let ints: Vec<i64> = ints.iter().map(|int| int.as_const()).collect::<Option<_>>()?;
        let types: Vec<&TensorType> = types.iter().map(Type::as_tensor).collect::<Option<_>>()?;
        let elements =
            usize::try_from(types.iter().map(|ty| ty.elements()).sum::<Expr>().as_const()?);
        if elements.ok()? > inputs.iter().map(Tensor::len).sum::<usize>() + MAX_ADDED_ELEMENTS {
            return None;
        }

        let _mode = runtime::float_mode::StandardFloatMode::enter();
        let inputs = inputs.into_iter().map(runtime::Value::from).collect();
        let results = builtins::call(name, inputs, &ints).ok()?.into_iter();
        let results: Vec<Tensor> = results.map(|v| v.into_tensor().ok()).collect::<Option<_>>()?;
        results.iter().map(TensorType::of).eq(types.into_iter().cloned()).then_some(results)
    }
}
