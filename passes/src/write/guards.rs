//! Guarded loads without a test in the inner loop.
//!
//! A load of padding gives zeros. If its guard does not change in the inner loops, the kernel
//! chooses once, outside them, between a pointer into the data and one to a buffer of zeros:
//!
//! ```text
//! view = if guard { &data[outer part of the offset] } else { &zeros[0] }
//! for ..: view[inner part of the offset]
//! ```

use tensmith_ir::arith::View;
use tensmith_ir::tir::{Address, BufferId, Stmt, Storage};
use tensmith_ir::{DType, Expr};

use super::writer::Writer;

/// The most zeros that stand in for padding, as they are part of the kernel's code.
const MAX_ZEROS: i64 = 1 << 14;

/// How many elements apart two loads may be and share a view.
const SHARED_SPAN: i64 = 1 << 12;

impl Writer<'_> {
    /// An address for `lanes` elements that is `address` where `guard` holds, and else has zeros.
    pub fn guarded(&mut self, address: Address, guard: Expr, lanes: usize) -> Address {
        if guard.is_true() {
            return address;
        }
        let (depth, inner_part, reach) = self.outermost_choice(address.offset, guard);
        let dtype = self.buffers[address.buffer.0].dtype;
        let zeros = self.zeros(dtype, reach + lanes as i64);
        let start = Address { offset: address.offset - inner_part, ..address };
        let known = self.level_at(depth).views.get(&(start, guard)).copied();
        let view = known.unwrap_or_else(|| {
            let view = self.buffer(dtype, 0.into(), Storage::View);
            let level = self.level_at(depth);
            level.stmts.push(Stmt::View { view, address: start, otherwise: Some((guard, zeros)) });
            level.views.insert((start, guard), view);
            view
        });
        Address { buffer: view, offset: inner_part }
    }

    /// The outermost depth at which the choice can be made, the part of `offset` that is added
    /// further in, and the largest value of that part. The zeros must reach that far.
    fn outermost_choice(&self, offset: Expr, guard: Expr) -> (usize, Expr, i64) {
        let terms = match offset.view() {
            View::Sum(terms) => terms,
            _ => vec![offset],
        };
        // Loads that differ by a small constant share one view.
        let displacement =
            terms.iter().find_map(|term| term.as_const()).unwrap_or(0).rem_euclid(SHARED_SPAN);
        let choice_at = |depth: usize| {
            let inner: Expr = terms.iter().filter(|&&term| self.depth_of(term) > depth).sum();
            let range = self.facts().range(inner + displacement);
            let (least, reach) = (range.min()?, range.max()?);
            (least >= 0 && reach < MAX_ZEROS).then_some((depth, inner + displacement, reach))
        };
        let here = self.depth();
        (self.depth_of(guard)..here).find_map(choice_at).unwrap_or((here, 0.into(), 0))
    }

    /// The kernel's one buffer of zeros of `dtype`, grown to at least `len`.
    fn zeros(&mut self, dtype: DType, len: i64) -> BufferId {
        let found =
            self.buffers.iter().position(|b| b.storage == Storage::Zeros && b.dtype == dtype);
        let zeros = found.map_or_else(|| self.buffer(dtype, 0.into(), Storage::Zeros), BufferId);
        self.buffers[zeros.0].len = self.buffers[zeros.0].len.maximum(len);
        zeros
    }
}
