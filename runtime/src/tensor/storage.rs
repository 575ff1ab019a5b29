//! The bytes behind a tensor, and who owns them.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use super::Element;
use crate::Result;
use crate::memory::reuse::{self, POOLED_FROM, User};
use crate::memory::{Block, POISON};
#[cfg(feature = "vulkan")]
use crate::vulkan;

pub(crate) type SharedBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

enum Owner {
    Block {
        _block: Block,
    },
    Pooled {
        block: Option<Block>,
        user: Option<User>,
        poison_on_drop: bool,
    },
    Vec {
        _elements: Box<dyn Send + Sync>,
    },
    Shared {
        _owner: SharedBytes,
    },
    /// The start of a block with room to spare. Other storages have the block too if they are
    /// prefixes, which a session keeps and so never holds alone, or if one is lent.
    Growing {
        block: Arc<Block>,
    },
    /// Likewise the first `bytes` of a block on a GPU, of which the CPU sees none.
    #[cfg(feature = "vulkan")]
    Device {
        block: Arc<vulkan::Block>,
        bytes: usize,
    },
}

pub(super) struct Storage {
    start: NonNull<u8>,
    len: usize,
    owner: Owner,
}

// SAFETY: `start` points into `owner`, which is `Send`.
unsafe impl Send for Storage {}
// SAFETY: `owner` is `Sync`, and shared references only read.
unsafe impl Sync for Storage {}

impl Storage {
    pub(super) fn zeroed(len: usize) -> Result<Self> {
        let block = Block::zeroed(len)?;
        Ok(Self { start: block.start(), len, owner: Owner::Block { _block: block } })
    }

    /// Arbitrary bytes. Unless they are few, they are kept for `user` after this is dropped.
    pub(super) fn pooled(len: usize, user: Option<&User>, poisoned: bool) -> Result<Self> {
        let user = user.filter(|_| len >= POOLED_FROM);
        let block =
            user.map_or_else(|| Block::zeroed(len), |user| reuse::tensor_block(user, len))?;
        let start = block.start();
        let owner =
            Owner::Pooled { block: Some(block), user: user.cloned(), poison_on_drop: poisoned };
        let mut storage = Self { start, len, owner };
        storage.poison_if_asked();
        Ok(storage)
    }

    pub(super) fn from_vec<T: Element>(mut elements: Vec<T>) -> Self {
        let len = size_of_val(elements.as_slice());
        let start = NonNull::from(elements.as_mut_slice()).cast();
        Self { start, len, owner: Owner::Vec { _elements: Box::new(elements) } }
    }

    /// `None` if the range is not within the owner's bytes.
    pub(super) fn shared(owner: SharedBytes, range: Range<usize>) -> Option<Self> {
        let window = (*owner).as_ref().get(range)?;
        let (start, len) = (NonNull::from(window).cast(), window.len());
        Some(Self { start, len, owner: Owner::Shared { _owner: owner } })
    }

    pub(super) fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub(super) fn bytes(&self) -> &[u8] {
        // SAFETY: `owner` keeps `len` initialised bytes at `start` alive, and never moves them.
        unsafe { std::slice::from_raw_parts(self.start(), self.len) }
    }

    pub(super) fn size(&self) -> usize {
        match self.owner {
            #[cfg(feature = "vulkan")]
            Owner::Device { bytes, .. } => bytes,
            _ => self.len,
        }
    }

    /// Whether it is a block of its own that no pool would keep.
    pub(super) fn is_small_block(&self) -> bool {
        matches!(self.owner, Owner::Pooled { poison_on_drop: false, .. }) && self.len < POOLED_FROM
    }

    pub(super) fn is_shared(&self) -> bool {
        matches!(self.owner, Owner::Shared { .. })
    }

    /// False if the bytes belong to somebody else.
    pub(super) fn is_writable(&self) -> bool {
        !matches!(self.owner, Owner::Shared { .. } | Owner::Growing { .. })
    }

    pub(super) fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        if !self.is_writable() {
            return None;
        }
        // SAFETY: as in `bytes`, and nothing but this storage reaches the owner.
        Some(unsafe { std::slice::from_raw_parts_mut(self.start(), self.len) })
    }

    fn poison_if_asked(&mut self) {
        if matches!(self.owner, Owner::Pooled { poison_on_drop: true, .. }) {
            self.bytes_mut().unwrap_or_default().fill(POISON);
        }
    }
}

/// What [`Tensor::grow`](super::Tensor::grow) and its kin need.
impl Storage {
    fn start_of(block: Arc<Block>, len: usize) -> Self {
        Self { start: block.start(), len, owner: Owner::Growing { block } }
    }

    /// `len` bytes that start with `old`, and as much room again if that can be had.
    pub(super) fn growing(old: &[u8], len: usize) -> Result<Self> {
        let block = Block::sparse(len.saturating_mul(2)).or_else(|_| Block::sparse(len))?;
        let mut storage = Self::start_of(Arc::new(block), len);
        let kept = old.len().min(len);
        storage.growing_bytes()[..kept].copy_from_slice(&old[..kept]);
        Ok(storage)
    }

    /// False if there is no room for so many bytes.
    pub(super) fn set_len(&mut self, len: usize) -> bool {
        let fits = matches!(&self.owner, Owner::Growing { block } if len <= block.capacity());
        if fits {
            self.len = len;
        }
        fits
    }

    /// Empty unless the storage can grow.
    pub(super) fn growing_bytes(&mut self) -> &mut [u8] {
        if !matches!(self.owner, Owner::Growing { .. }) {
            return &mut [];
        }
        // SAFETY: as in `bytes`. Only a lender has the block too, and does not read it meanwhile.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.len) }
    }

    pub(super) fn prefix(&self, len: usize) -> Result<Self> {
        match &self.owner {
            Owner::Growing { block } => Ok(Self::start_of(block.clone(), len.min(self.len))),
            #[cfg(feature = "vulkan")]
            Owner::Device { block, bytes } => Ok(Self::on_device(block.clone(), len.min(*bytes))),
            _ => Self::growing(self.bytes(), len),
        }
    }

    /// Another storage of the same bytes, unless there is one already.
    pub(super) fn lend(&mut self) -> Option<Self> {
        #[cfg(feature = "vulkan")]
        if let Owner::Device { block, bytes } = &mut self.owner {
            return Arc::get_mut(block).is_some().then(|| Self::on_device(block.clone(), *bytes));
        }
        let Owner::Growing { block } = &mut self.owner else { return None };
        let own = Arc::get_mut(block)?;
        // Pages can be moved only now. A run that finds no room copies them, beside these.
        if own.capacity() - self.len < self.len / 4 {
            own.try_to_enlarge(self.len.saturating_mul(2));
            self.start = own.start();
        }
        Some(Self::start_of(block.clone(), self.len))
    }
}

#[cfg(feature = "vulkan")]
impl Storage {
    pub(super) fn on_device(block: Arc<vulkan::Block>, bytes: usize) -> Self {
        Self { start: NonNull::dangling(), len: 0, owner: Owner::Device { block, bytes } }
    }

    pub(super) fn device_block(&self) -> Option<&Arc<vulkan::Block>> {
        match &self.owner {
            Owner::Device { block, .. } => Some(block),
            _ => None,
        }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.poison_if_asked();
        if let Owner::Pooled { block, user, .. } = &mut self.owner
            && let Some((block, user)) = block.take().zip(user.take())
        {
            reuse::keep_tensor_block(block, user);
        }
    }
}
