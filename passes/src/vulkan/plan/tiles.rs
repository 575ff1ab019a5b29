//! The size of a product's tiles, and how they read and store.
//!
//! A tile of `r` rows and `c` columns reads `r + c` elements for each `r * c` multiply-adds. So it is
//! as large as it can be while there are still tiles enough.

use tensmith_ir::axes::{Axis, volume};
use tensmith_ir::fused::Stage;
use tensmith_ir::scalar::Body;

use super::data::{Reading, SIDE, Tiles};
use crate::backend::Context;
use crate::tuning::{Knob, Site};
use crate::vulkan::product::Product;
use crate::vulkan::walk::{
    VECTOR, has_whole_vectors, scattered_loads, step_in_vector, suits_vectors,
};

/// So many workgroups keep a large GPU busy.
pub(in crate::vulkan) const ENOUGH_TILES: i64 = 128;
/// A tile's sides. The largest keeps 64 totals in each invocation's registers.
const SIDES: [i64; 4] = [16, 32, 64, 128];
/// A tile is made no smaller than this for the sake of more tiles.
const LEAST_FULL_SIDE: i64 = 32;
const DEPTHS: [i64; 3] = [8, 16, 32];
const USUAL_DEPTH: i64 = 16;
/// For both factors together. The kernel's other stages may need the rest.
const MAX_SHARED_BYTES: i64 = 17 << 10;

impl Reading {
    /// For a factor with its `own` axes, the rows or the columns. `all` has every axis that it uses.
    pub(in crate::vulkan) fn choose(
        formula: &Body,
        own: &[Axis],
        depth: &[Axis],
        all: &[Axis],
    ) -> Self {
        let scattered = |axes: &[Axis]| scattered_loads(formula, axes.last(), all);
        let is_along_depth = scattered(depth) < scattered(own);
        let axes = if is_along_depth { depth } else { own };
        let suits = axes.last().is_some_and(|last| suits_vectors(formula, last.0));
        Self { is_along_depth, lanes: if suits && has_whole_vectors(axes) { VECTOR } else { 1 } }
    }
}

pub(super) fn choose(cx: &Context<'_>, stage: &Stage, product: &Product) -> Tiles {
    let [batches, rows, columns] =
        [&product.batch, &product.rows, &product.columns].map(|axes| cx.estimates.of(volume(axes)));
    let bytes = product.left.dtype().size() as i64;
    let sides = &SIDES[..SIDES.len() - usize::from(bytes > 4)];
    let covering = |count: i64| {
        sides.iter().copied().find(|&side| side >= count).unwrap_or(sides[sides.len() - 1])
    };
    // Rows that are dynamic and few by a guess are many wherever they come to a tile.
    let least_rows = if volume(&product.rows).as_const().is_some() { 1 } else { LEAST_FULL_SIDE };
    let mut tile = [covering(rows.max(least_rows)), covering(columns)];
    let count = |[down, across]: [i64; 2]| {
        batches
            .saturating_mul((rows + down - 1) / down)
            .saturating_mul((columns + across - 1) / across)
    };
    // The largest tiles run two to a core at most, and so must be more.
    let is_too_few = |tile: [i64; 2]| {
        count(tile) < ENOUGH_TILES * if tile.contains(&SIDES[3]) { 2 } else { 1 } / 2
    };
    while is_too_few(tile) && tile[0].max(tile[1]) > LEAST_FULL_SIDE {
        tile[usize::from(tile[1] > tile[0])] /= 2;
    }
    let origin = &stage.origin;
    let site = Site::new("contraction", &[&origin.dims, &origin.extents], &origin.source);
    let rows = cx.tuning.choose(&site, Knob::WorkgroupRows, sides, tile[0]);
    let columns = cx.tuning.choose(&site, Knob::WorkgroupColumns, sides, tile[1]);
    let fits = |&depth: &i64| depth * (rows + columns + 2 * VECTOR) * bytes <= MAX_SHARED_BYTES;
    let is_shallow = volume(&product.depth).less_eq(DEPTHS[0]).is_true();
    let usual = if is_shallow || !fits(&USUAL_DEPTH) { DEPTHS[0] } else { USUAL_DEPTH };
    let depths: Vec<i64> = DEPTHS.into_iter().filter(fits).collect();

    let stores_vectors = columns % (SIDE * VECTOR) == 0
        && has_whole_vectors(&product.columns)
        && product.columns.last().is_some_and(|&(last, _)| {
            suits_vectors(&stage.element, last)
                && step_in_vector(stage.offset, last).is_some_and(|step| step.is(1))
        });
    let all = stage.all_axes();
    Tiles {
        rows,
        columns,
        depth: cx.tuning.choose(&site, Knob::WorkgroupDepth, &depths, usual),
        left: Reading::choose(&product.left, &product.rows, &product.depth, &all),
        right: Reading::choose(&product.right, &product.columns, &product.depth, &all),
        lanes: if stores_vectors { VECTOR } else { 1 },
    }
}
