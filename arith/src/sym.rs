//! Named integers.

use std::cmp::Ordering;
use std::hash::{BuildHasher, Hash, Hasher};

use rustc_hash::FxBuildHasher;

use crate::interning::Table;
use crate::node::Kind;
use crate::{Expr, Range};

/// The largest value of a symbol made by [`Sym::size`].
pub const MAX_SIZE: i64 = 1 << 48;

/// A named integer, identified by its name and its kind.
#[derive(Clone, Copy)]
pub struct Sym(&'static Data);

pub(crate) struct Data {
    name: Box<str>,
    is_size: bool,
    tag: u8,
    hash: u64,
}

impl Data {
    pub(crate) fn new(name: &str, is_size: bool, tag: u8) -> Self {
        Self { name: name.into(), is_size, tag, hash: FxBuildHasher.hash_one((name, is_size)) }
    }
}

impl Sym {
    /// A dimension or a loop variable: always between 0 and [`MAX_SIZE`].
    pub fn size(name: &str) -> Sym {
        Sym::tagged(name, true, 0)
    }

    /// Any `i64`, such as a value read from data. It prints as `$name`.
    pub fn int(name: &str) -> Sym {
        Sym::tagged(name, false, 0)
    }

    /// The name, without quotes or `$`.
    pub fn name(self) -> &'static str {
        &self.0.name
    }

    /// Whether this was made by [`Sym::size`].
    pub fn is_size(self) -> bool {
        self.0.is_size
    }

    pub(crate) fn range(self) -> Range {
        let (lo, hi) = if self.is_size() { (0, MAX_SIZE) } else { (i64::MIN, i64::MAX) };
        Range::new(lo.into(), hi.into())
    }

    /// A symbol that differs from those of the same name with another tag. Programs' have tag 0.
    #[doc(hidden)]
    pub fn tagged(name: &str, is_size: bool, tag: u8) -> Sym {
        Sym(Table::current().symbol(name, is_size, tag))
    }

    /// What [`Sym::tagged`] was given. Arithmetic takes no notice of it.
    #[doc(hidden)]
    pub fn tag(self) -> u8 {
        self.0.tag
    }
}

impl From<Sym> for Expr {
    fn from(sym: Sym) -> Expr {
        Expr::new(Kind::Sym(sym))
    }
}

impl PartialEq for Sym {
    #[inline]
    fn eq(&self, other: &Sym) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Sym {}

impl Hash for Sym {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl Ord for Sym {
    fn cmp(&self, other: &Sym) -> Ordering {
        if self == other {
            return Ordering::Equal;
        }
        (self.name(), self.is_size(), self.tag()).cmp(&(other.name(), other.is_size(), other.tag()))
    }
}

impl PartialOrd for Sym {
    fn partial_cmp(&self, other: &Sym) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
