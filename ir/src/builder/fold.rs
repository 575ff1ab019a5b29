//! What is known of values while a function is built: small constants and symbolic integers.

use std::sync::Arc;

use tensmith_arith::{Expr, Sym};
use tensmith_runtime::{DType, Strings, Tensor};

use super::Builder;
use crate::scalar::{BinaryOp, Body, Inst, UnaryOp};
use crate::{Compute, Error, Reduction, Result, Type, Value};

/// The most terms that are evaluated here; larger constants are left to compiled code.
pub(super) const MAX_CONSTANT_TERMS: i64 = 2048;

/// The most terms of a computation that is followed symbolically.
const MAX_SYMBOLIC_TERMS: i64 = 256;

/// A dim that arithmetic on shapes is expected to bear without wrapping.
const ORDINARY_DIM: i64 = 128;

#[derive(Clone, Debug)]
pub(super) enum Known {
    Nothing,
    Tensor(Tensor),
    /// The elements of a small integer tensor, where they are known.
    Ints(Arc<[Option<Expr>]>),
    Fields(Arc<[Value]>),
    Strings(Strings),
}

impl Known {
    pub(super) fn is_whole(&self) -> bool {
        match self {
            Self::Tensor(_) => true,
            Self::Ints(elements) => elements.iter().all(Option::is_some),
            _ => false,
        }
    }

    pub(super) fn element(&self, offset: usize) -> Option<Expr> {
        match self {
            Self::Tensor(tensor) if !tensor.dtype().is_float() && offset < tensor.len() => {
                integer(tensor.dtype(), tensor.bits(offset))
            }
            Self::Ints(elements) => *elements.get(offset)?,
            _ => None,
        }
    }
}

/// Whether the elements of a value of this type may be known as expressions.
pub(super) fn may_be_followed(ty: &Type) -> bool {
    ty.as_tensor().is_some_and(|ty| !ty.dtype().is_float() && ty.static_shape().is_some())
}

fn integer(dtype: DType, bits: u64) -> Option<Expr> {
    i64::try_from(dtype.decode_int(bits)).ok().map(Expr::from)
}

/// The index that `flat` is in a box of these extents, as values for `axes`.
fn coordinates(axes: &[(Sym, Expr)], mut flat: i64) -> Vec<(Sym, Expr)> {
    let coordinate = |&(axis, extent): &(Sym, Expr)| {
        let extent = extent.as_const().unwrap_or(1);
        let at = flat % extent;
        flat /= extent;
        (axis, Expr::from(at))
    };
    axes.iter().rev().map(coordinate).collect()
}

impl Builder {
    /// Runs `build` with computations of up to so many `terms` folded, for a caller that must know
    /// their results now.
    #[doc(hidden)]
    pub fn folding_up_to<T>(&mut self, terms: i64, build: impl FnOnce(&mut Self) -> T) -> T {
        let usual = std::mem::replace(&mut self.most_folded, terms);
        let built = build(self);
        self.most_folded = usual;
        built
    }

    /// A node for a value that is wholly known.
    pub(super) fn materialize(&mut self, ty: Type, known: Known) -> Result<Value> {
        match (known, ty.as_tensor().and_then(|ty| Some((ty.dtype(), ty.static_shape()?)))) {
            (Known::Tensor(tensor), _) => self.constant(tensor),
            (Known::Ints(elements), Some((dtype, shape))) => {
                self.ints(dtype, &shape, &elements.iter().flatten().copied().collect::<Vec<_>>())
            }
            _ => Err(Error::internal("a value that is not known was folded")),
        }
    }

