//! Whether a chain of stages is faster on a GPU as one kernel, in which each row is a workgroup.
//!
//! That saves launches and trips to memory. It loses if a row is too short for a workgroup, or if the
//! rows are too few for so much work.

use tensmith_ir::Expr;
use tensmith_ir::axes::volume;
use tensmith_ir::fused::Stage;

use super::places::host::{is_small_integer_work, lacks_a_function};
use super::product::Product;
use crate::backend::{Chain, Context};

/// A row with a reduction must have this many points, and one of maps alone a whole workgroup's.
const MIN_REDUCED_ROW: i64 = 8;
const MIN_MAPPED_ROW: i64 = 256;
/// This many workgroups keep a GPU busy, however long each is.
const ENOUGH_ROWS: i64 = 128;
/// With fewer, a longer row takes more time than the launches that it saves.
const MAX_LONE_ROW: i64 = 16 << 10;
/// Its invocations would need too many trips for more.
const MAX_ROW: i64 = 256 << 10;

pub(super) fn accepts(cx: &Context<'_>, chain: &Chain<'_>) -> bool {
    let in_row = |stage: &Stage| Some(volume(&stage.all_axes()[stage.row_axes(chain.rows)?..]));
    let Some(points) = chain.stages.iter().map(in_row).collect::<Option<Vec<Expr>>>() else {
        return false;
    };
    let longest = points.iter().map(|&own| cx.estimates.of(own)).max().unwrap_or(0);
    let is_fixed = points.iter().all(|own| own.as_const().is_some());
    let fills_workgroup = match chain.stages.iter().any(|stage| stage.reduce.is_some()) {
        true => longest >= MIN_REDUCED_ROW,
        false => longest >= MIN_MAPPED_ROW && is_fixed,
    };
    // A row that is short only by a guess must not be all the work.
    let has_enough_rows = cx.estimates.of(chain.rows) >= ENOUGH_ROWS
        || (longest <= MAX_LONE_ROW && (is_fixed || chain.rows.as_const().is_none()));
    let is_product = |stage: &Stage| {
        stage.packing().is_some() || Product::of(stage).is_some_and(|own| !own.rows.is_empty())
    };
    fills_workgroup
        && has_enough_rows
        && longest <= MAX_ROW
        && !chain.stages.iter().any(|stage| is_product(stage) || lacks_a_function(stage, cx.target))
        && !chain.stages.iter().all(is_small_integer_work)
}
