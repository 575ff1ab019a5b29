//! Constants, reshapes and structured computations.

use std::sync::Arc;

use tensmith_arith::Expr;
use tensmith_runtime::{DType, Tensor};

use super::{Builder, Known};
use crate::scalar::{Body, Inst, compute_type};
use crate::{
    Compute, Contraction, NodeKind, Reduction, Result, Scalar, Scope, TensorType, Type, Value,
    symbols,
};

#[derive(Clone, Copy, PartialEq)]
enum Form {
    CheckedLoads,
    TrustedLoads,
    Contraction(Contraction),
}

impl Builder {
    /// A tensor that is known now.
    pub fn constant(&mut self, tensor: Tensor) -> Result<Value> {
        let ty = Type::Tensor(TensorType::of(&tensor));
        self.push_one(NodeKind::Constant(tensor.clone()), &[], ty, Known::Tensor(tensor))
    }

    /// A constant of rank 0.
    pub fn number(&mut self, dtype: DType, value: f64) -> Result<Value> {
        self.constant(Tensor::from_bits(dtype, &[], [dtype.encode(value)])?)
    }

    /// The tensor that `value` is, if that is known.
    pub fn as_constant(&self, value: Value) -> Option<&Tensor> {
        match &self.known[value.index()] {
            Known::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// The elements of `x` in another shape, which must have as many.
    pub fn reshape(&mut self, x: Value, dims: &[Expr]) -> Result<Value> {
        let dims = self.valid_dims(dims)?;
        let (from, to) = (self.tensor(x)?.clone(), TensorType::new(self.dtype(x)?, dims));
        if self.folds && self.dims(x)? == to.dims() {
            return Ok(x);
        }
        let counts = [from.elements(), to.elements()];
        let message = "cannot reshape {} elements into a shape of {}";
        self.require(counts[0].equals(counts[1]), message, &counts)?;
        let known = match (&self.known[x.index()], to.static_shape()) {
            (Known::Tensor(tensor), Some(shape)) => Known::Tensor(tensor.reshaped(&shape)?),
            (ints @ Known::Ints(_), Some(_)) => ints.clone(),
            _ => Known::Nothing,
        };
        if self.folds && known.is_whole() {
            return self.materialize(Type::Tensor(to), known);
        }
        self.push_one(NodeKind::Reshape, &[x], Type::Tensor(to), known)
    }

    /// A reshape whose sizes the caller knows to agree.
    #[doc(hidden)]
    pub fn reinterpret(&mut self, x: Value, dims: &[Expr]) -> Result<Value> {
        let ty = Type::tensor(self.dtype(x)?, dims.iter().copied());
        self.push_one(NodeKind::Reshape, &[x], ty, Known::Nothing)
    }

    /// A tensor of these dims, whose element at each index is what `element` gives.
    ///
    /// A load that cannot be proved to stay inside its tensor is checked when it runs, which is
    /// slow. [`Builder::require`] what the proof needs first.
    pub fn compute(
        &mut self,
        dims: &[Expr],
        element: impl for<'s> FnOnce(&'s Scope<'s>, &[Expr]) -> Scalar<'s>,
    ) -> Result<Value> {
        self.reduce(Reduction::Sum, dims, &[], |k, i, _| element(k, i))
    }

    /// A tensor of these dims, whose element at each index combines what `term` gives for every
    /// index into `extents`. Terms of a storage type are combined in a wider one and rounded once.
    pub fn reduce(
        &mut self,
        kind: Reduction,
        dims: &[Expr],
        extents: &[Expr],
        term: impl for<'s> FnOnce(&'s Scope<'s>, &[Expr], &[Expr]) -> Scalar<'s>,
    ) -> Result<Value> {
        self.formula(Form::CheckedLoads, kind, dims, extents, term)
    }

    /// [`Builder::compute`], for loads that the caller has made sure of.
    #[doc(hidden)]
    pub fn compute_unchecked(
        &mut self,
        dims: &[Expr],
        element: impl for<'s> FnOnce(&'s Scope<'s>, &[Expr]) -> Scalar<'s>,
    ) -> Result<Value> {
        self.reduce_unchecked(Reduction::Sum, dims, &[], |k, i, _| element(k, i))
    }

    /// [`Builder::reduce`], for loads that the caller has made sure of.
    #[doc(hidden)]
    pub fn reduce_unchecked(
        &mut self,
        kind: Reduction,
        dims: &[Expr],
        extents: &[Expr],
        term: impl for<'s> FnOnce(&'s Scope<'s>, &[Expr], &[Expr]) -> Scalar<'s>,
    ) -> Result<Value> {
        self.formula(Form::TrustedLoads, kind, dims, extents, term)
    }

    /// A sum, as by [`Builder::reduce_unchecked`], that is marked as this contraction.
    #[doc(hidden)]
    pub fn contract(
        &mut self,
        record: Contraction,
        dims: &[Expr],
        extents: &[Expr],
        term: impl for<'s> FnOnce(&'s Scope<'s>, &[Expr], &[Expr]) -> Scalar<'s>,
    ) -> Result<Value> {
        self.formula(Form::Contraction(record), Reduction::Sum, dims, extents, term)
    }

    fn formula(
        &mut self,
        form: Form,
        kind: Reduction,
        dims: &[Expr],
        extents: &[Expr],
        term: impl for<'s> FnOnce(&'s Scope<'s>, &[Expr], &[Expr]) -> Scalar<'s>,
    ) -> Result<Value> {
        let (dims, extents) = (self.valid_dims(dims)?, self.valid_dims(extents)?);
        let parallel: Vec<Expr> = (0..dims.len()).map(|n| symbols::axis(n).into()).collect();
        let reduced: Vec<Expr> =
            (0..extents.len()).map(|n| symbols::reduced_axis(n).into()).collect();
        let scope = if form == Form::CheckedLoads {
            let axes = parallel.iter().zip(&dims).chain(reduced.iter().zip(&extents));
            let axes = axes.filter_map(|(axis, &extent)| Some((axis.as_sym()?, extent)));
            Scope::checking(&self.types, self.facts(), axes.collect())
        } else {
            Scope::over(&self.types)
        };
        let result = term(&scope, &parallel, &reduced);
        let dtype = result.dtype();
        let result = if extents.is_empty() { result } else { result.widen() };
        let body = scope.finish(result).map_err(|error| error.at(&self.source))?;
        let (body, inputs) = body.renumber_inputs();
        let inputs: Vec<Value> = inputs.into_iter().map(|index| Value(index as u32)).collect();
        let record = if let Form::Contraction(record) = form { Some(record) } else { None };
        let compute = Compute::new(dims.clone(), Some((kind, extents)), body);
        let total = self.structured(compute.with_contraction(record), &inputs)?;
        if self.dtype(total)? == dtype {
            return Ok(total);
        }
        self.rounded(total, &dims, dtype)
    }

    /// Not generic, so that instantiating `reduce` does not instantiate it again without end.
    fn rounded(&mut self, total: Value, dims: &[Expr], dtype: DType) -> Result<Value> {
        self.compute_unchecked(dims, |k, i| k.load(total, i).cast(dtype))
    }

    /// **Unstable.** Adds a computation whose loads number `inputs`. Unlike those of
    /// [`Builder::compute`] they are trusted to stay inside their tensors, as in one that a pass
    /// copies.
    pub fn structured(&mut self, compute: Compute, inputs: &[Value]) -> Result<Value> {
        let dtype = compute.body().dtype();
        self.check_loads(compute.body(), inputs)?;
        if !compute.has_true_record(&|input| self.ty(inputs[input]).sizes()) {
            return Err(self.invalid("the computation is not the contraction that it is marked as"));
        }
        if let Some(kind) = compute.reduction() {
            let is_arithmetic = matches!(kind, Reduction::Sum | Reduction::Product);
            if compute_type(dtype) != dtype || (is_arithmetic && dtype == DType::Bool) {
                return Err(self.invalid(format!("`{}` does not take {dtype}", kind.word())));
            }
        }
        let ty = Type::tensor(dtype, compute.dims().iter().copied());
        if compute.axes().iter().any(|(_, extent)| extent.is(0)) {
            return self.without_terms(&compute);
        }
        let mut known = Known::Nothing;
        if self.folds {
            if self.is_identity(&compute, inputs)? {
                return Ok(inputs[0]);
            }
            known = self.fold(&compute, inputs)?;
            if known.is_whole() {
                return self.materialize(ty, known);
            }
        }
        self.push_one(NodeKind::Compute(Arc::new(compute)), inputs, ty, known)
    }

    /// The result of a computation with an axis of no extent. None is ever added, as the ranges of
    /// its axes would contradict each other, and so prove anything to the passes.
    fn without_terms(&mut self, compute: &Compute) -> Result<Value> {
        let (dtype, dims) = (compute.body().dtype(), compute.dims());
        let Some(kind) = compute.reduction().filter(|_| !dims.iter().any(|dim| dim.is(0))) else {
            let shape = TensorType::new(dtype, dims.iter().copied()).static_shape();
            let empty = self.constant(Tensor::zeros(dtype, shape.as_deref().unwrap_or(&[0]))?)?;
            return if shape.is_some() { Ok(empty) } else { self.reinterpret(empty, dims) };
        };
        let scope = Scope::default();
        let identity = scope.finish(scope.add(Inst::Const(kind.identity(dtype)), dtype))?;
        self.structured(Compute::new(dims.to_vec(), None, identity), &[])
    }

    fn check_loads(&self, body: &Body, inputs: &[Value]) -> Result<()> {
        for load in body.loads() {
            let ty = inputs.get(load.input).and_then(|&input| self.ty(input).as_tensor());
            if !ty
                .is_some_and(|ty| ty.dtype() == load.dtype && ty.dims().len() == load.indices.len())
            {
                return Err(self.invalid("a load does not fit the type of its input"));
            }
        }
        Ok(())
    }

    fn is_identity(&self, compute: &Compute, inputs: &[Value]) -> Result<bool> {
        let ([(Inst::Load { indices, guard, input: 0 }, _)], None) =
            (compute.body().insts(), compute.reduction())
        else {
            return Ok(false);
        };
        let is_own_axis = |(n, index): (usize, &Expr)| {
            index.as_sym() == Some(symbols::axis(n)) || (index.is(0) && compute.dims()[n].is(1))
        };
        Ok(guard.is_true()
            && self.dims(inputs[0])? == compute.dims()
            && indices.iter().enumerate().all(is_own_axis))
    }

    /// `dims` simplified, each made sure to be a size.
    fn valid_dims(&mut self, dims: &[Expr]) -> Result<Vec<Expr>> {
        let valid = dims.iter().map(|&dim| {
            self.require(dim.greater_eq(0), "a size is negative: {}", &[dim])?;
            Ok(self.simplify(dim))
        });
        valid.collect()
    }
}
