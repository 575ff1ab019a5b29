//! The plan of a packed contraction.

use std::fmt::{self, Display, Formatter};

use tensmith_ir::axes::{Axis, position, volume};
use tensmith_ir::fused::{Reduce, Stage, is_packed};
use tensmith_ir::scalar::Access;
use tensmith_ir::{DotProduct, Error, Facts, PackedCodes, Packing, Result, Sym, Target};

use super::shared::{Planner, Prefetch};
use crate::analysis::cost::body_cost;
use crate::analysis::strides::step;
use crate::cpu::interior::Interior;
use crate::cpu::registers::{PANEL_VECTORS, block_tile_rows, tile_rows};
use crate::cpu::rows::rows_per_batch;
use crate::tuning::Knob;

/// How many panels a single row reads at once. One stream alone does not fill the memory's bandwidth.
pub(super) const SINGLE_ROW_PANELS: i64 = 4;

/// Block weights are one stream, which is asked for this far ahead instead.
const BLOCKS_LEAD_BYTES: i64 = 8 << 10;
/// How many steps of the innermost loop are written out, so that its own instructions are few.
const UNROLL: i64 = 4;

/// An innermost loop of up to this many steps is written out whole.
const MAX_UNROLLED_STEPS: i64 = 8;

/// A costlier epilogue runs in a loop: a copy for every vector of a tile takes long to compile.
const MAX_UNROLLED_EPILOGUE: usize = 6;

/// About how many steps of a tile pass between asking for a cache line and getting it.
const MEMORY_LATENCY_STEPS: i64 = 192;

/// The most tiles ahead that rows are asked for. Further on they may be another task's.
const MAX_LEAD_TILES: i64 = 4;

/// Weights of more than this part of the second-level cache are gone from it by the next call.
pub(in crate::cpu) const COLD_WEIGHTS_SHARE: usize = 8;

/// The tiles of this many rows ask for every cache line of the next panel between them.
const NEXT_PANEL_ROWS: i64 = 24;

/// With more terms than this, finding its rows' pointers is a small part of a tile's work.
const MAX_INTERIOR_TERMS: i64 = 640;

/// With fewer tiles across an image, too few of them are clear of its padding.
const MIN_TILES_FOR_INTERIOR: i64 = 8;

/// Register tiles over a packed right factor. A tile is some rows by one panel's columns.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ContractionPlan {
    /// The rows of a tile. Some tiles have one less, so that none is left with very few.
    pub tile_rows: i64,
    /// The vectors across a tile.
    pub vectors: i64,
    /// The lanes of a vector.
    pub lanes: i64,
    /// How many steps of a tile's innermost loop are written out.
    pub unroll: i64,
    /// The instruction that takes several terms at once, for narrow integers.
    pub dot_product: Option<DotProduct>,
    /// Where the totals are when the epilogue reads them.
    pub epilogue: Epilogue,
    /// If there may be just one row, it gets a version that reads this many panels at once.
    pub single_row_panels: Option<i64>,
    /// As `unroll`, for that version.
    pub single_row_unroll: i64,
    /// How far ahead a tile that waits for block weights asks for them.
    pub lead_bytes: i64,
    /// Whether tiles that are clear of padding get a version without guards.
    pub has_interior: bool,
    /// Whether the tiles of one panel ask for the next.
    pub next_panel: Option<NextPanel>,
    /// What the epilogue reads and writes, and is asked for ahead of time.
    pub prefetch: Prefetch,
}

/// Where a tile's totals are when its epilogue reads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Epilogue {
    /// In their registers. The epilogue is written out for each.
    InRegisters,
    /// In scratch memory with room for this many rows, over which the epilogue loops.
    InScratch(i64),
}

/// How a contraction asks for its next panel while it works on one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NextPanel {
    /// The number of the weights in the group.
    pub tensor: usize,
    /// The tiles of this many rows ask for all its cache lines between them.
    pub rows: i64,
}

/// A packed contraction's parts.
#[derive(Clone, Copy)]
pub(super) struct Packed<'s> {
    pub reduce: &'s Reduce,
    pub packing: Packing,
    pub column: Axis,
    pub vectors: i64,
    /// The rows of the tallest tile that fits in the registers.
    pub tile_rows: i64,
}

