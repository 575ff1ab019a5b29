//! The loops of a packed contraction, down to its register tiles.
//!
//! ```text
//! for each point of the axes between the rows and the columns:
//!     if the batch has a single row:                  (if the plan has that version)
//!         one tile, whose rows are this row against each of the task's panels
//!     else for each of the task's panels:
//!         for each tile of the full height:
//!             if it is clear of padding: the tile without guards     (if the plan has that version)
//!             else the tile
//!         for each tile that is one row shorter: the tile
//! ```
//!
//! With two heights, 21 rows are 6 + 5 + 5 + 5 and not 6 + 6 + 6 + 3. A tile of three rows would load
//! as much of the panel as one of six, for half the arithmetic.
//!
//! A convolution is the same loops. Its taps are reduced axes, and its padding is a guarded load;
//! see [`Writer::guarded`]. So a tile may hold pixels from two rows of an image, or two images.

use tensmith_ir::fused::{Stage, panel};
use tensmith_ir::{Expr, Target};

use super::block_product::BlockProduct;
use super::prefetch::Streams;
use super::tile::{Among, Tile, TileWriter};
use crate::cpu::grid::Block;
use crate::cpu::interior::Interior;
use crate::cpu::plan::{ContractionPlan, Epilogue};
use crate::write::{Point, Writer};

pub(super) fn write(
    w: &mut Writer<'_>,
    target: &Target,
    stage: &Stage,
    plan: &ContractionPlan,
    block: &Block,
) {
    let (rows, inside_row) = stage.axes.split_at(block.row_axes);
    let (Some(reduce), Some((&column, between))) = (&stage.reduce, inside_row.split_last()) else {
        return;
    };
    let width = plan.vectors * plan.lanes;
    let streams = Streams::new(w, target, stage, &plan.prefetch.tensors);
    let scratch = match plan.epilogue {
        Epilogue::InRegisters => None,
        Epilogue::InScratch(rows) => Some(w.scratch(reduce.term.dtype(), (rows * width).into())),
    };
    let blocks = BlockProduct::of(reduce, plan.dot_product);
    let (streams, blocks) = (&streams, blocks.as_ref());
    let tiles = TileWriter { target, stage, reduce, plan, column, streams, scratch, blocks };
    let across = rows.last().filter(|_| plan.has_interior);
    let interior =
        across.and_then(|&(axis, _)| Interior::of(stage, axis, plan.tile_rows, &|_| true));
    let all_panels = column.1.ceil_div(width);
    let panels = block.columns.unwrap_or((0.into(), all_panels));

    w.nest(between, &Point::default(), &mut |w, outer| {
        let nest = Nest { tiles, block, outer, interior: interior.as_ref() };
        let is_single_row = block.rows_per_batch.equals(1).and(plan.single_row_panels.is_some());
        w.branch(is_single_row, |w, is_single_row| match plan.single_row_panels {
            Some(most) if is_single_row => nest.write_single_row(w, panels, most, all_panels),
            _ => nest.write_panels(w, panels),
        });
    });
}

/// The loops at one point of the axes between the rows and the columns.
struct Nest<'a> {
    tiles: TileWriter<'a>,
    block: &'a Block,
    outer: &'a Point,
    interior: Option<&'a Interior>,
}

impl Nest<'_> {
    /// The point of one of the block's rows, against one panel.
    fn point(&self, w: &mut Writer<'_>, row: Expr, panel_number: Expr) -> Point {
        self.block.row(w, self.tiles.stage, row).and(self.outer).with(panel(), panel_number)
    }

    /// One row is bound by memory, so it reads up to `most` panels side by side.
    fn write_single_row(
        &self,
        w: &mut Writer<'_>,
        (first, end): (Expr, Expr),
        most: i64,
        all: Expr,
    ) {
        let needed = w.simplify(end - first);
        let height = most.min(w.facts().range(needed).max().unwrap_or(i64::MAX)).max(1);
        let row = |w: &mut Writer<'_>, n: Expr| {
            let number = w.define(first + n.minimum(needed - 1), all);
            self.point(w, 0.into(), number)
        };
        self.tiles.write(w, &Tile { height, needed, row: &row, among: None });
    }

    fn write_panels(&self, w: &mut Writer<'_>, (first, end): (Expr, Expr)) {
        let (rows, height) = (self.block.rows, self.tiles.plan.tile_rows);
        // Give every tile one row less than the height. Each row that is left makes one tile full.
        let count = w.simplify(rows.ceil_div(height));
        let full = w.simplify((rows - count * (height - 1)).maximum(0));
        w.repeat(first, end, |w, panel| {
            w.repeat(0, full, |w, number| self.write_full_tile(w, panel, Among { number, count }));
            if height > 1 {
                w.repeat(full, count, |w, number| {
                    self.write_shorter_tile(w, panel, Among { number, count }, full);
                });
            }
        });
    }

    fn write_full_tile(&self, w: &mut Writer<'_>, panel: Expr, among: Among) {
        let height = self.tiles.plan.tile_rows;
        let row = |w: &mut Writer<'_>, n: Expr| self.point(w, among.number * height + n, panel);
        let tile = Tile { height, needed: height.into(), row: &row, among: Some(among) };
        let row_axes = &self.tiles.stage.axes[..self.block.row_axes];
        let (Some(interior), Some(&(across, image_width))) = (self.interior, row_axes.last())
        else {
            return self.tiles.write(w, &tile);
        };

        // In the interior the tile's rows are neighbours, so only the first needs its divisions.
        let mut top = row(w, 0.into());
        let start = w.define(top.at(w, across.into()), image_width);
        top.axes.retain(|&(axis, _)| axis != across);
        let neighbour = |_: &mut Writer<'_>, n: Expr| top.with(across, start + n);
        let is_in_one_row = (start + height).less_eq(image_width);
        let is_clear = top.with(across, start).at(w, interior.condition);
        w.branch(is_in_one_row.and(is_clear), |w, is_inside| match &interior.stage.reduce {
            Some(reduce) if is_inside => {
                TileWriter { reduce, ..self.tiles }.write(w, &Tile { row: &neighbour, ..tile });
            }
            _ => self.tiles.write(w, &tile),
        });
    }

    /// A tile after the `full` ones. The last may still have too few rows, and repeats its last.
    fn write_shorter_tile(&self, w: &mut Writer<'_>, panel: Expr, among: Among, full: Expr) {
        let (rows, height) = (self.block.rows, self.tiles.plan.tile_rows - 1);
        let top = among.number * height + full;
        let row = |w: &mut Writer<'_>, n: Expr| self.point(w, (top + n).minimum(rows - 1), panel);
        let needed = (rows - top).minimum(height);
        self.tiles.write(w, &Tile { height, needed, row: &row, among: Some(among) });
    }
}
