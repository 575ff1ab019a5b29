//! Changes of dtype.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{Builder, DType, Op, Result, Value, arity, op};

use crate::map;

op! {
    /// Converts each element, as [`tensmith_ir::scalar::eval::cast`] says.
    pub struct Cast = "cast" {
        /// The result's dtype.
        to: DType,
    }
}

impl Op for Cast {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        Ok(vec![map(b, &[x], |_, x| x[0].cast(self.to))?])
    }
}

op! {
    /// Reads each element's bits as another dtype of the same width.
    pub struct Bitcast = "bitcast" {
        /// The result's dtype.
        to: DType,
    }
}

impl Op for Bitcast {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let [x] = arity(inputs)?;
        let (from, to) = (b.dtype(x)?, self.to);
        // Narrow types are stored in whole bytes, and not every byte is a valid element.
        let is_byte = |dtype: DType| dtype.bits() == 8 || dtype == DType::Bool;
        if to == DType::Bool && is_byte(from) {
            return Ok(vec![map(b, &[x], |_, x| x[0].bitcast(DType::U8).ne(0))?]);
        }
        if from.bits() != to.bits() && !(is_byte(from) && is_byte(to)) {
            return Err(b.invalid(format!("cannot read {from} as {to}: their widths differ")));
        }
        let unsigned = if to.bits() == 4 { DType::U4 } else { DType::U2 };
        Ok(vec![map(b, &[x], |_, x| match to.bits() {
            8.. => x[0].bitcast(to),
            _ if to.is_int() => x[0].bitcast(DType::U8).cast(to),
            _ => x[0].bitcast(DType::U8).cast(unsigned).bitcast(to),
        })?])
    }
}

/// `x` as `to`; the same value if it has that dtype.
pub fn cast(b: &mut Builder, x: Value, to: DType) -> Result<Value> {
    if b.dtype(x)? == to { Ok(x) } else { b.op(Cast { to }, &[x]) }
}

/// **Unstable.** `x` in the dtype in which its arithmetic is done.
pub fn widen(b: &mut Builder, x: Value) -> Result<Value> {
    cast(b, x, compute_type(b.dtype(x)?))
}

/// **Unstable.** The largest finite value that `dtype` holds.
pub fn largest_finite(dtype: DType) -> f64 {
    match dtype.int_range() {
        Some((_, most)) => most as f64,
        // Some of these have no infinity.
        None if dtype.size() == 1 => {
            let values = (0..1 << dtype.bits()).map(|bits| dtype.decode(bits));
            values.filter(|value| value.is_finite()).fold(0.0, f64::max)
        }
        // Its bits come just before infinity's.
        None => dtype.decode(dtype.encode(f64::INFINITY) - 1),
    }
}
