//! Finding keys by their hashes.

use std::collections::HashMap;

use tensmith_ir::runtime::builtins;
use tensmith_ir::{Builder, DType, Error, Expr, Result, Tensor, Type, Value};

use crate::check::{Takes, call, dims_of, dims_with_axis, same_size};
use crate::{cast, expand, strings};

/// **Unstable.** Which of several equal keys a [`Lookup`] finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Repeated {
    /// The first.
    First,
    /// The last.
    Last,
}

/// **Unstable.** A hash table of numbers or strings. All NaNs are one key, and so are both zeros.
#[derive(Clone, Copy, Debug)]
pub struct Lookup {
    keys: Value,
    slots: Value,
}

impl Lookup {
    /// The table of the vector `keys`. That of a constant is made now, so that a run costs only its
    /// queries; any other is made by each run.
    pub fn new(b: &mut Builder, keys: Value, repeated: Repeated) -> Result<Self> {
        const BUILTIN: &str = "lookup.slots";
        let ([count], finds_last) = (dims_of(b, keys)?, i64::from(repeated == Repeated::Last));
        let slots = match strings::as_constant_array(b, keys) {
            Some(known) => {
                let slots = builtins::call(BUILTIN, vec![known], &[finds_last])?;
                strings::constant_array(b, &slots[0])?
            }
            None => {
                let ty = Type::tensor(DType::I32, [count * 2 + 1]);
                call(b, BUILTIN, &[keys], &[finds_last.into()], ty)?
            }
        };
        Ok(Self { keys, slots })
    }

    /// The `i64` position of each of `queries` among the keys, or -1.
    pub fn positions(self, b: &mut Builder, queries: Value) -> Result<Value> {
        let (own, given) = (b.element_type(self.keys)?, b.element_type(queries)?);
        if own != given {
            return Err(b.invalid(format!("its keys are {own}, but it is asked for {given}")));
        }
        let ty = Type::tensor(DType::I64, b.dims(queries)?);
        call(b, "lookup.find", &[self.keys, self.slots, queries], &[], ty)
    }

    /// For each of `queries`, the slice of `values` at its key's position, or else `default`, which
    /// is stretched to fit the result. Both may be strings.
    pub fn values(
        self,
        b: &mut Builder,
        queries: Value,
        values: Value,
        default: Value,
    ) -> Result<Value> {
        let (own, other) = (b.element_type(values)?, b.element_type(default)?);
        if own != other {
            return Err(b.invalid(format!("its values are {own}, but its default is {other}")));
        }
        let (count, value_dims) = (b.dims(self.keys)?[0], dims_with_axis(b, values, 0)?);
        same_size(b, "the numbers of keys and of values", count, value_dims[0])?;
        let (positions, outer) = (self.positions(b, queries)?, b.rank(queries)?);
        let dims = [&b.dims(queries)?, &value_dims[1..]].concat();
        strings::moved(b, [values, default], |b, [values, default]| {
            let default = expand(b, default, &dims)?;
            b.compute_unchecked(&dims, |k, i| {
                let position = k.load(positions, &i[..outer]);
                let at = [&[k.unchecked_index(position)], &i[outer..]].concat();
                position.ge(0).select(k.load_or_zero(values, &at), k.load(default, i))
            })
        })
    }
}

/// **Unstable.** What [`count_ngrams`] does with the weight of an n-gram that it finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tally {
    /// It adds it to the n-gram's column.
    Each,
    /// It stores it there, so that repeats count for nothing.
    Once,
}

/// **Unstable.** Finds n-grams in each row of the matrix `tokens`, and gives `f32[rows, columns]`.
/// Each of `ngrams` is some tokens, the column in which they count, and their weight.
///
/// An n-gram also counts with up to `skips` other tokens between its own, if all gaps are equal.
pub fn count_ngrams<'a>(
    b: &mut Builder,
    tokens: Value,
    ngrams: impl IntoIterator<Item = (&'a [u32], usize, f32)>,
    columns: Expr,
    skips: Expr,
    tally: Tally,
) -> Result<Value> {
    Takes::Integers.check(b, &[tokens])?;
    let ([rows, _], tokens) = (dims_of(b, tokens)?, cast(b, tokens, DType::I64)?);
    // The tree that the builtin describes: each edge's key, and what the path that it ends counts as.
    let (mut edges, mut ends, mut positions) = (Vec::new(), Vec::new(), HashMap::new());
    for (ngram, column, weight) in ngrams {
        let node = ngram.iter().fold(0, |parent: usize, &token| {
            let edge = (parent as i64) << 32 | i64::from(token);
            *positions.entry(edge).or_insert_with(|| {
                edges.push(edge);
                ends.push((-1, 0.0));
                edges.len()
            })
        });
        match node.checked_sub(1).map(|position| &mut ends[position]) {
            Some(end @ (-1, _)) => *end = (column as i64, weight),
            _ => return Err(Error::invalid(format!("the n-gram of column {column} is a repeat"))),
        }
    }
    let (shape, (targets, weights)) = ([edges.len()], ends.into_iter().unzip());
    let edges = b.constant(Tensor::from_vec(&shape, edges)?)?;
    let Lookup { keys, slots } = Lookup::new(b, edges, Repeated::First)?;
    let targets = b.constant(Tensor::from_vec::<i64>(&shape, targets)?)?;
    let weights = b.constant(Tensor::from_vec::<f32>(&shape, weights)?)?;
    let ints = [columns, skips, (tally == Tally::Each).into()];
    let ty = Type::tensor(DType::F32, [rows, columns]);
    call(b, "lookup.ngrams", &[keys, slots, targets, weights, tokens], &ints, ty)
}
