//! Finds contractions by their structure, and records their roles.
//!
//! A contraction is a sum of products whose factors fall into two sides. The right side has an axis,
//! the columns, that the left does not use. It is worth knowing if the right side can be reused: by
//! several rows, or from call to call because it is constant.
//!
//! The sides are those of the body's last multiplication, if they will do. Otherwise the product is
//! taken apart and its factors are sorted again, so `x * w * c` and `w * x` find `x * (w * c)` and
//! `x * w`.

use tensmith_ir::scalar::{Access, BinaryOp, Body, Inst, InstId, UnaryOp};
use tensmith_ir::symbols::{self, Role};
use tensmith_ir::{Compute, Contraction, DType, Function, NodeKind, Reduction, Result, Scalar};
use tensmith_ir::{Expr, Node, Scope, Sym, Value, Visit};

use super::operands::copy_part;
use crate::analysis::dataflow::Dataflow;

/// Fewer columns than this leave most of a vector idle.
const MIN_COLUMNS: i64 = 4;

/// A contraction's innermost loop needs this many steps to make up for what is done to start it,
/// such as a test for padding or a copy of its left factor.
pub(super) const MIN_INNER_STEPS: i64 = 16;

/// The most terms, and the fewest columns, with which a contraction's sides are exchanged.
const MAX_EXCHANGED_TERMS: i64 = 64;
const MIN_EXCHANGED_COLUMNS: i64 = 32;

/// A longer product is left as it is. With shared parts, taking one apart could take very long.
const MAX_FACTORS: usize = 8;

/// Marks each contraction of `function`, with its sides as the operands of its body's result.
pub(super) fn record(function: &Function) -> Result<Function> {
    let flow = Dataflow::new(function);
    function.rewrite(false, |rewriter, b, node| {
        let NodeKind::Compute(compute) = rewriter.kind(node)? else { return Ok(Visit::Keep) };
        let sides = Sides::of(&compute, &|input| flow.is_constant(node.inputs()[input]));
        let Some(mut sides) = sides.filter(|_| !compute.is_packed()) else {
            return Ok(Visit::Keep);
        };
        if is_bound_by_its_result(&flow, node, &compute, &sides) {
            let column = compute.dims().len() - 1;
            sides = Sides { left: sides.right, right: sides.left, column, is_as_written: false };
        }
        let body = match sides.is_as_written {
            true => compute.body().clone(),
            false => sides.product(compute.body())?,
        };
        let marked = compute
            .with_body(body)
            .with_contraction(Some(Contraction { column: sides.column, packing: None }));
        Ok(Visit::Replace(vec![b.structured(marked, &rewriter.values(node.inputs())?)?]))
    })
}

/// Whether a contraction is better with its sides exchanged and its last axis as the columns. So it is if it
/// has so few terms that transposing its result, as someone needs it, would take as long as computing it.
fn is_bound_by_its_result(
    flow: &Dataflow<'_>,
    node: &Node,
    compute: &Compute,
    sides: &Sides,
) -> bool {
    let (dims, body) = (compute.dims(), compute.body());
    let ([Factor::Times(left)], [Factor::Times(right)]) = (&sides.left[..], &sides.right[..])
    else {
        return false;
    };
    let last = symbols::axis(dims.len() - 1);
    let is_as_given = body.load(*left).is_some_and(|load| {
        let input = node.inputs()[load.input];
        load.indices.last().is_some_and(|index| index.uses(last))
            && !follows_a_reduction(flow, input)
    });
    let mut result = node.outputs()[0];
    while let [next] = *flow.consumers(result)
        && flow.compute(next).is_some_and(|map| map.reduction().is_none() && map.dims() == dims)
    {
        result = flow.nodes[next].outputs()[0];
    }
    is_as_given
        && flow.is_pinned(result)
        && body.dtype().is_float()
        && !body.symbols_of(*right).contains(&last)
        && !dims[dims.len() - 1].less(MIN_EXCHANGED_COLUMNS).is_true()
        && compute.reduced_extents().iter().product::<Expr>().less_eq(MAX_EXCHANGED_TERMS).is_true()
}

/// Whether `value` may have taken on the order of some reduction's result, through a few maps.
fn follows_a_reduction(flow: &Dataflow<'_>, value: Value) -> bool {
    let mut pending = vec![value];
    for _ in 0..MAX_FACTORS {
        let Some(value) = pending.pop() else { return false };
        let Some(at) = flow.producer(value).filter(|_| !flow.is_constant(value)) else { continue };
        match flow.compute(at) {
            Some(compute) if compute.reduction().is_some() => return true,
            Some(_) => pending.extend(flow.nodes[at].inputs()),
            None => {}
        }
    }
    true
}

/// One part of a product.
#[derive(Clone, Copy)]
enum Factor {
    Times(InstId),
    Over(InstId),
    MinusOne,
}

