//! How many invocations share a result, and which way they go through memory.

use tensmith_ir::Expr;
use tensmith_ir::axes::{Axis, volume};
use tensmith_ir::fused::{Reduce, Stage};
use tensmith_ir::scalar::Body;

use super::data::{Case, INVOCATIONS, Schedule, Team};
use crate::analysis::strides::stride;
use crate::backend::Context;
use crate::tuning::{Knob, Site};
use crate::vulkan::walk::{
    VECTOR, has_whole_vectors, scattered_loads, step_in_vector, suits_vectors,
};

/// So many invocations keep a large GPU busy.
pub(super) const ENOUGH_INVOCATIONS: i64 = 64 << 10;
/// Fewer terms than this take less time than a team takes to combine them.
const MIN_SHARED_TERMS: i64 = 32;
/// The most terms for one invocation, while a larger team is to be had.
const MAX_TRIPS: i64 = 4 << 10;
/// Fewer consecutive elements than this waste some of each read from memory.
const MIN_COALESCED: i64 = 8;
/// Bounds on the code: the terms that are written out, and the instructions of all copies of a formula.
const MAX_WRITTEN_OUT: i64 = 32;
const MAX_INSTS: i64 = 1 << 10;
/// A longer formula is bound by its arithmetic, so vectors would only make its code long.
const MAX_VECTOR_INSTS: usize = 96;

fn power_of_two_up_to(number: i64) -> i64 {
    1 << number.max(1).ilog2()
}

/// What is known of a stage when its teams are chosen.
pub(super) struct Teams<'a> {
    pub cx: &'a Context<'a>,
    pub stage: &'a Stage,
    /// The axes of the results that are shared out: all, or those inside a chain's row.
    pub axes: &'a [Axis],
    /// How many those results typically are, and how many invocations there are for them.
    pub results: i64,
    pub invocations: i64,
    /// Whether the innermost reduced axis is the codes of a block, which lie in a few words.
    pub has_codes: bool,
}

