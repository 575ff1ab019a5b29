//! LLVM's target machine, and the passes that it runs.

use std::sync::Once;

use inkwell::OptimizationLevel;
use inkwell::attributes::AttributeLoc;
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{
    self, CodeModel, FileType, InitializationConfig, RelocMode, TargetMachine, TargetTriple,
};
use tensmith_ir::tir::Code;
use tensmith_ir::{Arch, Target};

use crate::emitter::Emitter;
use crate::{Result, bit_selects, kernel};

/// Schedules have already shaped the loops, so `O3` would add only compile time.
const PASSES: &str =
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,loop-mssa(licm),simplifycfg)";

/// Compiles kernels for one target, on one thread.
pub(crate) struct Machine<'t> {
    llvm: TargetMachine,
    target: &'t Target,
    /// The processor whose costs guide instruction selection. It enables no instruction.
    tuning: &'t str,
}

impl<'t> Machine<'t> {
    pub(crate) fn new(target: &'t Target) -> Result<Self> {
        static REGISTERED: Once = Once::new();
        REGISTERED.call_once(|| {
            targets::Target::initialize_x86(&InitializationConfig::default());
            targets::Target::initialize_aarch64(&InitializationConfig::default());
        });
        let level = target.name.split_once('+').map_or(target.name, |(level, _)| level);
        let (triple, baseline, tuning) = match target.arch {
            Arch::X86_64 => ("x86_64-unknown-linux-gnu", "x86-64", level),
            Arch::AArch64 => ("aarch64-unknown-linux-gnu", "generic", "generic"),
            other => return Err(format!("there is no back end for {other:?}")),
        };
        let triple = TargetTriple::create(triple);
        // An x86 CPU of these levels that lacks `prefetchw` takes it as no operation.
        let hints = ["prfchw"].iter().filter(|_| target.arch == Arch::X86_64);
        let features: Vec<_> =
            target.features.iter().chain(hints).map(|name| format!("+{name}")).collect();
        let llvm = targets::Target::from_triple(&triple)
            .map_err(|cause| cause.to_string())?
            .create_target_machine(
                &triple,
                baseline,
                &features.join(","),
                if target.is_optimized {
                    OptimizationLevel::Default
                } else {
                    OptimizationLevel::None
                },
                RelocMode::PIC,
                CodeModel::Small,
            )
            .ok_or_else(|| format!("LLVM has no machine for {}", target.name))?;
        Ok(Self { llvm, target, tuning })
    }

    /// The kernel's module, optimised.
    pub(crate) fn module<'c>(
        &self,
        context: &'c Context,
        symbol: &str,
        code: &Code,
    ) -> Result<Module<'c>> {
        let module = context.create_module(symbol);
        module.set_triple(&self.llvm.get_triple());
        module.set_data_layout(&self.llvm.get_target_data().get_data_layout());
        let emitter = Emitter::new(context, &module, self.target);
        let function = kernel::emit(&emitter, symbol, code)?;
        let vector_bits = (self.target.vector_bytes * 8).to_string();
        for (key, value) in [("tune-cpu", self.tuning), ("prefer-vector-width", &vector_bits)] {
            let attribute = context.create_string_attribute(key, value);
            function.add_attribute(AttributeLoc::Function, attribute);
        }
        let passes = if self.target.is_optimized { PASSES } else { "function(sroa)" };
        module
            .verify()
            .and_then(|()| module.run_passes(passes, &self.llvm, PassBuilderOptions::create()))
            .map_err(|cause| cause.to_string())?;
        if self.target.has("avx512f") {
            bit_selects::fence(&emitter, function);
        }
        Ok(module)
    }

    /// The kernel's object code or assembly.
    pub(crate) fn compile(&self, symbol: &str, code: &Code, kind: FileType) -> Result<Vec<u8>> {
        // A context of its own keeps earlier kernels from affecting this one's bytes.
        let context = Context::create();
        let module = self.module(&context, symbol, code)?;
        let buffer = self.llvm.write_to_memory_buffer(&module, kind);
        Ok(buffer.map_err(|cause| cause.to_string())?.as_slice().to_vec())
    }
}
