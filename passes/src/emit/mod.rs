//! Turns a fully lowered function into bytecode, and plans its memory.
//!
//! A tensor that only kernels touch lives in an arena (`plan`). One that leaves its region or
//! goes to a builtin is a counted object, which is moved or freed at its last use (`lifetimes`).

mod assembler;
mod binding;
mod control;
mod emitter;
mod interface;
mod lifetimes;
mod nodes;
mod places;
mod plan;
mod states;
#[cfg(test)]
mod tests;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use tensmith_ir::runtime::program::{Argument, Obj, Program};
use tensmith_ir::tir::Kernel;
use tensmith_ir::{Function, Node, NodeKind, Region, Result, Value};

use crate::analysis::estimates::Estimates;
use crate::options::Options;
use assembler::Assembler;
use emitter::Emitter;
pub use interface::signature;
use lifetimes::{Aliases, Dying, Lifetimes};

/// A program that lacks only its object code.
#[derive(Debug)]
pub struct Emitted {
    /// The signature, the bytecode and the constants.
    pub program: Program,
    /// One kernel for each distinct code, in the order of their first launches. Each must be
    /// compiled under the symbol at the same position in [`Program::kernels`].
    pub kernels: Vec<Kernel>,
}

/// Emits a function that holds no computations, named operators or tuples.
///
/// A `checked` program fills fresh and dead memory with NaNs, so that a wrong read shows.
pub fn emit(function: &Function, options: &Options) -> Result<Emitted> {
    let checked = options.checked;
    let _span = tracing::info_span!("emit").entered();
    let mut emitter = Emitter {
        function,
        checked,
        estimates: Estimates::new(function, options),
        aliases: Aliases::of(function),
        asm: Assembler::default(),
        places: vec![None; function.value_count()],
        constants: FxHashMap::default(),
        kernels: IndexMap::new(),
        size_names: FxHashMap::default(),
    };
    let inputs = emitter.enter()?;
    let results = emitter.region(function.body(), &[])?;
    let results = results.into_iter().map(control::register_of).collect::<Result<Vec<_>>>()?;
    let mut program = emitter.asm.finish();
    interface::declare_outputs(function, &mut program, &results)?;
    states::declare(function, &mut program, &inputs, &results);
    program.set_poisons(checked);
    Ok(Emitted { program, kernels: emitter.kernels.into_values().collect() })
}

impl<'f> Emitter<'f> {
    /// Emits a region that also owns the `inherited` objects, and hands over its results.
    fn region(&mut self, region: &'f Region, inherited: &[Value]) -> Result<Vec<Argument>> {
        let mut lifetimes = Lifetimes::of(region, inherited, &self.aliases);
        let segments =
            plan::segments(self.function, region, &self.aliases, &lifetimes, &self.estimates);
        let mut unopened = segments.iter().peekable();
        let mut closing = FxHashMap::<usize, Vec<Obj>>::default();

        self.release(lifetimes.take_unused())?;
        self.checks_before_next_binding(region.nodes())?;
        for (step, node) in region.nodes().iter().enumerate() {
            let at_node = |error: tensmith_ir::Error| error.at(node.source());
            self.asm.source = node.source();
            while let Some(segment) = unopened.next_if(|segment| segment.first_step == step) {
                let register = self.open_segment(segment).map_err(at_node)?;
                closing.entry(segment.last_step).or_default().push(register);
            }
            let mut dying = lifetimes.take_dying(step);
            self.node(node, &mut dying).map_err(at_node)?;
            self.release(dying)?;
            closing.remove(&step).into_iter().flatten().for_each(|segment| self.asm.free(segment));
            if !node.binds().is_empty() {
                self.checks_before_next_binding(&region.nodes()[step + 1..])?;
            }
        }
        let mut dying: Dying = lifetimes.take_dying(region.nodes().len());
        self.hand_over(region.results(), &mut dying)
    }

    /// Checks are made as soon as their symbols are bound. A bad size is then reported by the node
    /// that it is bad for, and before any memory is taken for it.
    fn checks_before_next_binding(&mut self, nodes: &'f [Node]) -> Result<()> {
        for node in nodes.iter().take_while(|node| node.binds().is_empty()) {
            if let NodeKind::Check { condition, message, shown } = node.kind() {
                self.asm.source = node.source();
                let emitted = self.asm.check(*condition, message, shown);
                emitted.map_err(|error| error.at(node.source()))?;
            }
        }
        Ok(())
    }
}