    pub(super) fn fold(&mut self, compute: &Compute, inputs: &[Value]) -> Result<Known> {
        let count = |extents: &[Expr]| extents.iter().product::<Expr>().as_const();
        let is_static = compute.axes().iter().all(|(_, extent)| extent.as_const().is_some());
        let (true, Some(elements), Some(terms)) =
            (is_static, count(compute.dims()), count(compute.reduced_extents()))
        else {
            return Ok(Known::Nothing);
        };
        let work = elements.saturating_mul(terms.max(1));
        let constants: Option<Vec<Tensor>> = match elements {
            0 => Some(Vec::new()),
            _ => inputs.iter().map(|&input| self.as_constant(input).cloned()).collect(),
        };
        if let Some(constants) = constants
            && work <= self.most_folded
            && compute.free_symbols().is_empty()
        {
            // A computation that fails does so when it runs, which may be never.
            return Ok(compute
                .evaluate(&constants, &|_| None)
                .map_or(Known::Nothing, Known::Tensor));
        }
        let knows_nothing = |input: &Value| matches!(self.known[input.index()], Known::Nothing);
        let has_index =
            compute.body().insts().iter().any(|(inst, _)| matches!(inst, Inst::Index(_)));
        if work > MAX_SYMBOLIC_TERMS
            || compute.body().dtype().is_float()
            || (inputs.iter().all(knows_nothing) && !has_index)
        {
            return Ok(Known::Nothing);
        }
        let axes = compute.axes();
        let (parallel, reduced) = axes.split_at(compute.dims().len());
        let mut results = Vec::new();
        for element in 0..elements {
            let mut fits = Vec::new();
            let terms = (0..terms).map(|term| {
                let point = [coordinates(parallel, element), coordinates(reduced, term)].concat();
                self.follow(compute.body(), inputs, point, &mut fits)
            });
            let terms: Option<Vec<Expr>> = terms.collect();
            let total = terms.and_then(|terms| combine(compute.reduction(), terms));
            let total =
                total.and_then(|total| self.fitted(total, compute.body().dtype(), &mut fits));
            for (value, dtype) in fits.into_iter().filter(|_| total.is_some()) {
                let message = format!("the size {{}} does not fit in {dtype}");
                self.require(in_range(value, dtype), &message, &[value])?;
            }
            results.push(total);
        }
        Ok(Known::Ints(results.into()))
    }

    /// `value` if it does not wrap in `dtype`. Ordinary arithmetic on dims is taken not to, and is
    /// added to `fits` to be checked.
    fn fitted(&self, value: Expr, dtype: DType, fits: &mut Vec<(Expr, DType)>) -> Option<Expr> {
        let value = self.simplify(value);
        if value.is_unknown() {
            return None;
        }
        let (least, most) = dtype.int_range().unwrap_or((0, 1));
        let range = self.facts().range(value);
        let bounded = range.min().is_some_and(|min| i128::from(min) >= least)
            && range.max().is_some_and(|max| i128::from(max) <= most);
        if bounded || (value.as_sym().is_some() && dtype == DType::I64) {
            return Some(value);
        }
        let ordinary =
            value.eval(&|symbol| self.dim_symbols.contains(&symbol).then_some(ORDINARY_DIM))?;
        match dtype {
            // The machine that computes sizes reports an overflow itself.
            DType::I64 if ordinary.unsigned_abs() < 1 << 48 => Some(value),
            DType::I32 if ordinary.unsigned_abs() < 1 << 28 => {
                fits.push((value, dtype));
                Some(value)
            }
            _ => None,
        }
    }

