//! The loops of a packed contraction, down to its register tiles.
//!
//! ```text
//! for each point of the axes between the rows and the columns:
//!     for each part of the depth:                     (if the plan has parts)
//!         copy that part of the task's panels         (if the factor is read where it lies)
//!         if the batch has a single row, or a few:    (if the plan has those versions)
//!             for each of the task's panels: one tile of all rows
//!         else for each of the task's panels, and each of the task's tiles:
//!             if it has the full height and is clear of padding: the tile without guards
//!             else the tile, of the full height or one row shorter
//! ```
//!
//! With two heights, 21 rows are 6 + 5 + 5 + 5 and not 6 + 6 + 6 + 3. A tile of three rows would load
//! as much of the panel as one of six, for half the arithmetic.
//!
//! A convolution is the same loops. Its taps are reduced axes, and its padding is a guarded load;
//! see [`Writer::guarded`]. So a tile may hold pixels from two rows of an image, or two images.

use tensmith_ir::axes::{Axis, volume};
use tensmith_ir::fused::{Stage, panel};
use tensmith_ir::tir::Address;
use tensmith_ir::{Expr, Target};

use super::block_product::BlockProduct;
use super::panel_copy::PanelCopy;
use super::prefetch::Streams;
use super::tile::{Among, DepthPart, Tile, TileWriter};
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
    let (width, dtype) = (plan.vectors * plan.lanes, reduce.term.dtype());
    let streams = Streams::new(w, target, stage, &plan.prefetch.tensors);
    let scratch = match plan.epilogue {
        Epilogue::InRegisters => None,
        Epilogue::InScratch(rows) => Some(w.scratch(dtype, (rows * width).into())),
    };
    let blocks = BlockProduct::of(reduce, plan.dot_product);
    let (streams, blocks) = (&streams, blocks.as_ref());
    let tiles = TileWriter {
        target,
        stage,
        reduce,
        plan,
        column,
        vectors: plan.vectors,
        streams,
        scratch,
        blocks,
    };
    let across = rows.last().filter(|_| plan.has_interior);
    let interior =
        across.and_then(|&(axis, _)| Interior::of(stage, axis, plan.tile_rows, &|_| true));
    let panels = block.columns.unwrap_or((0.into(), column.1.ceil_div(width)));

    let nest = Nest {
        tiles,
        block,
        outer: &Point::default(),
        interior: interior.as_ref(),
        panels,
        part: None,
    };
    let is_swept = plan.swept_rows.map_or(false.into(), |(most, _)| {
        block.rows_per_batch.less_eq(most).and((panels.1 * width).less_eq(column.1))
    });
    w.branch(is_swept, |w, is_swept| write_parts(w, nest, between, is_swept));
}

/// A factor that lies in place is packed, unless it `is_swept`: read once, a few of its rows at a time.
fn write_parts(w: &mut Writer<'_>, nest: Nest<'_>, between: &[Axis], is_swept: bool) {
    let Nest { tiles, block, panels, .. } = nest;
    let TileWriter { target, stage, reduce, plan, column, .. } = tiles;
    let (width, dtype) = (plan.vectors * plan.lanes, reduce.term.dtype());
    // A part has as many steps as let the task's panels stay in cache.
    let steps = volume(&reduce.axes) / plan.dot_product.map_or(1, |dot| dot.terms);
    let part_steps = plan.depth_part.map(|all| (Expr::from(all) / block.most_panels).maximum(1));
    let part_steps =
        plan.swept_rows.filter(|_| is_swept).map_or(part_steps, |(_, steps)| Some(steps.into()));
    let room = part_steps.map_or(steps, |each| each.minimum(steps));
    let is_copied = !is_swept && stage.packs_in_place();
    let copy = is_copied.then(|| w.scratch_tensor(dtype, block.most_panels * room * width));
    let tile_totals = plan.tile_rows * width;
    let all_totals = block.most_panels * block.most_rows.ceil_div(plan.tile_rows) * tile_totals;
    let saved = part_steps.map(|_| w.scratch(dtype, all_totals));
    let parts = part_steps.map_or(1.into(), |each| steps.ceil_div(each).maximum(1));

    w.nest(between, &Point::default(), &mut |w, outer| {
        w.repeat(0, parts, |w, number| {
            let part = part_steps.zip(saved).map(|(each, buffer)| DepthPart {
                first: w.define(number * each, steps + 1),
                end: w.define(((number + 1) * each).minimum(steps), steps + 1),
                is_first: number.equals(0),
                is_last: number.equals(parts - 1),
                saved: Address { buffer, offset: 0.into() },
            });
            let nest = Nest { outer, part, ..nest };
            let Some(copy) = copy else { return nest.write(w) };
            let depth = part.map(|part| (part.first, part.end));
            let copy =
                PanelCopy { target, plan, reduce, columns: column.1, copy, panels, depth, room };
            w.isolated(|w| {
                let row = block.row(w, stage, 0.into()).and(outer);
                copy.write(w, &row);
            });
            if let Some(reduce) = &copy.reader() {
                Nest { tiles: TileWriter { reduce, ..tiles }, ..nest }.write(w);
            }
        });
    });
}

/// The loops at one point of the axes between the rows and the columns, for one part of the depth.
#[derive(Clone, Copy)]
struct Nest<'a> {
    tiles: TileWriter<'a>,
    block: &'a Block,
    outer: &'a Point,
    interior: Option<&'a Interior>,
    panels: (Expr, Expr),
    part: Option<DepthPart>,
}

