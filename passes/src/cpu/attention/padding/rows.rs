//! Where the tokens of a batch lie in a value.

use tensmith_ir::axes::{Axis, facts_of};
use tensmith_ir::{Expr, symbols};

/// How many sentences there are, and how many tokens each has.
pub(super) type Batch = [Expr; 2];

/// To which token each element belongs.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Rows {
    /// The sentence and the position in it, in a value's axes.
    pub token: [Expr; 2],
    pub batch: Batch,
}

impl Rows {
    /// The rows of a value of `dims`, if its reader at `indices` is a classifier's, which takes one
    /// token of each sentence.
    pub fn guess(dims: &[Expr], indices: &[Expr]) -> Option<Self> {
        let batch = match *dims {
            [sentences, length, _] => [sentences, length],
            [rows, _] => {
                let (length, _) = indices[0].linear_in(symbols::axis(0))?;
                [
                    rows.exact_div(
                        Some(length).filter(|&own| symbols::is_uniform(own) && !own.is(0))?,
                    )?,
                    length,
                ]
            }
            _ => return None,
        };
        Self::leading(batch, dims).filter(|_| !batch[1].is(1))
    }

    /// The rows of a value whose first dim or two are the batch's.
    fn leading(batch: Batch, dims: &[Expr]) -> Option<Self> {
        let [sentences, length] = batch;
        let axis = |n: usize| if dims[n].is(1) { Expr::from(0) } else { symbols::axis(n).into() };
        let token = match dims {
            _ if dims.starts_with(&batch) => [axis(0), axis(1)],
            [rows, ..] if *rows == sentences * length => [axis(0) / length, axis(0) % length],
            _ => return None,
        };
        Some(Self { token, batch })
    }

    /// The same rows before a reshape `from` some dims `to` others, if they lead in both.
    pub fn before_reshape(self, from: &[Expr], to: &[Expr]) -> Option<Self> {
        Self::leading(self.batch, from).filter(|_| Self::leading(self.batch, to) == Some(self))
    }

    /// The same rows in a tensor of `dims`, which a reader with these `axes` reads at `indices`.
    pub fn in_input(self, axes: &[Axis], indices: &[Expr], dims: &[Expr]) -> Option<Self> {
        let axis_at = |index: Expr, extent: Expr| {
            let is_it = |&n: &usize| indices[n] == index && dims[n] == extent;
            let found = (0..dims.len()).find(is_it).map(|n| symbols::axis(n).into());
            if extent.is(1) { Some(Expr::from(0)) } else { found }
        };
        let ([sentence, position], [sentences, length]) = (self.token, self.batch);
        let apart = || Some([axis_at(sentence, sentences)?, axis_at(position, length)?]);
        let flattened = || {
            let split = |row: Expr| [row / length, row % length];
            let joined = facts_of(axes).simplify(sentence * length + position);
            let row =
                indices.iter().copied().find(|&row| split(row) == self.token).unwrap_or(joined);
            axis_at(row, sentences * length).map(split)
        };
        Some(Self { token: apart().or_else(flattened)?, ..self })
    }
}
