//! `eliminate-dead-code`: removes what neither an output nor a check needs.
//!
//! Checks, and casts that may fail, are effects and stay. A fault in a computation that nothing uses
//! goes with it.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{Function, Node, NodeKind, Region, Result, Sym, Type, Value, Visit};

use crate::options::Options;

pub(crate) fn run(function: &Function, _: &Options) -> Result<Function> {
    let mut needs = Needs { function, edges: FxHashMap::default() };
    needs.add(Item::Function, function.body().results().iter().map(|&value| Item::Value(value)));
    needs.region(function.body(), Item::Function);
    let live = needs.reachable();
    function.rewrite(false, |_, _, node| {
        Ok(if !live.contains(&Item::Node(node)) {
            Visit::Drop
        } else if node.regions().is_empty() {
            Visit::Keep
        } else {
            Visit::KeepOnly(
                node.outputs().iter().map(|&v| live.contains(&Item::Value(v))).collect(),
            )
        })
    })
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Item {
    Function,
    Node(*const Node),
    Value(Value),
    Symbol(Sym),
}

/// What each item needs if it is live.
struct Needs<'f> {
    function: &'f Function,
    edges: FxHashMap<Item, Vec<Item>>,
}

impl Needs<'_> {
    fn add(&mut self, item: Item, needed: impl IntoIterator<Item = Item>) {
        self.edges.entry(item).or_default().extend(needed);
    }

    /// Each value needs the symbols of its type, and each of `binds` the first value that has it.
    fn define(&mut self, values: &[Value], binds: &[Sym]) {
        let mut unbound: FxHashSet<Sym> = binds.iter().copied().collect();
        for &value in values {
            let ty = self.function.ty(value);
            self.add(Item::Value(value), ty.symbols().into_iter().map(Item::Symbol));
            for symbol in ty.sizes().iter().filter_map(|size| size.as_sym()) {
                if unbound.remove(&symbol) {
                    self.add(Item::Symbol(symbol), [Item::Value(value)]);
                }
            }
        }
    }

    fn region(&mut self, region: &Region, owner: Item) {
        for node in region.nodes() {
            let item = Item::Node(node);
            if has_effect(self.function, node) {
                self.add(Item::Function, [item]);
            }
            self.add(item, node.kind().symbols().into_iter().map(Item::Symbol).chain([owner]));
            self.define(node.outputs(), node.binds());
            node.outputs().iter().for_each(|&output| self.add(Item::Value(output), [item]));
            if node.regions().is_empty() {
                self.add(item, node.inputs().iter().chain(node.outputs()).map(|&v| Item::Value(v)));
            }
            for inner in node.regions() {
                self.define(inner.params(), inner.binds());
                self.region(inner, item);
                for (n, &output) in node.outputs().iter().enumerate() {
                    let places = [node.inputs(), inner.params(), inner.results()];
                    let sources = places.into_iter().filter_map(|values| values.get(n));
                    self.add(Item::Value(output), sources.map(|&value| Item::Value(value)));
                }
                for (&param, &output) in inner.params().iter().zip(node.outputs()) {
                    self.add(Item::Value(param), [Item::Value(output)]);
                }
            }
        }
    }

    fn reachable(mut self) -> FxHashSet<Item> {
        let (mut live, mut pending) = (FxHashSet::default(), vec![Item::Function]);
        while let Some(item) = pending.pop() {
            live.insert(item);
            pending.extend(self.edges.remove(&item).into_iter().flatten());
        }
        live
    }
}

fn has_effect(function: &Function, node: &Node) -> bool {
    match node.kind() {
        NodeKind::Check { .. } => true,
        NodeKind::MatchCast => {
            let (ty, pattern) = (function.ty(node.inputs()[0]), function.ty(node.outputs()[0]));
            cast_may_fail(ty, pattern, node.binds())
        }
        _ => false,
    }
}

/// A cast cannot fail if each size of its pattern is the value's own, or a new symbol that fits.
fn cast_may_fail(ty: &Type, pattern: &Type, binds: &[Sym]) -> bool {
    let actual = if ty.same_form(pattern) { ty.sizes() } else { Vec::new() };
    let is_unsigned = ty.as_tensor().is_some_and(|ty| {
        !actual.is_empty() || (!ty.dtype().is_signed() && ty.dtype().size() < size_of::<i64>())
    });
    let mut unbound: FxHashSet<Sym> = binds.iter().copied().collect();
    !pattern.sizes().into_iter().enumerate().all(|(n, expected)| {
        match expected.as_sym().filter(|symbol| unbound.remove(symbol)) {
            Some(symbol) => {
                !symbol.is_size()
                    || is_unsigned
                    || actual.get(n).is_some_and(|size| size.greater_eq(0).is_true())
            }
            None => actual.get(n) == Some(&expected),
        }
    })
}