impl Factor {
    fn operand(self) -> Option<InstId> {
        match self {
            Self::Times(id) | Self::Over(id) => Some(id),
            Self::MinusOne => None,
        }
    }
}

/// The factors of a contraction, by side. Each side starts with a [`Factor::Times`].
pub(super) struct Sides {
    left: Vec<Factor>,
    right: Vec<Factor>,
    column: usize,
    is_as_written: bool,
}

impl Sides {
    /// The sides of `compute`, if it is a contraction. `is_constant` is asked of its inputs.
    pub fn of(compute: &Compute, is_constant: &dyn Fn(usize) -> bool) -> Option<Self> {
        let body = compute.body();
        let is_plain_sum = compute.reduction() == Some(Reduction::Sum)
            && matches!(body.dtype(), DType::F32 | DType::F64 | DType::I32)
            && !body.has_data_indices()
            && !body.is_fallible();
        let product = is_plain_sum.then_some(Product { compute, body, is_constant })?;
        match product.as_written() {
            // In `w * x` the sides will do, but would pack `x` on every call and transpose the result.
            Some(written)
                if written.column + 1 < compute.dims().len()
                    && !product.are_constant(&written.right) =>
            {
                product
                    .sorted()
                    .filter(|sorted| product.is_copied_once(&sorted.right))
                    .or(Some(written))
            }
            written => written.or_else(|| product.sorted()),
        }
    }

    /// The instructions that the left side needs.
    pub fn left_insts(&self, body: &Body) -> Vec<InstId> {
        let operands = self.left.iter().filter_map(|factor| factor.operand());
        operands.flat_map(|id| body.needed_by(id)).collect()
    }

    /// `body` as `left * right`.
    fn product(&self, body: &Body) -> Result<Body> {
        let scope = Scope::default();
        let copy = |id: InstId| copy_part(&scope, body, id, &|e| e, &mut |_, _| None);
        let side = |factors: &[Factor]| -> Scalar<'_> {
            let one = scope.constant(body.dtype(), 1.0);
            factors.iter().fold(one, |so_far, factor| match *factor {
                Factor::Times(id) => so_far * copy(id),
                Factor::Over(id) => so_far / copy(id),
                Factor::MinusOne => -so_far,
            })
        };
        scope.finish(side(&self.left) * side(&self.right))
    }
}

/// The term of a sum, as a product.
struct Product<'a> {
    compute: &'a Compute,
    body: &'a Body,
    is_constant: &'a dyn Fn(usize) -> bool,
}

