//! The memory plan: which intermediates of a region share which part of the arena.
//!
//! A segment is a row of slots, and a slot holds tensors whose lifetimes do not meet. It is as large
//! as the largest of them at run time, so a plan is right for any sizes: estimates only guide it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use tensmith_ir::{Expr, Function, NodeKind, Region, Sym, TensorType, Value};

use super::lifetimes::{Aliases, Lifetimes, is_on_device};
use crate::analysis::estimates::Estimates;

/// A tensor in the arena. It is live from its first step to its last, both included.
#[derive(Clone, Copy)]
pub(super) struct Tenant {
    pub(super) value: Value,
    pub(super) bytes: Expr,
    typical_bytes: i64,
    first_step: usize,
    last_step: usize,
}

/// Memory that is taken in one piece before its first step, and given back after its last.
pub(super) struct Segment {
    pub(super) first_step: usize,
    pub(super) last_step: usize,
    pub(super) is_on_device: bool,
    /// Each slot's tenants, the largest by estimate first.
    pub(super) slots: Vec<Vec<Tenant>>,
}

pub(super) fn byte_size(ty: &TensorType) -> Expr {
    ty.elements() * ty.dtype().size() as i64
}

/// Plans a region, leaving out those inside it. The segments come in order of their first steps.
///
/// A segment's size must be known when it is taken, so each node that binds symbols gets a segment
/// of its own, for the tensors whose sizes are known from then on.
pub(super) fn segments(
    function: &Function,
    region: &Region,
    aliases: &Aliases,
    lifetimes: &Lifetimes,
    estimates: &Estimates,
) -> Vec<Segment> {
    let mut bound_at = FxHashMap::<Sym, usize>::default();
    let mut groups = BTreeMap::<(Option<usize>, bool), Vec<Tenant>>::new();
    for (step, node) in region.nodes().iter().enumerate() {
        bound_at.extend(node.binds().iter().map(|&symbol| (symbol, step)));
        if !matches!(node.kind(), NodeKind::Launch(_) | NodeKind::Ints(_)) {
            continue;
        }
        let is_tenant = |&&value: &&Value| aliases.owner(value) == value && !aliases.escapes(value);
        for &value in node.outputs().iter().filter(is_tenant) {
            let Some(bytes) = function.ty(value).as_tensor().map(byte_size) else { continue };
            let known_after = bytes.symbols().iter().filter_map(|s| bound_at.get(s).copied()).max();
            let last_step = lifetimes.last_step(value).unwrap_or(step);
            let tenant = Tenant {
                value,
                bytes,
                typical_bytes: estimates.of(bytes),
                first_step: step,
                last_step,
            };
            groups.entry((known_after, is_on_device(node))).or_default().push(tenant);
        }
    }
    let mut segments: Vec<Segment> = groups
        .into_iter()
        .map(|((_, is_on_device), tenants)| Segment { is_on_device, ..pack(tenants) })
        .collect();
    segments.sort_by_key(|segment| segment.first_step);
    segments
}

/// Places tenants from the largest down, so that a small one never keeps a large one out of a slot.
/// Each takes the slot that was vacated last: it is still in cache.
fn pack(mut tenants: Vec<Tenant>) -> Segment {
    // Time counts only the steps that matter here, so that a short segment is quick to plan.
    let mut steps: Vec<usize> = tenants.iter().flat_map(|t| [t.first_step, t.last_step]).collect();
    steps.sort_unstable();
    steps.dedup();
    tenants.sort_by_key(|tenant| Reverse(tenant.typical_bytes));

    let mut vacancies = Vacancies::new(steps.len());
    let mut slots: Vec<Vec<Tenant>> = Vec::new();
    for tenant in tenants {
        let start = steps.partition_point(|&step| step < tenant.first_step);
        let end = steps.partition_point(|&step| step <= tenant.last_step);
        let vacancy = vacancies.take(start, end).unwrap_or_else(|| {
            slots.push(Vec::new());
            Vacancy { start: 0, end: steps.len(), slot: slots.len() - 1 }
        });
        vacancies.insert(Vacancy { end: start, ..vacancy });
        vacancies.insert(Vacancy { start: end, ..vacancy });
        slots[vacancy.slot].push(tenant);
    }
    let [first_step, last_step] = [steps.first(), steps.last()].map(|step| *step.unwrap_or(&0));
    Segment { first_step, last_step, is_on_device: false, slots }
}

