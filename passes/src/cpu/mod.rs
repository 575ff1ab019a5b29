//! **Unstable.** The back end for CPUs.
//!
//! Its graph passes give quantised factors the signs that the target multiplies (`signs`), turn
//! convolutions into Winograd's form (`winograd`), and `pack` contractions' right factors. Its
//! `verdict` tells `fuse` which chains pay. Every choice for a kernel is then made in [`plan`],
//! and `write` turns a plan into loops without making any.

mod attention;
mod blocks;
mod byte_gain;
#[doc(hidden)]
pub mod calibrate;
mod family;
mod grid;
mod interior;
mod middle;
mod pack;
pub mod plan;
mod registers;
mod rows;
mod signs;
mod verdict;
mod winograd;
mod write;

use tensmith_ir::fused::Group;
use tensmith_ir::tir::Kernel;
use tensmith_ir::{Builder, DType, DotProduct, Expr, Op, Result, Target, Tensor, Value};
use tensmith_ops::Conv;

use crate::backend::{Backend, Chain, CodeError, Context, NamedCode, Preferences};
use crate::legalize::legalize_stages;
use crate::pass::{Pass, Phase};
use pack::takes_weights;
use plan::KernelPlan;

/// Codes take a sixteenth of the memory of Winograd's weights, so they may be a little slower.
const LEAST_GAIN_OF_CODES: f64 = 0.9;

/// Turns loop IR into objects, as [`Backend::generate`] does.
pub type CodeGenerator =
    fn(&Target, &[NamedCode], &(dyn Fn(usize) + Sync)) -> Result<Vec<Vec<u8>>, CodeError>;

/// Kernels of vectors, register tiles and tasks for threads. The default has no code generator,
/// since this crate knows no LLVM, and can do everything up to the loop IR.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cpu {
    generator: Option<CodeGenerator>,
}

impl Cpu {
    /// The back end with this code generator.
    pub fn new(generator: CodeGenerator) -> Self {
        Self { generator: Some(generator) }
    }
}

impl Backend for Cpu {
    type Plan = KernelPlan;

    fn passes(&self, phase: Phase) -> Vec<Pass> {
        match phase {
            Phase::Operators => {
                vec![Pass::own("match-signs", signs::run), Pass::own("winograd", winograd::run)]
            }
            Phase::Computations => vec![
                Pass::own("skip-padding", attention::padding::run),
                Pass::own("tile-attention", attention::run),
            ],
            Phase::Layouts => vec![
                Pass::own("split-depth", pack::long_sums::run),
                Pass::own("pack-operands", pack::run),
            ],
        }
    }

    fn define(
        &self,
        target: &Target,
        op: &dyn Op,
        b: &mut Builder,
        inputs: &[Value],
    ) -> Result<Option<Value>> {
        blocks::form(target).define(op, b, inputs)
    }

    /// Without a quad sum, Winograd's method in floats may beat the codes.
    fn convolves_codes(
        &self,
        cx: &Context<'_>,
        conv: &Conv,
        dims: &[Expr],
        filters: &Tensor,
    ) -> bool {
        let product = byte_gain::Product { conv: Some(conv), dims, weights: filters.shape() };
        let suits = |dot: &&DotProduct| takes_weights(dot, Some(filters));
        let gain = |dot| product.gain(cx.target, cx.estimates, dot, 0.0);
        winograd::gain(cx.target, cx.estimates, conv, dims, filters.shape()) <= 1.0
            || cx
                .target
                .dot_products
                .iter()
                .find(suits)
                .is_none_or(|dot| gain(dot) > LEAST_GAIN_OF_CODES)
    }

    fn preferences(&self, target: &Target) -> Preferences {
        Preferences { lanes: target.lanes(DType::F32), packs_right_factor: true }
    }

    fn accepts(&self, cx: &Context<'_>, chain: &Chain<'_>) -> bool {
        verdict::accepts(cx, chain)
    }

    fn plan(&self, cx: &Context<'_>, group: &Group) -> Result<KernelPlan> {
        // What a formula costs shows only once its functions are plain arithmetic.
        plan::choose(cx, group, &legalize_stages(&group.stages, cx.target)?)
    }

    fn write(&self, target: &Target, group: &Group, plan: &KernelPlan) -> Result<Kernel> {
        write::kernel(target, group, &legalize_stages(&group.stages, target)?, plan)
    }

    fn generate(
        &self,
        target: &Target,
        kernels: &[NamedCode],
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<Vec<Vec<u8>>, CodeError> {
        let generator =
            self.generator.ok_or("there is no code generator; give one to `Cpu::new`")?;
        generator(target, kernels, progress)
    }
}
