//! The one trait that a kind of machine implements.

use std::sync::Arc;

use tensmith_ir::fused::{Group, GroupTensor, Plan, Stage};
use tensmith_ir::runtime::program::Program;
use tensmith_ir::tir::{Code, Kernel};
use tensmith_ir::{Builder, Expr, Op, Result, Target, Tensor, Value};
use tensmith_ops::Conv;

use crate::analysis::estimates::Estimates;
use crate::pass::{Pass, Phase};
use crate::tuning::Tuning;

/// **Unstable.** Everything in a compilation that depends on the kind of machine.
///
/// The pipeline calls these in the order in which they are listed. [`Cpu`](crate::cpu::Cpu) is
/// the default; another back end can hold one, and hand on the calls that it has no answer to.
pub trait Backend: Send + Sync + 'static {
    /// Its choices for one group, as plain data that prints.
    type Plan: Plan;

    /// Its own graph passes for a phase. They run after the pipeline's.
    fn passes(&self, _phase: Phase) -> Vec<Pass> {
        Vec::new()
    }

    /// Whether a convolution of dequantised bytes should multiply their codes, and not floats. `dims`
    /// are its result's, and `filters` its constant codes. `recognize-quantized` asks.
    fn convolves_codes(
        &self,
        _cx: &Context<'_>,
        _conv: &Conv,
        _dims: &[Expr],
        _filters: &Tensor,
    ) -> bool {
        true
    }

    /// Its own definition of an operator with one result, if it has a better one. `lower-ops` asks.
    fn define(
        &self,
        _target: &Target,
        _op: &dyn Op,
        _b: &mut Builder,
        _inputs: &[Value],
    ) -> Result<Option<Value>> {
        Ok(None)
    }

    /// What the passes that all back ends share must know of it.
    fn preferences(&self, _target: &Target) -> Preferences {
        Preferences::default()
    }

    /// Whether these stages should be one kernel. `fuse` has proved that they can be, and asks
    /// again for each stage that it would add.
    fn accepts(&self, cx: &Context<'_>, chain: &Chain<'_>) -> bool;

    /// Its own passes on fused groups. They run before any is planned.
    fn group_passes(&self) -> Vec<Pass> {
        Vec::new()
    }

    /// Chooses how to compute a group. Every choice is made here, and none by the writer.
    fn plan(&self, cx: &Context<'_>, group: &Group) -> Result<Self::Plan>;

    /// Writes the loops that a plan describes, for instance with a [`Writer`](crate::write::Writer).
    fn write(&self, target: &Target, group: &Group, plan: &Self::Plan) -> Result<Kernel>;

    /// Makes an ELF object for each kernel, which defines a function of its name. `progress` may
    /// be given the number of kernels that are done.
    fn generate(
        &self,
        target: &Target,
        kernels: &[NamedCode],
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<Vec<Vec<u8>>, CodeError>;

    /// Gives `program` the code of its `kernels`. Only a back end whose code is no objects needs
    /// another way than the default, which calls [`Backend::generate`].
    fn supply(
        &self,
        target: &Target,
        kernels: &[NamedCode],
        program: &mut Program,
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<(), CodeError> {
        program.set_object_code(target.needs(), self.generate(target, kernels, progress)?);
        Ok(())
    }
}

/// **Unstable.** A kernel's loops, with the name that its function must have.
pub type NamedCode = (String, Arc<Code>);

/// **Unstable.** Why a code generator failed.
pub type CodeError = Box<dyn std::error::Error + Send + Sync>;

/// **Unstable.** What the shared passes must know of a back end. The default suits one that
/// computes an element at a time.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Preferences {
    /// The `f32`s in a vector. `fuse` does not split an innermost axis into less.
    pub lanes: i64,
    /// Whether it copies a contraction's right factor first. Whatever is inlined into that factor
    /// is then computed once, and not once for each row.
    pub packs_right_factor: bool,
}

impl Default for Preferences {
    fn default() -> Self {
        Self { lanes: 1, packs_right_factor: false }
    }
}

/// **Unstable.** All that a verdict or a plan may depend on, besides the stages.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Context<'a> {
    /// The machine.
    pub target: &'a Target,
    /// What dynamic sizes are taken to be.
    pub estimates: &'a Estimates,
    /// Choices that stand in for the defaults.
    pub tuning: &'a Tuning,
}

/// **Unstable.** Stages that could be one kernel, since each reads only its own row of the others'
/// results.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Chain<'a> {
    /// The stages, each after those that it reads.
    pub stages: &'a [Stage],
    /// The tensors that their loads and outputs number.
    pub tensors: &'a [GroupTensor],
    /// The number of rows.
    pub rows: Expr,
}
