//! **Unstable.** Ensembles of decision trees.
//!
//! A [`Forest`] is compiled to tables, in which every kind of split is the same three instructions,
//! and the runtime walks those for many rows at once. So compiling takes time in proportion to the
//! nodes, where machine code for each node would take minutes for a large ensemble.

mod keys;
mod layout;

use std::ops::Range;

use tensmith_ir::{Builder, DType, Result, Type, Value};

use crate::check::{call, dims_of};
use crate::map;

/// What a split asks of a number.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Test {
    /// Whether it is less than this.
    Below(f64),
    /// Whether it is less than this or equal.
    AtMost(f64),
    /// Whether it is greater than this or equal.
    AtLeast(f64),
    /// Whether it is greater than this.
    Above(f64),
    /// Whether it is one of these.
    Among(Vec<f64>),
}

/// A node of a tree. Several splits may lead to one node.
#[derive(Clone, Debug)]
pub enum TreeNode {
    /// The end of a walk, with its part of [`Forest::votes`].
    Leaf(Range<usize>),
    /// A choice between two nodes.
    Split {
        /// The column of the input that it looks at.
        column: usize,
        /// What it asks.
        test: Test,
        /// Whether a NaN passes the test.
        missing_passes: bool,
        /// The positions of the nodes for a pass and for a failure.
        next: [usize; 2],
    },
}

/// How the votes for one target are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tally {
    /// Their sum.
    Sum,
    /// Their sum over the number of trees.
    Mean,
    /// The least.
    Min,
    /// The greatest.
    Max,
}

/// Trees whose leaves vote for targets, such as classes.
#[derive(Clone, Debug)]
pub struct Forest {
    /// The nodes of all the trees.
    pub nodes: Vec<TreeNode>,
    /// The position of each tree's first node.
    pub roots: Vec<usize>,
    /// Each vote's target and weight.
    pub votes: Vec<(usize, f64)>,
    /// How many targets there are.
    pub targets: usize,
}

impl Forest {
    /// The combined votes for the rows of the matrix `x`, as `f64[rows, targets]`. A target that got
    /// none has -0.0, and no other does. `x` is compared as `f32`, unless it is `f64`.
    pub fn tally(&self, b: &mut Builder, x: Value, tally: Tally) -> Result<Value> {
        let [rows, columns] = dims_of(b, x)?;
        let keys = keys::Keys::for_dtype(b.dtype(x)?);
        let tables = layout::Tables::new(self, keys)?;
        let message = format!("the trees read {} columns, but there are {{}}", tables.columns);
        b.require(columns.greater_eq(tables.columns), &message, &[columns])?;

        let mut inputs = vec![map(b, &[x], |_, x| keys.of_scalar(x[0]))?];
        for table in tables.tensors {
            inputs.push(b.constant(table)?);
        }
        let name = match tally {
            Tally::Sum | Tally::Mean => "trees.sum",
            Tally::Min => "trees.min",
            Tally::Max => "trees.max",
        };
        let ty = Type::tensor(DType::F64, [rows, self.targets.into()]);
        let totals = call(b, name, &inputs, &[self.targets.into()], ty)?;
        match tally {
            Tally::Mean => map(b, &[totals], |_, sum| sum[0] / self.roots.len().max(1) as f64),
            _ => Ok(totals),
        }
    }
}
