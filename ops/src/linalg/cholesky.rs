//! Cholesky factors.

use tensmith_ir::{Builder, DType, Result, Value};

use super::{Triangle, first_on_diagonal, solve_triangular, square, transposed};
use crate::check::call;
use crate::{Trilu, cast};

/// `L` with `L Lᵀ = matrices`, from their lower triangles, or if `upper` `Lᵀ` from the upper ones.
/// Then the failures; a factor that failed is finished only up to that step.
pub fn cholesky(b: &mut Builder, matrices: Value, upper: bool) -> Result<[Value; 2]> {
    square(b, matrices)?;
    let oriented = |b: &mut Builder, x| if upper { Ok(x) } else { transposed(b, x) };
    let wide = oriented(b, matrices).and_then(|x| cast(b, x, DType::F64))?;
    let factors = call(b, "matrix.cholesky", &[wide], &[], b.ty(wide).clone())?;
    let failures = first_on_diagonal(b, factors, |x| !x.gt(0))?;
    let triangles = b.op(Trilu { upper: true, diagonal: 0.into() }, &[factors])?;
    let triangles = oriented(b, triangles)?;
    Ok([cast(b, triangles, b.dtype(matrices)?)?, failures])
}

/// `X` with `A X = right`, in the dtype of `right`, given what [`cholesky`] makes of `A`.
pub fn solve_by_cholesky(
    b: &mut Builder,
    factors: Value,
    upper: bool,
    right: Value,
) -> Result<Value> {
    let mut x = cast(b, right, DType::F64)?;
    for transposed in [upper, !upper] {
        x = solve_triangular(b, factors, Triangle { upper, unit: false, transposed }, x)?;
    }
    cast(b, x, b.dtype(right)?)
}
