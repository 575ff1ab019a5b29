//! Combining rows of a table, in bags of unequal sizes.

use tensmith_ir::scalar::Inst;
use tensmith_ir::{Builder, DType, Expr, Reduction, Result, Scalar, Scope, Value};

use crate::check::{Takes, dims_of_rank, same_dims};
use crate::largest;

/// **Unstable.** Stretches of a vector of ids. Each starts at its entry of `starts`, and ends at the
/// next, or with the ids.
#[derive(Clone, Copy, Debug)]
pub struct Bags {
    ids: Value,
    starts: Value,
    lengths: Value,
    longest: Expr,
    /// The id that does not count.
    padding: Expr,
}

impl Bags {
    /// The first `count` bags, which must have starts. Ids equal to `padding` are left out.
    pub fn new(
        b: &mut Builder,
        [ids, starts]: [Value; 2],
        count: Expr,
        padding: Expr,
    ) -> Result<Self> {
        [ids, starts].into_iter().try_for_each(|x| Takes::Integers.check(b, &[x]).map(drop))?;
        let total = dims_of_rank(b, "the ids", ids, 1)?[0];
        let listed = dims_of_rank(b, "the bags' starts", starts, 1)?[0];
        b.require(count.less_eq(listed), "{} bags have only {} starts", &[count, listed])?;
        let starts = b.compute_unchecked(&[count + 1], |k, i| {
            let start = k.load_or_zero(starts, i).cast(DType::I64).max(0).min(k.index(total));
            k.condition(i[0].less(listed)).select(start, k.index(total))
        })?;
        let lengths = b.compute_unchecked(&[count], |k, i| {
            (k.load(starts, &[i[0] + 1]) - k.load(starts, i)).max(0)
        })?;
        Ok(Self { ids, starts, lengths, longest: largest(b, lengths)?, padding })
    }

    /// The position among the ids of a bag's member, and whether the bag has it.
    fn member<'s>(&self, k: &'s Scope<'s>, bag: Expr, number: Expr) -> (Expr, Scalar<'s>) {
        let total = k.dims(self.ids)[0];
        let position = (k.load(self.starts, &[bag]) + k.index(number)).min(k.index(total - 1));
        let position = k.bind(position.id(), Some(total));
        let counts = k.load(self.ids, &[position]).cast(DType::I64).ne(k.index(self.padding));
        (position, k.index(number).lt(k.load(self.lengths, &[bag])) & counts)
    }

    /// How many ids each bag has, as `i64`s.
    pub fn sizes(&self, b: &mut Builder) -> Result<Value> {
        b.reduce_unchecked(Reduction::Sum, &b.dims(self.lengths)?, &[self.longest], |k, i, r| {
            self.member(k, i[0], r[0]).1.select(k.index(1), 0)
        })
    }

    /// For each bag, the rows of `table` at its ids, each times its weight, combined. The result is in
    /// the dtype of the table's arithmetic.
    pub fn reduce(
        &self,
        b: &mut Builder,
        kind: Reduction,
        table: Value,
        weights: Option<Value>,
    ) -> Result<Value> {
        Takes::Numbers.check(b, &[table, weights.unwrap_or(table)])?;
        let (dims, count) = (dims_of_rank(b, "the table", table, 2)?, b.dims(self.lengths)?[0]);
        if let Some(weights) = weights {
            same_dims(
                b,
                "the dims of the weights and the ids",
                &b.dims(weights)?,
                &b.dims(self.ids)?,
            )?;
        }
        b.reduce_unchecked(kind, &[count, dims[1]], &[self.longest], |k, i, r| {
            let (position, is_member) = self.member(k, i[0], r[0]);
            let row = k.checked_index(k.load(self.ids, &[position]), dims[0]);
            let element = k.load(table, &[row, i[1]]).widen();
            let term = weights.map_or(element, |all| element * k.load(all, &[position]).widen());
            is_member.select(term, k.add(Inst::Const(kind.identity(term.dtype())), term.dtype()))
        })
    }
}