impl Nest<'_> {
    fn write(&self, w: &mut Writer<'_>) {
        let (plan, rows) = (self.tiles.plan, self.block.rows_per_batch);
        w.branch(rows.equals(1).and(plan.single_row_sums.is_some()), |w, is_single_row| {
            if is_single_row {
                return w.repeat(self.panels.0, self.panels.1, |w, panel| {
                    self.write_single_row(w, panel)
                });
            }
            // The scratch memory has room for no taller tile.
            let heights =
                plan.lone_tile_rows.iter().copied().filter(|&rows| rows <= plan.tile_rows);
            self.write_rows(w, &heights.collect::<Vec<_>>());
        });
    }

    /// Uses the first of some `heights` of tile that holds all rows, or else as many tiles as it takes.
    fn write_rows(&self, w: &mut Writer<'_>, heights: &[i64]) {
        let Some((&height, taller)) = heights.split_first() else {
            let (plan, columns) = (self.tiles.plan, self.tiles.column.1);
            return w.branch(
                columns.less_eq(plan.lanes).and(plan.has_narrow_tiles),
                |w, is_narrow| {
                    let vectors = if is_narrow { 1 } else { plan.vectors };
                    Self { tiles: TileWriter { vectors, ..self.tiles }, ..*self }.write_tiles(w);
                },
            );
        };
        // A lone tile repeats its last row, so it needs one.
        let fits = self.block.rows_per_batch.less_eq(height).and(self.block.rows.greater_eq(1));
        w.branch(fits, |w, fits| match fits {
            true => w.repeat(self.panels.0, self.panels.1, |w, panel| {
                self.write_shorter_tile(w, panel, None, (0.into(), height));
            }),
            false => self.write_rows(w, taller),
        });
    }

    /// The point of one of the block's rows, against one panel.
    fn point(&self, w: &mut Writer<'_>, row: Expr, panel_number: Expr) -> Point {
        self.block.row(w, self.tiles.stage, row).and(self.outer).with(panel(), panel_number)
    }

    /// The part of the depth, with the place of one tile's totals between the parts.
    fn part_of(&self, panel: Expr, tile: Expr) -> Option<DepthPart> {
        let plan = self.tiles.plan;
        let number = tile * self.block.most_panels + panel - self.panels.0;
        let offset = number * (plan.tile_rows * plan.vectors * plan.lanes);
        self.part.map(|part| DepthPart { saved: Address { offset, ..part.saved }, ..part })
    }

    fn write_single_row(&self, w: &mut Writer<'_>, panel: Expr) {
        let row = |w: &mut Writer<'_>, _: Expr| self.point(w, 0.into(), panel);
        let part = self.part_of(panel, 0.into());
        self.tiles.write(w, &Tile { height: 1, needed: 1.into(), row: &row, among: None, part });
    }

    fn write_tiles(&self, w: &mut Writer<'_>) {
        let (rows, height) = (self.block.rows, self.tiles.plan.tile_rows);
        // Give every tile one row less than the height. Each row that is left makes one tile full.
        let count = w.simplify(rows.ceil_div(height));
        let full = w.simplify((rows - count * (height - 1)).maximum(0));
        let (share, shares) = self.block.tile_share;
        let [first, end] = [share, share + 1].map(|edge| match shares.is(1) {
            true => edge * count,
            false => w.define(edge * count / shares, count + 1),
        });
        // Copied panels are all in cache, so a tile's rows can be read and written in one go.
        let is_copied = self.tiles.stage.packs_in_place();
        let (first_panel, end_panel) = self.panels;
        let write_all = |w: &mut Writer<'_>, (first_panel, end_panel): (Expr, Expr)| {
            w.repeat(first, end.minimum(full), |w, number| {
                w.repeat(first_panel, end_panel, |w, panel| {
                    self.write_full_tile(w, panel, Among { number, count })
                });
            });
            if height > 1 {
                w.repeat(first.maximum(full), end, |w, number| {
                    let shape = (number * (height - 1) + full, height - 1);
                    w.repeat(first_panel, end_panel, |w, panel| {
                        self.write_shorter_tile(w, panel, Some(Among { number, count }), shape);
                    });
                });
            }
        };
        match is_copied {
            true => write_all(w, self.panels),
            false => w.repeat(first_panel, end_panel, |w, panel| write_all(w, (panel, panel + 1))),
        }
    }

    fn write_full_tile(&self, w: &mut Writer<'_>, panel: Expr, among: Among) {
        let (height, part) = (self.tiles.plan.tile_rows, self.part_of(panel, among.number));
        let row = |w: &mut Writer<'_>, n: Expr| self.point(w, among.number * height + n, panel);
        let tile = Tile { height, needed: height.into(), row: &row, among: Some(among), part };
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

    /// A tile from the row `top` on. It may still have too few rows, and then repeats its last.
    fn write_shorter_tile(
        &self,
        w: &mut Writer<'_>,
        panel: Expr,
        among: Option<Among>,
        (top, height): (Expr, i64),
    ) {
        let (rows, part) =
            (self.block.rows, self.part_of(panel, among.map_or(0.into(), |own| own.number)));
        let row = |w: &mut Writer<'_>, n: Expr| self.point(w, (top + n).minimum(rows - 1), panel);
        let needed = (rows - top).minimum(height);
        self.tiles.write(w, &Tile { height, needed, row: &row, among, part });
    }
}
