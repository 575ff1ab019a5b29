//! The tensors that an attention's kernel reads, and its launch on them.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use tensmith_ir::axes::linearize;
use tensmith_ir::fused::{Group, GroupTensor, TOTAL};
use tensmith_ir::scalar::{Access, Body};
use tensmith_ir::tir::Kernel;
use tensmith_ir::{Builder, Expr, Result, Scope, Type, Value};

use super::find::Attention;
use super::inputs::Inputs;
use super::merge::{merge, result_types};
use crate::checked::check_accesses;
use crate::options::Options;

#[derive(Default)]
pub(crate) struct Tensors(IndexSet<Value>);

impl Tensors {
    /// The number by which the kernel knows `value`.
    pub fn number(&mut self, value: Value) -> usize {
        self.0.insert_full(value).0
    }

    /// The number of the kernel's first result, once all its inputs have theirs.
    pub fn first_result(&self) -> usize {
        self.0.len()
    }

    /// One of an attention's formulas as a kernel computes it, with one offset for each load.
    pub fn flat(&mut self, b: &Builder, inputs: &Inputs<'_>, formula: &Body) -> Result<Body> {
        let mut read = FxHashMap::default();
        for load in formula.loads().filter(|load| load.input != TOTAL) {
            let value = inputs.value(load.input)?;
            read.insert(load.input, (self.number(value), b.ty(value).sizes()));
        }
        let scope = Scope::default();
        let flat =
            scope.splice(formula, &|_| None, &|e| e, &mut |load| match read.get(&load.input) {
                Some((input, dims)) => scope.read(Access {
                    input: *input,
                    indices: &[linearize(load.indices, dims)],
                    ..load
                }),
                None => scope.read(load),
            });
        scope.finish(flat)
    }

    /// Launches the kernel that `write` gives, and merges its results if the keys are in `parts`.
    pub fn launch(
        self,
        b: &mut Builder,
        options: &Options,
        (attention, parts): (&Attention, Option<Expr>),
        write: impl FnOnce(&Group) -> Result<Kernel>,
    ) -> Result<Value> {
        let (inputs, results) = (Vec::from_iter(self.0), result_types(attention, parts));
        let types = inputs.iter().map(|&input| b.tensor(input).cloned());
        let types = types.chain(results.iter().cloned().map(Ok));
        let tensors = types.map(|ty| Ok(GroupTensor { ty: ty?, is_constant: false }));
        let tensors: Vec<GroupTensor> = tensors.collect::<Result<_>>()?;
        let group =
            Group { arguments: tensors.len(), tensors, stages: Vec::new(), rows: None, plan: None };
        let mut kernel = write(&group)?;
        if options.checked {
            kernel.code = Arc::new(check_accesses(&kernel.code));
        }
        let results = results.into_iter().map(Type::Tensor).collect();
        match b.launch(Arc::new(kernel), &inputs, results)?[..] {
            [sums, largest, totals] => merge(b, attention, [sums, largest, totals]),
            ref whole => Ok(whole[0]),
        }
    }
}
