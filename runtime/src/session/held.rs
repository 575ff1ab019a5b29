//! The value of one state, in the form that the program takes.

use crate::builtins::cache::{append_rows, converted, read_rows, store_shape};
use crate::program::{CACHE_TILE, Cache};
use crate::tensor::Shape;
use crate::{DType, Result, Tensor};

#[derive(Clone)]
pub(super) enum Held {
    Plain(Tensor),
    /// `shape` is that of the dense tensor, as a vector of `i64`.
    Cache {
        store: Tensor,
        shape: Tensor,
    },
}

pub(super) fn dims_in(shape: &Tensor) -> Shape {
    (0..shape.len()).map(|axis| shape.bits(axis) as usize).collect()
}

fn as_vector(dims: &[usize]) -> Result<Tensor> {
    Tensor::from_bits(DType::I64, &[dims.len()], dims.iter().map(|&dim| dim as u64))
}

/// A tensor that does not lie in a caller's array, which may change after the call.
pub(super) fn owned(tensor: Tensor) -> Result<Tensor> {
    match tensor.is_window() {
        true => Tensor::from_bytes(tensor.dtype(), tensor.shape(), tensor.bytes()),
        false => Ok(tensor),
    }
}

impl Held {
    pub(super) fn new(dense: Tensor, cache: Option<Cache>) -> Result<Self> {
        let Some(Cache { dtype, layout, .. }) = cache else { return owned(dense).map(Self::Plain) };
        let bits = (0..dense.len()).map(|at| converted(dense.bits(at), dense.dtype(), dtype));
        let rows = match dense.dtype() == dtype {
            true => dense.clone(),
            false => Tensor::from_bits(dtype, dense.shape(), bits)?,
        };
        let mut store = Tensor::zeros(dtype, &store_shape(layout, rows.shape(), 0))?;
        append_rows(&mut store, layout, 0, &rows, &mut |_| Ok(()))?;
        Ok(Self::Cache { store, shape: as_vector(rows.shape())? })
    }

    pub(super) fn dense(&self, dtype: DType, cache: Option<Cache>) -> Result<Tensor> {
        let (Self::Plain(tensor) | Self::Cache { store: tensor, .. }) = self;
        #[cfg(feature = "vulkan")]
        let tensor = &tensor.on_host()?;
        match (self, cache) {
            (Self::Cache { shape, .. }, Some(cache)) => {
                read_rows(tensor, cache.layout, &dims_in(shape), dtype)
            }
            _ => Ok(tensor.clone()),
        }
    }

    /// The size of the dense tensor along an axis.
    pub(super) fn length(&self, axis: usize) -> usize {
        match self {
            Self::Plain(tensor) => tensor.shape()[axis],
            Self::Cache { shape, .. } => dims_in(shape)[axis],
        }
    }

    /// A cache with only its first `length` positions. It has at least so many.
    pub(super) fn truncated(&self, axis: usize, length: usize) -> Result<Self> {
        let Self::Cache { store, shape } = self else { return Ok(self.clone()) };
        let mut dims = dims_in(shape);
        dims[axis] = length;
        let store = store.shortened(length.div_ceil(CACHE_TILE))?;
        Ok(Self::Cache { store, shape: as_vector(&dims)? })
    }
}
