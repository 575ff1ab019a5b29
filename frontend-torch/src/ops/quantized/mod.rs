//! The operators that PyTorch's and torchao's quantisers insert: `real = (code - zero) * scale`.

mod blocks;
mod parameters;

use blocks::Blocks;
use tensmith_ir::scalar::{Fault, compute_type};
use tensmith_ir::{Builder, DType, Error, Expr, Result, Scalar, Value};
use tensmith_ops::check::{dims_of, dims_of_ranks, single};
use tensmith_ops::{self as ops, Dequantize};

use super::{Row, many, one};
use crate::node::Node;
use crate::number::Number;
use crate::promote::{Operand, promote_types};

pub(super) const ROWS: &[Row] = &[
    one("quantized_decomposed::quantize_per_tensor", |b, n| {
        // The scale is a Python number, whose inverse is rounded to `f32`.
        let mut form = Form::new(b, n, Blocks::whole(b, n.input()?)?)?;
        form.scale = ops::cast(b, form.scale, DType::F64)?;
        form.quantize(b, n, DType::F32, Rounds::Quotient)
    }),
    one("quantized_decomposed::quantize_per_channel", |b, n| {
        let form = Form::new(b, n, channels(b, n)?)?;
        form.quantize(b, n, promote_types(DType::F32, b.dtype(form.scale)?), Rounds::Quotient)
    }),
    one("quantized_decomposed::quantize_per_token", |b, n| {
        let blocks = tokens(b, n)?;
        let form = Form::new(b, n, blocks)?;
        form.quantize(b, n, form.promoted(b, n)?, Rounds::Sum)
    }),
    one("quantized_decomposed::quantize_per_channel_group", |b, n| {
        let blocks = groups(b, n)?;
        let form = Form::new(b, n, blocks)?;
        form.quantize(b, n, form.promoted(b, n)?, Rounds::Sum)
    }),
    one("torchao::quantize_affine", |b, n| {
        let blocks = Blocks::new(b, n.input()?, &n.get::<Vec<Expr>>("block_size")?)?;
        let form = Form::new(b, n, blocks)?;
        form.quantize(b, n, form.promoted(b, n)?, Rounds::Quotient)
    }),
    one("quantized_decomposed::dequantize_per_tensor", |b, n| {
        Form::new(b, n, Blocks::whole(b, n.input()?)?)?.dequantize(b, n)
    }),
    one("quantized_decomposed::dequantize_per_channel", |b, n| {
        Form::new(b, n, channels(b, n)?)?.dequantize(b, n)
    }),
    one("quantized_decomposed::dequantize_per_token", |b, n| {
        let blocks = tokens(b, n)?;
        Form::new(b, n, blocks)?.dequantize(b, n)
    }),
    one("quantized_decomposed::dequantize_per_channel_group", |b, n| {
        let blocks = groups(b, n)?;
        Form::new(b, n, blocks)?.dequantize(b, n)
    }),
    one("torchao::dequantize_affine", |b, n| {
        let blocks = Blocks::new(b, n.input()?, &n.get::<Vec<Expr>>("block_size")?)?;
        Form::new(b, n, blocks)?.dequantize(b, n)
    }),
    many("quantized_decomposed::choose_qparams", |b, n| parameters::of_tensor(b, n, false)),
    many("quantized_decomposed::choose_qparams_symmetric", |b, n| {
        parameters::of_tensor(b, n, true)
    }),
    many("quantized_decomposed::choose_qparams_per_token", parameters::of_tokens),
    many(
        "quantized_decomposed::choose_qparams_per_token_asymmetric",
        parameters::of_shifted_tokens,
    ),
    many("quantized_decomposed::_choose_qparams_per_token_asymmetric_impl", |b, n| {
        parameters::of_shifted_tokens(b, n)
    }),
    many("torchao::choose_qparams_affine", parameters::of_blocks),
    one("quantized_decomposed::convert_element_type", |b, n| {
        n.exporter.cast(b, n.input()?, n.get("dtype")?)
    }),
];

fn channels(b: &Builder, n: &Node<'_, '_>) -> Result<Blocks> {
    dims_of_ranks(b, n.input()?, 1..)?;
    Blocks::along(b, n.input()?, n.axis(b, "axis", n.input()?)?)
}

/// PyTorch broadcasts these parameters, so only a column of them has one for each token.
fn tokens(b: &mut Builder, n: &Node<'_, '_>) -> Result<Blocks> {
    for name in ["scales", "zero_points"] {
        let last = b.dims(n.get(name)?)?.pop().unwrap_or(1.into());
        b.require(
            last.equals(1),
            &format!("the last dim of `{name}` must be 1, not {{}}"),
            &[last],
        )?;
    }
    Blocks::rows(b, n.input()?)
}

/// A group that is longer than a row is the row.
fn groups(b: &mut Builder, n: &Node<'_, '_>) -> Result<Blocks> {
    let [_, columns] = dims_of(b, n.input()?)?;
    let length = b.simplify(n.get::<Expr>("group_size")?.minimum(columns));
    Blocks::new(b, n.input()?, &[1.into(), length])
}

/// What is rounded to a whole number. The two differ at ties, if the zero point is odd.
#[derive(Clone, Copy, PartialEq)]
enum Rounds {
    Quotient,
    /// The quotient plus the zero point.
    Sum,
}

/// A scale and perhaps a zero point for each block, in the shape of the blocks' counts.
struct Form {
    blocks: Blocks,
    scale: Value,
    zero: Option<Value>,
}

