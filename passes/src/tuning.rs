//! The choices that shape kernels, as data that can be listed, stored and searched.
//!
//! Wherever a pass or a plan has several right ways to go on, it asks [`Tuning::choose`] with its own
//! default. Any of the candidates gives the same results, up to rounding.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use tensmith_ir::symbols::first_spelling;
use tensmith_ir::{Expr, Sym};

tensmith_ir::word_enum! {
    /// **Unstable.** Something that can be chosen.
    pub enum Knob {
        /// 1 if matrix products of one value are done as one.
        MergeSiblings = "merge-siblings",
        /// The outputs along each axis of a Winograd tile; 1 is the direct convolution.
        WinogradTile = "winograd-tile",
        /// 1 if a block of Winograd tiles passes through all three computations while it is in cache.
        WinogradBlocks = "winograd-blocks",
        /// The vectors in a row of a contraction's register tile.
        PanelVectors = "panel-vectors",
        /// The most rows in a task of a contraction or a fused group.
        BlockRows = "block-rows",
        /// 1 if threads share a contraction's rows before its panels.
        SplitRows = "split-rows",
        /// How many steps of a contraction's inner loop are written out.
        Unroll = "unroll",
        /// 1 if a contraction asks for its next panel ahead of time.
        Prefetch = "prefetch",
        /// 1 if the rows that a tile or a transform reads and writes are asked for ahead of time.
        PrefetchRows = "prefetch-rows",
        /// How many neighbouring points of a stencil share their loads.
        StencilPoints = "stencil-points",
        /// The rows of a contraction's register tile.
        TileRows = "tile-rows",
        /// How many vectors a reduction takes side by side.
        ReducedVectors = "reduced-vectors",
        /// How many rows pass together through a chain's maps and reductions.
        StripRows = "strip-rows",
        /// How many steps of a contraction's depth its tiles take at a time; 0 for all.
        DepthPart = "depth-part",
        /// On a GPU, the rows of a workgroup's tile.
        WorkgroupRows = "workgroup-rows",
        /// On a GPU, the columns of a workgroup's tile.
        WorkgroupColumns = "workgroup-columns",
        /// On a GPU, how many terms of each factor are in shared memory at a time.
        WorkgroupDepth = "workgroup-depth",
        /// On a GPU, how many invocations share one result's terms.
        TeamSize = "team-size",
        /// On a GPU, how many consecutive elements an invocation takes at once.
        Lanes = "lanes",
        /// On a GPU, into how many parts a long reduction with few results is cut.
        Parts = "parts",
    }
}

/// **Unstable.** A choice that a compilation made.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Choice {
    /// The sizes of the computation. Equal layers have one site, in any model.
    pub site: String,
    /// What was chosen.
    pub knob: Knob,
    /// The source nodes of the computation, as a profile names them.
    pub source: String,
    /// What could have been chosen.
    pub candidates: Vec<i64>,
    /// What is chosen when nothing is set.
    pub default: i64,
}

/// **Unstable.** Values that stand in for the defaults. Clones share one list of the choices made.
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    values: BTreeMap<(String, &'static str), i64>,
    seed: Option<u64>,
    made: Arc<Mutex<Vec<Choice>>>,
}

impl Tuning {
    /// Draws every choice at random, for tests.
    pub fn random(seed: u64) -> Self {
        Self { seed: Some(seed), ..Self::default() }
    }

    /// Chooses `value` at a site. It is ignored unless it is one of the candidates there.
    pub fn set(&mut self, site: &str, knob: Knob, value: i64) {
        self.values.insert((site.to_owned(), knob.word()), value);
    }

    /// The choices that were made since the last call, in order.
    pub fn take_choices(&self) -> Vec<Choice> {
        std::mem::take(&mut self.made.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The value of a knob at a site: `default`, unless another of the candidates was set.
    pub fn choose(&self, site: &Site, knob: Knob, candidates: &[i64], default: i64) -> i64 {
        let mut candidates = [candidates, &[default]].concat();
        candidates.sort_unstable();
        candidates.dedup();
        let drawn = self.seed.map(|seed| {
            let mut hasher = rustc_hash::FxHasher::default();
            (seed, &site.sizes, knob.word()).hash(&mut hasher);
            candidates[hasher.finish() as usize % candidates.len()]
        });
        let set = self.values.get(&(site.sizes.clone(), knob.word())).copied();
        let value = set.filter(|value| candidates.contains(value)).or(drawn).unwrap_or(default);
        let choice = Choice {
            site: site.sizes.clone(),
            knob,
            source: site.source.clone(),
            candidates,
            default,
        };
        self.made.lock().unwrap_or_else(PoisonError::into_inner).push(choice);
        value
    }
}

/// **Unstable.** Where a choice is made.
#[derive(Clone, Debug)]
pub struct Site {
    sizes: String,
    source: String,
}

impl Site {
    /// A computation of some `kind` with these lists of sizes, from the model's nodes `source`.
    pub fn new(kind: &str, lists: &[&[Expr]], source: &str) -> Self {
        let list = |sizes: &&[Expr]| {
            sizes
                .iter()
                .map(|size| size.substitute(&spelled_as_recorded).to_string())
                .collect::<Vec<_>>()
                .join(", ")
        };
        let sizes = format!("{kind} [{}]", lists.iter().map(list).collect::<Vec<_>>().join("] ["));
        Self { sizes, source: source.to_owned() }
    }
}

fn spelled_as_recorded(symbol: Sym) -> Option<Expr> {
    let name = first_spelling(symbol.name());
    (name != symbol.name()).then(|| Sym::size(&name).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_spells_its_dims_as_released_records_do() {
        let dims = ["n", "n1", "x0_", "s0", "u3", "batch2"].map(|name| Sym::size(name).into());
        let site = Site::new("map", &[&dims, &[4.into()]], "");
        assert_eq!(site.sizes, "map [n, n1_, x0__, s0, u3, batch2] [4]");
    }
}
