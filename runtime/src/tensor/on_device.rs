//! Tensors whose elements are in a GPU's memory. Only a run and a session ever hold one, and its
//! [`Tensor::bytes`] are empty.

use std::sync::Arc;

use super::{Storage, Tensor};
use crate::vulkan::{Block, Stream};
use crate::{DType, Result};

impl Tensor {
    /// The tensor that is the first `bytes` of `block`.
    pub(crate) fn on_device(
        dtype: DType,
        shape: &[usize],
        block: Arc<Block>,
        bytes: usize,
    ) -> Self {
        Self::new(dtype, shape, Storage::on_device(block, bytes))
    }

    /// Its block, if it is on a device.
    pub(crate) fn device_block(&self) -> Option<&Arc<Block>> {
        self.storage.device_block()
    }

    /// Its block, if a run may write there. Only a session that has [lent](Self::lend) it may have the
    /// block too, and reads no more than it had.
    pub(crate) fn own_device_block(&mut self) -> Option<&Arc<Block>> {
        Arc::get_mut(&mut self.storage)?.device_block()
    }

    /// An equal tensor whose elements the CPU can read.
    pub(crate) fn on_host(&self) -> Result<Self> {
        self.device_block().map_or_else(|| Ok(self.clone()), |block| Stream::fetch(self, block))
    }
}
