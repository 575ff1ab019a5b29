//! `promote-sizes`: a number read from data that becomes a tensor's dim is bound as a size.
//!
//! It could not have been negative or huge without an error a little later. As a size it needs no
//! signed or wide arithmetic in the kernels.

use rustc_hash::FxHashSet;
use tensmith_ir::{Function, NodeKind, Region, Result, Sym, Type, Visit};

use crate::options::Options;

pub(crate) fn run(function: &Function, _: &Options) -> Result<Function> {
    let mut promoted = FxHashSet::default();
    find(function, function.body(), &mut promoted);
    if promoted.is_empty() {
        return Ok(function.clone());
    }
    function.rewrite(true, |rewriter, b, node| {
        if matches!(node.kind(), NodeKind::MatchCast) {
            for &symbol in node.binds().iter().filter(|symbol| promoted.contains(*symbol)) {
                rewriter.learn(symbol, b.fresh_size().into());
            }
        }
        Ok(Visit::Keep)
    })
}

/// The signed symbols that are a dim in the region that binds them.
fn find(function: &Function, region: &Region, promoted: &mut FxHashSet<Sym>) {
    let mut bound: FxHashSet<Sym> = FxHashSet::default();
    for node in region.nodes() {
        bound.extend(node.binds().iter().filter(|symbol| !symbol.is_size()));
        let tensors =
            node.outputs().iter().map(|&output| function.ty(output)).filter_map(Type::as_tensor);
        let dims = tensors.flat_map(|ty| ty.dims()).filter_map(|dim| dim.as_sym());
        promoted.extend(dims.filter(|symbol| bound.contains(symbol)));
        node.regions().iter().for_each(|inner| find(function, inner, promoted));
    }
}
