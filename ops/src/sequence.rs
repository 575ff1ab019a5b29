//! Lists of tensors of one dtype. A position counts from the end if negative, and is checked.

use tensmith_ir::runtime::builtins::dtype_code;
use tensmith_ir::{
    Builder, DType, Error, Expr, PartialDims, PartialType, Result, TensorType, Type, Value,
};

use crate::check::{Takes, call, dims_with_axis};
use crate::{normalize_axis, removed};

/// What is known of the tensors in `sequence`.
pub fn element_type(b: &Builder, sequence: Value) -> Result<PartialType> {
    match b.ty(sequence) {
        Type::Sequence(elements) => Ok(elements.clone()),
        other => Err(b.invalid(format!("expected a sequence, found {other}"))),
    }
}

/// A sequence with no tensors yet. Give their rank, if it is known, so that a loop can read them.
pub fn empty(b: &mut Builder, elements: PartialType) -> Result<Value> {
    call(b, "sequence.empty", &[], &[], Type::Sequence(elements))
}

/// A sequence of one or more tensors.
pub fn construct(b: &mut Builder, tensors: &[Value]) -> Result<Value> {
    let none = PartialType::new(Takes::Any.check(b, tensors)?, PartialDims::Empty);
    let elements = tensors.iter().try_fold(none, |elements, &tensor| with(b, &elements, tensor))?;
    call(b, "sequence.construct", tensors, &[], Type::Sequence(elements))
}

/// `sequence` with `tensor` put before `position`, or at the end.
pub fn insert(
    b: &mut Builder,
    sequence: Value,
    tensor: Value,
    position: Option<Expr>,
) -> Result<Value> {
    let elements = with(b, &element_type(b, sequence)?, tensor)?;
    call(b, "sequence.insert", &[sequence, tensor], position.as_slice(), Type::Sequence(elements))
}

/// `sequence` with `tensor` in place of the one at `position`.
pub fn set(b: &mut Builder, sequence: Value, tensor: Value, position: Expr) -> Result<Value> {
    let elements = with(b, &element_type(b, sequence)?, tensor)?;
    call(b, "sequence.set", &[sequence, tensor], &[position], Type::Sequence(elements))
}

/// `sequence` without the tensor at `position`, or without its last.
pub fn erase(b: &mut Builder, sequence: Value, position: Option<Expr>) -> Result<Value> {
    let ty = Type::Sequence(element_type(b, sequence)?);
    call(b, "sequence.erase", &[sequence], position.as_slice(), ty)
}

/// The tensor at `position`. Each dim that the sequence's tensors do not share is a new symbol.
pub fn at(b: &mut Builder, sequence: Value, position: Expr) -> Result<Value> {
    let ty = one_of(b, &element_type(b, sequence)?)?;
    call(b, "sequence.at", &[sequence], &[position], ty)
}

/// The number of tensors in `sequence`.
pub fn length(b: &mut Builder, sequence: Value) -> Result<Expr> {
    element_type(b, sequence)?;
    let count = call(b, "sequence.length", &[sequence], &[], Type::tensor(DType::I64, [0; 0]))?;
    let symbol = Expr::from(b.fresh_size());
    b.match_cast(count, Type::Scalar(symbol))?;
    Ok(symbol)
}

/// The tensors joined along `axis`, which counts from the end if negative. With no tensors, each
/// dim that is not known is 0.
pub fn concat(b: &mut Builder, sequence: Value, axis: i64) -> Result<Value> {
    let elements = element_type(b, sequence)?;
    let mut dims = known_dims(b, &elements)?;
    let axis = normalize_axis(b, axis, dims.len())?;
    dims[axis] = None;
    join(b, "sequence.concat", sequence, axis, elements.dtype(), dims)
}

/// As [`concat()`], along a new axis.
pub fn stack(b: &mut Builder, sequence: Value, axis: i64) -> Result<Value> {
    let elements = element_type(b, sequence)?;
    let mut dims = known_dims(b, &elements)?;
    let axis = normalize_axis(b, axis, dims.len() + 1)?;
    dims.insert(axis, None);
    join(b, "sequence.stack", sequence, axis, elements.dtype(), dims)
}

fn join(
    b: &mut Builder,
    builtin: &str,
    sequence: Value,
    axis: usize,
    dtype: DType,
    dims: Vec<Option<Expr>>,
) -> Result<Value> {
    let mut ints = vec![axis.into(), dtype_code(dtype).into()];
    ints.extend(dims.iter().map(|dim| dim.unwrap_or(0.into())));
    let ty = one_of(b, &PartialType::new(dtype, PartialDims::Ranked(dims)))?;
    call(b, builtin, &[sequence], &ints, ty)
}

/// The pieces of `x` along `axis`. `sizes` is a vector of their sizes, or a scalar: the size of each
/// but the last, which may be smaller.
pub fn split(b: &mut Builder, x: Value, sizes: Value, axis: usize) -> Result<Value> {
    Takes::Integers.check(b, &[sizes])?;
    let dims = dims_with_axis(b, x, axis)?;
    let shared = match (b.rank(sizes)?, b.known_ints(sizes).as_deref()) {
        (0, Some(&[size])) => b.holds((dims[axis] % size).equals(0)).then_some(size),
        (1, Some([size, others @ ..])) => others.iter().all(|other| other == size).then_some(*size),
        (0 | 1, _) => None,
        _ => {
            return Err(
                b.invalid(format!("the sizes must be a scalar or a vector, not {}", b.ty(sizes)))
            );
        }
    };
    let mut dims: Vec<_> = dims.into_iter().map(Some).collect();
    dims[axis] = shared.filter(|size| b.holds(size.greater_eq(0)));
    let ty = Type::Sequence(PartialType::new(b.dtype(x)?, PartialDims::Ranked(dims)));
    call(b, "sequence.split", &[x, sizes], &[axis.into()], ty)
}

/// The slices of `x` along `axis`, which they lack.
pub fn unstack(b: &mut Builder, x: Value, axis: usize) -> Result<Value> {
    let slice = TensorType::new(b.dtype(x)?, removed(&dims_with_axis(b, x, axis)?, axis));
    call(b, "sequence.unstack", &[x], &[axis.into()], Type::Sequence(PartialType::of(&slice)))
}

/// What is known of `elements` once `tensor` is among them.
fn with(b: &Builder, elements: &PartialType, tensor: Value) -> Result<PartialType> {
    let added = PartialType::of(&TensorType::new(b.dtype(tensor)?, b.dims(tensor)?));
    let joined = elements.join(&added).filter(|_| elements.dtype() == added.dtype());
    joined
        .ok_or_else(|| b.invalid(format!("a sequence of {} cannot hold {added}", elements.dtype())))
}

fn known_dims(b: &Builder, elements: &PartialType) -> Result<Vec<Option<Expr>>> {
    match elements.dims() {
        PartialDims::Ranked(dims) => Ok(dims.clone()),
        _ => Err(Error::unsupported(format!("the rank of a tensor of {elements} is not known"))
            .with_remedy("give all the tensors of a sequence or an optional one declared rank")
            .at(b.source())),
    }
}

/// The type of one of `elements`, with a new symbol for each dim that is not known.
pub(crate) fn one_of(b: &mut Builder, elements: &PartialType) -> Result<Type> {
    let dims = known_dims(b, elements)?.into_iter();
    Ok(Type::tensor(elements.dtype(), dims.map(|dim| dim.unwrap_or_else(|| b.fresh_size().into()))))
}
