//! What the plans of all families have in common.

use tensmith_ir::fused::{Group, Stage, TOTAL};
use tensmith_ir::{DType, Expr, Target};

use crate::analysis::strides::{is_consecutive, is_interleaved};
use crate::backend::Context;
use crate::cpu::family::Family;
use crate::tuning::{Knob, Site};

/// A smaller tensor is in cache anyway, and not worth the instructions that ask for it.
const MIN_PREFETCHED_BYTES: i64 = 32 << 10;

/// The tensors of a stage's element that are asked for before they are read or written.
///
/// A cache line that another core touched last can take as long to come as one from memory. The
/// hardware foresees that for a few plain streams, but not for a tile's rows or a transform's many.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Prefetch {
    /// Their numbers in the group.
    pub tensors: Vec<usize>,
    /// How far ahead: in elements or rows for a map, and in tiles for a contraction.
    pub lead: i64,
}

/// One stage, with all that its plan may depend on.
pub(super) struct Planner<'a> {
    cx: &'a Context<'a>,
    pub target: &'a Target,
    pub group: &'a Group,
    pub stage: &'a Stage,
    pub family: Family,
}

impl<'a> Planner<'a> {
    pub fn new(cx: &'a Context<'a>, group: &'a Group, stage: &'a Stage) -> Self {
        Self { cx, target: cx.target, group, stage, family: Family::of(cx, stage) }
    }

    pub fn estimate(&self, size: Expr) -> i64 {
        self.cx.estimates.of(size)
    }

    pub fn bytes(&self, tensor: usize) -> i64 {
        self.estimate(self.group.tensors[tensor].bytes())
    }

    /// The lanes of all but a contraction. They are those of `f32` whatever the dtypes, as one
    /// formula may mix several.
    pub fn lanes(&self) -> i64 {
        self.target.lanes(DType::F32)
    }

    /// Whether vectors go along the last axis but one, and take turns in the output.
    pub fn is_interleaved(&self) -> bool {
        is_interleaved(self.stage, self.lanes())
    }

    /// Whether a tensor is worth asking for ahead of time.
    pub fn is_worth_prefetching(&self, tensor: usize) -> bool {
        tensor < self.group.arguments && self.bytes(tensor) >= MIN_PREFETCHED_BYTES
    }

    /// `default`, unless the tuning has chosen one of the candidates for this stage.
    pub fn choose(&self, knob: Knob, candidates: &[i64], default: i64) -> i64 {
        let origin = &self.stage.origin;
        let site = Site::new(self.family.name(), &[&origin.dims, &origin.extents], &origin.source);
        self.cx.tuning.choose(&site, knob, candidates, default)
    }

    /// True, unless the tuning has turned this knob off for this stage.
    pub fn allows(&self, knob: Knob) -> bool {
        self.choose(knob, &[0, 1], 1) == 1
    }

    /// Asks, `lead` ahead, for the large arguments that the element streams through.
    pub fn prefetch(&self, lead: i64) -> Prefetch {
        let stage = self.stage;
        let Some(&(last, _)) = stage.axes.last().filter(|_| self.allows(Knob::PrefetchRows)) else {
            return Prefetch::default();
        };
        let reads = stage.element.loads().filter(|load| load.input != TOTAL);
        let accesses = reads.map(|load| (load.input, load.indices[0]));
        let streams = accesses.chain([(stage.output, stage.offset)]).filter(|&(tensor, offset)| {
            self.is_worth_prefetching(tensor) && is_consecutive(offset, last)
        });
        let mut tensors: Vec<usize> = streams.map(|(tensor, _)| tensor).collect();
        tensors.sort_unstable();
        tensors.dedup();
        Prefetch { tensors, lead }
    }
}
