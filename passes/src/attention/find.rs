//! Finds attention by its structure: a sum over keys of a softmax's weights times values, where the
//! softmax's scores are any formula of a sum of products of queries and keys.

use rustc_hash::FxHashSet;
use tensmith_ir::axes::{Axis, divisors, lookup};
use tensmith_ir::fused::TOTAL;
use tensmith_ir::scalar::{Access, BinaryOp, Body, Inst, InstId};
use tensmith_ir::symbols::{Role, is_uniform};
use tensmith_ir::{Compute, DType, Expr, Facts, Reduction, Scalar, Scope, Sym, Value};

use super::softmax::{Reader, Reduced, Softmax, Zeros, only_reduced_extent};
use crate::analysis::dataflow::Dataflow;
use crate::analysis::formulas::Formulas;

/// The longest queries and values. Rows of them lie in scratch memory, and loops over them are
/// written out.
const MAX_LENGTH: i64 = 512;
/// An attention's own axes are numbered from here, clear of those of any computation's.
const FIRST_OWN_AXIS: usize = 2 * tensmith_ir::MAX_RANK;

/// The position of a key.
pub(crate) fn key() -> Sym {
    Role::SplitAxis.size(FIRST_OWN_AXIS)
}

/// The position in a query or a key.
pub(crate) fn depth() -> Sym {
    Role::SplitAxis.size(FIRST_OWN_AXIS + 1)
}

/// The position in a value or a result.
pub(crate) fn column() -> Sym {
    Role::SplitAxis.size(FIRST_OWN_AXIS + 2)
}

/// One attention. The loads of its formulas number their inputs by [`Value::index`].
#[derive(Clone)]
pub(crate) struct Attention {
    /// The result's axes but the column, in the order in which queries and results are best stored.
    pub axes: Vec<Axis>,
    /// Their values, in the axes of the computation that gave the result.
    pub positions: Vec<Expr>,
    /// Which of that computation's axes is the column.
    pub column_at: usize,
    pub keys: Expr,
    pub depth: i64,
    pub columns: i64,
    pub query: Body,
    pub key: Body,
    pub value: Body,
    /// It reads the product of a query and a key as [`TOTAL`].
    pub score: Body,
    pub zeros: Zeros,
    /// The positions of its two sums and its maximum.
    pub nodes: [usize; 3],
}

impl Attention {
    /// The attention whose result the node at `at` gives, if it is one.
    pub fn find(flow: &Dataflow<'_>, values: &[Value], outer: &Facts, at: usize) -> Option<Self> {
        let keys = only_reduced_extent(flow, at, Reduction::Sum)?;
        let dims = flow.compute(at)?.dims();
        let own = |n: usize| (Role::SplitAxis.size(n), dims[n]);
        let mut axes: Vec<Axis> = (0..dims.len()).filter(|&n| !dims[n].is(1)).map(own).collect();
        let index = |n: usize| if dims[n].is(1) { 0.into() } else { own(n).0.into() };
        let indices: Vec<Expr> = (0..dims.len()).map(index).collect();
        let mut facts = outer.clone();
        axes.iter().chain([&(key(), keys)]).for_each(|&(axis, extent)| facts.bind(axis, extent));

        let scope = Scope::default();
        let mut finder = Finder { reader: Reader { flow, values, scope: &scope }, facts };
        let (softmax, value) = finder.weights_and_value(&Reduced { at, indices, extent: keys })?;
        let products = finder.products(softmax.score)?;
        if !is_private(flow, products.at, at) {
            return None;
        }
        let [length, columns] = [products.extent, finder.column_of(&softmax, value, &mut axes)?.1]
            .map(|length| length.as_const().filter(|&length| length <= MAX_LENGTH));
        finder.facts.bind(depth(), products.extent);
        let (query, stored_key, factor) = finder.query_and_key(&products)?;
        let score = finder.score(&softmax, &products, factor, axes.last().copied())?;

        let column_at = (0..dims.len()).find(|&n| !dims[n].is(1) && !axes.contains(&own(n)))?;
        let body = |id: InstId| scope.finish(scope.scalar(id)).ok();
        let value = finder.through_views(value);
        let position = |axis: &Axis| (0..dims.len()).find(|&n| own(n) == *axis);
        let positions =
            axes.iter().filter_map(position).map(|n| tensmith_ir::symbols::axis(n).into());
        let found = Self {
            positions: positions.collect(),
            axes,
            column_at,
            keys,
            depth: length?,
            columns: columns?,
            query: body(query)?,
            key: body(stored_key)?,
            value: body(value)?.map_exprs(&mut |e| e.replace(own(column_at).0, column())),
            score: body(score)?,
            zeros: softmax.zeros,
            nodes: [products.at, softmax.largest.at, at],
        };
        let is_final = flow.leaves_region(flow.nodes[at].outputs()[0]);
        Some(
            if is_final { found } else { found.in_storage_order() }
                .with_groups_split(&finder.facts),
        )
    }

