//! Conversions between real numbers and codes, where `real = (code - zero_point) * scale`.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{
    Builder, DType, Expr, Op, Reduction, Result, Scalar, Scope, TensorType, Value, op,
};

use crate::check::{Takes, dims_with_axis, equality, same_dims, single};
use crate::{largest_finite, map, replaced};

op! {
    /// `x / scale + zero_point`, on the inputs `x, scale` and perhaps `zero_point`. Integer codes
    /// round to nearest even and saturate.
    ///
    /// A scale and a zero point each have one element, or one for each position along `axis`, or,
    /// with a `block`, the dims of `x` with one element for each block along `axis`.
    pub struct Quantize = "quantize" {
        /// The codes' dtype.
        to: DType,
        /// The axis along which the scale varies, if it does.
        axis: usize,
        /// How many positions along the axis share a scale.
        block: Option<usize>,
        /// The float dtype in which to divide.
        precision: DType,
        /// Whether a float code that would overflow is the largest finite one.
        saturate: bool,
    }
}

impl Op for Quantize {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let (x, scale, zero_point) = operands(b, inputs, self.axis, self.block)?;
        if self.to == DType::Bool || self.to.size() > 2 || !self.precision.is_float() {
            let Self { to, precision, .. } = self;
            return Err(
                b.invalid(format!("cannot quantise to {to} with a division in {precision}"))
            );
        }
        check_zero_point(b, &zero_point, self.to)?;
        Ok(vec![b.compute_unchecked(&b.dims(x)?, |k, i| {
            let steps = k.load(x, i).cast(self.precision) / scale.load(k, i).cast(self.precision);
            let zero_point = zero_point.map(|zero_point| zero_point.load(k, i));
            encode(steps.widen(), zero_point, self.to, self.saturate)
        })?])
    }
}

/// The code that lies `steps` from the zero point.
pub(crate) fn encode<'s>(
    steps: Scalar<'s>,
    zero_point: Option<Scalar<'s>>,
    to: DType,
    saturate: bool,
) -> Scalar<'s> {
    let steps = if to.is_int() { steps.round() } else { steps };
    let code = zero_point.map_or(steps, |zero_point| steps + zero_point.cast(steps.dtype()));
    match to.int_range() {
        Some((least, greatest)) => code.max(least as f64).min(greatest as f64).cast(to),
        None if saturate => {
            let largest = largest_finite(to);
            code.max(-largest).min(largest).cast(to)
        }
        None => code.cast(to),
    }
}

op! {
    /// `(x - zero_point) * scale`, on inputs as [`Quantize`] takes them.
    pub struct Dequantize = "dequantize" {
        /// The result's dtype.
        to: DType,
        /// The axis along which the scale varies, if it does.
        axis: usize,
        /// How many positions along the axis share a scale.
        block: Option<usize>,
    }
}

impl Op for Dequantize {
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let (x, scale, zero_point) = operands(b, inputs, self.axis, self.block)?;
        let from = b.dtype(x)?;
        if !self.to.is_float() || from.size() > 4 {
            return Err(b.invalid(format!("cannot dequantise {from} to {}", self.to)));
        }
        check_zero_point(b, &zero_point, from)?;
        let wide = compute_type(self.to);
        let exact = if from.is_int() && from.size() == 4 { DType::I64 } else { wide };
        Ok(vec![b.compute_unchecked(&b.dims(x)?, |k, i| {
            let steps = match zero_point {
                Some(zero) => k.load(x, i).cast(exact) - zero.load(k, i).cast(exact),
                None => k.load(x, i),
            };
            (steps.cast(wide) * scale.load(k, i).cast(wide)).cast(self.to)
        })?])
    }

    /// A convolution can multiply the codes of its filters, however few they are.
    fn stays_on_constants(&self, b: &Builder, inputs: &[Value]) -> bool {
        let is_filter =
            |ty: &TensorType| matches!(ty.dtype(), DType::U8 | DType::I8) && ty.dims().len() > 2;
        b.tensor(inputs[0]).is_ok_and(is_filter)
    }
}

