//! The text form (`.tsir`), which `docs/ir.md` and `docs/loop-ir.md` describe, and drawings.

mod dot;
mod literal;
mod parse;
mod print;
mod print_body;
mod print_group;
mod print_kernel;

pub use dot::dot;
pub use parse::{parse, parse_trusted};

/// The version that is printed, and the only one that is read.
const VERSION: u32 = 1;

/// `items` with commas between them.
fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
