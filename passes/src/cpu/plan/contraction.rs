//! The plan of a packed contraction.

use std::fmt::{self, Display, Formatter};

use tensmith_ir::axes::{Axis, position, volume};
use tensmith_ir::fused::{Reduce, Stage, is_packed, panel_column};
use tensmith_ir::scalar::Access;
use tensmith_ir::{DotProduct, Error, Expr, Facts, PackedCodes, Packing, Result, Sym, Target};

use super::shared::{Planner, Prefetch};
use crate::analysis::cost::body_cost;
use crate::analysis::strides::{is_consecutive, step};
use crate::cpu::interior::Interior;
use crate::cpu::registers::{PANEL_VECTORS, block_tile_rows, tile_rows};
use crate::cpu::rows::rows_per_batch;
use crate::tuning::Knob;

/// The sets of totals of a single row. A sum takes about four cycles.
const SINGLE_ROW_SUMS: i64 = 4;

/// What a task packs for itself at a time gets this part of the second-level cache.
const COPY_SHARE: i64 = 8;

/// How many rows of a factor that is read only once are streamed at a time.
const SWEPT_STEPS: i64 = 16;

/// A longer part of the depth would take the rows of the left factor out of the cache.
const MAX_COPIED_STEPS: i64 = 4096;

/// A panel that is larger than the second-level cache is read in parts of this share of that.
const PART_SHARE: i64 = 8;

/// A depth of up to this many steps is always packed whole. Its product is bound by writing the result.
pub(super) const MAX_UNCUT_DEPTH: i64 = 64;

/// What an element of a factor is taken to weigh, whatever its dtype.
pub(super) const ELEMENT_BYTES: i64 = 4;

/// A right factor of up to this part of the second-level cache stays there while the rows pass.
const CACHED_PANELS_SHARE: i64 = 4;

