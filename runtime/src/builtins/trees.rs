//! Walks ensembles of decision trees, which `tensmith_ops::trees` has laid out as tables.
//!
//! One walk waits for a load at every step, and branching on its test would be mispredicted half the
//! time. So many *walkers* go down together, a level at a time and without branches: a block of rows
//! through one tree, or a few rows through many.
//!
//! ```text
//! for each block of rows, for each few trees:
//!     every walker takes the trees' usual number of steps; a leaf leads to itself
//!     those that have not arrived are listed, and go on until the list is empty
//!     each leaf's votes go into its row's totals, in the order of the trees
//! ```

use super::args::size;
use super::{Args, Pace, Table};
use crate::error::invalid;
use crate::{DType, Element, Result, Tensor, Value};

/// Keys and nodes are both `u32` or both `u64`. A node is `low, width, column, next`, and leads to
/// the node `next` if `key - low <= width`, where the difference wraps, or else to `next + 1`. A leaf's
/// `low` is its number. A tree is `root, usual steps, most steps`.
///
/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `trees.sum` | keys `[rows, columns]`, nodes `[n, 4]`, `u32` trees `[t, 3]`, where each leaf's votes start and the last one's end as `u32`, the votes' `u32` targets, their `f64` weights | targets | `f64[rows, targets]`: the sum of the votes for each, or -0.0 if there was none |
/// | `trees.min`, `trees.max` | the same | the same | the least or the greatest vote |
pub(super) const TABLE: Table = &[
    ("trees.sum", |args| walk(args, None)),
    ("trees.min", |args| walk(args, Some(f64::min))),
    ("trees.max", |args| walk(args, Some(f64::max))),
];

/// Enough that leaving a loop over them, which is mispredicted, costs little.
const WALKERS: usize = 128;
const CYCLES_PER_STEP: usize = 3;
const NO_VOTE: f64 = -0.0;

trait Key: Element + Into<u64> + Ord + Sync {
    fn minus(self, other: Self) -> Self;

    fn index(self) -> usize {
        self.into() as usize
    }
}

impl Key for u32 {
    fn minus(self, other: Self) -> Self {
        self.wrapping_sub(other)
    }
}

impl Key for u64 {
    fn minus(self, other: Self) -> Self {
        self.wrapping_sub(other)
    }
}

/// One row in one tree.
#[derive(Clone, Copy, Default)]
struct Walker {
    /// A node's position on the way down, and then the leaf's number.
    node: usize,
    first_key: usize,
}

struct Votes<'a> {
    starts: &'a [u32],
    targets: &'a [u32],
    weights: &'a [f64],
    /// How two are combined, if they are not added.
    extreme: Option<fn(f64, f64) -> f64>,
}

fn walk(args: &mut Args<'_>, extreme: Option<fn(f64, f64) -> f64>) -> Result<Vec<Value>> {
    let (keys, nodes, trees) = (args.tensor()?, args.tensor()?, args.tensor()?);
    let (starts, targets, weights) = (args.tensor()?, args.tensor()?, args.tensor()?);
    let (starts, targets, weights) = (starts.as_slice()?, targets.as_slice()?, weights.as_slice()?);
    let (votes, width) = (Votes { starts, targets, weights, extreme }, size(args.int()?)?);
    let &[rows, columns] = keys.shape() else {
        return Err(invalid!("expected a matrix, got a tensor of shape {:?}", keys.shape()));
    };
    let (trees, _) = trees.as_slice::<u32>()?.as_chunks::<3>();
    let descend = if keys.dtype() == DType::U32 { descend::<u32> } else { descend::<u64> };
    let steps = trees.iter().map(|tree| tree[1] as usize + 2).sum::<usize>() * CYCLES_PER_STEP;

    let mut result = args.fresh(DType::F64, &[rows, width])?;
    let totals = result.elements_mut::<f64>()?;
    args.for_rows(totals, width, steps, |first, totals, pace| {
        let mut walkers = [Walker::default(); WALKERS];
        totals.fill(NO_VOTE);
        let blocks = totals.chunks_mut(width.saturating_mul(WALKERS));
        for (totals, first) in blocks.zip((first..).step_by(WALKERS)) {
            let rows = totals.len() / width;
            for trees in trees.chunks(WALKERS / rows) {
                let walkers = &mut walkers[..rows * trees.len()];
                let (mut usual, mut most) = (0, 0);
                for (walkers, tree) in walkers.chunks_exact_mut(rows).zip(trees) {
                    (usual, most) = (usual.max(tree[1]), most.max(tree[2]));
                    for (walker, row) in walkers.iter_mut().zip(first..) {
                        *walker = Walker { node: tree[0] as usize, first_key: row * columns };
                    }
                }
                descend(&keys, &nodes, walkers, usual..most, pace)?;
                for walkers in walkers.chunks_exact(rows) {
                    pace.advance(votes.cast(walkers, totals, width).ok_or_else(damaged)?)?;
                }
            }
        }
        Ok(())
    })?;
    Ok(vec![result.into()])
}

#[cold]
fn damaged() -> crate::Error {
    invalid!("the tables of the trees do not fit each other or the input")
}

/// Takes each walker to its leaf. All take `steps.start` steps, and none needs more than `steps.end`.
fn descend<K: Key>(
    keys: &Tensor,
    nodes: &Tensor,
    walkers: &mut [Walker],
    steps: std::ops::Range<u32>,
    pace: &mut Pace<'_>,
) -> Result<()> {
    let (keys, (nodes, _)) = (keys.as_slice::<K>()?, nodes.as_slice::<K>()?.as_chunks::<4>());
    let next = |walker: Walker| {
        let &[low, width, column, next] = nodes.get(walker.node)?;
        let key = keys.get(walker.first_key.wrapping_add(column.index()))?;
        Some(next.index().wrapping_add(usize::from(key.minus(low) > width)))
    };
    for _ in 0..steps.start {
        for walker in walkers.iter_mut() {
            walker.node = next(*walker).ok_or_else(damaged)?;
        }
        pace.advance(walkers.len())?;
    }
    let mut moving: [u8; WALKERS] = std::array::from_fn(|n| n as u8);
    let mut count = walkers.len();
    for _ in steps {
        for at in 0..std::mem::take(&mut count) {
            let (number, walker) = (moving[at], &mut walkers[usize::from(moving[at])]);
            let node = next(*walker).ok_or_else(damaged)?;
            moving[count] = number;
            count += usize::from(std::mem::replace(&mut walker.node, node) != node);
        }
        if count == 0 {
            break;
        }
        pace.advance(count)?;
    }
    for walker in walkers {
        walker.node = nodes.get(walker.node).ok_or_else(damaged)?[0].index();
    }
    Ok(())
}

impl Votes<'_> {
    /// Puts each walker's votes into its row of `totals`, and counts them.
    fn cast(&self, walkers: &[Walker], totals: &mut [f64], width: usize) -> Option<usize> {
        let mut count = 0;
        for (walker, totals) in walkers.iter().zip(totals.chunks_exact_mut(width)) {
            let &[start, end] = self.starts.get(walker.node..)?.first_chunk()?;
            for vote in start as usize..end as usize {
                let total = totals.get_mut(*self.targets.get(vote)? as usize)?;
                let weight = *self.weights.get(vote)?;
                *total = match self.extreme {
                    Some(extreme) if total.to_bits() != NO_VOTE.to_bits() => {
                        extreme(*total, weight)
                    }
                    _ => *total + weight,
                };
                count += 1;
            }
        }
        Some(count)
    }
}
