//! Decides which stages share a kernel, and where in the function that kernel runs.
//!
//! The nodes are visited in order, and each stage tries to join the group of one of its producers,
//! the latest first. A group runs at one position, so joining moves something:
//!
//! - the group moves down to the stage, if nothing in between has read from it; or
//! - the stage moves up to the group, if it reads nothing else and no check lies in between.

use tensmith_ir::fused::{GroupTensor, Stage};
use tensmith_ir::{Expr, NodeKind, Region};

use super::chain::{can_follow, row_counts};
use super::stages::NodeStages;
use crate::analysis::dataflow::Dataflow;

/// Bounds a kernel's code, and the time that is spent on proofs and verdicts.
const MAX_STAGES: usize = 16;

/// Whether the back end wants these stages in one kernel, cut into so many rows.
type Verdict<'a> = &'a dyn Fn(&[Stage], Expr) -> bool;

/// The stages of one kernel.
pub(super) struct Gathered {
    pub stages: Vec<Stage>,
    /// The positions of the nodes that they compute.
    pub nodes: Vec<usize>,
    /// The number of rows that was chosen; `None` for a single stage or its pieces.
    pub rows: Option<Expr>,
    /// The position at which the kernel runs.
    pub at: usize,
    /// The numbers of rows that are still possible. Pieces have none, so nothing joins them.
    possible_rows: Vec<Expr>,
    /// Whether a node outside has read from it, so that it can no longer move down.
    is_read: bool,
}

/// Puts every stage in a group. `stages` has an entry for each node.
pub(super) fn gather(
    flow: &Dataflow<'_>,
    tensors: &[GroupTensor],
    stages: Vec<NodeStages>,
    verdict: Verdict<'_>,
) -> Vec<Gathered> {
    let mut grouping = Grouping {
        flow,
        tensors,
        verdict,
        groups: Vec::new(),
        group_of: vec![None; tensors.len()],
        last_barrier: 0,
    };
    stages.into_iter().enumerate().for_each(|(at, own)| grouping.visit(at, own));
    grouping.groups
}

struct Grouping<'a> {
    flow: &'a Dataflow<'a>,
    tensors: &'a [GroupTensor],
    verdict: Verdict<'a>,
    groups: Vec<Gathered>,
    /// The group that gives each tensor.
    group_of: Vec<Option<usize>>,
    /// The last node that a stage may rely on without reading it, such as a check of sizes.
    last_barrier: usize,
}

impl Grouping<'_> {
    fn visit(&mut self, at: usize, own: NodeStages) {
        let node = self.flow.nodes[at];
        if !matches!(node.kind(), NodeKind::Compute(_) | NodeKind::Constant(_)) {
            self.last_barrier = at;
        }
        let inputs = self.inputs(at, &own);
        let mut producers: Vec<usize> = inputs.iter().filter_map(|&n| self.group_of[n]).collect();
        producers.sort_unstable();
        producers.dedup();

        let joined =
            producers.iter().rev().copied().find(|&n| self.try_to_join(n, at, &own, &inputs));
        for &other in producers.iter().filter(|&&producer| Some(producer) != joined) {
            self.groups[other].is_read = true;
        }
        if let Some(output) = own.stages.first().map(|stage| stage.output) {
            self.group_of[output] = Some(joined.unwrap_or_else(|| self.start_group(at, own)));
        }
    }

    /// The tensors that the node at `at` reads.
    fn inputs(&self, at: usize, own: &NodeStages) -> Vec<usize> {
        if self.flow.compute(at).is_some() {
            return own.stages.iter().flat_map(Stage::loads).map(|load| load.input).collect();
        }
        // A region may give a value from outside as its result.
        let node = self.flow.nodes[at];
        let results = node.regions().iter().flat_map(Region::results);
        results.chain(node.inputs()).map(|value| value.index()).collect()
    }

    fn start_group(&mut self, at: usize, NodeStages { stages, nodes }: NodeStages) -> usize {
        let possible_rows = match &stages[..] {
            [stage] => row_counts(stage),
            _ => Vec::new(),
        };
        self.groups.push(Gathered { stages, nodes, rows: None, at, possible_rows, is_read: false });
        self.groups.len() - 1
    }

    /// Adds the node at `at` to a group, if it may be and the back end agrees. Says whether it did.
    fn try_to_join(
        &mut self,
        number: usize,
        at: usize,
        own: &NodeStages,
        inputs: &[usize],
    ) -> bool {
        let ([stage], group) = (&own.stages[..], &mut self.groups[number]) else { return false };
        let group_can_move_down = !group.is_read;
        let stage_can_move_up = self.last_barrier < group.at
            && inputs.iter().all(|&input| self.group_of[input] == Some(number));
        if self.flow.regions[group.at] != self.flow.regions[at]
            || !(group_can_move_down || stage_can_move_up)
            || group.stages.len() >= MAX_STAGES
        {
            return false;
        }

        let mut possible_rows = group.possible_rows.clone();
        possible_rows.retain(|&rows| can_follow(&group.stages, stage, rows, self.tensors));
        group.stages.push(stage.clone());
        // More rows are shorter ones, which need less room and can be shared out more evenly.
        let most_first = possible_rows.iter().rev().copied();
        let Some(rows) = { most_first }.find(|&rows| (self.verdict)(&group.stages, rows)) else {
            group.stages.pop();
            return false;
        };
        (group.rows, group.possible_rows) = (Some(rows), possible_rows);
        group.nodes.extend(&own.nodes);
        if group_can_move_down {
            group.at = at;
        }
        true
    }
}
