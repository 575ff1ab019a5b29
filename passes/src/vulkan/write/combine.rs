//! Combines the totals of a team's members, in an order that is the same in every run.

use tensmith_ir::tir::{Rvalue, Stmt, SubgroupFact, Var};
use tensmith_ir::{DType, Expr, Reduction};

use crate::vulkan::plan::Team;
use crate::write::Writer;

/// A member takes on the totals of so many between two barriers.
const AT_ONCE: i64 = 8;

/// Who an invocation is in its workgroup.
pub(super) struct Seats {
    /// The number of its team, and how many there are.
    pub team: Expr,
    pub teams: i64,
    /// Its number in the team, and how many there are.
    pub member: Expr,
    members: i64,
    /// How many invocations lie from one member to the next.
    spacing: i64,
}

impl Seats {
    pub fn new(w: &Writer<'_>, Team { size, is_along_terms, .. }: Team) -> Self {
        let (own, teams) = (w.invocation(), w.invocations() / size);
        let (team, member, spacing) = match is_along_terms {
            true => (own / size, own % size, 1),
            false => (own % teams, own / teams, teams),
        };
        Self { team: w.simplify(team), teams, member: w.simplify(member), members: size, spacing }
    }

    /// The whole team's total, which only its first member gets. Every invocation must get here.
    pub fn combine(&self, w: &mut Writer<'_>, kind: Reduction, own: Var) -> Var {
        let ty = w.ty(own);
        let total = w.fresh(Rvalue::Copy(own), ty.dtype, ty.lanes);
        let totals = w.shared("totals", ty.dtype, w.invocations() * ty.lanes as i64);
        if self.teams == 1 {
            // Each subgroup adds up its own, and leaves one total for the first invocation.
            let in_subgroup = w.fresh(Rvalue::SubgroupReduce(kind, own), ty.dtype, ty.lanes);
            w.push(Stmt::Assign(total, in_subgroup));
            let [number, count] = [SubgroupFact::Number, SubgroupFact::Count].map(|fact| {
                let value = w.fresh(Rvalue::Subgroup(fact), DType::I64, 1);
                w.bind_size(value)
            });
            let is_leader = w.fresh(Rvalue::Subgroup(SubgroupFact::IsLeader), DType::Bool, 1);
            let (mask, place) = (w.splat(is_leader, ty.lanes), number * ty.lanes);
            let address = tensmith_ir::tir::Address { buffer: totals, offset: place };
            w.push(Stmt::Store(address, in_subgroup, Some(mask)));
            w.push(Stmt::Barrier);
            w.when(self.member.equals(0), |w| {
                let first = w.fetch(totals, 0.into(), ty.lanes);
                w.push(Stmt::Assign(total, first));
                w.repeat(1, count, |w, other| {
                    let theirs = w.fetch(totals, other * ty.lanes, ty.lanes);
                    w.combine(kind, total, theirs);
                });
            });
        } else {
            let place = |ahead: i64| (w.invocation() + ahead * self.spacing) * ty.lanes;
            let places: Vec<Expr> = (0..self.members).map(place).collect();
            let mut left = self.members;
            while left > 1 {
                let takers = (left / AT_ONCE).max(1);
                w.when(self.member.less(left).and(self.member.greater_eq(takers)), |w| {
                    let so_far = w.read(total);
                    w.put(totals, places[0], so_far);
                });
                w.push(Stmt::Barrier);
                w.when(self.member.less(takers), |w| {
                    for ahead in (takers..left).step_by(takers as usize) {
                        let theirs = w.fetch(totals, places[ahead as usize], ty.lanes);
                        w.combine(kind, total, theirs);
                    }
                });
                left = takers;
            }
        }
        // Whatever comes next may write there again.
        w.push(Stmt::Barrier);
        w.read(total)
    }
}
