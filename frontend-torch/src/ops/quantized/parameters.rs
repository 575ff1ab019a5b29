//! Scales and zero points that are chosen from a tensor's own range. Each step is rounded to the
//! tensor's dtype, as PyTorch's are.

use tensmith_ir::{Builder, DType, Error, Expr, Result, Scalar, Value};
use tensmith_ops as ops;

use super::{Blocks, full_range, rounded};
use crate::node::Node;
use crate::ops::flat;

/// The codes of a token.
const TOKEN_LIMITS: [f64; 2] = [-128.0, 127.0];
/// The least range that symmetric codes of a token cover.
const LEAST_TOKEN_RANGE: f64 = 1e-5;

/// How a range is laid over the codes.
#[derive(Clone, Copy, PartialEq)]
enum Mapping {
    /// End to end.
    Asymmetric,
    /// Its longer side over half of them.
    Symmetric,
    /// So that neither side leaves them, with the zero point in the middle.
    Unclipped,
}

impl Mapping {
    fn scale<'s>(self, range: &[Scalar<'s>], [least, most]: [f64; 2]) -> Scalar<'s> {
        let (dtype, low, high) = (range[0].dtype(), range[0].widen(), range[1].widen());
        let scale = match self {
            Self::Asymmetric => rounded(high - low, dtype) / (most - least),
            Self::Symmetric => high.max(-low) / ((most - least) / 2.0),
            Self::Unclipped => (low / least).gt(high / most).select(low / least, high / most),
        };
        rounded(scale, dtype)
    }
}

/// The code of 0, where `low` has the least code.
fn shift(b: &mut Builder, low: Value, scale: Value, [least, most]: [f64; 2]) -> Result<Value> {
    ops::map(b, &[low, scale], |_, v| {
        let steps = rounded(v[0].widen() / v[1].widen(), v[1].dtype()).round();
        rounded(least - steps, v[1].dtype()).max(least).min(most)
    })
}

/// The pair in the dtypes that `quantized_decomposed` declares.
fn declared(b: &mut Builder, scale: Value, zero: Value) -> Result<Vec<Value>> {
    Ok(vec![ops::cast(b, scale, DType::F64)?, ops::cast(b, zero, DType::I64)?])
}

pub(super) fn of_tensor(
    b: &mut Builder,
    n: &Node<'_, '_>,
    is_symmetric: bool,
) -> Result<Vec<Value>> {
    let (x, limits) = (flat(b, n.input()?)?, [n.at(1)?, n.at(2)?]);
    let (range, eps) = (Blocks::whole(b, x)?.ranges(b, x)?, n.get::<f64>("eps")?);
    let mapping = if is_symmetric { Mapping::Symmetric } else { Mapping::Asymmetric };
    let scale = ops::map(b, &range, |_, v| mapping.scale(v, limits).max(eps))?;
    let zero = match (is_symmetric, n.get("dtype")?) {
        (true, DType::U8) => ops::fill(b, DType::I64, 128.0, &[1.into()])?,
        (true, _) => ops::fill(b, DType::I64, 0.0, &[1.into()])?,
        (false, _) => shift(b, range[0], scale, limits)?,
    };
    declared(b, scale, zero)
}

pub(super) fn of_tokens(b: &mut Builder, n: &Node<'_, '_>) -> Result<Vec<Value>> {
    if n.get::<DType>("dtype")? != DType::I8 {
        return Err(Error::invalid("argument `dtype` must be int8"));
    }
    let range = Blocks::rows(b, n.input()?)?.ranges(b, n.input()?)?;
    let precision = if b.dtype(range[0])? == DType::F16 { DType::F32 } else { b.dtype(range[0])? };
    let scale = ops::map(b, &range, |_, v| {
        let largest = v[1].widen().max(-v[0].widen()).max(LEAST_TOKEN_RANGE);
        (rounded(largest, precision) / TOKEN_LIMITS[1]).cast(precision)
    })?;
    let zero = ops::fill(b, DType::I64, 0.0, &b.dims(scale)?)?;
    declared(b, scale, zero)
}

/// The zero point is measured from whichever end of the range rounds less.
pub(super) fn of_shifted_tokens(b: &mut Builder, n: &Node<'_, '_>) -> Result<Vec<Value>> {
    n.ignore(&["dtype"]);
    let [low, high] = Blocks::rows(b, n.input()?)?.ranges(b, n.input()?)?;
    let ([least, most], dtype) = (TOKEN_LIMITS, b.dtype(low)?);
    let scale = ops::map(b, &[low, high], |_, v| {
        Mapping::Asymmetric.scale(v, TOKEN_LIMITS).max(f64::from(f32::EPSILON)).cast(dtype)
    })?;
    let zero = ops::map(b, &[low, high, scale], |_, v| {
        let [low, high] = [v[0], v[1]].map(|end| rounded(end.widen() / v[2].widen(), dtype));
        let lean = rounded(low + least, dtype) + rounded(high + most, dtype);
        rounded(lean.gt(0).select(least - low, most - high), dtype).max(least).min(most).round()
    })?;
    declared(b, scale, zero)
}

pub(super) fn of_blocks(b: &mut Builder, n: &Node<'_, '_>) -> Result<Vec<Value>> {
    let (x, full) = (n.input()?, full_range(n.get("target_dtype")?));
    let limits = [n.get_or("quant_min", full[0])?, n.get_or("quant_max", full[1])?];
    let mappings = [
        ("ASYMMETRIC", Mapping::Asymmetric),
        ("SYMMETRIC", Mapping::Symmetric),
        ("SYMMETRIC_NO_CLIPPING_ERR", Mapping::Unclipped),
    ];
    let (mapping, dtype) = (n.choice("mapping_type", &mappings)?, b.dtype(x)?);
    let least_normal = match dtype {
        DType::F16 => 2f64.powi(-14),
        DType::F64 => f64::MIN_POSITIVE,
        _ => f32::MIN_POSITIVE.into(),
    };
    let (eps, lengths) = (n.get_or("eps", least_normal)?, n.get::<Vec<Expr>>("block_size")?);
    // With no axis to reduce, `amin` and `amax` reduce them all.
    let is_cut = !lengths.iter().all(|length| length.is(1));
    let blocks = if is_cut { Blocks::new(b, x, &lengths)? } else { Blocks::whole(b, x)? };
    let range = blocks.ranges(b, x)?;
    let scale = ops::map(b, &range, |_, v| mapping.scale(v, limits).max(eps).cast(dtype))?;
    let middle = ((limits[0] + limits[1] + 1.0) / 2.0).trunc();
    let (zero, usual) = match mapping {
        Mapping::Asymmetric => (shift(b, range[0], scale, limits)?, DType::I32),
        _ => (ops::fill(b, dtype, middle, &blocks.counts)?, dtype),
    };
    // Without `keepdim`, an axis that is one block is left out.
    let mut dims = blocks.counts;
    if !n.get::<bool>("keepdim")? {
        let is_kept = |&(count, length): &(Expr, &Expr)| !count.is(1) || (is_cut && length.is(1));
        dims = dims.into_iter().zip(&lengths).filter(is_kept).map(|(count, _)| count).collect();
    }
    let results = [(scale, "scale_dtype", dtype), (zero, "zero_point_dtype", usual)];
    let finish = |(x, name, usual)| {
        ops::cast(b, x, n.get_or(name, usual)?).and_then(|x| b.reshape(x, &dims))
    };
    results.into_iter().map(finish).collect()
}
