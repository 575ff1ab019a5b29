//! **Unstable.** The symbols that the compiler makes inside computations and kernels.
//!
//! Each carries its [`Role`]. Its name, a letter and a number, is only for people: a model's dim
//! called `i0` is another symbol than a computation's first axis.

use tensmith_arith::{Expr, Sym};

/// What a symbol stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// A dim or another integer of the graph, which is the same all through a kernel.
    Size,
    /// A parallel axis of a computation: `i0`.
    Axis,
    /// A reduced axis of a computation: `r0`.
    ReducedAxis,
    /// An index that a computation reads from data: `d0`.
    DataIndex,
    /// The inner part of an axis that a schedule has split: `k0`.
    SplitAxis,
    /// The number of a packed factor's panel: `p0`.
    Panel,
    /// The position of a column in its panel: `j0`.
    PanelColumn,
    /// The number of a lane in a vector of so many lanes: `l8`.
    Lane,
    /// The number of a kernel's task: `t0`.
    Task,
    /// A loop's counter, or a value that a kernel names: `v1`.
    Local,
}

/// Each role with the letter of its names. Its position is its symbols' tag.
const ROLES: [(Role, char); 10] = [
    (Role::Size, 'u'),
    (Role::Axis, 'i'),
    (Role::ReducedAxis, 'r'),
    (Role::DataIndex, 'd'),
    (Role::SplitAxis, 'k'),
    (Role::Panel, 'p'),
    (Role::PanelColumn, 'j'),
    (Role::Lane, 'l'),
    (Role::Task, 't'),
    (Role::Local, 'v'),
];

impl Role {
    /// The role of `symbol`. Any that [`Sym::size`] or [`Sym::int`] made is a [`Role::Size`].
    pub fn of(symbol: Sym) -> Self {
        ROLES[usize::from(symbol.tag())].0
    }

    /// The symbol of this role and number that is never negative.
    pub fn size(self, number: usize) -> Sym {
        self.symbol(number, true)
    }

    /// The symbol of this role and number that may be any `i64`.
    pub fn int(self, number: usize) -> Sym {
        self.symbol(number, false)
    }

    fn symbol(self, number: usize, is_size: bool) -> Sym {
        let tag = self as usize;
        Sym::tagged(&format!("{}{number}", ROLES[tag].1), is_size, tag as u8)
    }

    /// The symbol of this role that has the name and the range of `symbol`.
    pub(crate) fn named_like(self, symbol: Sym) -> Sym {
        Sym::tagged(symbol.name(), symbol.is_size(), self as u8)
    }

    /// Whether `name` is spelled as this role's symbols are, which only text needs to know.
    pub(crate) fn spells(self, name: &str) -> bool {
        let number = name.strip_prefix(ROLES[self as usize].1).unwrap_or_default();
        !number.is_empty() && number.bytes().all(|digit| digit.is_ascii_digit())
    }
}

/// The symbol of a computation's `index`-th parallel axis.
pub fn axis(index: usize) -> Sym {
    Role::Axis.size(index)
}

/// The symbol of a computation's `index`-th reduced axis.
pub fn reduced_axis(index: usize) -> Sym {
    Role::ReducedAxis.size(index)
}

/// Whether `symbol` has a meaning only inside one computation or kernel.
pub fn is_kernel_local(symbol: Sym) -> bool {
    Role::of(symbol) != Role::Size
}

/// Whether `expr` is made of the graph's sizes alone, and so is the same all through a kernel.
pub fn is_uniform(expr: Expr) -> bool {
    !expr.symbols().iter().any(|&symbol| is_kernel_local(symbol))
}

/// How the first release spelled a model's dim: `n1`, a letter and a number, as `n1_`. It kept
/// such names for kernels, but for `s` and `u`. Tuning records and users' commands have that spelling.
#[doc(hidden)]
pub fn first_spelling(name: &str) -> String {
    let is_escaped = match name.trim_end_matches('_').as_bytes() {
        [] | [_] | [b's' | b'u', ..] => false,
        [letter, digits @ ..] => {
            letter.is_ascii_lowercase() && digits.iter().all(u8::is_ascii_digit)
        }
    };
    if is_escaped { format!("{name}_") } else { name.to_owned() }
}

/// Whether `name` is of the kind that a builder makes up for a size, which printing numbers anew.
pub(crate) fn is_fresh(name: &str) -> bool {
    Role::Size.spells(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_is_kept_by_the_symbol_and_not_by_its_name() {
        for (role, _) in ROLES {
            let symbol = role.size(3);
            assert_eq!((Role::of(symbol), Role::of(role.int(3))), (role, role));
            assert_eq!(Role::of(Sym::size(symbol.name())), Role::Size);
            assert_eq!(Sym::size(symbol.name()) == symbol, role == Role::Size);
        }
    }
}
