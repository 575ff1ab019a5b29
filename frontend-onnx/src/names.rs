//! Which dims of the inputs are one size. Their names are only hints.
//!
//! Files use one name for two sizes, and formulas that hold only for some calls. So a trial import
//! gives every dim a symbol of its own, and lets the names settle only what the graph would take
//! either way. Dims of one name that its checks make equal then share a symbol, as kernels need.

use std::collections::HashMap;

use tensmith_ir::arith::Facts;
use tensmith_ir::runtime::Dim;
use tensmith_ir::{Expr, Sym};

use crate::Options;
use crate::proto::{Dimension, ValueInfo};

/// An input's name and an axis.
type Place<'a> = (&'a str, usize);

/// The size of each named dim, and what its name says that it is.
#[derive(Default, PartialEq)]
pub(crate) struct Sizes<'a>(pub HashMap<Place<'a>, (Expr, Expr)>);

struct NamedDim<'a> {
    place: Place<'a>,
    name: &'a str,
    pinned: Option<usize>,
    /// A symbol that no other dim has.
    own: Sym,
    /// The name as a formula, such as `past + 1`, of the first dims that have the names in it.
    formula: Option<Expr>,
}

pub(crate) struct NamedDims<'a> {
    dims: Vec<NamedDim<'a>>,
    /// Where each name first stands in `dims`.
    first: HashMap<&'a str, usize>,
}

/// A dim's name, unless it is a placeholder that unrelated dims share.
fn size_name(dim: &Dimension) -> Option<&str> {
    let name = dim.param.as_str();
    (dim.value.is_none() && name != "None" && name.contains(char::is_alphabetic)).then_some(name)
}

impl<'a> NamedDims<'a> {
    pub fn new(inputs: &[&'a ValueInfo], options: &Options) -> Self {
        let (mut dims, mut first, mut counts) = (Vec::new(), HashMap::new(), HashMap::new());
        for input in inputs {
            let declared = input.dims().unwrap_or_default();
            let pinned = options.shapes().get(&input.name);
            let rank = pinned.map(Vec::len).or(options.rank(&input.name));
            if rank.is_some_and(|rank| rank != declared.len()) {
                continue;
            }
            for (axis, dim) in declared.iter().enumerate() {
                let Some(name) = size_name(dim) else { continue };
                first.entry(name).or_insert(dims.len());
                let own = match *counts.entry(name).and_modify(|count| *count += 1).or_insert(1) {
                    1 => Sym::size(name),
                    count => Sym::size(&Dim::numbered(name, count)),
                };
                let (place, pinned) = ((&*input.name, axis), pinned.map(|pinned| pinned[axis]));
                dims.push(NamedDim { place, name, pinned, own, formula: None });
            }
        }
        let mut named = Self { dims, first };
        for position in 0..named.dims.len() {
            let Some(formula) = named.formula(named.dims[position].name) else { continue };
            let dim = &mut named.dims[position];
            // A signature would spell the formula and a symbol of that name alike.
            (dim.formula, dim.own) = (Some(formula), Sym::size(&Dim::numbered(dim.name, position)));
        }
        named
    }

    /// `name` as an expression, if it is more than a symbol and each of its symbols is a dim.
    fn formula(&self, name: &str) -> Option<Expr> {
        let formula = name.parse::<Expr>().ok().filter(|formula| formula.as_sym().is_none())?;
        let own = |symbol: Sym| Some(self.dims[*self.first.get(symbol.name())?].own.into());
        let is_bound = formula.symbols().iter().all(|&s| s.is_size() && own(s).is_some());
        (is_bound && !formula.symbols().is_empty()).then(|| formula.substitute(&own))
    }

    /// Whether the names say anything of a dim that is not pinned.
    pub fn say_anything(&self) -> bool {
        let is_related =
            self.first.len() < self.dims.len() || self.dims.iter().any(|dim| dim.formula.is_some());
        is_related && self.dims.iter().any(|dim| dim.pinned.is_none())
    }

    /// Every dim with its own symbol, pinned or not.
    pub fn apart(&self) -> Sizes<'a> {
        self.with_sizes(&self.dims.iter().map(|dim| dim.own.into()).collect::<Vec<_>>())
    }

    /// Every dim as its name says.
    pub fn alike(&self) -> Sizes<'a> {
        self.joined(&|_| 0.into())
    }

    /// Each dim as its name says where `facts`, of the symbols [apart](Self::apart), agree.
    pub fn tied(&self, facts: &Facts) -> Sizes<'a> {
        self.joined(&|size| facts.simplify(size))
    }

    /// One size for the dims of a name that `spelling` spells alike. A pinned one pins the others.
    fn joined(&self, spelling: &dyn Fn(Expr) -> Expr) -> Sizes<'a> {
        let class = |dim: &NamedDim<'a>| (dim.name, spelling(dim.own.into()));
        let mut classes = HashMap::new();
        for dim in &self.dims {
            dim.pinned.map(|size| classes.entry(class(dim)).or_insert(Expr::from(size)));
        }
        let mut size = |dim: &NamedDim<'a>| {
            let shared = *classes.entry(class(dim)).or_insert(dim.own.into());
            dim.pinned.map_or(shared, Expr::from)
        };
        let mut sizes: Vec<Expr> = self.dims.iter().map(&mut size).collect();
        for (position, dim) in self.dims.iter().enumerate().filter(|(_, d)| d.pinned.is_none()) {
            if dim.formula.is_some_and(|formula| spelling(formula) == spelling(dim.own.into())) {
                sizes[position] = self.said(dim, &sizes);
            }
        }
        self.with_sizes(&sizes)
    }

    /// What the name of `dim` says that it is, where the dims have these `sizes`.
    fn said(&self, dim: &NamedDim<'a>, sizes: &[Expr]) -> Expr {
        let of_first = |symbol: Sym| {
            let mut firsts = self.first.values();
            firsts.find(|&&first| self.dims[first].own == symbol).map(|&first| sizes[first])
        };
        dim.formula.map_or(sizes[self.first[dim.name]], |formula| formula.substitute(&of_first))
    }

    fn with_sizes(&self, sizes: &[Expr]) -> Sizes<'a> {
        let entry = |(dim, &size): (&NamedDim<'a>, _)| (dim.place, (size, self.said(dim, sizes)));
        Sizes(self.dims.iter().zip(sizes).map(entry).collect())
    }
}
