//! How much a kernel does.

use tensmith_ir::Expr;
use tensmith_ir::axes::volume;
use tensmith_ir::fused::{Group, Stage};
use tensmith_ir::scalar::{Body, Inst};

use crate::analysis::cost::{body_cost, cost};

/// What a load or a store costs, in instructions of arithmetic.
const ACCESS_COST: usize = 4;

/// A packed contraction's loads are shared, so a term costs only its product and its sum.
const PACKED_TERM_COST: usize = 2;

/// How much a kernel does, in all its tasks.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// Its arithmetic operations, for profiles.
    pub flops: Expr,
    /// Roughly its cycles, by which the runtime judges whether to wake other threads.
    pub cycles: Expr,
}

impl Effort {
    /// The effort of `group` on a core that does so many scalar operations in a cycle.
    pub fn of(group: &Group, operations_per_cycle: i64) -> Self {
        let cycles = |stage| total_cost(stage) / operations_per_cycle;
        Self {
            flops: group.stages.iter().map(flops).sum(),
            cycles: group.stages.iter().map(cycles).sum(),
        }
    }
}

fn flops(stage: &Stage) -> Expr {
    // How a weight is stored does not change what the model computes.
    let is_arithmetic = |inst: &Inst| cost(inst) > 0 && !matches!(inst, Inst::Cast(_));
    let operations =
        |body: &Body| body.insts().iter().filter(|(inst, _)| is_arithmetic(inst)).count();
    let per_term = stage.reduce.as_ref().map_or(0, |reduce| {
        match reduce.packing.and_then(|packing| packing.codes) {
            // The rest of such a term is done once for a block, or once for a tile.
            Some(_) => PACKED_TERM_COST,
            None => operations(&reduce.term) + 1,
        }
    });
    volume(&stage.axes) * operations(&stage.element) + stage.points() * per_term
}

fn total_cost(stage: &Stage) -> Expr {
    let with_loads = |body: &Body| body_cost(body) + ACCESS_COST * body.loads().count();
    let per_term = stage.reduce.as_ref().map_or(0, |reduce| match reduce.packing {
        Some(_) => PACKED_TERM_COST,
        None => with_loads(&reduce.term) + 1,
    });
    let stores = volume(&stage.unrolled) * ACCESS_COST;
    volume(&stage.axes) * (stores + with_loads(&stage.element)) + stage.points() * per_term
}