    /// Whether the keys or the values differ along an axis. The other axes count rows that share them.
    pub fn is_batch(&self, axis: Sym) -> bool {
        self.key.exprs().chain(self.value.exprs()).any(|e| e.uses(axis))
    }

    pub fn batch_axes(&self) -> Vec<Axis> {
        self.axes.iter().copied().filter(|axis| self.is_batch(axis.0)).collect()
    }

    pub fn row_axes(&self) -> Vec<Axis> {
        self.axes.iter().copied().filter(|axis| !self.is_batch(axis.0)).collect()
    }

    /// The same with every expression changed.
    pub fn map_exprs(mut self, change: &dyn Fn(Expr) -> Expr) -> Self {
        self.map_formulas(change);
        let extents = self.axes.iter_mut().map(|axis| &mut axis.1);
        extents.chain(&mut self.positions).chain([&mut self.keys]).for_each(|e| *e = change(*e));
        self
    }

    fn map_formulas(&mut self, change: &dyn Fn(Expr) -> Expr) {
        for body in [&mut self.query, &mut self.key, &mut self.value, &mut self.score] {
            *body = body.map_exprs(&mut |e| change(e));
        }
    }

    /// Whether it has a query and a key. Its formulas were simplified as if it had.
    pub fn has_scores(&self) -> Expr {
        Expr::all(
            self.axes.iter().map(|axis| axis.1).chain([self.keys]).map(|extent| extent.greater(0)),
        )
    }

    /// The layers before and after have a token's heads together, so the tokens go before the heads.
    fn in_storage_order(mut self) -> Self {
        if let [.., _, (tokens, _)] = self.axes[..]
            && !self.is_batch(tokens)
            && self.column_at >= 3
            && self.positions[self.axes.len() - 2]
                == tensmith_ir::symbols::axis(self.column_at - 2).into()
        {
            let last = self.axes.len() - 1;
            self.axes.swap(last - 1, last);
            self.positions.swap(last - 1, last);
        }
        self
    }

    /// Splits an axis of heads that share keys in groups: into the groups, and the heads of one.
    fn with_groups_split(mut self, outer: &Facts) -> Self {
        let mut facts = outer.clone();
        for at in (0..self.axes.len()).rev() {
            let ((axis, extent), position) = (self.axes[at], self.positions[at]);
            let all = divisors(self.key.exprs().chain(self.value.exprs()), axis);
            let Some((groups, size)) =
                all.into_iter().find_map(|n| Some((extent.exact_div(n)?, n)))
            else {
                continue;
            };
            let [group, member] =
                [0, 1].map(|n| Role::SplitAxis.size(FIRST_OWN_AXIS + 3 + 2 * at + n));
            facts.bind(group, groups);
            facts.bind(member, size);
            let whole = [(axis, group * size + member)];
            self.map_formulas(&|e| facts.simplify(e.substitute(&lookup(&whole))));
            self.axes.splice(at..=at, [(group, groups), (member, size)]);
            self.positions.splice(at..=at, [position / size, position % size]);
        }
        self
    }
}

