//! Operators that move, repeat or make up elements, and compute nothing from them.

mod blocks;
mod concat;
mod expand;
mod generate;
mod pad;
mod range;
mod reshape;
mod slice;
mod transpose;
mod trilu;

pub use blocks::*;
pub use concat::*;
pub use expand::*;
pub use generate::*;
pub use pad::*;
pub use range::*;
pub use reshape::*;
pub use slice::*;
pub use transpose::*;
pub use trilu::*;
