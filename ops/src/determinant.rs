//! Determinants.

use tensmith_ir::{Builder, Result, Type, Value};

use crate::check::{Takes, call, dims_with_axis, same_size};

/// The determinant of each square matrix in the last two axes.
pub fn determinant(b: &mut Builder, matrices: Value) -> Result<Value> {
    let dtype = Takes::Floats.check(b, &[matrices])?;
    let dims = dims_with_axis(b, matrices, 1)?;
    let (batch, matrix) = dims.split_at(dims.len() - 2);
    same_size(b, "the rows and the columns", matrix[0], matrix[1])?;
    call(b, "matrix.determinant", &[matrices], &[], Type::tensor(dtype, batch.to_vec()))
}
