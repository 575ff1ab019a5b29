//! `hoist-invariants`: moves work out of loops, and work on constants out of branches too.
//!
//! A hoisted node runs even when its region would not have, and before the region's checks. So it
//! moves only if what is known outside proves that it cannot fail or read out of range.

use rustc_hash::{FxHashMap, FxHashSet};
use tensmith_ir::{
    Builder, Function, Node, NodeKind, Region, Result, Rewriter, Sym, Type, Value, Visit,
};

use crate::analysis::constants::{constant_values, symbols};
use crate::options::Options;

pub(crate) fn run(function: &Function, _: &Options) -> Result<Function> {
    if function.body().nodes().iter().all(|node| node.regions().is_empty()) {
        return Ok(function.clone());
    }
    let constants = constant_values(function);
    let mut depths = FxHashMap::default();
    note_depths(function.body(), 0, &mut depths);
    let mut moved: Depths = FxHashMap::default();
    function.rewrite(false, |rewriter, b, node| {
        if moved.contains_key(&(node as *const Node)) {
            return Ok(Visit::Replace(rewriter.values(node.outputs())?));
        }
        if !node.regions().is_empty() {
            let mut hoister = Hoister {
                depth: depths[&(node as *const Node)],
                constants: &constants,
                moved: &mut moved,
                inner_values: FxHashSet::default(),
                inner_symbols: FxHashSet::default(),
            };
            hoister.enter(rewriter, b, node, false)?;
            b.set_source(node.source());
        }
        Ok(Visit::Keep)
    })
}

/// Nodes, each with the number of regions around it.
type Depths = FxHashMap<*const Node, usize>;

fn note_depths(region: &Region, depth: usize, depths: &mut Depths) {
    for node in region.nodes() {
        depths.insert(node, depth);
        node.regions().iter().for_each(|inner| note_depths(inner, depth + 1, depths));
    }
}

/// Moves what it can from inside an `If` or a `Loop` to just before it.
struct Hoister<'a> {
    depth: usize,
    constants: &'a FxHashSet<Value>,
    /// The nodes that have moved, and where to.
    moved: &'a mut Depths,
    /// What is defined inside, and stays there.
    inner_values: FxHashSet<Value>,
    inner_symbols: FxHashSet<Sym>,
}

impl Hoister<'_> {
    fn enter(
        &mut self,
        rewriter: &mut Rewriter<'_>,
        b: &mut Builder,
        parent: &Node,
        in_branch: bool,
    ) -> Result<()> {
        if let NodeKind::Loop { index, .. } = parent.kind() {
            self.inner_symbols.insert(*index);
        }
        let in_branch = in_branch || matches!(parent.kind(), NodeKind::If(_));
        for region in parent.regions() {
            self.inner_values.extend(region.params());
            self.inner_symbols.extend(region.binds());
            for node in region.nodes() {
                // A loop's body may be built twice, and what moved inside it then moves again.
                if self.moved.get(&(node as *const Node)).is_some_and(|&to| to < self.depth) {
                    continue;
                }
                if self.try_move(rewriter, b, node, in_branch)? {
                    self.moved.insert(node, self.depth);
                } else {
                    self.moved.remove(&(node as *const Node));
                    self.enter(rewriter, b, node, in_branch)?;
                    self.inner_values.extend(node.outputs());
                    self.inner_symbols.extend(node.binds());
                }
            }
        }
        Ok(())
    }

    fn try_move(
        &self,
        rewriter: &mut Rewriter<'_>,
        b: &mut Builder,
        node: &Node,
        in_branch: bool,
    ) -> Result<bool> {
        if !node.regions().is_empty()
            || (in_branch && !node.outputs().iter().all(|value| self.constants.contains(value)))
            || node.inputs().iter().any(|input| self.inner_values.contains(input))
            || symbols(rewriter.old(), node)
                .iter()
                .any(|symbol| self.inner_symbols.contains(symbol))
        {
            return Ok(false);
        }
        let inputs = rewriter.values(node.inputs())?;
        let types: Vec<Type> = node.outputs().iter().map(|&value| rewriter.ty(value)).collect();
        if !b.is_total(&rewriter.kind(node)?, &inputs, &types) {
            return Ok(false);
        }
        b.set_source(node.source());
        for (&old, new) in node.outputs().iter().zip(rewriter.copy(b, node, &inputs)?) {
            rewriter.set(old, new);
        }
        Ok(true)
    }
}
