//! A product or a convolution, of which each workgroup computes one tile and its epilogue. A
//! convolution's rows are its pixels and its depth its taps, with no copy of the input.

use tensmith_ir::Expr;
use tensmith_ir::axes::volume;
use tensmith_ir::fused::Stage;

use super::tile::{Factor, Totals};
use crate::vulkan::plan::Tiles;
use crate::vulkan::product::Product;
use crate::vulkan::walk::Walk;
use crate::write::{Point, Writer};

/// Gives the number of tasks.
pub(super) fn write(w: &mut Writer<'_>, stage: &Stage, product: &Product, tiles: Tiles) -> Expr {
    let down = volume(&product.rows).ceil_div(tiles.rows);
    let across = volume(&product.columns).ceil_div(tiles.columns);
    let task = Expr::from(w.task());
    let (row_tile, column_tile) =
        (w.define(task / across % down, down), w.define(task % across, across));
    let batch =
        Walk { axes: &product.batch, lanes: 1 }.point(w, &Point::default(), task / across / down);

    let totals = Totals::new(w, product.left.dtype(), [tiles.rows, tiles.columns], tiles.lanes);
    let factors = [
        Factor {
            formula: &product.left,
            axes: &product.rows,
            width: tiles.rows,
            tile: row_tile,
            reading: tiles.left,
        },
        Factor {
            formula: &product.right,
            axes: &product.columns,
            width: tiles.columns,
            tile: column_tile,
            reading: tiles.right,
        },
    ];
    totals.add_product(w, factors, &batch, &product.depth, tiles.depth);

    let rows = Walk { axes: &product.rows, lanes: 1 };
    let columns = Walk { axes: &product.columns, lanes: tiles.lanes };
    totals.for_each(w, |w, [row, column], total| {
        let (row, step) =
            (row_tile * tiles.rows + row, (column_tile * tiles.columns + column) / tiles.lanes);
        w.when(row.less(rows.steps()).and(step.less(columns.steps())), |w| {
            let point = rows.point(w, &batch, row);
            let point = columns.point(w, &point, step);
            w.store(stage, &point, Some(total));
        });
    });
    volume(&product.batch) * down * across
}