impl Product<'_> {
    fn as_written(&self) -> Option<Sides> {
        let Inst::Binary(BinaryOp::Mul, left, right) = self.body.insts()[self.body.result()].0
        else {
            return None;
        };
        let (left, right) = (vec![Factor::Times(left)], vec![Factor::Times(right)]);
        let column = self.own_axes(&right, &left, MIN_COLUMNS).pop()?;
        Some(Sides { left, right, column, is_as_written: true })
            .filter(|sides| self.reuses_right(sides))
    }

    /// The best sides that the factors can be sorted into: with weights on the right if there are
    /// such, and then with the last axis that can be the columns.
    fn sorted(&self) -> Option<Sides> {
        let mut factors = Vec::new();
        self.take_apart(self.body.result(), &mut factors)?;
        let found =
            (0..self.compute.dims().len()).filter_map(|column| self.sorted_by(&factors, column));
        found.max_by_key(|sides| self.is_copied_once(&sides.right))
    }

    fn take_apart(&self, id: InstId, factors: &mut Vec<Factor>) -> Option<()> {
        let mut pending = vec![id];
        while let Some(id) = pending.pop() {
            match self.body.insts()[id] {
                (Inst::Binary(BinaryOp::Mul, a, b), _) => pending.extend([b, a]),
                // An integer division rounds, so it cannot move.
                (Inst::Binary(BinaryOp::Div, a, b), dtype) if dtype.is_float() => {
                    pending.push(a);
                    factors.push(Factor::Over(b));
                }
                (Inst::Unary(UnaryOp::Neg, a), _) => {
                    pending.push(a);
                    factors.push(Factor::MinusOne);
                }
                _ => factors.push(Factor::Times(id)),
            }
            if factors.len() + pending.len() > MAX_FACTORS {
                return None;
            }
        }
        factors.sort_by_key(|factor| !matches!(factor, Factor::Times(_)));
        Some(())
    }

    fn sorted_by(&self, factors: &[Factor], column: usize) -> Option<Sides> {
        let by_column: Vec<Factor> = factors
            .iter()
            .copied()
            .filter(|&f| self.symbols(&[f]).contains(&symbols::axis(column)))
            .collect();
        // A scale goes to the right too, where it is applied once, unless it would add an axis to
        // that side or turn constants into work for every call.
        let (has_weights, axes) = (self.are_constant(&by_column), self.axes(&by_column));
        let goes_right = |factor: &Factor| {
            self.axes(&[*factor]).iter().all(|axis| axes.contains(axis))
                && (!has_weights || self.are_constant(&[*factor]))
        };
        let (right, left): (Vec<Factor>, Vec<Factor>) =
            factors.iter().copied().partition(goes_right);
        let sides = Sides { left, right, column, is_as_written: false };
        let is_valid = self.own_axes(&sides.right, &sides.left, MIN_COLUMNS).contains(&column)
            && [&sides.left, &sides.right].iter().all(|side| self.reads_a_tensor(side));
        (is_valid && self.is_worth_sorting(&sides)).then_some(sides)
    }

    /// Whether sides that nobody wrote will be faster than the plain sum. The right one is copied.
    fn is_worth_sorting(&self, sides: &Sides) -> bool {
        let has_rows = |least: i64| !self.own_axes(&sides.left, &sides.right, least).is_empty();
        let Some(largest) = self.load_of_all_axes(&sides.right) else { return false };
        if self.is_copied_once(&sides.right) {
            // A matrix times a vector along its rows is as fast as it lies.
            let last_index = largest.indices.last().and_then(|index| index.as_sym());
            return has_rows(2)
                || last_index.is_none_or(|axis| Role::of(axis) != Role::ReducedAxis);
        }
        // A copy on every call takes rows to repay, and more of them if the result must then be
        // transposed too. It is never right for the data of a layer that has weights.
        let is_last = sides.column + 1 == self.compute.dims().len();
        let has_scale = sides.left.len() + sides.right.len() > 2;
        !self.are_constant(&sides.left)
            && if is_last { has_rows(2) } else { has_scale && has_rows(MIN_COLUMNS) }
    }

    /// A load that has an element of its own for each point of the side's axes. Without one, as for
    /// overlapping windows or a product of two tensors, a copy is many times what it is made from.
    fn load_of_all_axes(&self, side: &[Factor]) -> Option<Access<'_>> {
        let axes = self.axes(side);
        let is_alone_in =
            |axis: Sym, index: Expr| axes.iter().all(|&any| index.uses(any) == (any == axis));
        let has_own_index = |load: &Access<'_>, axis: Sym| {
            load.indices.iter().any(|&index| is_alone_in(axis, index))
        };
        self.loads(side).find(|load| axes.iter().all(|&axis| has_own_index(load, axis)))
    }

    /// Whether a copy of the side can be made at compile time.
    fn is_copied_once(&self, side: &[Factor]) -> bool {
        let used = self.symbols(side);
        let mut extents = self.compute.axes().into_iter().filter(|(axis, _)| used.contains(axis));
        self.are_constant(side)
            && used.iter().all(|&symbol| symbols::is_kernel_local(symbol))
            && extents.all(|(_, extent)| extent.as_const().is_some())
    }

    /// Whether a side multiplies by something that is read, and so is more than a scale.
    fn reads_a_tensor(&self, side: &[Factor]) -> bool {
        side.iter().any(|factor| match *factor {
            Factor::Times(id) => self.body.loads_of(id).next().is_some(),
            _ => false,
        })
    }

    fn reuses_right(&self, sides: &Sides) -> bool {
        let has_rows = !self.own_axes(&sides.left, &sides.right, 2).is_empty();
        has_rows || self.are_constant(&sides.right)
    }

    /// The positions of the parallel axes that `side` uses and `other` does not, and that may have
    /// at least `least` points.
    fn own_axes(&self, side: &[Factor], other: &[Factor], least: i64) -> Vec<usize> {
        let (own, others) = (self.symbols(side), self.symbols(other));
        let is_own = |&n: &usize| {
            let (axis, extent) = (symbols::axis(n), self.compute.dims()[n]);
            own.contains(&axis)
                && !others.contains(&axis)
                && extent.as_const().is_none_or(|n| n >= least)
        };
        (0..self.compute.dims().len()).filter(is_own).collect()
    }

    fn symbols(&self, side: &[Factor]) -> Vec<Sym> {
        side.iter().filter_map(|f| f.operand()).flat_map(|id| self.body.symbols_of(id)).collect()
    }

    /// The axes of either kind that a side uses.
    fn axes(&self, side: &[Factor]) -> Vec<Sym> {
        self.symbols(side).into_iter().filter(|&symbol| symbols::is_kernel_local(symbol)).collect()
    }

    fn loads(&self, side: &[Factor]) -> impl Iterator<Item = Access<'_>> {
        side.iter().filter_map(|factor| factor.operand()).flat_map(|id| self.body.loads_of(id))
    }

    fn are_constant(&self, side: &[Factor]) -> bool {
        self.loads(side).all(|load| (self.is_constant)(load.input))
    }
}
