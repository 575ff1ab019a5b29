//! Reads the two ways in which attributes hold trees.

use std::collections::HashMap;

use tensmith_ir::{Builder, Error, Result, Tensor};
use tensmith_ops::check::entries;
use tensmith_ops::trees::{Forest, Test, TreeNode};

use crate::node::Node;

/// The kinds of split, in the order of the numbers that `TreeEnsemble` has for them.
const MODES: [&str; 7] = [
    "BRANCH_LEQ",
    "BRANCH_LT",
    "BRANCH_GTE",
    "BRANCH_GT",
    "BRANCH_EQ",
    "BRANCH_NEQ",
    "BRANCH_MEMBER",
];

/// A list of floats, or its twin that holds a tensor so that they can be `f64`.
pub(super) fn numbers(n: &Node<'_>, name: &str) -> Result<Vec<f64>> {
    let list = n.get_or(name, Vec::new())?;
    Ok(n.get::<Tensor>(&format!("{name}_as_tensor"))?.map_or(list, |wide| wide.to_f64s()))
}

/// The list `name`, which must have `count` entries.
fn column(b: &Builder, n: &Node<'_>, name: &str, count: usize) -> Result<Vec<i64>> {
    let list = n.get_or(name, Vec::new())?;
    entries(b, name, &list, count).map(|()| list)
}

fn position(what: &str, number: i64) -> Result<usize> {
    number.try_into().map_err(|_| Error::invalid(format!("the trees name the {what} {number}")))
}

/// What both encodings say of each split.
struct Splits {
    columns: Vec<i64>,
    thresholds: Vec<f64>,
    missing_passes: Vec<i64>,
    /// Where a pass and a failure lead.
    next: [Vec<i64>; 2],
}

impl Splits {
    fn read(b: &Builder, n: &Node<'_>, thresholds: Vec<f64>) -> Result<Self> {
        // How often each node was reached in training.
        ["nodes_hitrates", "nodes_hitrates_as_tensor"].into_iter().for_each(|name| n.ignore(name));
        let list = |name| column(b, n, name, thresholds.len());
        Ok(Self {
            columns: list("nodes_featureids")?,
            missing_passes: n.get_or("nodes_missing_value_tracks_true", Vec::new())?,
            next: [list("nodes_truenodeids")?, list("nodes_falsenodeids")?],
            thresholds,
        })
    }

    /// The split at `at`. `members` gives its set, if it has one.
    fn node(
        &self,
        at: usize,
        mode: &str,
        mut next: [usize; 2],
        members: impl FnOnce() -> Option<Vec<f64>>,
    ) -> Result<TreeNode> {
        let threshold = self.thresholds[at];
        let mut missing_passes = self.missing_passes.get(at).is_some_and(|&flag| flag != 0);
        let test = match mode {
            "BRANCH_LEQ" => Some(Test::AtMost(threshold)),
            "BRANCH_LT" => Some(Test::Below(threshold)),
            "BRANCH_GTE" => Some(Test::AtLeast(threshold)),
            "BRANCH_GT" => Some(Test::Above(threshold)),
            "BRANCH_EQ" => Some(Test::Among(vec![threshold])),
            // A NaN differs from everything, whatever the flag says.
            "BRANCH_NEQ" => {
                (next, missing_passes) = ([next[1], next[0]], false);
                Some(Test::Among(vec![threshold]))
            }
            "BRANCH_MEMBER" => members().map(Test::Among),
            _ => return Err(Error::invalid(format!("{mode:?} is no kind of node"))),
        };
        let test = test.ok_or_else(|| Error::invalid("a BRANCH_MEMBER node has no set"))?;
        let column = position("column", self.columns[at])?;
        Ok(TreeNode::Split { column, test, missing_passes, next })
    }
}