/// The results of the node at `first`, and all that follow from them before the node at `end`.
fn dependents(flow: &Dataflow<'_>, first: usize, end: usize) -> FxHashSet<Value> {
    let mut found: FxHashSet<Value> = flow.nodes[first].outputs().iter().copied().collect();
    for node in &flow.nodes[first..end] {
        if node.inputs().iter().any(|input| found.contains(input)) {
            found.extend(node.outputs());
        }
    }
    found
}

/// Whether the sum at `at` is all that needs the `products`. Else they would be computed twice.
fn is_private(flow: &Dataflow<'_>, products: usize, at: usize) -> bool {
    let stays_inside = |&value: &Value| {
        !flow.leaves_region(value) && flow.consumers(value).iter().all(|&user| user <= at)
    };
    dependents(flow, products, at).iter().all(stays_inside)
}

struct Finder<'a, 's> {
    reader: Reader<'a, 's>,
    facts: Facts,
}

impl<'s> Finder<'_, 's> {
    /// The two factors of a sum's term, as it reads them.
    fn factors(&self, sum: &Reduced, reduced: Sym) -> Option<[InstId; 2]> {
        let as_stored =
            Formulas::new(self.reader.flow, self.reader.scope, &self.facts, &|_, _, _| false);
        self.reader
            .binary(as_stored.term(sum.at, &sum.indices, reduced.into())?.id(), BinaryOp::Mul)
    }

    /// The formula `id` with its loads followed further.
    fn followed(&self, formulas: &Formulas<'_, 's>, id: InstId) -> Option<Scalar<'s>> {
        let scope = self.reader.scope;
        let body = scope.finish(scope.scalar(id)).ok()?;
        Some(scope.splice(&body, &|_| None, &|e| e, &mut |load| {
            formulas.element(self.reader.values[load.input], load)
        }))
    }

    fn uses(&self, id: InstId, axis: Sym) -> bool {
        let scope = self.reader.scope;
        scope.finish(scope.scalar(id)).is_ok_and(|body| body.exprs().any(|e| e.uses(axis)))
    }

    fn weights_and_value(&self, sum: &Reduced) -> Option<(Softmax, InstId)> {
        let [first, second] = self.factors(sum, key())?;
        let is_computed =
            |value: Value, _: &Compute, _: &[Expr]| !self.reader.flow.is_constant(value);
        [(first, second), (second, first)].into_iter().find_map(|(weight, value)| {
            let formulas =
                Formulas::new(self.reader.flow, self.reader.scope, &self.facts, &is_computed);
            let weight = self.followed(&formulas, weight)?.id();
            Some((self.reader.softmax(&formulas, weight, key(), sum.extent)?, value))
        })
    }

    /// Takes out of `axes` the one along which only the value changes.
    fn column_of(&self, softmax: &Softmax, value: InstId, axes: &mut Vec<Axis>) -> Option<Axis> {
        let is_column = |axis: &Axis| self.uses(value, axis.0) && !self.uses(softmax.score, axis.0);
        Some(axes.remove(axes.iter().rposition(is_column)?))
    }

    /// The one sum in a score that is of a query's and a key's products.
    fn products(&self, score: InstId) -> Option<Reduced> {
        let scope = self.reader.scope;
        let body = scope.finish(scope.scalar(score)).ok()?;
        let loads = body.loads().filter(|load| load.indices.iter().any(|index| index.uses(key())));
        let mut sums =
            loads.filter_map(|load| self.reader.reduced(scope.read(load).id(), Reduction::Sum));
        sums.next().filter(|_| sums.next().is_none())
    }

    /// The query, the key, and a number that multiplied the key and is left to the score.
    fn query_and_key(&self, products: &Reduced) -> Option<(InstId, InstId, f64)> {
        let mut factors = self.factors(products, depth())?;
        factors.sort_by_key(|&factor| self.uses(factor, key()));
        let (query, key_as_read) = (factors[0], self.through_views(factors[1]));
        let number =
            |id: InstId| Some(DType::F32.decode(self.reader.scope.scalar(id).const_bits()?));
        let scaled = self.reader.binary(key_as_read, BinaryOp::Mul);
        let (stored_key, factor) = (scaled.and_then(|[x, y]| Some((x, number(y)?))))
            .filter(|(_, factor)| factor.is_normal())
            .unwrap_or((key_as_read, 1.0));
        (!self.uses(query, key())).then_some((query, stored_key, factor))
    }

    /// Keys or values, from before they were repeated, transposed, widened or scaled.
    fn through_views(&self, id: InstId) -> InstId {
        let flow = self.reader.flow;
        let is_view = |value: Value, map: &Compute, _: &[Expr]| {
            let inputs = flow.producer(value).map_or(&[][..], |at| flow.nodes[at].inputs());
            let is_tensor =
                |load: &Access<'_>| flow.tensor(inputs[load.input]).is_none_or(|all| all.len() > 1);
            map.body().loads().filter(is_tensor).count() == 1
                && map.body().insts().iter().all(|(inst, _)| match inst {
                    Inst::Load { guard, .. } => guard.is_true(),
                    other => matches!(
                        other,
                        Inst::Const(_) | Inst::Cast(_) | Inst::Binary(BinaryOp::Mul, ..)
                    ),
                })
        };
        let formulas = Formulas::new(flow, self.reader.scope, &self.facts, &is_view);
        self.followed(&formulas, id).map_or(id, Scalar::id)
    }

    /// The score as the kernel computes it. What differs for each pair of a query and a key is part of
    /// the formula, so that it is never stored. What is smaller is read.
    fn score(
        &self,
        softmax: &Softmax,
        products: &Reduced,
        factor: f64,
        tokens: Option<Axis>,
    ) -> Option<InstId> {
        let (Reader { flow, scope, .. }, largest) = (&self.reader, &softmax.largest);
        let from_products = dependents(flow, products.at, largest.at);
        let is_in_formula = |value: Value, map: &Compute, indices: &[Expr]| {
            let uses = |axis: Sym| indices.iter().any(|index| index.uses(axis));
            let is_one_of_many = |(&index, dim): (&Expr, &Expr)| is_uniform(index) && !dim.is(1);
            let is_by_query = tokens.is_some_and(|(axis, _)| uses(axis))
                || indices.iter().zip(map.dims()).any(is_one_of_many);
            let is_free = map.body().insts().len() == 1 || map.body().loads().next().is_none();
            from_products.contains(&value)
                || (is_by_query && uses(key()))
                || is_free
                || indices.iter().copied().all(is_uniform)
        };
        let formulas = Formulas::new(flow, scope, &self.facts, &is_in_formula);
        let score =
            scope.finish(formulas.term(largest.at, &largest.indices, key().into())?).ok()?;
        let is_products = |load: &Access<'_>| {
            self.reader.reduced(scope.read(*load).id(), Reduction::Sum).as_ref() == Some(products)
        };
        let is_left_over = |load: Access<'_>| {
            from_products.contains(&self.reader.values[load.input]) && !is_products(&load)
        };
        if score.loads().any(is_left_over) {
            return None;
        }
        let total = Access { input: TOTAL, indices: &[], guard: true.into(), dtype: DType::F32 };
        let score = scope.splice(&score, &|_| None, &|e| e, &mut |load| match is_products(&load) {
            true => scope.read(total) * factor,
            false => scope.read(load),
        });
        Some(score.id())
    }
}
