//! The loops of an attention's kernel. A task is a block of rows that share their keys, against all
//! of those or one part.
//!
//! ```text
//! copy the block's queries; its sums and totals = 0, and its largest scores = minus infinity
//! for each span of the part:
//!     for each tile of rows that sees any key of the span:
//!         scores = queries x those keys                                     (`products`)
//!         for each row: the score's formula, the new largest, and weights   (`weights`)
//!         sums = sums * exp(old largest - new largest) + weights x values   (`products`)
//! for each row: store its sums over its total, or all three for merging
//! ```

mod arguments;
mod products;
mod task;
mod vectors;
mod weights;

use tensmith_ir::axes::{coordinates, volume};
use tensmith_ir::fused::Group;
use tensmith_ir::tir::Kernel;
use tensmith_ir::{Result, Target};

use super::plan::AttentionPlan;
use crate::attention::find::Attention;
use crate::write::{Effort, Point, Writer};
pub(super) use arguments::{Arguments, Located};
use arguments::{Functions, Scratch};
use task::Task;

pub(super) fn kernel(
    target: &Target,
    group: &Group,
    attention: &Attention,
    arguments: &Arguments,
    plan: &AttentionPlan,
) -> Result<Kernel> {
    let mut w = Writer::new(group);
    let (batch_axes, rows) = (attention.batch_axes(), volume(&attention.row_axes()));
    let (batches, blocks, parts) =
        (volume(&batch_axes), rows.ceil_div(plan.block_rows), plan.parts(attention.keys));
    let (number, tasks) = (w.task(), batches * blocks * parts);
    w.bound(number, tasks);
    let part = w.define(number % parts, parts);
    let first_row = w.define(number / parts % blocks * plan.block_rows, rows);
    let batch = w.define(number / parts / blocks, batches);
    let task = Task {
        attention,
        arguments,
        plan,
        target,
        scratch: Scratch::new(&mut w, attention, plan),
        functions: Functions::new(target, attention, arguments)?,
        batch: Point::scalar(coordinates(batch, &batch_axes)),
        first_row,
        rows: w.define((rows - first_row).minimum(plan.block_rows), (plan.block_rows + 1).into()),
        part,
    };
    let (few_rows, few_height) = plan.few.unzip();
    w.branch(few_rows.map_or(false.into(), |few| rows.equals(few)), |w, is_few| {
        task.write(w, few_height.filter(|_| is_few).unwrap_or(plan.tile_rows));
    });

    let flops = batches * rows * attention.keys * (2 * (attention.depth + attention.columns));
    let bytes = [(arguments.keys, attention.depth), (arguments.values, attention.columns)]
        .map(|(own, length)| batches * attention.keys * length * own.dtype.size());
    let cycles = flops / (target.vector_units as i64 * plan.lanes)
        + (bytes[0] + bytes[1]) * 1000 / target.memory_bytes_per_kilocycle;
    w.finish("attention".to_owned(), tasks, Effort { flops, cycles })
}
