//! PyTorch's type promotion, and operators on elements that follow it.

use tensmith_ir::scalar::compute_type;
use tensmith_ir::{Builder, DType, Op, Result, Scalar, Value};
use tensmith_ops::{cast, map};

use crate::node::Node;
use crate::number::Number;

#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Tensor(Value),
    Number(Number),
}

impl Operand {
    /// A tensor of `dtype`.
    pub fn tensor(self, b: &mut Builder, dtype: DType) -> Result<Value> {
        match self {
            Self::Tensor(x) => cast(b, x, dtype),
            Self::Number(number) => number.tensor(b, dtype),
        }
    }

    /// Its dtype, and its say in promotion: most with dims, less at rank 0, least as a number.
    fn standing(self, b: &Builder, n: &Node<'_, '_>) -> Result<(DType, usize)> {
        Ok(match self {
            Self::Tensor(x) => (b.dtype(x)?, 1 + b.rank(x)?.min(1)),
            Self::Number(number) if number.dtype().is_float() => (n.exporter.default_float, 0),
            Self::Number(number) => (number.dtype(), 0),
        })
    }
}

fn category(dtype: DType) -> u8 {
    u8::from(dtype != DType::Bool) + u8::from(dtype.is_float())
}

/// `torch.promote_types`.
pub(crate) fn promote_types(a: DType, b: DType) -> DType {
    match (a, b) {
        (DType::U8, DType::I8) | (DType::I8, DType::U8) => DType::I16,
        (DType::F16, DType::BF16) | (DType::BF16, DType::F16) => DType::F32,
        _ => std::cmp::max_by_key(a, b, |&dtype| (category(dtype), dtype.size())),
    }
}

/// `torch.result_type`: an operand with less say counts only if it is of a higher category.
pub(crate) fn result_type(b: &Builder, n: &Node<'_, '_>, operands: &[Operand]) -> Result<DType> {
    let mut groups: [Option<DType>; 3] = [None; 3];
    for operand in operands {
        let (dtype, say) = operand.standing(b, n)?;
        groups[say] = Some(groups[say].map_or(dtype, |other| promote_types(dtype, other)));
    }
    let winner = groups.into_iter().flatten().max_by_key(|&dtype| category(dtype));
    winner.ok_or_else(|| b.invalid("expected at least one tensor"))
}

/// `dtype` if it is a float, and else the default one.
pub(crate) fn float_type(n: &Node<'_, '_>, dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { n.exporter.default_float }
}

/// The tensors in the dtype that holds them all, whatever their ranks.
pub(crate) fn promoted(b: &mut Builder, tensors: &[Value]) -> Result<Vec<Value>> {
    if tensors.is_empty() {
        return Err(b.invalid("expected at least one tensor"));
    }
    let widest = |dtype, &x: &Value| b.dtype(x).map(|own| promote_types(dtype, own));
    let dtype = tensors.iter().try_fold(DType::Bool, widest)?;
    tensors.iter().map(|&x| cast(b, x, dtype)).collect()
}

/// How an operator on elements treats its operands' common dtype.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rule {
    /// Everything is converted to it, as for a comparison.
    Exact,
    /// Booleans count as 0 and 1. Beside `f16` or `bf16`, a scalar keeps the precision of `f32`.
    Plain,
    /// As `Plain`, but integers become floats.
    Float,
}

impl Rule {
    /// The dtype that a result is rounded to.
    fn dtype(self, b: &Builder, n: &Node<'_, '_>, operands: &[Operand]) -> Result<DType> {
        let common = result_type(b, n, operands)?;
        Ok(if self == Self::Float { float_type(n, common) } else { common })
    }

    /// The operands, with the first `count` rounded to the result's dtype even if they are scalars.
    pub fn round_first<const N: usize>(
        self,
        b: &mut Builder,
        n: &Node<'_, '_>,
        mut operands: [Operand; N],
        count: usize,
    ) -> Result<[Operand; N]> {
        let dtype = self.dtype(b, n, &operands)?;
        for operand in &mut operands[..count] {
            *operand = Operand::Tensor(operand.tensor(b, dtype)?);
        }
        Ok(operands)
    }

    /// Promotes the operands, and gives them with the dtype that a result is rounded to.
    fn prepare(
        self,
        b: &mut Builder,
        n: &Node<'_, '_>,
        operands: &[Operand],
    ) -> Result<(Vec<Value>, DType)> {
        let dtype = self.dtype(b, n, operands)?;
        let is_finer = |b: &Builder, operand: &Operand| match *operand {
            Operand::Tensor(x) => {
                b.ty(x).as_tensor().is_some_and(|ty| ty.dims().is_empty() && ty.dtype() != dtype)
            }
            Operand::Number(_) => true,
        };
        let wide = match dtype {
            _ if self == Self::Exact => dtype,
            DType::Bool => DType::U8,
            _ if operands.iter().any(|operand| is_finer(b, operand)) => compute_type(dtype),
            _ => dtype,
        };
        let convert = |operand: &Operand| {
            let keeps_precision = dtype.is_float() && is_finer(b, operand);
            let x = operand.tensor(b, if keeps_precision { wide } else { dtype })?;
            cast(b, x, wide)
        };
        Ok((operands.iter().map(convert).collect::<Result<_>>()?, dtype))
    }

    /// Applies a named operator.
    pub fn op(
        self,
        b: &mut Builder,
        n: &Node<'_, '_>,
        op: impl Op,
        operands: &[Operand],
    ) -> Result<Value> {
        let (inputs, dtype) = self.prepare(b, n, operands)?;
        let result = b.op(op, &inputs)?;
        if b.dtype(result)? == DType::Bool { Ok(result) } else { cast(b, result, dtype) }
    }

    /// Applies a formula to widened elements. A result that is no boolean is rounded once.
    pub fn map<const N: usize>(
        self,
        b: &mut Builder,
        n: &Node<'_, '_>,
        operands: [Operand; N],
        formula: impl for<'s> FnOnce([Scalar<'s>; N]) -> Scalar<'s>,
    ) -> Result<Value> {
        let (inputs, dtype) = self.prepare(b, n, &operands)?;
        map(b, &inputs, |_, elements| {
            let result = formula(std::array::from_fn(|at| elements[at].widen()));
            if result.dtype() == DType::Bool { result } else { result.cast(dtype) }
        })
    }
}