impl<'s> Packed<'s> {
    pub fn of(stage: &'s Stage, target: &Target) -> Result<Self> {
        let parts = || {
            let (reduce, packing) = (stage.reduce.as_ref()?, stage.packing()?);
            let dtype = reduce.term.dtype();
            let fills_panel = |vectors: &i64| vectors * target.lanes(dtype) == packing.width;
            let (vectors, column) =
                (PANEL_VECTORS.into_iter().find(fills_panel)?, *stage.axes.last()?);
            Some(Self {
                reduce,
                packing,
                column,
                vectors,
                tile_rows: match packing.codes.is_some() && packing.terms_per_lane > 1 {
                    true => block_tile_rows(target),
                    false => tile_rows(target, dtype, vectors),
                },
            })
        };
        parts().ok_or_else(|| packed_for_another(target))
    }

    /// Whether both factors are codes, in blocks.
    pub fn has_integer_blocks(&self) -> bool {
        self.packing.codes.is_some() && self.packing.terms_per_lane > 1
    }

    /// The instruction for which its terms were put together, if they were.
    fn dot_product(&self, target: &Target) -> Result<Option<DotProduct>> {
        if self.packing.terms_per_lane == 1 {
            return Ok(None);
        }
        let left = self.reduce.term.loads().find(|&load| !is_packed(load)).map(|load| load.dtype);
        // Codes take the place of the factor that may have no sign.
        let suits = |dot: &&DotProduct| {
            dot.terms == self.packing.terms_per_lane
                && match self.packing.codes {
                    Some(PackedCodes { bits: 8, is_signed }) => {
                        dot.factors[0].is_signed() == is_signed
                    }
                    Some(_) => true,
                    None => Some(dot.factors[0]) == left,
                }
        };
        let found = target.dot_products.iter().find(suits);
        found.map(|&dot| Some(dot)).ok_or_else(|| packed_for_another(target))
    }
}

fn packed_for_another(target: &Target) -> Error {
    Error::invalid(format!("a contraction is not packed for {}", target.name))
        .with_remedy("run the passes from `lower-ops` on, all with one target")
}

impl ContractionPlan {
    pub(super) fn choose(
        planner: &Planner<'_>,
        row_axes: usize,
        single_row_panels: Option<i64>,
    ) -> Result<Self> {
        let (stage, packed) = (planner.stage, Packed::of(planner.stage, planner.target)?);
        let Packed { reduce, packing, column, vectors, .. } = packed;
        let most_rows = Facts::default().range(rows_per_batch(stage, row_axes)).max();
        let tallest = packed.tile_rows.min(most_rows.unwrap_or(i64::MAX).max(1));
        let tile_rows = planner.choose(Knob::TileRows, &[(tallest - 1).max(1)], tallest);

        // A tile of few steps ends before its own rows could come, so it asks for a later one's.
        let steps = volume(&reduce.axes).as_const().unwrap_or(1) / packing.terms_per_lane;
        let prefetch = planner.prefetch((MEMORY_LATENCY_STEPS / steps.max(1)).min(MAX_LEAD_TILES));

        // The last panel of other widths has columns that do not exist, which only a loop leaves out.
        let has_whole_panels = Facts::default().simplify(column.1 % packing.width).is(0);
        let epilogue = match has_whole_panels && body_cost(&stage.element) <= MAX_UNROLLED_EPILOGUE
        {
            true => Epilogue::InRegisters,
            false => Epilogue::InScratch(tile_rows.max(SINGLE_ROW_PANELS)),
        };

        let unroll = planner.choose(Knob::Unroll, &[1, 2, 4, 8], UNROLL);
        let innermost = reduce.axes.last().map_or(1.into(), |&(_, extent)| extent);
        let innermost_steps = (innermost / packing.terms_per_lane).as_const();
        // Written out, each code of a block is at a known place in its word.
        let whole_loop =
            innermost_steps.filter(|&steps| steps <= MAX_UNROLLED_STEPS || packing.codes.is_some());
        Ok(Self {
            tile_rows,
            vectors,
            lanes: packing.width / vectors,
            unroll: whole_loop.unwrap_or(unroll).max(1),
            dot_product: packed.dot_product(planner.target)?,
            epilogue,
            single_row_panels,
            // A single row waits for memory, and a shorter loop would not help it.
            single_row_unroll: whole_loop.unwrap_or(1).max(1),
            lead_bytes: BLOCKS_LEAD_BYTES,
            has_interior: packing.codes.is_none()
                && interior_pays(planner, reduce, &stage.axes[..row_axes], tile_rows),
            next_panel: next_panel(planner),
            prefetch,
        })
    }
}

