//! Operators that resample images, or work on regions of them.

mod area;
mod col2im;
mod deform_conv;
mod grid;
mod nearest;
mod resize;
mod resize_geometry;
mod roi;
mod roi_pool;
mod suppression;
mod taps;

pub use area::*;
pub use col2im::*;
pub use deform_conv::*;
pub use grid::*;
pub use nearest::*;
pub use resize::*;
pub use resize_geometry::*;
pub use roi::*;
pub use roi_pool::*;
pub use suppression::*;
pub use taps::Filter;
