//! **Unstable.** What any back end writes its loop IR with.
//!
//! A [`Writer`] holds the blocks that are open, knows what is true in each, and shares equal
//! values. A schedule opens loops with it, gives each of a stage's axes a value in a [`Point`], and
//! has it compute the stage there. This computes any stage, one element at a time:
//!
//! ```
//! use tensmith_ir::fused::Stage;
//! use tensmith_passes::write::{Point, Writer};
//!
//! fn write_stage(w: &mut Writer<'_>, stage: &Stage) {
//!     let axes = [&stage.axes[..], &stage.unrolled].concat();
//!     w.nest(&axes, &Point::default(), &mut |w, point| {
//!         let total = stage.reduce.as_ref().map(|reduce| {
//!             let total = w.new_total(reduce, 1);
//!             w.nest(&reduce.axes, point, &mut |w, at| w.accumulate(reduce, at.clone(), total));
//!             w.read(total)
//!         });
//!         w.store(stage, point, total);
//!     });
//! }
//! ```

mod effort;
mod evaluate;
mod guards;
mod lanes;
mod load;
mod point;
mod shuffles;
mod workgroup;
mod writer;

pub use effort::Effort;
pub use lanes::{Lanes, Span};
pub use point::{Neighbours, Point};
pub use writer::Writer;
