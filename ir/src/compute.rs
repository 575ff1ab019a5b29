//! Structured computations: parallel axes, reduced axes and a scalar body.

use rustc_hash::FxHashSet;
use tensmith_arith::{Expr, Facts, Sym};
use tensmith_runtime::{DType, Tensor};

use crate::scalar::{BinaryOp, Body, Inst, eval};
use crate::{Contraction, Error, Result, symbols};

crate::word_enum! {
    /// How the terms of a reduction are combined, in any order. `Max` and `Min` pass NaN on, and
    /// on booleans are "any" and "all".
    pub enum Reduction { Sum = "sum", Product = "product", Max = "max", Min = "min" }
}

impl Reduction {
    /// **Unstable.** What combines two terms.
    pub fn op(self) -> BinaryOp {
        match self {
            Self::Sum => BinaryOp::Add,
            Self::Product => BinaryOp::Mul,
            Self::Max => BinaryOp::Max,
            Self::Min => BinaryOp::Min,
        }
    }

    /// **Unstable.** The bits of the result when there are no terms.
    pub fn identity(self, dtype: DType) -> u64 {
        match self {
            Self::Sum => 0,
            Self::Product => dtype.encode(1.0),
            Self::Max if dtype == DType::Bool => 0,
            Self::Max => dtype.encode(f64::NEG_INFINITY),
            Self::Min => dtype.encode(f64::INFINITY),
        }
    }
}

/// **Unstable.** A tensor whose element `[i0, i1, ..]` is its body, reduced over `r0, r1, ..` if it
/// has those.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Compute {
    dims: Vec<Expr>,
    reduction: Option<(Reduction, Vec<Expr>)>,
    body: Body,
    contraction: Option<Contraction>,
}

impl Compute {
    /// A computation of these dims, with the reduced axes' extents if it has any.
    pub fn new(dims: Vec<Expr>, reduction: Option<(Reduction, Vec<Expr>)>, body: Body) -> Self {
        let reduction = reduction.filter(|(_, extents)| !extents.is_empty());
        Self { dims, reduction, body, contraction: None }
    }

    /// The same axes and reduction with another body, and no record.
    #[must_use]
    pub fn with_body(&self, body: Body) -> Self {
        Self::new(self.dims.clone(), self.reduction.clone(), body)
    }

    /// The same computation with this record, which the builder makes sure is true of it.
    #[must_use]
    pub fn with_contraction(self, contraction: Option<Contraction>) -> Self {
        Self { contraction, ..self }
    }

    /// What the passes have recorded, if they found it to be a contraction.
    pub fn contraction(&self) -> Option<Contraction> {
        self.contraction
    }

    /// Whether it is a contraction whose right factor is packed.
    pub fn is_packed(&self) -> bool {
        self.contraction.is_some_and(|contraction| contraction.packing.is_some())
    }

    /// The result's dims: the extents of [`symbols::axis`].
    pub fn dims(&self) -> &[Expr] {
        &self.dims
    }

    /// How it reduces, if it does.
    pub fn reduction(&self) -> Option<Reduction> {
        self.reduction.as_ref().map(|(kind, _)| *kind)
    }

    /// The extents of [`symbols::reduced_axis`].
    pub fn reduced_extents(&self) -> &[Expr] {
        self.reduction.as_ref().map_or(&[], |(_, extents)| extents)
    }

    /// One element, or one term of it.
    pub fn body(&self) -> &Body {
        &self.body
    }

    /// The parallel axes and then the reduced ones, with their extents.
    pub fn axes(&self) -> Vec<(Sym, Expr)> {
        let parallel = self.dims.iter().enumerate().map(|(n, &e)| (symbols::axis(n), e));
        let reduced = self.reduced_extents().iter().enumerate();
        parallel.chain(reduced.map(|(n, &e)| (symbols::reduced_axis(n), e))).collect()
    }

    /// `outer` with the ranges of the axes. Indices from data are left out, since a body that is
    /// spliced numbers them anew, and one would take on another's range.
    pub fn facts(&self, outer: &Facts) -> Facts {
        let mut facts = outer.clone();
        self.axes().into_iter().for_each(|(axis, extent)| facts.bind(axis, extent));
        facts
    }

    /// The symbols that must be in scope.
    pub fn free_symbols(&self) -> Vec<Sym> {
        let exprs =
            self.dims.iter().chain(self.reduced_extents()).copied().chain(self.body.exprs());
        let mut free: Vec<Sym> = exprs.flat_map(|e| e.symbols()).copied().collect();
        free.retain(|&symbol| !symbols::is_kernel_local(symbol));
        free.sort();
        free.dedup();
        free
    }

    /// Whether each axis and index from data that the body names is one that it has by then.
    pub(crate) fn has_closed_body(&self) -> bool {
        let mut local: FxHashSet<Sym> = self.axes().into_iter().map(|(axis, _)| axis).collect();
        self.body.insts().iter().all(|(inst, _)| {
            let is_known = |s: &Sym| local.contains(s) || !symbols::is_kernel_local(*s);
            let is_closed = inst.exprs().iter().all(|e| e.symbols().iter().all(is_known));
            if let Inst::Bind { symbol, .. } = inst {
                local.insert(*symbol);
            }
            is_closed
        })
    }