impl Form {
    fn new(b: &mut Builder, n: &Node<'_, '_>, blocks: Blocks) -> Result<Self> {
        let name = |one, several| if n.has(one) { one } else { several };
        let mut read = |operand| {
            let parameter = match operand {
                Operand::Tensor(x) => x,
                Operand::Number(number) => number.tensor(b, number.dtype())?,
            };
            blocks.fit(b, parameter)
        };
        let scale = read(n.get(name("scale", "scales"))?)?;
        let zero = n.get::<Option<Operand>>(name("zero_point", "zero_points"))?;
        let zero = zero.map(read).transpose()?;
        let is_needed = |&zero: &Value| {
            b.as_constant(zero).is_none_or(|known| known.bytes().iter().any(|&byte| byte != 0))
        };
        Ok(Self { scale, zero: zero.filter(is_needed), blocks })
    }

    fn promoted(&self, b: &Builder, n: &Node<'_, '_>) -> Result<DType> {
        Ok(promote_types(b.dtype(n.input()?)?, b.dtype(self.scale)?))
    }

    /// PyTorch multiplies by the scale's inverse in `precision`, where [`ops::Quantize`] divides.
    fn quantize(
        &self,
        b: &mut Builder,
        n: &Node<'_, '_>,
        precision: DType,
        rounds: Rounds,
    ) -> Result<Value> {
        n.ignore(&["output_dtype"]);
        let (x, to) = (n.input()?, n.result_dtype()?);
        let inverse = ops::map_wide(b, &[self.scale], |_, v| 1.0 / v[0])?;
        let inverse = ops::cast(b, inverse, precision)?;
        let zero = self.zero.map(|zero| ops::cast(b, zero, precision)).transpose()?;
        let [least, most] = limits(n, to)?
            .map(|limit| limit.tensor(b, precision).and_then(|limit| single(b, "a limit", limit)));
        let (least, most) = (least?, most?);
        b.compute_unchecked(&b.dims(x)?, |k, i| {
            let load = |x: Value, at: &[Expr]| rounded(k.load(x, at), precision);
            let block = self.blocks.of(i);
            let quotient = rounded(ops::unfused(load(x, i) * load(inverse, &block)), precision);
            let steps = if rounds == Rounds::Quotient { quotient.round() } else { quotient };
            let sum = zero.map_or(steps, |zero| rounded(steps + load(zero, &block), precision));
            let code = if rounds == Rounds::Sum { sum.round() } else { sum };
            code.max(load(least, &[])).min(load(most, &[])).cast(to)
        })
    }

    /// By [`Dequantize`] where that can, so that products of such tensors multiply integers.
    fn dequantize(&self, b: &mut Builder, n: &Node<'_, '_>) -> Result<Value> {
        // They describe the codes, and change nothing.
        n.ignore(&["quant_min", "quant_max", "dtype", "input_dtype", "out_dtype", "output_dtype"]);
        let recorded = n.recorded.ok_or_else(|| Error::invalid("its result has no dtype"))?;
        let (codes, to) = (n.input()?, recorded.dtype()?);
        let from = b.dtype(codes)?;
        let range = from.int_range().filter(|_| from.size() <= 4);
        if let Some((axis, range)) = self.blocks.only_axis().zip(range)
            && self.zero.is_none_or(|zero| may_be_codes(b, zero, range))
        {
            let zero = self.zero.map(|zero| as_codes(b, zero, from)).transpose()?;
            let mut inputs = vec![codes];
            for parameter in [ops::cast(b, self.scale, compute_type(to))?].into_iter().chain(zero) {
                inputs.push(super::flat(b, parameter)?);
            }
            return b.op(Dequantize { to, axis, block: None }, &inputs);
        }
        let wide = promote_types(promote_types(DType::F32, to), b.dtype(self.scale)?);
        b.compute_unchecked(&b.dims(codes)?, |k, i| {
            let (code, block) = (k.load(codes, i).cast(wide), self.blocks.of(i));
            let steps = self.zero.map_or(code, |zero| code - k.load(zero, &block).cast(wide));
            (steps * k.load(self.scale, &block).cast(wide)).cast(to)
        })
    }
}

/// `x` rounded to `dtype`, in the dtype that arithmetic on that is done in.
fn rounded(x: Scalar<'_>, dtype: DType) -> Scalar<'_> {
    x.cast(dtype).widen()
}

/// `quant_min` and `quant_max`, which are those of `dtype` if they are left out.
fn limits(n: &Node<'_, '_>, dtype: DType) -> Result<[Operand; 2]> {
    let [least, most] = full_range(dtype).map(|limit| Operand::Number(Number::Float(limit)));
    Ok([n.get_or("quant_min", least)?, n.get_or("quant_max", most)?])
}

fn full_range(dtype: DType) -> [f64; 2] {
    match dtype.int_range() {
        Some((least, most)) => [least as f64, most as f64],
        None => [-ops::largest_finite(dtype), ops::largest_finite(dtype)],
    }
}

/// Whether zero points are integers, none of which is known to lie outside the codes' range.
fn may_be_codes(b: &Builder, zero: Value, (least, most): (i128, i128)) -> bool {
    let fits = |zero: f64| (least as f64..=most as f64).contains(&zero);
    b.dtype(zero).is_ok_and(DType::is_int)
        && b.as_constant(zero).is_none_or(|known| known.to_f64s().into_iter().all(fits))
}

/// Zero points in the codes' dtype. One that does not fit fails the run.
fn as_codes(b: &mut Builder, zero: Value, dtype: DType) -> Result<Value> {
    if b.as_constant(zero).is_some() || b.dtype(zero)? == dtype {
        return ops::cast(b, zero, dtype);
    }
    ops::map(b, &[zero], |_, v| {
        let code = v[0].cast(dtype);
        code.checked(code.cast(DType::I64).eq(v[0].cast(DType::I64)), Fault::InvalidValue)
    })
}