impl Teams<'_> {
    fn site(&self, kind: &str) -> Site {
        let origin = &self.stage.origin;
        Site::new(kind, &[&origin.dims, &origin.extents], &origin.source)
    }

    fn lanes(&self, can_have_vectors: bool) -> i64 {
        match can_have_vectors {
            true => self.cx.tuning.choose(&self.site("teams"), Knob::Lanes, &[1], VECTOR),
            false => 1,
        }
    }

    /// Whether vectors along the last axis would be right and useful, were it whole vectors.
    fn results_suit_vectors(&self) -> bool {
        let (stage, Some(&(last, _))) = (self.stage, self.axes.last()) else { return false };
        let moves_by =
            |expr: Expr, step: i64| step_in_vector(expr, last).is_some_and(|own| own.is(step));
        moves_by(stage.offset, 1)
            && moves_by(stage.guard, 0)
            && stage.bodies().all(|body| suits_vectors(body, last))
            && stage.bodies().next().is_some_and(|inner| inner.insts().len() <= MAX_VECTOR_INSTS)
    }

    /// The usual schedule, and one for other sizes.
    pub fn choose(&self) -> (Team, Option<(Case, Schedule)>) {
        let Some(reduce) = &self.stage.reduce else {
            let may_be_whole =
                self.axes.last().is_some_and(|last| !(last.1 % VECTOR).greater(0).is_true());
            let vectors = Team {
                lanes: self.lanes(may_be_whole && self.results_suit_vectors()),
                ..Team::ALONE
            };
            return match has_whole_vectors(self.axes) || vectors.lanes == 1 {
                true => (vectors, None),
                false => (Team::ALONE, Some((Case::WholeVectors, Schedule::Teams(vectors)))),
            };
        };
        let (all, terms) = (self.stage.all_axes(), volume(&reduce.axes));
        let scattered = |axes: &[Axis]| scattered_loads(&reduce.term, axes.last(), &all);
        let is_along_terms = scattered(&reduce.axes) < scattered(self.axes) && !self.has_codes;
        let typical = self.cx.estimates.of(terms);
        let is_bounded = terms.less_eq(MAX_TRIPS).is_true();
        match is_along_terms {
            _ if terms.less(MIN_SHARED_TERMS).is_true() => {
                (self.along_results(reduce, typical), None)
            }
            true if terms.as_const().is_some() => (self.along_terms(reduce, typical), None),
            true => {
                let alone = Schedule::Teams(Team::ALONE);
                (self.whole_workgroup(reduce), Some((Case::FewTerms(MIN_SHARED_TERMS), alone)))
            }
            false if is_bounded || terms.as_const().is_some() => {
                (self.along_results(reduce, typical), None)
            }
            false => {
                let team = self.along_results(reduce, typical);
                let special = (Case::FewTerms(MAX_TRIPS * team.size), Schedule::Teams(team));
                (self.whole_workgroup(reduce), Some(special))
            }
        }
    }

    fn whole_workgroup(&self, reduce: &Reduce) -> Team {
        let suits = reduce.axes.last().is_some_and(|last| suits_vectors(&reduce.term, last.0));
        let lanes = self.lanes(suits && has_whole_vectors(&reduce.axes));
        Team { size: INVOCATIONS, is_along_terms: true, lanes, ..Team::ALONE }
    }

    /// `usual`, unless another size is set. None may leave an invocation too many of the `steps`.
    fn size(&self, steps: i64, usual: i64) -> i64 {
        let least = power_of_two_up_to(2 * steps / MAX_TRIPS).min(INVOCATIONS);
        let sizes = [1, 8, 32, 64, INVOCATIONS]
            .into_iter()
            .filter(|&size| least <= size && size <= 2 * steps);
        let usual = power_of_two_up_to(usual).clamp(least, INVOCATIONS);
        self.cx.tuning.choose(&self.site("teams"), Knob::TeamSize, &Vec::from_iter(sizes), usual)
    }

    /// Each member has a step or two, unless the row is longer.
    fn along_terms(&self, reduce: &Reduce, terms: i64) -> Team {
        let team = self.whole_workgroup(reduce);
        Team { size: self.size(terms / team.lanes, terms / team.lanes), ..team }
    }

    /// A team is only as large as it takes to keep the GPU busy.
    pub fn along_results(&self, reduce: &Reduce, terms: i64) -> Team {
        let lanes = self.lanes(has_whole_vectors(self.axes) && self.results_suit_vectors());
        let in_block =
            reduce.axes.last().and_then(|last| last.1.as_const()).filter(|_| self.has_codes);
        let (results, steps) = ((self.results / lanes).max(1), terms / in_block.unwrap_or(1));
        let most = match terms < MIN_SHARED_TERMS {
            true => 1,
            false => INVOCATIONS / results.min(MIN_COALESCED / lanes),
        };
        let size = self.size(steps, (self.invocations / results).min(steps).min(most));
        let written_out = match size {
            _ if self.has_codes => 1,
            1 => written_out(&reduce.term, &reduce.axes, lanes),
            _ => 0,
        };
        let is_window = size == 1 && written_out == reduce.axes.len();
        let neighbours = if is_window { self.neighbours(reduce, lanes) } else { 1 };
        Team { size, is_along_terms: false, lanes, written_out, neighbours }
    }

    /// Whether neighbours on the last axis but one read some of the same elements, as in a pool.
    pub fn windows_overlap(&self) -> bool {
        let (&[.., (axis, _), _], Some(reduce)) = (self.axes, &self.stage.reduce) else {
            return false;
        };
        let all = self.stage.all_axes();
        reduce.term.loads().any(|load| {
            let to_neighbour = stride(load.indices[0], axis, &all);
            reduce.axes.iter().any(|&(tap, taps)| {
                let to_next_tap = stride(load.indices[0], tap, &all);
                (to_next_tap..to_next_tap * self.cx.estimates.of(taps) as f64)
                    .contains(&to_neighbour)
            })
        })
    }

    fn neighbours(&self, reduce: &Reduce, lanes: i64) -> i64 {
        let (&[.., (_, extent), _], true) = (self.axes, self.windows_overlap()) else { return 1 };
        let terms = volume(&reduce.axes).as_const().unwrap_or(MAX_INSTS);
        let insts = (terms * reduce.term.insts().len() as i64
            + self.stage.element.insts().len() as i64)
            * lanes;
        let counts = [1, 2, 4]
            .into_iter()
            .filter(|&count| (extent % count).is(0) && count * insts <= MAX_INSTS);
        let counts: Vec<i64> = counts.collect();
        let leaves_enough = |&&count: &&i64| self.results / lanes / count >= self.invocations / 2;
        let usual = counts.iter().rfind(leaves_enough).copied().unwrap_or(1);
        self.cx.tuning.choose(&self.site("stencil"), Knob::StencilPoints, &counts, usual)
    }
}

/// How many of the innermost axes are short enough to be written out.
fn written_out(term: &Body, axes: &[Axis], lanes: i64) -> usize {
    let fits = |&count: &usize| {
        let copies = volume(&axes[axes.len() - count..]).as_const();
        copies.is_some_and(|copies| {
            copies <= MAX_WRITTEN_OUT && copies * lanes * term.insts().len() as i64 <= MAX_INSTS
        })
    };
    (0..=axes.len()).rev().find(fits).unwrap_or(0)
}
