//! Asks early for the cache lines that a stage's element will read and write.

use tensmith_ir::fused::Stage;
use tensmith_ir::scalar::Access;
use tensmith_ir::tir::Stmt;
use tensmith_ir::{Expr, Target};

use crate::analysis::strides::is_consecutive;
use crate::write::{Point, Writer};

/// An element's accesses that are consecutive along the stage's last axis.
#[derive(Default)]
pub(super) struct Streams(Vec<Stream>);

struct Stream {
    tensor: usize,
    offset: Expr,
    elements_per_line: i64,
    is_written: bool,
}

impl Streams {
    /// The streams through `tensors` whose addresses are known ahead, and that are used here.
    pub fn new(w: &Writer<'_>, target: &Target, stage: &Stage, tensors: &[usize]) -> Self {
        let Some(&(last, _)) = stage.axes.last() else { return Self::default() };
        let is_known_and_used = |load: &Access<'_>| {
            tensors.contains(&load.input)
                && !stage.element.is_from_data(load.indices[0])
                && !w.simplify(load.guard).is_false()
        };
        let reads = stage.element.loads().filter(is_known_and_used);
        let reads = reads.map(|load| (load.input, load.indices[0], false));
        let write = tensors.contains(&stage.output).then_some((stage.output, stage.offset, true));
        let stream = |(tensor, offset, is_written): (usize, Expr, bool)| {
            let element_bytes = w.group().tensors[tensor].ty.dtype().size();
            let elements_per_line = (target.cache_line_bytes / element_bytes) as i64;
            Stream { tensor, offset, elements_per_line, is_written }
        };
        Self(reads.chain(write).map(stream).filter(|s| is_consecutive(s.offset, last)).collect())
    }

    /// Asks for `count` elements of each stream from each of `points` on, moved by what `lead`
    /// makes of the stream's offsets at those points.
    pub fn request(
        &self,
        w: &mut Writer<'_>,
        points: &[Point],
        count: i64,
        lead: &dyn Fn(&[Expr]) -> Expr,
    ) {
        for &Stream { tensor, offset, elements_per_line, is_written } in &self.0 {
            let mut starts: Vec<Expr> = points.iter().map(|p| p.in_first_lane(w, offset)).collect();
            starts.dedup();
            let lead = lead(&starts);
            for start in starts {
                // A start need not be aligned. The end of each line's worth reaches the last line.
                for first in (0..count).step_by(elements_per_line as usize) {
                    let last = (first + elements_per_line).min(count) - 1;
                    let address = w.address(tensor, start + lead + last);
                    w.push(if is_written { Stmt::Claim(address) } else { Stmt::Prefetch(address) });
                }
            }
        }
    }
}
