//! What a value holds while it is interpreted, and how that is matched with its type.

use tensmith_arith::Expr;
use tensmith_runtime::{self as runtime, DType, Tensor};

use crate::{Error, PartialDims, PartialType, Result, TensorType, Type};

#[derive(Clone)]
pub(super) enum Datum {
    Leaf(runtime::Value),
    Tuple(Vec<Datum>),
}

impl Datum {
    pub(super) fn ints(dtype: DType, shape: &[usize], elements: &[i64]) -> Result<Self> {
        let bits = elements.iter().map(|&element| dtype.encode_int(element.into()));
        Ok(Tensor::from_bits(dtype, shape, bits)?.into())
    }

    pub(super) fn into_leaf(self) -> Result<runtime::Value> {
        match self {
            Self::Leaf(value) => Ok(value),
            Self::Tuple(_) => Err(Error::invalid("a tuple stands where a tensor is expected")),
        }
    }

    pub(super) fn into_tensor(self) -> Result<Tensor> {
        Ok(self.into_leaf()?.into_tensor()?)
    }

    pub(super) fn leaves(data: &[Self]) -> Vec<runtime::Value> {
        let leaves = data.iter().flat_map(|datum| match datum {
            Self::Leaf(value) => vec![value.clone()],
            Self::Tuple(fields) => Self::leaves(fields),
        });
        leaves.collect()
    }

    pub(super) fn gather(ty: &Type, leaves: &mut dyn Iterator<Item = runtime::Value>) -> Self {
        match ty {
            Type::Tuple(fields) => {
                Self::Tuple(fields.iter().map(|field| Self::gather(field, leaves)).collect())
            }
            _ => Self::Leaf(leaves.next().unwrap_or_default()),
        }
    }

    pub(super) fn describe(&self) -> String {
        match self {
            Self::Leaf(runtime::Value::Tensor(tensor)) => TensorType::of(tensor).to_string(),
            Self::Leaf(runtime::Value::Sequence(all)) => format!("{} tensors", all.len()),
            Self::Leaf(runtime::Value::None) => "nothing".to_owned(),
            Self::Leaf(other) => other.describe(),
            Self::Tuple(fields) => {
                format!("({})", fields.iter().map(Self::describe).collect::<Vec<_>>().join(", "))
            }
        }
    }

    /// Lists each size of `ty` beside the one found here; `None` if the forms differ.
    pub(super) fn pair_sizes(&self, ty: &Type, pairs: &mut Vec<(Expr, i64)>) -> Option<()> {
        use runtime::Value::{Maps, None as Nothing, Sequence, Strings, Tensor};
        match (self, ty) {
            (Self::Tuple(fields), Type::Tuple(types)) if fields.len() == types.len() => {
                fields.iter().zip(types).try_for_each(|(field, ty)| field.pair_sizes(ty, pairs))
            }
            (Self::Leaf(Tensor(tensor)), Type::Tensor(ty)) => {
                pair_dims(tensor, &PartialType::of(ty), pairs)
            }
            (Self::Leaf(Tensor(tensor)), Type::Shape(_) | Type::Scalar(_)) => {
                let (dtype, sizes) = (tensor.dtype(), ty.sizes());
                (!dtype.is_float() && tensor.len() == sizes.len()).then_some(())?;
                for (n, size) in sizes.into_iter().enumerate() {
                    pairs.push((size, dtype.decode_int(tensor.bits(n)).try_into().ok()?));
                }
                Some(())
            }
            (Self::Leaf(Tensor(tensor)), Type::Optional(ty)) => pair_dims(tensor, ty, pairs),
            (Self::Leaf(Sequence(all)), Type::Sequence(ty) | Type::OptionalSequence(ty)) => {
                all.iter().try_for_each(|tensor| pair_dims(tensor, ty, pairs))
            }
            (Self::Leaf(Strings(strings)), Type::Strings(dims)) => {
                pair_shape(strings.shape(), dims, pairs)
            }
            (Self::Leaf(Maps(maps)), Type::Maps { keys, values, dims })
                if maps.element_types() == (*keys, *values) =>
            {
                pair_shape(maps.shape(), dims, pairs)
            }
            (Self::Leaf(Nothing), Type::Optional(_) | Type::OptionalSequence(_)) => Some(()),
            _ => None,
        }
    }
}

impl From<Tensor> for Datum {
    fn from(tensor: Tensor) -> Self {
        Self::Leaf(tensor.into())
    }
}

fn pair_shape(shape: &[usize], dims: &[Expr], pairs: &mut Vec<(Expr, i64)>) -> Option<()> {
    pairs.extend(dims.iter().zip(shape).map(|(&dim, &size)| (dim, size as i64)));
    (shape.len() == dims.len()).then_some(())
}

fn pair_dims(tensor: &Tensor, ty: &PartialType, pairs: &mut Vec<(Expr, i64)>) -> Option<()> {
    match ty.dims() {
        PartialDims::Ranked(dims) if dims.len() == tensor.shape().len() => {
            let found = dims.iter().zip(tensor.shape());
            pairs.extend(found.filter_map(|(dim, &size)| Some(((*dim)?, size as i64))));
        }
        PartialDims::Any => {}
        _ => return None,
    }
    (tensor.dtype() == ty.dtype()).then_some(())
}
