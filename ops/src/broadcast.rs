//! Broadcasting by NumPy's rules, where a symbolic dim may turn out to be 1.

use tensmith_ir::arith::View;
use tensmith_ir::{Builder, Expr, Result, Scalar, Scope, Value};

use crate::check::equality;

/// The dims that tensors of dims `x` and `y` broadcast to. What is not proved is checked.
pub fn broadcast_dims(b: &mut Builder, x: &[Expr], y: &[Expr]) -> Result<Vec<Expr>> {
    let rank = x.len().max(y.len());
    let dim = |dims: &[Expr], n: usize| {
        (n + dims.len()).checked_sub(rank).map_or(1.into(), |own| dims[own])
    };
    (0..rank).map(|n| broadcast_dim(b, dim(x, n), dim(y, n))).collect()
}

fn broadcast_dim(b: &mut Builder, x: Expr, y: Expr) -> Result<Expr> {
    let (x, y) = (b.simplify(x), b.simplify(y));
    if x == y || y.is(1) {
        return Ok(x);
    }
    if x.is(1) {
        return Ok(y);
    }
    b.settle_by_names(x, y)?;
    let (x, y) = (b.simplify(x), b.simplify(y));
    if x == y {
        return Ok(x);
    }
    let (same, x_is_one, y_is_one) = (equality(x, y), x.equals(1), y.equals(1));
    let (condition, result) = match (never_stretches(b, x, y), never_stretches(b, y, x)) {
        (true, true) => (same, if is_plain(x) && y.as_const().is_none() { x } else { y }),
        (true, false) => (same.or(y_is_one), x),
        (false, true) => (same.or(x_is_one), y),
        (false, false) => (Expr::any([same, x_is_one, y_is_one]), x_is_one.select(y, x)),
    };
    b.require(condition, "dims of {} and {} do not broadcast", &[x, y])?;
    Ok(b.simplify(result))
}

fn is_plain(dim: Expr) -> bool {
    dim.as_const().is_some() || dim.as_sym().is_some()
}

/// Whether `dim` is provably 1 only where `other` is too.
fn never_stretches(b: &Builder, dim: Expr, other: Expr) -> bool {
    if b.holds(dim.differs(1)) {
        return true;
    }
    if let View::Min(x, y) = dim.view()
        && never_stretches(b, x, other)
        && never_stretches(b, y, other)
    {
        return true;
    }
    if dim.as_sym().is_some_and(|symbol| b.holds(other.replace(symbol, 1).equals(1))) {
        return true;
    }
    let mut facts = b.facts().clone();
    facts.assume(dim.equals(1));
    facts.holds(other.equals(1))
}

/// How to index a tensor as if it had been stretched to larger dims.
#[derive(Clone, Debug)]
pub(crate) struct Broadcast {
    /// For each of the tensor's axes, 0 where it is stretched and else 1.
    steps: Vec<Expr>,
}

impl Broadcast {
    /// Stretches `dims` to `target`, and makes sure that each is 1 or already the target's.
    pub fn new(b: &mut Builder, dims: &[Expr], target: &[Expr]) -> Result<Self> {
        if dims.len() > target.len() {
            let (from, to) = (dims.len(), target.len());
            return Err(b.invalid(format!("cannot broadcast rank {from} to rank {to}")));
        }
        for (&dim, &to) in dims.iter().rev().zip(target.iter().rev()) {
            if dim != to && !dim.is(1) {
                b.settle_by_names(dim, to)?;
            }
            let may_stretch = dim != to && !never_stretches(b, dim, to);
            let fits = equality(dim, to).or(dim.equals(1).and(may_stretch));
            b.require(fits, "cannot broadcast a dim of {} to {}", &[dim, to])?;
        }
        Ok(Self::within(b, dims, target))
    }

    /// As [`Broadcast::new`], where `target` came from [`broadcast_dims`] of `dims`.
    pub(crate) fn within(b: &Builder, dims: &[Expr], target: &[Expr]) -> Self {
        let step = |(&dim, &to): (&Expr, &Expr)| match b.simplify(dim) {
            dim if dim == to && !dim.is(1) => 1.into(),
            dim if dim.is(1) => 0.into(),
            dim if never_stretches(b, dim, to) => 1.into(),
            dim => dim.differs(1),
        };
        Self { steps: dims.iter().zip(&target[target.len() - dims.len()..]).map(step).collect() }
    }

    /// The tensor's index for an index into the target.
    pub fn index(&self, index: &[Expr]) -> Vec<Expr> {
        let own = &index[index.len().saturating_sub(self.steps.len())..];
        own.iter().zip(&self.steps).map(|(&at, &step)| at * step).collect()
    }
}

/// Applies a formula to the elements of `inputs`, broadcast together.
///
/// ```
/// use tensmith_ir::{Builder, DType, Type};
///
/// let mut b = Builder::new("hypotenuse");
/// let x = b.input("x", Type::tensor(DType::F32, [3, 1]))?;
/// let y = b.input("y", Type::tensor(DType::F32, [4]))?;
/// let z = tensmith_ops::map(&mut b, &[x, y], |_, v| (v[0] * v[0] + v[1] * v[1]).sqrt())?;
/// assert_eq!(b.ty(z).to_string(), "f32[3, 4]");
/// # Ok::<(), tensmith_ir::Error>(())
/// ```
pub fn map(
    b: &mut Builder,
    inputs: &[Value],
    formula: impl for<'s> FnOnce(&'s Scope<'s>, &[Scalar<'s>]) -> Scalar<'s>,
) -> Result<Value> {
    let mut dims = Vec::new();
    for &input in inputs {
        let own = b.dims(input)?;
        dims = broadcast_dims(b, &dims, &own)?;
    }
    let reader = |&input: &Value| Ok((input, Broadcast::within(b, &b.dims(input)?, &dims)));
    let readers = inputs.iter().map(reader).collect::<Result<Vec<_>>>()?;
    b.compute(&dims, |k, i| {
        let elements =
            readers.iter().map(|(input, stretch)| k.load_unchecked(*input, &stretch.index(i)));
        formula(k, &elements.collect::<Vec<_>>())
    })
}

/// **Unstable.** [`map`] with the elements widened, and the result rounded once to the first
/// input's dtype.
pub fn map_wide(
    b: &mut Builder,
    inputs: &[Value],
    formula: impl for<'s> FnOnce(&'s Scope<'s>, &[Scalar<'s>]) -> Scalar<'s>,
) -> Result<Value> {
    let dtype =
        b.dtype(*inputs.first().ok_or_else(|| b.invalid("expected at least one input"))?)?;
    map(b, inputs, |k, elements| {
        formula(k, &elements.iter().map(|x| x.widen()).collect::<Vec<_>>()).cast(dtype)
    })
}
