//! A forest as the tables of the builtin `trees.sum`.
//!
//! Each split first becomes forks that ask for one span of keys: one for a threshold, and a binary
//! search for a set. Then each tree is written level by level, with a fork's two successors side by
//! side, so that a step is an addition.

use tensmith_ir::{Error, Result, Tensor};

use super::keys::{Keys, Span};
use super::{Forest, TreeNode};

#[derive(Clone, Copy)]
enum Step {
    Leaf { number: usize },
    Fork { column: usize, span: Span, next: [usize; 2] },
}

/// The size of what lies below a step.
#[derive(Clone, Copy)]
struct Reach {
    depth: usize,
    leaves: usize,
}

pub(super) struct Tables {
    /// The builtin's inputs after the keys.
    pub tensors: Vec<Tensor>,
    /// How many columns the input needs.
    pub columns: usize,
}

impl Tables {
    pub fn new(forest: &Forest, keys: Keys) -> Result<Self> {
        let absent =
            |what: &str| Error::invalid(format!("the trees name {what} that is not there"));
        let is_node = |&node: &usize| node < forest.nodes.len();
        if !forest.roots.iter().all(is_node) {
            return Err(absent("a root"));
        }
        // A node's step has the node's position, and the searches' further forks come after those.
        let mut steps = vec![Step::Leaf { number: 0 }; forest.nodes.len()];
        let (mut starts, mut votes, mut columns) = (vec![0], Vec::<(usize, f64)>::new(), 0);
        for (position, node) in forest.nodes.iter().enumerate() {
            steps[position] = match node {
                TreeNode::Leaf(own) => {
                    votes.extend(forest.votes.get(own.clone()).ok_or_else(|| absent("a vote"))?);
                    starts.push(votes.len());
                    Step::Leaf { number: starts.len() - 2 }
                }
                TreeNode::Split { next, .. } if !next.iter().all(is_node) => {
                    return Err(absent("a node"));
                }
                TreeNode::Split { column, test, missing_passes, next } => {
                    columns = columns.max(column.saturating_add(1));
                    search(&mut steps, *column, &keys.passing(test, *missing_passes), *next)
                }
            };
        }
        if votes.iter().any(|&(target, _)| target >= forest.targets) {
            return Err(absent("a target"));
        }
        let sizes = [forest.roots.len() + 2 * steps.len(), votes.len(), forest.targets, columns];
        if sizes.iter().any(|&size| size > u32::MAX as usize) {
            return Err(Error::unsupported("trees with 2^32 nodes, votes, targets or columns"));
        }

        let (nodes, trees) = write(&steps, &forest.roots, keys)?;
        let narrow = |list: Vec<usize>| list.into_iter().map(|n| n as u32).collect::<Vec<_>>();
        // Adding zero leaves -0.0 free to mean that there was no vote.
        let (targets, weights): (_, Vec<f64>) = votes.iter().map(|&(to, w)| (to, w + 0.0)).unzip();
        let tensors = vec![
            Tensor::from_bits(keys.dtype, &[nodes.len(), 4], nodes.into_flattened())?,
            Tensor::from_vec(&[forest.roots.len(), 3], narrow(trees))?,
            Tensor::from_vec(&[starts.len()], narrow(starts))?,
            Tensor::from_vec(&[votes.len()], narrow(targets))?,
            Tensor::from_vec(&[votes.len()], weights)?,
        ];
        Ok(Self { tensors, columns })
    }
}

/// The first fork of a search for a key in `spans`. The others are added to `steps`.
fn search(steps: &mut Vec<Step>, column: usize, spans: &[Span], next: [usize; 2]) -> Step {
    match spans {
        [] => Step::Fork { column, span: [0, 0], next: [next[1]; 2] },
        &[span] => Step::Fork { column, span, next },
        _ => {
            let (lower, upper) = spans.split_at(spans.len() / 2);
            let next = [lower, upper].map(|half| {
                let first = search(steps, column, half, next);
                steps.push(first);
                steps.len() - 1
            });
            Step::Fork { column, span: [lower[0][0], lower[lower.len() - 1][1]], next }
        }
    }
}

/// The table of nodes, and that of trees with its rows joined.
fn write(steps: &[Step], roots: &[usize], keys: Keys) -> Result<(Vec<[u64; 4]>, Vec<usize>)> {
    let (mut nodes, mut trees) = (Vec::new(), Vec::new());
    let (mut reaches, mut successors) = (vec![None; steps.len()], vec![None; steps.len()]);
    // The step at each position of the table. One that several forks lead to is there several times.
    let mut placed = Vec::new();
    for &root in roots {
        let Reach { depth, leaves } = reach(steps, root, &mut reaches)?;
        // A balanced tree is walked blindly to its end. In any other, most walks are about as long.
        let balanced = leaves.ilog2() as usize + 1;
        trees.extend([placed.len(), if depth <= balanced + 1 { depth } else { balanced }, depth]);
        placed.push(root);
        while let Some(&step) = placed.get(nodes.len()) {
            nodes.push(match steps[step] {
                Step::Leaf { number } => [number as u64, keys.largest(), 0, nodes.len() as u64],
                Step::Fork { column, span: [first, last], next } => {
                    let pair = *successors[step].get_or_insert_with(|| {
                        placed.extend(next);
                        placed.len() - 2
                    });
                    [first, last.wrapping_sub(first) & keys.largest(), column as u64, pair as u64]
                }
            });
        }
    }
    Ok((nodes, trees))
}

/// Measures what lies below `root`, without recursion, since a tree may be a long chain.
fn reach(steps: &[Step], root: usize, known: &mut [Option<Reach>]) -> Result<Reach> {
    let mut path = vec![root];
    while let Some(&step) = path.last() {
        if path.len() > steps.len() {
            return Err(Error::invalid("a tree's nodes form a circle"));
        }
        known[step] = match steps[step] {
            Step::Leaf { .. } => Some(Reach { depth: 0, leaves: 1 }),
            Step::Fork { next, .. } => match next.map(|next| known[next]) {
                [Some(a), Some(b)] => Some(Reach {
                    depth: a.depth.max(b.depth) + 1,
                    leaves: a.leaves.saturating_add(b.leaves),
                }),
                [first, _] => {
                    path.push(next[usize::from(first.is_some())]);
                    continue;
                }
            },
        };
        path.pop();
    }
    known[root].ok_or_else(|| Error::internal("a tree was not measured"))
}
