//! Asks early for the cache lines that an element's formula will read and write.
//!
//! A line that another core touched last can take as long to come as one from memory. The hardware
//! foresees that for a few plain streams, but not for a tile's rows or a transform's many streams.

use tensmith_ir::scalar::Access;
use tensmith_ir::tir::Stmt;
use tensmith_ir::{Expr, Sym};

use super::Context;
use super::vectorize::Point;
use super::writer::Writer;
use crate::fusion::stage::{ACCUMULATOR, Stage};

pub(super) const LINE_BYTES: i64 = 64;

/// A smaller value is not worth the instructions.
const MIN_BYTES: i64 = 32 << 10;

/// The large values outside scratch memory that a stage's formula streams through.
#[derive(Default)]
pub(super) struct Streams(Vec<Stream>);

struct Stream {
    value: usize,
    offset: Expr,
    element_bytes: i64,
    is_written: bool,
}

impl Streams {
    /// The streams of `stage` that are consecutive along `axis`.
    pub fn of(cx: &Context<'_>, w: &Writer, stage: &Stage, axis: Sym) -> Self {
        let is_from_data =
            |offset: Expr| stage.value.bound_symbols().any(|(symbol, _)| offset.uses(symbol));
        let is_read = |load: &Access<'_>| {
            load.input != ACCUMULATOR
                && !is_from_data(load.indices[0])
                && !w.simplify(load.guard).is_false()
        };
        let reads = stage
            .value
            .loads()
            .filter(is_read)
            .map(|load| (cx.value(load.input), load.indices[0], false));
        let streams =
            reads.chain([(stage.output, stage.offset, true)]).filter(|&(value, offset, _)| {
                w.is_argument(value.index())
                    && cx.estimates.of(cx.flow.bytes(value)) >= MIN_BYTES
                    && offset.linear_in(axis).is_some_and(|(step, _)| step.is(1))
            });
        let stream = |(value, offset, is_written): (tensmith_ir::Value, _, _)| Stream {
            value: value.index(),
            offset,
            element_bytes: cx.dtype(value).size() as i64,
            is_written,
        };
        Self(streams.map(stream).collect())
    }

    /// Asks for `count` elements of each stream from each of `points` on, moved by what `ahead`
    /// makes of the stream's offsets at those points.
    pub fn request(
        &self,
        w: &mut Writer,
        points: &[Point],
        count: i64,
        ahead: &dyn Fn(&[Expr]) -> Expr,
    ) {
        for stream in &self.0 {
            let first_lane =
                |point: &Point| point.at(w, stream.offset).replace(point.lanes.symbol(), 0);
            let mut offsets: Vec<Expr> = points.iter().map(first_lane).collect();
            offsets.dedup();
            let (ahead, per_line) = (ahead(&offsets), LINE_BYTES / stream.element_bytes);
            for offset in offsets {
                for line in (0..count).step_by(per_line as usize) {
                    let address = w.address(
                        stream.value,
                        offset + ahead + (line + per_line - 1).min(count - 1),
                    );
                    w.push(if stream.is_written {
                        Stmt::Claim(address)
                    } else {
                        Stmt::Prefetch(address)
                    });
                }
            }
        }
    }
}