/// How far ahead weights are asked for by a tile that waits for them.
const LEAD_BYTES: i64 = 4 << 10;
/// Block weights are asked for less often, and so further ahead.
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
const NEXT_PANEL_ROWS: i64 = 16;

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
    /// If there may be just one row, it gets a version with this many sets of totals.
    pub single_row_sums: Option<i64>,
    /// The heights of the tiles that take all rows, if they turn out to be that few; the least first.
    pub lone_tile_rows: Vec<i64>,
    /// For a factor in place: up to how many rows it is not packed, and the steps in a part then.
    pub swept_rows: Option<(i64, i64)>,
    /// Whether columns that turn out to fit in one vector get tiles that compute only that.
    pub has_narrow_tiles: bool,
    /// If the depth is taken a part at a time: the steps that a task's panels have in one, together.
    pub depth_part: Option<i64>,
    /// How far ahead a tile that waits for its weights asks for them.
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

    /// Whether there may well be a single row. A decoder's rows are its batch times its new tokens, and are
    /// 1 when both are. An image is seldom one pixel.
    fn may_have_single_row(&self, rows: Expr) -> bool {
        let has_window =
            self.reduce.term.loads().any(|load| !load.guard.is_true() && !is_packed(load));
        rows.is(1) || (rows.eval(&|_| Some(1)) == Some(1) && !has_window)
    }

    /// Whether the whole right factor stays in cache while the rows pass.
    pub fn stays_cached(&self, planner: &Planner<'_>) -> bool {
        let elements = planner.estimate(volume(&self.reduce.axes) * self.column.1);
        !self.packing.is_in_place
            && elements.saturating_mul(ELEMENT_BYTES)
                <= planner.target.l2_bytes as i64 / CACHED_PANELS_SHARE
    }

    /// See [`ContractionPlan::depth_part`].
    pub fn depth_part(&self, planner: &Planner<'_>) -> Option<i64> {
        let &[(_, depth)] = &self.reduce.axes[..] else { return None };
        let Packing { width, terms_per_lane, is_in_place, .. } = self.packing;
        let cached_steps = planner.target.l2_bytes as i64 / (width * ELEMENT_BYTES);
        if is_in_place {
            let is_short = depth.less_eq(MAX_UNCUT_DEPTH).is_true();
            let usual = (cached_steps / COPY_SHARE).min(MAX_COPIED_STEPS);
            return (!is_short).then(|| planner.choose(Knob::DepthPart, &[64, 256], usual));
        }
        let is_alone = planner.group.rows.is_none() && !self.stays_cached(planner);
        let overflows = planner.estimate(depth / terms_per_lane) > cached_steps;
        let usual = if overflows { cached_steps / PART_SHARE } else { 0 };
        let steps = is_alone.then(|| planner.choose(Knob::DepthPart, &[0, 128, 512], usual));
        steps.filter(|&steps| steps > 0)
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
    pub(super) fn choose(planner: &Planner<'_>, row_axes: usize) -> Result<Self> {
        let (stage, packed) = (planner.stage, Packed::of(planner.stage, planner.target)?);
        let Packed { reduce, packing, column, vectors, .. } = packed;
        let rows = rows_per_batch(stage, row_axes);
        let most_rows = Facts::default().range(rows).max();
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
            false => Epilogue::InScratch(tile_rows),
        };

        let unroll = planner.choose(Knob::Unroll, &[1, 2, 4, 8], UNROLL);
        let innermost = reduce.axes.last().map_or(1.into(), |&(_, extent)| extent);
        let innermost_steps = (innermost / packing.terms_per_lane).as_const();
        // Written out, each code of a block is at a known place in its word.
        let whole_loop =
            innermost_steps.filter(|&steps| steps <= MAX_UNROLLED_STEPS || packing.codes.is_some());
        let single_row_sums = packed
            .may_have_single_row(rows)
            .then_some(if packed.has_integer_blocks() { 1 } else { SINGLE_ROW_SUMS });
        let (next_panel, may_be_few) =
            (next_panel(planner), single_row_sums.is_some() && !rows.is(1));
        let lies_along_columns = packing.is_in_place
            && reduce.axes.len() == 1
            && stage.packed_loads().all(|load| is_consecutive(load.indices[0], panel_column()));
        // Half a tile saves arithmetic. A whole one differs from the usual in how it asks for weights.
        let is_one_tile = may_be_few || (rows.less_eq(tile_rows).is_true() && !rows.is(1));
        let waits = is_one_tile && next_panel.is_some() && !packed.has_integer_blocks();
        let heights =
            [(may_be_few && tile_rows >= 4).then_some(tile_rows / 2), waits.then_some(tile_rows)];
        Ok(Self {
            tile_rows,
            vectors,
            lanes: packing.width / vectors,
            unroll: whole_loop.unwrap_or(unroll).max(1),
            dot_product: packed.dot_product(planner.target)?,
            epilogue,
            single_row_sums,
            lone_tile_rows: heights.into_iter().flatten().collect(),
            has_narrow_tiles: column.1.as_const().is_none() && vectors > 1 && !has_whole_panels,
            swept_rows: lies_along_columns
                .then_some((tile_rows / 2, SWEPT_STEPS))
                .filter(|_| single_row_sums.is_some()),
            depth_part: packed.depth_part(planner),
            lead_bytes: if packed.has_integer_blocks() { BLOCKS_LEAD_BYTES } else { LEAD_BYTES },
            has_interior: packing.codes.is_none()
                && !packing.is_in_place
                && interior_pays(planner, reduce, &stage.axes[..row_axes], tile_rows),
            next_panel,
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
    planner.stage.packing().filter(|packing| !packing.is_in_place)?;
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
            self.single_row_sums.map(|count| format!("a single row with {count} sums")),
            (!self.lone_tile_rows.is_empty())
                .then(|| format!("lone tiles of {:?} rows", self.lone_tile_rows)),
            self.has_narrow_tiles.then(|| "narrow tiles".to_owned()),
            self.depth_part.map(|steps| format!("parts of {steps} steps")),
            self.has_interior.then(|| "an interior".to_owned()),
            self.next_panel.map(|_| "prefetches the next panel".to_owned()),
            (!self.prefetch.tensors.is_empty())
                .then(|| format!("prefetches rows {} tiles ahead", self.prefetch.lead)),
        ];
        notes.iter().flatten().try_for_each(|note| write!(f, ", {note}"))
    }
}