    /// The body's result at `point`, as an expression.
    fn follow(
        &self,
        body: &Body,
        inputs: &[Value],
        mut point: Vec<(Sym, Expr)>,
        fits: &mut Vec<(Expr, DType)>,
    ) -> Option<Expr> {
        let mut results: Vec<Option<Expr>> = Vec::new();
        for (inst, dtype) in body.insts() {
            let at = |e: Expr| {
                let lookup = |symbol| point.iter().find(|(s, _)| *s == symbol).map(|(_, at)| *at);
                self.simplify(e.substitute(&lookup))
            };
            let result = match *inst {
                _ if dtype.is_float() => None,
                Inst::Const(bits) => integer(*dtype, bits),
                Inst::Index(index) => Some(at(index)),
                Inst::Load { guard, .. } if at(guard).is_false() => Some(0.into()),
                Inst::Load { input, ref indices, guard } => {
                    let indices: Vec<Expr> = indices.iter().map(|&index| at(index)).collect();
                    self.known_element(inputs[input], &indices).map(|e| at(guard).select(e, 0))
                }
                Inst::Unary(op, a) => results[a].and_then(|a| unary(op, *dtype, a)),
                Inst::Binary(op, a, b) => {
                    results[a].zip(results[b]).and_then(|(a, b)| binary(op, *dtype, a, b))
                }
                Inst::Select(condition, a, b) => {
                    results[condition].and_then(|c| match c.as_const() {
                        Some(holds) => results[if holds == 1 { a } else { b }],
                        None => Some(c.select(results[a]?, results[b]?)),
                    })
                }
                Inst::Cast(a) if *dtype == DType::Bool => results[a].map(|a| a.differs(0)),
                Inst::Cast(a) => results[a],
                Inst::Checked(a, ok, _) => {
                    results[ok].filter(|&ok| self.holds(ok)).map(|_| results[a])?
                }
                Inst::Bind { value, symbol, .. } => {
                    point.push((symbol, results[value]?));
                    results[value]
                }
                _ => None,
            };
            results.push(result.and_then(|result| self.fitted(result, *dtype, fits)));
        }
        results[body.result()]
    }

    fn known_element(&self, tensor: Value, indices: &[Expr]) -> Option<Expr> {
        let shape = self.ty(tensor).as_tensor()?.static_shape()?;
        let offset = indices.iter().zip(shape).try_fold(0, |offset, (index, dim)| {
            Some(offset * dim + usize::try_from(index.as_const()?).ok().filter(|&at| at < dim)?)
        });
        self.known[tensor.index()].element(offset?)
    }
}

pub(super) fn in_range(value: Expr, dtype: DType) -> Expr {
    let (least, most) = dtype.int_range().unwrap_or((0, 1));
    let above = i64::try_from(least).ok().filter(|&n| n > i64::MIN).map(|n| value.greater_eq(n));
    let below = i64::try_from(most).ok().filter(|&n| n < i64::MAX).map(|n| value.less_eq(n));
    Expr::all(above.into_iter().chain(below))
}

fn combine(kind: Option<Reduction>, terms: Vec<Expr>) -> Option<Expr> {
    match kind {
        None | Some(Reduction::Sum) => Some(terms.iter().sum()),
        Some(Reduction::Product) => Some(terms.iter().product()),
        Some(Reduction::Max) => terms.into_iter().reduce(|a, b| a.maximum(b)),
        Some(Reduction::Min) => terms.into_iter().reduce(|a, b| a.minimum(b)),
    }
}

fn unary(op: UnaryOp, dtype: DType, a: Expr) -> Option<Expr> {
    match op {
        UnaryOp::Neg => Some(-a),
        UnaryOp::Abs => Some(a.abs()),
        UnaryOp::Not if dtype == DType::Bool => Some(!a),
        _ => None,
    }
}

fn binary(op: BinaryOp, dtype: DType, a: Expr, b: Expr) -> Option<Expr> {
    let truncated = || {
        let size = a.abs() / b.abs();
        a.less(0).equals(b.less(0)).select(size, -size)
    };
    Some(match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div => truncated(),
        BinaryOp::Rem => {
            let size = a.abs() % b.abs();
            b.equals(0).select(0, a.less(0).select(-size, size))
        }
        BinaryOp::Min => a.minimum(b),
        BinaryOp::Max => a.maximum(b),
        BinaryOp::And if dtype == DType::Bool => a.and(b),
        BinaryOp::Or if dtype == DType::Bool => a.or(b),
        BinaryOp::Xor if dtype == DType::Bool => a.differs(b),
        BinaryOp::Eq => a.equals(b),
        BinaryOp::Ne => a.differs(b),
        BinaryOp::Lt => a.less(b),
        BinaryOp::Le => a.less_eq(b),
        _ => return None,
    })
}
