//! **Unstable.** The back end for GPUs.
//!
//! Its graph passes give `attention` a kernel, `pack` weights into panels and `split` long
//! reductions. Its `verdict` tells `fuse` which chains pay, and `places` leaves some groups to the CPU
//! and adds the copies between the two. Every choice for a kernel is then made in [`plan`]. `write`
//! turns a plan into the loops of a workgroup, and `indices` makes those cheap.

mod attention;
mod blocks;
mod indices;
mod pack;
mod places;
pub mod plan;
mod product;
mod split;
mod verdict;
mod walk;
mod write;

use tensmith_ir::fused::Group;
use tensmith_ir::runtime::program::Program;
use tensmith_ir::tir::Kernel;
use tensmith_ir::{Builder, Op, Result, Target, Value};

use crate::backend::{Backend, Chain, CodeError, Context, NamedCode, Preferences};
use crate::legalize::legalize_stages;
use crate::pass::{Pass, Phase};
use plan::KernelPlan;
use product::unpacked;

/// Gives a program the shaders of these kernels, each of which has its number there.
pub type ShaderGenerator = fn(&[(u32, &NamedCode)], &mut Program) -> Result<(), CodeError>;

/// Kernels of workgroups, for any device that has Vulkan. `H` is the back end of those that stay on
/// the CPU. The default has no generator, since this crate knows no SPIR-V, and can do everything up
/// to the loop IR.
#[derive(Clone, Copy, Debug, Default)]
pub struct Vulkan<H> {
    host: H,
    generator: Option<ShaderGenerator>,
}

impl<H> Vulkan<H> {
    /// The back end with this generator of shaders.
    pub fn new(host: H, generator: ShaderGenerator) -> Self {
        Self { host, generator: Some(generator) }
    }
}

impl<H: Backend> Backend for Vulkan<H> {
    type Plan = KernelPlan<H::Plan>;

    fn passes(&self, phase: Phase) -> Vec<Pass> {
        match phase {
            Phase::Operators => Vec::new(),
            Phase::Computations => vec![Pass::own("tile-attention", attention::run)],
            Phase::Layouts => {
                vec![Pass::own("pack-operands", pack::run), Pass::own("split-depth", split::run)]
            }
        }
    }

    fn define(
        &self,
        _: &Target,
        op: &dyn Op,
        b: &mut Builder,
        inputs: &[Value],
    ) -> Result<Option<Value>> {
        blocks::FORM.define(op, b, inputs)
    }

    /// A tile computes its part of the right factor once, on its way into shared memory.
    fn preferences(&self, _: &Target) -> Preferences {
        Preferences { lanes: walk::VECTOR, packs_right_factor: true }
    }

    fn accepts(&self, cx: &Context<'_>, chain: &Chain<'_>) -> bool {
        verdict::accepts(cx, chain)
    }

    fn group_passes(&self) -> Vec<Pass> {
        vec![Pass::own("place-transfers", places::run)]
    }

    fn plan(&self, cx: &Context<'_>, group: &Group) -> Result<Self::Plan> {
        if places::is_on_host(group) {
            let cx = Context { target: &cx.target.without_gpu(), ..*cx };
            return self.host.plan(&cx, &unpacked(group)).map(KernelPlan::Host);
        }
        let stages = legalize_stages(&unpacked(group).stages, cx.target)?;
        Ok(KernelPlan::Device(plan::choose(cx, group, &stages)))
    }

    fn write(&self, target: &Target, group: &Group, plan: &Self::Plan) -> Result<Kernel> {
        match plan {
            KernelPlan::Host(plan) => {
                self.host.write(&target.without_gpu(), &unpacked(group), plan)
            }
            KernelPlan::Device(plan) => {
                write::kernel(group, &legalize_stages(&unpacked(group).stages, target)?, plan)
            }
        }
    }

    /// Only for the kernels that stay on the CPU.
    fn generate(
        &self,
        target: &Target,
        kernels: &[NamedCode],
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<Vec<Vec<u8>>, CodeError> {
        self.host.generate(&target.without_gpu(), kernels, progress)
    }

    fn supply(
        &self,
        target: &Target,
        kernels: &[NamedCode],
        program: &mut Program,
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<(), CodeError> {
        let (on_device, on_host): (Vec<_>, Vec<_>) =
            (0..).zip(kernels).partition(|(_, (_, code))| code.workgroup().is_some());
        let generator = self.generator.ok_or("there is no generator; give one to `Vulkan::new`")?;
        generator(&on_device, program)?;
        // Without object code, the program runs beside any CPU.
        if !on_host.is_empty() {
            let on_host: Vec<NamedCode> = on_host.into_iter().map(|(_, own)| own.clone()).collect();
            let objects =
                self.generate(target, &on_host, &|done| progress(on_device.len() + done))?;
            program.set_object_code(target.needs(), objects);
        }
        Ok(())
    }
}
