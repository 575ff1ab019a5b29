//! The interned representation of expressions, and what each node caches.

use std::cmp::Ordering;
use std::hash::{BuildHasher, Hash, Hasher};
use std::num::NonZero;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxBuildHasher;
use smallvec::{SmallVec, smallvec};

use crate::interning::Table;
use crate::poly::Poly;
use crate::{Expr, Range, Sym};

/// Deeper expressions are unknown, which bounds every recursion over one.
pub(crate) const MAX_DEPTH: u32 = 200;

/// Expressions with more nodes, counted as a tree, are unknown. This bounds printing and evaluation.
const MAX_WEIGHT: u32 = 1 << 17;

/// These constants are common enough to skip the lock. They belong to every table, so that statics
/// may hold them.
const SHARED_CONSTANTS: std::ops::Range<i64> = -1..1025;

/// The top level of an expression. All but `Const`, `Sum` and `Unknown` are *atoms*: the
/// variables of the polynomial in a `Sum`.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Kind {
    Sym(Sym),
    Div(Expr, Expr),
    Mod(Expr, Expr),
    Min(Expr, Expr),
    Max(Expr, Expr),
    Select(Expr, Expr, Expr),
    NonNegative(Expr),
    IsZero(Expr),
    NonZero(Expr),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Sum(Poly),
    Const(i64),
    Unknown,
}

impl Kind {
    pub(crate) fn children(&self) -> SmallVec<[Expr; 8]> {
        match *self {
            Kind::Sym(_) | Kind::Const(_) | Kind::Unknown => SmallVec::new(),
            Kind::NonNegative(a) | Kind::IsZero(a) | Kind::NonZero(a) => smallvec![a],
            Kind::Div(a, b) | Kind::Mod(a, b) | Kind::Min(a, b) | Kind::Max(a, b) => {
                smallvec![a, b]
            }
            Kind::Select(condition, a, b) => smallvec![condition, a, b],
            Kind::And(ref operands) | Kind::Or(ref operands) => operands.as_slice().into(),
            Kind::Sum(ref sum) => sum.factors().collect(),
        }
    }

    pub(crate) fn is_condition(&self) -> bool {
        use Kind::{And, IsZero, NonNegative, NonZero, Or};
        matches!(self, NonNegative(_) | IsZero(_) | NonZero(_) | And(_) | Or(_))
    }

    /// The range of this node, given those of its children.
    pub(crate) fn range(&self, of: &dyn Fn(Expr) -> Range) -> Range {
        match *self {
            Kind::Sym(sym) => sym.range(),
            Kind::Const(value) => Range::point(value.into()),
            Kind::Unknown => Range::ALL,
            Kind::Sum(ref sum) => sum.range(of),
            Kind::Div(a, b) => of(a).quotient(of(b)),
            Kind::Mod(a, b) => of(a).remainder(of(b)),
            Kind::Min(a, b) => of(a).minimum(of(b)),
            Kind::Max(a, b) => of(a).maximum(of(b)),
            Kind::Select(_, a, b) => of(a).hull(of(b)),
            Kind::NonNegative(_) | Kind::IsZero(_) | Kind::NonZero(_) => Range::BOOLEAN,
            Kind::And(_) | Kind::Or(_) => Range::BOOLEAN,
        }
    }
}

pub(crate) struct Node {
    pub kind: Kind,
    /// Depends on structure alone, so it is the same in every run.
    pub hash: u64,
    pub range: Range,
    pub symbols: Arc<[Sym]>,
    pub depth: u32,
    /// The number of nodes, counted as a tree.
    pub weight: u32,
    /// Whether this is a polynomial in symbols alone.
    pub is_plain: bool,
    pub has_select: bool,
    /// The address of the table that owns it, unless it belongs to all.
    table: Option<NonZero<usize>>,
}

impl Node {
    /// Fails with the kind of leaf that stands for the node instead.
    fn new(kind: Kind, hash: u64, table: Option<NonZero<usize>>) -> Result<Node, Kind> {
        let children = kind.children();
        let is_native = |child: &Expr| child.0.table.is_none() || child.0.table == table;
        assert!(children.iter().all(is_native), "an expression belongs to another table");
        let depth = children.iter().map(|child| child.0.depth + 1).max().unwrap_or(0);
        let weight = children.iter().fold(1u32, |sum, child| sum.saturating_add(child.0.weight));
        if depth > MAX_DEPTH || weight > MAX_WEIGHT || children.iter().any(|c| c.is_unknown()) {
            return Err(Kind::Unknown);
        }
        let range = kind.range(&Expr::bounds);
        if let Some(value) = range.as_point().filter(|_| !children.is_empty()) {
            return Err(Kind::Const(value));
        }
        let symbols = match kind {
            Kind::Sym(sym) => Arc::from([sym]),
            _ => symbols_of(&children),
        };
        let is_plain = matches!(kind, Kind::Sym(_) | Kind::Const(_) | Kind::Sum(_))
            && children.iter().all(|child| child.0.is_plain);
        let has_select =
            matches!(kind, Kind::Select(..)) || children.iter().any(|child| child.0.has_select);
        Ok(Node { kind, hash, range, symbols, depth, weight, is_plain, has_select, table })
    }
}

fn symbols_of(children: &[Expr]) -> Arc<[Sym]> {
    let mut all: Vec<Sym> = children.iter().flat_map(|child| child.symbols()).copied().collect();
    all.sort();
    all.dedup();
    let shared = children.iter().map(|child| &child.0.symbols).find(|own| own.len() == all.len());
    shared.map_or_else(|| all.into(), Arc::clone)
}

impl Expr {
    /// Interns a node that is already in normal form.
    pub(crate) fn new(kind: Kind) -> Expr {
        const COUNT: usize = (SHARED_CONSTANTS.end - SHARED_CONSTANTS.start) as usize;
        static SHARED: [OnceLock<Expr>; COUNT] = [const { OnceLock::new() }; COUNT];
        if let Kind::Const(value) = kind
            && SHARED_CONSTANTS.contains(&value)
        {
            let slot = &SHARED[(value - SHARED_CONSTANTS.start) as usize];
            return *slot.get_or_init(|| Expr::intern(kind, Table::permanent(), None));
        }
        let table = Table::current();
        Expr::intern(kind, table, Some(NonNull::from(table).addr()))
    }

    fn intern(kind: Kind, table: &Table, owner: Option<NonZero<usize>>) -> Expr {
        let hash = FxBuildHasher.hash_one(&kind);
        table.node(kind, hash, |kind| Node::new(kind, hash, owner)).map_or_else(Expr::new, Expr)
    }

    pub(crate) fn kind(self) -> &'static Kind {
        &self.0.kind
    }

    pub(crate) fn unknown() -> Expr {
        Expr::new(Kind::Unknown)
    }

    pub(crate) fn known(self) -> Option<Expr> {
        (!self.is_unknown()).then_some(self)
    }

    pub(crate) fn shares_symbol(self, other: Expr) -> bool {
        self.symbols().iter().any(|&sym| other.uses(sym))
    }
}

impl PartialEq for Expr {
    #[inline]
    fn eq(&self, other: &Expr) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

/// An order on structure, the same in every run. It is not the order of values.
impl Ord for Expr {
    fn cmp(&self, other: &Expr) -> Ordering {
        if self == other { Ordering::Equal } else { self.kind().cmp(other.kind()) }
    }
}

impl PartialOrd for Expr {
    fn partial_cmp(&self, other: &Expr) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