/// **Unstable.** Quantises an `f32` tensor to `u8` over its own range, widened to hold 0. Gives the
/// codes, the scale and the zero point.
pub fn dynamic_quantize(b: &mut Builder, x: Value) -> Result<[Value; 3]> {
    if b.dtype(x)? != DType::F32 {
        return Err(b.invalid(format!("expected f32, found {}", b.dtype(x)?)));
    }
    let dims = b.dims(x)?;
    let least = b.reduce_unchecked(Reduction::Min, &[], &dims, |k, _, r| k.load(x, r))?;
    let greatest = b.reduce_unchecked(Reduction::Max, &[], &dims, |k, _, r| k.load(x, r))?;
    let scale = map(b, &[least, greatest], |_, v| {
        let span = v[1].max(0) - v[0].min(0);
        span.ne(0).select(span / 255.0, 1.0)
    })?;
    let zero_point =
        map(b, &[least, scale], |_, v| encode(-v[0].min(0) / v[1], None, DType::U8, true))?;
    let op =
        Quantize { to: DType::U8, axis: 0, block: None, precision: DType::F32, saturate: true };
    Ok([b.op(op, &[x, scale, zero_point])?, scale, zero_point])
}

/// A scale or a zero point, and how it spreads over the tensor.
#[derive(Clone, Copy)]
struct Parameter {
    value: Value,
    spread: Spread,
}

#[derive(Clone, Copy)]
enum Spread {
    Whole,
    Along(usize),
    Blocks { axis: usize, block: usize },
}

impl Parameter {
    fn new(
        b: &mut Builder,
        x: Value,
        value: Value,
        axis: usize,
        block: Option<usize>,
    ) -> Result<Self> {
        if b.rank(x)? == 0 || b.simplify(b.tensor(value)?.elements()).is(1) {
            let value = single(b, "a scale or zero point", value)?;
            return Ok(Self { value, spread: Spread::Whole });
        }
        let dims = dims_with_axis(b, x, axis)?;
        let what = "the dims of a scale or zero point and those that the tensor needs";
        match block {
            None => {
                let value = one_for_each(b, what, value, dims[axis])?;
                Ok(Self { value, spread: Spread::Along(axis) })
            }
            Some(0) => Err(b.invalid("a block must not be empty")),
            Some(block) => {
                let expected = replaced(&dims, axis, dims[axis].ceil_div(block));
                same_dims(b, what, &b.dims(value)?, &expected)?;
                Ok(Self { value, spread: Spread::Blocks { axis, block } })
            }
        }
    }

    fn load<'s>(self, k: &'s Scope<'s>, index: &[Expr]) -> Scalar<'s> {
        match self.spread {
            Spread::Whole => k.load(self.value, &[]),
            Spread::Along(axis) => k.load(self.value, &[index[axis]]),
            Spread::Blocks { axis, block } => {
                k.load(self.value, &replaced(index, axis, index[axis] / block))
            }
        }
    }
}

/// `parameter` as a vector of `count` elements. A dynamic length may turn out to be 1, and the
/// element is then repeated. `what` names the two lengths in the error.
pub(super) fn one_for_each(
    b: &mut Builder,
    what: &str,
    parameter: Value,
    count: Expr,
) -> Result<Value> {
    match b.dims(parameter)?[..] {
        [length] if length != count && length.as_const().is_none() => {
            let message = format!("{what} must be equal, but are {{}} and {{}}");
            b.require(equality(length, count).or(length.equals(1)), &message, &[length, count])?;
            b.compute_unchecked(&[count], |k, i| k.load(parameter, &[i[0] * length.differs(1)]))
        }
        ref dims => same_dims(b, what, dims, &[count]).map(|()| parameter),
    }
}

/// The tensor, its scale and its zero point.
fn operands(
    b: &mut Builder,
    inputs: &[Value],
    axis: usize,
    block: Option<usize>,
) -> Result<(Value, Parameter, Option<Parameter>)> {
    let (&[x, scale] | &[x, scale, _]) = inputs else {
        return Err(b.invalid(format!("expected 2 or 3 inputs, found {}", inputs.len())));
    };
    Takes::Numbers.check(b, &[x])?;
    Takes::Numbers.check(b, &[scale])?;
    let zero_point = inputs.get(2).map(|&zero| Parameter::new(b, x, zero, axis, block));
    Ok((x, Parameter::new(b, x, scale, axis, block)?, zero_point.transpose()?))
}

fn check_zero_point(b: &Builder, zero_point: &Option<Parameter>, codes: DType) -> Result<()> {
    match zero_point.map(|zero_point| b.dtype(zero_point.value)).transpose()? {
        Some(dtype) if dtype != codes => {
            Err(b.invalid(format!("the zero point is {dtype}, but the codes are {codes}")))
        }
        _ => Ok(()),
    }
}
