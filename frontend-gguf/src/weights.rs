//! Stored tensors as constants of the function, and the products with them.

use tensmith_ir::{Builder, DType, Error, Expr, Result, Value};
use tensmith_ops::{Add, BlockWeights, cast, gather, linear, swap_axes};

use crate::tensors::{Encoding, Stored};

/// A matrix `[outputs, inputs]`, as narrow as it was stored.
pub(crate) enum Matrix {
    Floats(Value),
    Blocks(BlockWeights),
}

impl Matrix {
    /// `interleaved` is the width of a head whose rows are to be [parted](part_neighbours).
    pub fn new(b: &mut Builder, stored: &Stored, interleaved: Option<usize>) -> Result<Self> {
        let data = constant(b, stored, interleaved)?;
        Ok(match stored.encoding {
            Encoding::Float(_) => Self::Floats(data),
            Encoding::Blocks(format) => {
                Self::Blocks(format.blocks(b, data, stored.dims[0], stored.dims[1])?)
            }
        })
    }

    /// `x` times the transposed matrix, plus `bias`.
    pub fn apply(&self, b: &mut Builder, x: Value, bias: Option<Value>) -> Result<Value> {
        match self {
            Self::Floats(weight) => {
                let weight = cast(b, *weight, DType::F32)?;
                linear(b, x, weight, bias)
            }
            Self::Blocks(weights) => {
                let product = weights.matmul(b, x, true)?;
                bias.map_or(Ok(product), |bias| b.op(Add, &[product, bias]))
            }
        }
    }

    /// The rows at `indices`, in `f32`.
    pub fn rows(&self, b: &mut Builder, indices: Value) -> Result<Value> {
        match self {
            Self::Floats(table) => {
                let rows = gather(b, *table, indices, 0)?;
                cast(b, rows, DType::F32)
            }
            Self::Blocks(weights) => weights.gather(b, indices),
        }
    }
}

/// A bias or a norm's scale, in `f32`.
pub(crate) fn vector(
    b: &mut Builder,
    stored: &Stored,
    interleaved: Option<usize>,
) -> Result<Value> {
    if let Encoding::Blocks(_) = stored.encoding {
        return Err(Error::unsupported("a bias or a norm's scale is quantised")
            .with_remedy("quantise only the matrices, as llama-quantize does")
            .at(b.source()));
    }
    let data = constant(b, stored, interleaved)?;
    cast(b, data, DType::F32)
}

fn constant(b: &mut Builder, stored: &Stored, interleaved: Option<usize>) -> Result<Value> {
    let data = b.constant(stored.tensor()?)?;
    interleaved.map_or(Ok(data), |width| part_neighbours(b, data, stored.dims[0], width))
}

/// `data`, read as `rows` equal rows, with the even rows of each head before its odd ones. Rotating
/// halves then does what rotating neighbours would have, and is much better vector code.
fn part_neighbours(b: &mut Builder, data: Value, rows: usize, width: usize) -> Result<Value> {
    let dims = b.dims(data)?;
    let row = dims.iter().product::<Expr>() / rows;
    let pairs = b.reshape(data, &[(rows / width).into(), (width / 2).into(), 2.into(), row])?;
    let halves = swap_axes(b, pairs, 1, 2)?;
    b.reshape(halves, &dims)
}