    pub(crate) fn substitute(&self, lookup: &dyn Fn(Sym) -> Option<Expr>) -> Self {
        let all = |exprs: &[Expr]| exprs.iter().map(|e| e.substitute(lookup)).collect();
        Self {
            dims: all(&self.dims),
            reduction: self.reduction.as_ref().map(|(kind, extents)| (*kind, all(extents))),
            body: self.body.map_exprs(&mut |e| e.substitute(lookup)),
            contraction: self.contraction,
        }
    }

    /// Computes the result element by element, with `sizes` for the free symbols.
    ///
    /// Sums and products of floats are accumulated in `f64`.
    pub fn evaluate(
        &self,
        inputs: &[Tensor],
        sizes: &dyn Fn(Sym) -> Option<i64>,
    ) -> Result<Tensor> {
        let _mode = tensmith_runtime::float_mode::StandardFloatMode::enter();
        let concrete = |extents: &[Expr]| -> Result<Vec<usize>> {
            let size = |e: &Expr| e.eval(sizes).and_then(|size| usize::try_from(size).ok());
            let fault = |e: &Expr| Error::invalid(format!("`{e}` is not a valid size"));
            extents.iter().map(|e| size(e).ok_or_else(|| fault(e))).collect()
        };
        let (shape, reduced) = (concrete(&self.dims)?, concrete(self.reduced_extents())?);
        let dtype = self.body.dtype();
        let wide = if dtype.is_float() { DType::F64 } else { dtype };
        let count = Tensor::zeros(dtype, &shape)?.len();
        let terms = reduced.iter().try_fold(1_usize, |terms, &n| terms.checked_mul(n));
        let terms = terms.ok_or_else(|| Error::limit("a reduction has too many terms"))?;
        let mut point = Point {
            locals: self.axes().into_iter().map(|(symbol, _)| (symbol, 0)).collect(),
            results: Vec::new(),
            inputs,
            sizes,
        };
        let mut elements = Vec::with_capacity(count);
        for element in 0..count {
            point.place(0, &shape, element);
            let Some(kind) = self.reduction() else {
                elements.push(point.evaluate(&self.body)?);
                continue;
            };
            let mut total = kind.identity(wide);
            for term in 0..terms {
                point.place(shape.len(), &reduced, term);
                let term = eval::cast(dtype, wide, point.evaluate(&self.body)?);
                total = eval::binary(kind.op(), wide, total, term);
            }
            elements.push(eval::cast(wide, dtype, total));
        }
        Ok(Tensor::from_bits(dtype, &shape, elements)?)
    }
}

/// One point of a computation's iteration space.
struct Point<'a> {
    locals: Vec<(Sym, i64)>,
    results: Vec<u64>,
    inputs: &'a [Tensor],
    sizes: &'a dyn Fn(Sym) -> Option<i64>,
}

impl Point<'_> {
    fn place(&mut self, first_axis: usize, extents: &[usize], mut flat: usize) {
        for (axis, &extent) in extents.iter().enumerate().rev() {
            self.locals[first_axis + axis].1 = (flat % extent) as i64;
            flat /= extent;
        }
    }

    fn int(&self, expr: Expr) -> Result<i64> {
        let local = |symbol: Sym| self.locals.iter().find(|(s, _)| *s == symbol).map(|(_, v)| *v);
        expr.eval(&|symbol| local(symbol).or_else(|| (self.sizes)(symbol)))
            .ok_or_else(|| Error::invalid(format!("`{expr}` overflows")))
    }

    fn load(&self, input: usize, indices: &[Expr]) -> Result<u64> {
        let tensor = &self.inputs[input];
        let mut offset = 0;
        for (&index, &dim) in indices.iter().zip(tensor.shape()) {
            let at = usize::try_from(self.int(index)?).ok().filter(|&at| at < dim);
            let fault = || Error::internal(format!("index `{index}` is outside a dim of {dim}"));
            offset = offset * dim + at.ok_or_else(fault)?;
        }
        Ok(tensor.bits(offset))
    }

    fn evaluate(&mut self, body: &Body) -> Result<u64> {
        let axes = self.locals.len();
        self.results.clear();
        for (inst, dtype) in body.insts() {
            let (bits, of) = (&self.results, |id: usize| body.insts()[id].1);
            let result = match *inst {
                Inst::Const(value) => value,
                Inst::Index(index) => dtype.encode_int(self.int(index)?.into()),
                Inst::Load { guard, .. } if self.int(guard)? == 0 => 0,
                Inst::Load { input, ref indices, .. } => self.load(input, indices)?,
                Inst::Unary(op, a) => eval::unary(op, *dtype, bits[a]),
                Inst::Binary(op, a, b) => eval::binary(op, of(a), bits[a], bits[b]),
                Inst::MulAdd(a, b, c) => eval::mul_add(*dtype, bits[a], bits[b], bits[c]),
                Inst::Select(condition, a, b) => bits[if bits[condition] == 1 { a } else { b }],
                Inst::Cast(a) => eval::cast(of(a), *dtype, bits[a]),
                Inst::Checked(_, ok, fault) if bits[ok] == 0 => {
                    return Err(Error::invalid(fault.message()));
                }
                Inst::Bitcast(a) | Inst::Checked(a, ..) => bits[a],
                Inst::Bind { value, symbol, .. } => {
                    self.locals.push((symbol, bits[value] as i64));
                    bits[value]
                }
            };
            self.results.push(result);
        }
        self.locals.truncate(axes);
        Ok(self.results[body.result()])
    }
}