/// A slot that is free during `start..end`.
#[derive(Clone, Copy)]
struct Vacancy {
    start: usize,
    end: usize,
    slot: usize,
}

/// Finds, in logarithmic time, the vacancy that starts latest among those that cover a lifetime.
struct Vacancies {
    /// The ends and slots of the vacancies, by start.
    by_start: Vec<BTreeSet<(usize, usize)>>,
    /// A binary tree over the starts, rooted at 1, of the latest end beneath each node.
    latest_end: Vec<usize>,
}

impl Vacancies {
    fn new(times: usize) -> Self {
        let leaves = times.next_power_of_two();
        Self { by_start: vec![BTreeSet::new(); leaves], latest_end: vec![0; 2 * leaves] }
    }

    fn insert(&mut self, vacancy: Vacancy) {
        if vacancy.start < vacancy.end {
            self.by_start[vacancy.start].insert((vacancy.end, vacancy.slot));
            self.refresh(vacancy.start);
        }
    }

    fn take(&mut self, from: usize, until: usize) -> Option<Vacancy> {
        let leaves = self.by_start.len();
        let mut node = leaves + from;
        while self.latest_end[node] < until {
            // Climbs while it is a left child, then steps to the subtree on its left.
            node = (node >> node.trailing_zeros()).checked_sub(1).filter(|&left| left > 0)?;
        }
        while node < leaves {
            node = 2 * node + usize::from(self.latest_end[2 * node + 1] >= until);
        }
        let start = node - leaves;
        let &(end, slot) = self.by_start[start].range((until, 0)..).next()?;
        self.by_start[start].remove(&(end, slot));
        self.refresh(start);
        Some(Vacancy { start, end, slot })
    }

    fn refresh(&mut self, start: usize) {
        let mut node = self.by_start.len() + start;
        self.latest_end[node] = self.by_start[start].last().map_or(0, |&(end, _)| end);
        while node > 1 {
            node /= 2;
            self.latest_end[node] = self.latest_end[2 * node].max(self.latest_end[2 * node + 1]);
        }
    }
}

#[cfg(test)]
mod tests {
    use tensmith_ir::{Builder, DType, Type};

    use super::*;

    fn tenants(lives: impl Iterator<Item = (usize, usize, i64)>) -> Vec<Tenant> {
        let value = Builder::new("f").input("x", Type::tensor(DType::U8, [1])).unwrap();
        let tenant = |(first_step, last_step, bytes): (_, _, i64)| Tenant {
            value,
            bytes: bytes.into(),
            typical_bytes: bytes,
            first_step,
            last_step,
        };
        lives.map(tenant).collect()
    }

    #[test]
    fn tenants_of_a_slot_never_meet_and_equal_sizes_need_the_fewest_slots() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (count, sizes) = (random.usize(1..60), 1 + seed as i64 % 2 * 100);
            let mut step = 0;
            let all = tenants((0..count).map(|_| {
                step += random.usize(0..3);
                (step, step + random.usize(0..12), random.i64(1..=sizes))
            }));
            let slots = pack(all.clone()).slots;
            assert_eq!(slots.iter().map(Vec::len).sum::<usize>(), count);
            let live = |among: &[Tenant], at| {
                among.iter().filter(|t| (t.first_step..=t.last_step).contains(&at)).count()
            };
            assert!(slots.iter().all(|slot| (0..=step).all(|at| live(slot, at) <= 1)), "{seed}");
            if sizes == 1 {
                assert_eq!((0..=step).map(|at| live(&all, at)).max(), Some(slots.len()), "{seed}");
            }
        }
    }

    #[test]
    fn the_slot_vacated_last_is_taken() {
        let slots = pack(tenants(
            [(0, 2, 8), (1, 3, 8), (2, 2, 8), (3, 3, 8), (3, 4, 8), (5, 5, 8)].into_iter(),
        ))
        .slots;
        let lives = |slot: &Vec<Tenant>| slot.iter().map(|t| t.last_step).collect::<Vec<_>>();
        assert_eq!(
            slots.iter().map(lives).collect::<Vec<_>>(),
            [vec![2, 3], vec![3], vec![2, 4, 5]]
        );
    }

    #[test]
    fn a_wide_graph_reuses_all_of_its_slots() {
        let wide = tenants((0..40_000).map(|step| (step, step + 9_999, 64)));
        assert_eq!(pack(wide).slots.len(), 10_000);
    }
}
