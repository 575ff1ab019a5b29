//! `eliminate-common-subexpressions`: reuses the results of an equal node that has already run.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tensmith_ir::{
    Attr, Builder, Compute, Expr, Function, Node, NodeKind, Region, Result, Rewriter, Sym, Type,
    Value, Visit, symbols,
};

use crate::options::Options;

/// Larger constants are equal only if they share their storage, so that weights are never read.
const MAX_COMPARED_BYTES: usize = 1024;

pub(crate) fn run(function: &Function, _: &Options) -> Result<Function> {
    let mut finder = Finder {
        function,
        seen: IndexMap::default(),
        earlier: FxHashMap::default(),
        renamed: FxHashMap::default(),
        repeated: FxHashSet::default(),
    };
    finder.region(function.body())?;
    if finder.repeated.is_empty() {
        return Ok(function.clone());
    }
    function.rewrite(false, |rewriter, b, node| {
        if !finder.repeated.contains(&(node as *const Node)) {
            return with_inputs_merged(rewriter, b, node);
        }
        Ok(Visit::Replace(rewriter.values(&finder.originals(node.outputs()))?))
    })
}

/// A computation whose inputs have become one value reads each element of it once.
fn with_inputs_merged(rewriter: &Rewriter<'_>, b: &mut Builder, node: &Node) -> Result<Visit> {
    if !matches!(node.kind(), NodeKind::Compute(compute) if compute.contraction().is_none()) {
        return Ok(Visit::Keep);
    }
    let mut distinct = IndexSet::<_, FxBuildHasher>::default();
    let inputs = rewriter.values(node.inputs())?.into_iter();
    let slots: Vec<usize> = inputs.map(|input| distinct.insert_full(input).0).collect();
    if distinct.len() == slots.len() {
        return Ok(Visit::Keep);
    }
    let NodeKind::Compute(compute) = rewriter.kind(node)? else { return Ok(Visit::Keep) };
    let body = compute.body().map_inputs(|input| slots[input]).rewrite(|_, _| None)?;
    Ok(Visit::Replace(vec![b.structured(compute.with_body(body), &Vec::from_iter(distinct))?]))
}

/// What a node does, in a form that can be compared.
#[derive(PartialEq, Eq, Hash)]
enum Action<'f> {
    Bytes(&'f [u8]),
    Storage(*const u8),
    Ints(Arc<[Expr]>),
    Op(&'static str, Vec<(&'static str, Attr)>),
    Compute(Arc<Compute>),
    Builtin(Arc<str>, Vec<Expr>),
    Check(Expr),
    Field(usize),
    /// The kind, inputs and result types say everything.
    Plain(std::mem::Discriminant<NodeKind>),
}

type Key<'f> = (Action<'f>, Vec<Value>, Vec<Type>);

struct Finder<'f> {
    function: &'f Function,
    /// The nodes that have run whenever the present one does.
    seen: IndexMap<Key<'f>, &'f Node, FxBuildHasher>,
    earlier: FxHashMap<Value, Value>,
    renamed: FxHashMap<Sym, Sym>,
    repeated: FxHashSet<*const Node>,
}

impl<'f> Finder<'f> {
    fn region(&mut self, region: &'f Region) -> Result<()> {
        let outer = self.seen.len();
        for node in region.nodes() {
            node.regions().iter().try_for_each(|inner| self.region(inner))?;
            let Some(key) = self.key(node)? else { continue };
            let first = *self.seen.entry(key).or_insert(node);
            if !std::ptr::eq(first, node) {
                self.repeated.insert(node);
                self.earlier.extend(node.outputs().iter().zip(first.outputs()));
                self.renamed.extend(node.binds().iter().zip(first.binds()));
            }
        }
        self.seen.truncate(outer);
        for symbol in region.nodes().iter().flat_map(Node::binds) {
            self.renamed.remove(symbol);
        }
        Ok(())
    }

    fn originals(&self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|value| *self.earlier.get(value).unwrap_or(value)).collect()
    }

    /// What decides a node's results; `None` if it must not be merged with another.
    fn key(&self, node: &'f Node) -> Result<Option<Key<'f>>> {
        // The names of the symbols that a node binds do not matter, only their order and kind.
        let own = node.binds().iter().enumerate().map(|(n, &symbol)| {
            let place = symbols::axis(n);
            (symbol, if symbol.is_size() { place } else { Sym::int(place.name()) })
        });
        let own: FxHashMap<Sym, Sym> = own.collect();
        let lookup = |symbol| own.get(&symbol).or(self.renamed.get(&symbol)).map(|&new| new.into());
        let kind = match self.renamed.is_empty() {
            true => node.kind().clone(),
            false => node.kind().substitute(&lookup)?,
        };
        let action = match (node.kind(), kind) {
            (NodeKind::Constant(tensor), _) => match tensor.bytes() {
                bytes if bytes.len() <= MAX_COMPARED_BYTES => Action::Bytes(bytes),
                bytes => Action::Storage(bytes.as_ptr()),
            },
            (_, NodeKind::Ints(elements)) => Action::Ints(elements),
            (_, NodeKind::Op(op)) => Action::Op(op.name(), op.attrs()),
            (_, NodeKind::Compute(compute)) => Action::Compute(compute),
            (_, NodeKind::Builtin(name, ints)) if !name.starts_with("random") => {
                Action::Builtin(name, ints)
            }
            (_, NodeKind::Check { condition, .. }) => Action::Check(condition),
            (_, NodeKind::Field(index)) => Action::Field(index),
            (
                kind
                @ (NodeKind::Sizes | NodeKind::Reshape | NodeKind::MatchCast | NodeKind::Tuple),
                _,
            ) => Action::Plain(std::mem::discriminant(kind)),
            _ => return Ok(None),
        };
        let ty = |&value: &Value| self.function.ty(value).map(&mut |size| size.substitute(&lookup));
        Ok(Some((action, self.originals(node.inputs()), node.outputs().iter().map(ty).collect())))
    }
}
