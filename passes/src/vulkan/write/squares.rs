//! A map that transposes. A workgroup reads a square along its input's rows and stores it along the
//! output's, so both are coalesced.

use tensmith_ir::Expr;
use tensmith_ir::axes::{coordinates, volume};
use tensmith_ir::fused::Stage;
use tensmith_ir::tir::Stmt;

use crate::write::{Point, Writer};

const SQUARE: i64 = 32;
/// With one more in each row, the elements of a column lie in different banks of shared memory.
const PITCH: i64 = SQUARE + 1;

/// `read_axis` is the position of the axis along which the input lies. Gives the number of tasks.
pub(super) fn write(w: &mut Writer<'_>, stage: &Stage, read_axis: usize) -> Expr {
    let (turned, mut grid) = ([read_axis, stage.axes.len() - 1], stage.axes.clone());
    turned.iter().for_each(|&at| grid[at].1 = grid[at].1.ceil_div(SQUARE));
    let corner = coordinates(w.task().into(), &grid);
    let square = w.shared("square", stage.element.dtype(), SQUARE * PITCH);
    for is_storing in [false, true] {
        w.repeat(0, SQUARE * SQUARE / w.invocations(), |w, trip| {
            let number = trip * w.invocations() + w.invocation();
            let mut inside = [number % SQUARE, number / SQUARE];
            inside.rotate_left(usize::from(is_storing));
            let mut point = Point::scalar(corner.clone());
            for (at, own) in turned.into_iter().zip(inside) {
                point.axes[at].1 = point.axes[at].1 * SQUARE + own;
            }
            let place = inside[0] * PITCH + inside[1];
            w.when(Expr::all(turned.map(|at| point.axes[at].1.less(stage.axes[at].1))), |w| {
                if is_storing {
                    let (element, offset) = (w.fetch(square, place, 1), point.at(w, stage.offset));
                    w.push(Stmt::Store(w.address(stage.output, offset), element, None));
                } else {
                    let element = w.evaluate(&stage.element, &point, None);
                    w.put(square, place, element);
                }
            });
        });
        if !is_storing {
            w.push(Stmt::Barrier);
        }
    }
    volume(&grid)
}