/// The older encoding, in which a node is named by its tree's number and its own. The attributes of
/// the votes start with `prefix`.
pub(super) fn named(b: &Builder, n: &Node<'_>, prefix: &str, targets: usize) -> Result<Forest> {
    let splits = Splits::read(b, n, numbers(n, "nodes_values")?)?;
    let (modes, count): (Vec<&str>, _) = (n.required("nodes_modes")?, splits.thresholds.len());
    entries(b, "nodes_modes", &modes, count)?;
    let (trees, ids) =
        (column(b, n, "nodes_treeids", count)?, column(b, n, "nodes_nodeids", count)?);
    let (mut positions, mut first_nodes) = (HashMap::new(), HashMap::new());
    for (at, (&tree, &id)) in trees.iter().zip(&ids).enumerate() {
        first_nodes.entry(tree).or_insert(at);
        if positions.insert((tree, id), at).is_some() {
            return Err(b.invalid(format!("tree {tree} has two nodes numbered {id}")));
        }
    }
    let find = |tree: i64, id: i64| {
        let found = positions.get(&(tree, id)).copied();
        found.ok_or_else(|| b.invalid(format!("tree {tree} has no node {id}")))
    };

    let weights = numbers(n, &format!("{prefix}_weights"))?;
    let list = |name| column(b, n, &format!("{prefix}_{name}"), weights.len());
    let (vote_trees, vote_nodes, vote_targets) = (list("treeids")?, list("nodeids")?, list("ids")?);
    let mut votes = Vec::new();
    for (at, &weight) in weights.iter().enumerate() {
        let target = position("target", vote_targets[at])?;
        votes.push((find(vote_trees[at], vote_nodes[at])?, (target, weight)));
    }
    votes.sort_by_key(|&(leaf, _)| leaf);

    let node = |at: usize| match modes[at] {
        "LEAF" => {
            let before = |leaf| votes.partition_point(|vote| vote.0 < leaf);
            Ok(TreeNode::Leaf(before(at)..before(at + 1)))
        }
        mode => {
            let [yes, no] = splits.next.each_ref().map(|ids| find(trees[at], ids[at]));
            splits.node(at, mode, [yes?, no?], || None)
        }
    };
    let nodes = (0..count).map(node).collect::<Result<_>>()?;
    let mut roots: Vec<usize> = first_nodes.into_values().collect();
    roots.sort_unstable();
    Ok(Forest { nodes, roots, votes: votes.into_iter().map(|vote| vote.1).collect(), targets })
}

/// The encoding of `TreeEnsemble`: a list of splits and a list of leaves, each with one vote.
pub(super) fn listed(b: &Builder, n: &Node<'_>) -> Result<Forest> {
    let tensor = |name| Ok::<_, Error>(n.required::<Tensor>(name)?.to_f64s());
    let splits = Splits::read(b, n, tensor("nodes_splits")?)?;
    let (modes, weights) = (tensor("nodes_modes")?, tensor("leaf_weights")?);
    let count = splits.thresholds.len();
    entries(b, "nodes_modes", &modes, count)?;
    let are_leaves =
        [column(b, n, "nodes_trueleafs", count)?, column(b, n, "nodes_falseleafs", count)?];
    let members = n.get::<Tensor>("membership_values")?.map_or(Vec::new(), |all| all.to_f64s());
    let mut sets = members.split_inclusive(|member| member.is_nan());

    let mut nodes = Vec::new();
    for (at, &mode) in modes.iter().enumerate() {
        let [yes, no] = [0, 1].map(|side| match (splits.next[side][at], are_leaves[side][at]) {
            (node, 0) if node >= count as i64 => Err(b.invalid(format!("there is no node {node}"))),
            (node, 0) => position("node", node),
            (leaf, _) => position("leaf", leaf).map(|leaf| leaf + count),
        });
        let mode = MODES.get(mode as usize);
        let mode = mode.ok_or_else(|| b.invalid("`nodes_modes` has a number past 6"))?;
        nodes.push(splits.node(at, mode, [yes?, no?], || sets.next().map(<[f64]>::to_vec))?);
    }
    nodes.extend((0..weights.len()).map(|leaf| TreeNode::Leaf(leaf..leaf + 1)));
    let targets = column(b, n, "leaf_targetids", weights.len())?;
    let votes = targets.into_iter().zip(weights).map(|(to, w)| Ok((position("target", to)?, w)));
    let (roots, targets) = (n.required("tree_roots")?, n.required("n_targets")?);
    Ok(Forest { nodes, roots, votes: votes.collect::<Result<_>>()?, targets })
}
