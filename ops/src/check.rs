//! **Unstable.** The checks that operators make of their inputs and attributes. One on sizes is
//! proved if it can be, and else made at run time.

use std::ops::RangeBounds;

use tensmith_ir::arith::View;
use tensmith_ir::{Builder, DType, Error, Expr, Result, Type, Value};

/// The dtypes that an operator takes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Takes {
    /// Every dtype.
    Any,
    /// All but booleans.
    Numbers,
    /// Floats of any width.
    Floats,
    /// Signed and unsigned integers.
    Integers,
    /// Integers and booleans.
    Bits,
}

impl Takes {
    /// The one dtype of `values`, which must be of this kind.
    pub fn check(self, b: &Builder, values: &[Value]) -> Result<DType> {
        let first = values.first().ok_or_else(|| b.invalid("expected at least one input"))?;
        let dtype = b.dtype(*first)?;
        for &value in values {
            let other = b.dtype(value)?;
            if other != dtype {
                let cause = format!("the inputs are {dtype} and {other}, but must have one dtype");
                return Err(b.invalid(cause));
            }
        }
        let (fits, expected) = match self {
            Self::Any => return Ok(dtype),
            Self::Numbers => (dtype != DType::Bool, "numbers"),
            Self::Floats => (dtype.is_float(), "floats"),
            Self::Integers => (dtype.is_int(), "integers"),
            Self::Bits => (!dtype.is_float(), "integers or booleans"),
        };
        if fits { Ok(dtype) } else { Err(b.invalid(format!("expected {expected}, found {dtype}"))) }
    }
}

/// The dims of `x`, which must have `axis`.
pub fn dims_with_axis(b: &Builder, x: Value, axis: usize) -> Result<Vec<Expr>> {
    if axis >= b.rank(x)? {
        return Err(b.invalid(format!("{} has no axis {axis}", b.ty(x))));
    }
    b.dims(x)
}

/// The dims of `x`, which must have `rank` of them. `what` names it in the error.
pub fn dims_of_rank(b: &Builder, what: &str, x: Value, rank: usize) -> Result<Vec<Expr>> {
    if b.rank(x)? != rank {
        return Err(b.invalid(format!("{what} must have rank {rank}, but is {}", b.ty(x))));
    }
    b.dims(x)
}

/// The dims of `x`, whose rank must be one of `ranks`.
pub fn dims_of_ranks(b: &Builder, x: Value, ranks: impl RangeBounds<usize>) -> Result<Vec<Expr>> {
    if !ranks.contains(&b.rank(x)?) {
        return Err(b.invalid(format!("it cannot take a tensor of {}", b.ty(x))));
    }
    b.dims(x)
}

/// The dims of `x`, which must have `N` of them.
pub fn dims_of<const N: usize>(b: &Builder, x: Value) -> Result<[Expr; N]> {
    b.dims(x)?.try_into().map_err(|_| wrong_rank(b, x, N))
}

/// Makes sure that `x` has these dims.
pub fn require_dims(b: &mut Builder, x: Value, dims: &[Expr]) -> Result<()> {
    let own = b.dims(x)?;
    if own.len() != dims.len() {
        return Err(wrong_rank(b, x, dims.len()));
    }
    let message = "an input has a dim of {} in place of {}";
    own.iter()
        .zip(dims)
        .try_for_each(|(&own, &dim)| b.require(own.equals(dim), message, &[own, dim]))
}

fn wrong_rank(b: &Builder, x: Value, rank: usize) -> Error {
    b.invalid(format!("expected rank {rank}, found {}", b.ty(x)))
}

/// Makes sure that the list `what` has `count` entries.
pub fn entries<T>(b: &Builder, what: &str, list: &[T], count: usize) -> Result<()> {
    match list.len() {
        found if found == count => Ok(()),
        found => Err(b.invalid(format!("`{what}` must have {count} entries, but has {found}"))),
    }
}

/// The condition `x == y`. For `seq` and `min(seq, 512)` it is `seq <= 512`, which, once it is
/// known, simplifies the minimum away.
pub(crate) fn equality(x: Expr, y: Expr) -> Expr {
    let bounded = |size: Expr, minimum: Expr| match minimum.view() {
        View::Min(a, b) if a == size || b == size => Some(size.less_eq(a + b - size)),
        _ => None,
    };
    bounded(x, y).or_else(|| bounded(y, x)).unwrap_or_else(|| x.equals(y))
}

/// Makes sure that two sizes are equal. `what` names the pair in the error.
pub fn same_size(b: &mut Builder, what: &str, x: Expr, y: Expr) -> Result<()> {
    if x == y {
        return Ok(());
    }
    b.require(equality(x, y), &format!("{what} must be equal, but are {{}} and {{}}"), &[x, y])
}

/// Makes sure that two shapes are equal. `what` names the pair in the error.
pub fn same_dims(b: &mut Builder, what: &str, x: &[Expr], y: &[Expr]) -> Result<()> {
    if x.len() != y.len() {
        let (x, y) = (x.len(), y.len());
        return Err(b.invalid(format!("{what} must be equal, but have ranks {x} and {y}")));
    }
    x.iter().zip(y).try_for_each(|(&x, &y)| same_size(b, what, x, y))
}

/// Makes sure that each of `values` is at least 1.
pub fn positive(b: &mut Builder, what: &str, values: &[Expr]) -> Result<()> {
    let message = format!("{what} must be positive, but is {{}}");
    values.iter().try_for_each(|&value| b.require(value.greater(0), &message, &[value]))
}

/// `total / parts`, which must leave no remainder. `what` names `total` in the error.
pub fn divided(b: &mut Builder, what: &str, total: Expr, parts: Expr) -> Result<Expr> {
    positive(b, "the number of parts", &[parts])?;
    let message = format!("{what}, {{}}, must be a multiple of {{}}");
    b.require((total % parts).equals(0), &message, &[total, parts])?;
    Ok(b.simplify(total / parts))
}

/// `x`, which must have one element, with rank 0.
pub fn single(b: &mut Builder, what: &str, x: Value) -> Result<Value> {
    let count = b.tensor(x)?.elements();
    b.require(count.equals(1), &format!("{what} must have one element, but has {{}}"), &[count])?;
    b.reshape(x, &[])
}

/// Calls a builtin that has one result.
pub(crate) fn call(
    b: &mut Builder,
    name: &str,
    inputs: &[Value],
    ints: &[Expr],
    ty: Type,
) -> Result<Value> {
    Ok(b.builtin(name, inputs, ints, vec![ty])?[0])
}