/// Weights that come from memory are asked for a panel ahead.
fn next_panel(planner: &Planner<'_>) -> Option<NextPanel> {
    let is_cold = |load: &Access<'_>| {
        planner.group.tensors[load.input].is_constant
            && planner.bytes(load.input) as usize > planner.target.l2_bytes / COLD_WEIGHTS_SHARE
    };
    let tensor = planner.stage.packed_loads().find(is_cold)?.input;
    planner.allows(Knob::Prefetch).then_some(NextPanel { tensor, rows: NEXT_PANEL_ROWS })
}

/// Whether a second version of the tile is worth its code, for rows that are neighbours in one row
/// of an image and clear of its padding. Their pointers are then one base and constant steps.
fn interior_pays(planner: &Planner<'_>, reduce: &Reduce, rows: &[Axis], tile_rows: i64) -> bool {
    let (stage, Some(&(across, width))) = (planner.stage, rows.last()) else { return false };
    let in_batch: Vec<Axis> =
        rows.iter().copied().filter(|row| stage.shares_panels_along(row.0)).collect();
    // So it is in a matrix product, whose only version has such pointers already.
    let is_evenly_spaced = |load: Access<'_>| {
        let offset = load.indices[0];
        let rest = step(offset, across).map(|step| offset - step * position(&in_batch));
        load.guard.is_true()
            && rest.is_some_and(|rest| in_batch.iter().all(|row| !rest.uses(row.0)))
    };
    // Rows that share elements within the innermost loop would keep them in registers, and spill.
    let overlaps_next_row = |load: Access<'_>| {
        let constant_step = |axis: Sym| step(load.indices[0], axis)?.as_const();
        let innermost = reduce.axes.last();
        let reach =
            innermost.and_then(|&(axis, extent)| Some(constant_step(axis)? * extent.as_const()?));
        constant_step(across)
            .zip(reach)
            .is_some_and(|(to_next_row, reach)| (1..reach).contains(&to_next_row))
    };
    let has_window = reduce.axes.len() > 1 || reduce.term.loads().any(|load| !load.guard.is_true());
    stage.shares_panels_along(across)
        && planner.estimate(width) >= MIN_TILES_FOR_INTERIOR * tile_rows
        && planner.estimate(volume(&reduce.axes)) <= MAX_INTERIOR_TERMS
        && (has_window || width.as_const().is_some())
        && !reduce.term.loads().all(is_evenly_spaced)
        && !reduce.term.loads().any(overlaps_next_row)
        && Interior::of(stage, across, tile_rows, &|_| true).is_some()
}

impl Display for ContractionPlan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { tile_rows, vectors, lanes, unroll, .. } = self;
        write!(f, "tiles of {tile_rows} rows x {vectors} x {lanes} lanes, unrolled by {unroll}")?;
        let notes = [
            self.dot_product.map(|dot| format!("{:?} of {} terms", dot.instruction, dot.terms)),
            (self.epilogue != Epilogue::InRegisters).then(|| "epilogue in a loop".to_owned()),
            self.single_row_panels.map(|panels| format!("a single row reads {panels} panels")),
            self.has_interior.then(|| "an interior".to_owned()),
            self.next_panel.map(|_| "prefetches the next panel".to_owned()),
            (!self.prefetch.tensors.is_empty())
                .then(|| format!("prefetches rows {} tiles ahead", self.prefetch.lead)),
        ];
        notes.iter().flatten().try_for_each(|note| write!(f, ", {note}"))
    }
}
