//! Fallible aligned allocation.

mod budget;
pub(crate) mod reuse;

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};
use std::sync::{Mutex, MutexGuard};

use budget::{Claim, LIMIT};

use crate::{Error, Result};

/// The alignment of every block, and the number of readable bytes after its end.
pub(crate) const ALIGNMENT: usize = 64;
/// Reads as NaN in the usual float types, and as -1 in the signed integers.
pub(crate) const POISON: u8 = 0xff;
/// Blocks of this size come straight from the kernel, which zeroes their pages on first use.
const MAPPED_FROM: usize = 128 << 10;
#[cfg(target_os = "linux")]
const HUGE_PAGE: usize = 2 << 20;
/// Roughly what a tensor takes beside its elements, which counts in a long sequence of small ones.
const OVERHEAD: usize = 320;

/// Counts `bytes` against the budget, at the expense of the blocks kept for reuse if need be.
pub(crate) fn claim(bytes: usize) -> Result<Claim> {
    Claim::new(bytes).or_else(|_| {
        reuse::free_all_blocks();
        Claim::new(bytes)
    })
}

/// Makes room for `more` elements, or fails where growing the vector would abort or be killed.
pub(crate) fn reserve<T>(vector: &mut Vec<T>, more: usize) -> Result<()> {
    if more <= vector.capacity() - vector.len() {
        return Ok(());
    }
    let capacity = vector.len().saturating_add(more).max(2 * vector.capacity());
    let bytes = capacity.saturating_mul(size_of::<T>());
    let _claim = claim(bytes)?;
    vector.try_reserve_exact(capacity - vector.len()).map_err(|_| Error::OutOfMemory { bytes })
}

/// An empty vector with room for `count` elements.
pub(crate) fn vector_for<T>(count: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    reserve(&mut vector, count).map(|()| vector)
}

/// Aligned, initialised bytes.
pub(crate) struct Block {
    start: NonNull<u8>,
    layout: Layout,
    _claim: Claim,
}

// SAFETY: a block owns its bytes, as a `Box<[u8]>` does.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    pub(crate) fn zeroed(bytes: usize) -> Result<Self> {
        Self::new(bytes, true)
    }

    /// A block that will be filled slowly. It has no huge pages, so it takes only what is touched.
    pub(crate) fn sparse(bytes: usize) -> Result<Self> {
        Self::new(bytes, false)
    }

    fn new(bytes: usize, is_dense: bool) -> Result<Self> {
        let refused = || Error::OutOfMemory { bytes };
        let _claim = claim(bytes.saturating_add(OVERHEAD)).map_err(|_| refused())?;
        let layout =
            Layout::from_size_align(bytes + ALIGNMENT, ALIGNMENT).map_err(|_| refused())?;
        let start = if layout.size() < MAPPED_FROM {
            // SAFETY: the layout's size is not zero.
            unsafe { alloc::alloc_zeroed(layout) }
        } else {
            map_pages(layout.size(), is_dense)
        };
        Ok(Self { start: NonNull::new(start).ok_or_else(refused)?, layout, _claim })
    }

    /// Rounds the size up geometrically, so that a growing value seldom needs a new block.
    pub(crate) fn with_room_to_grow(bytes: usize) -> Result<Self> {
        let possible = bytes.min(LIMIT.get());
        let step = (possible.next_power_of_two() / 8).max(ALIGNMENT);
        Self::zeroed(possible.next_multiple_of(step).max(bytes)).or_else(|_| Self::zeroed(bytes))
    }

    /// Gives the block this larger capacity, if the system can do so without copying. It may move.
    pub(crate) fn try_to_enlarge(&mut self, bytes: usize) {
        #[cfg(target_os = "linux")]
        if self.layout.size() >= MAPPED_FROM
            && let Ok(claim) = claim(bytes.saturating_add(OVERHEAD))
            && let Ok(layout) = Layout::from_size_align(bytes + ALIGNMENT, ALIGNMENT)
        {
            let (old, size) = (self.start.as_ptr().cast(), self.layout.size());
            // SAFETY: the range is this block's own mapping, which nothing borrows.
            let start = unsafe { libc::mremap(old, size, layout.size(), libc::MREMAP_MAYMOVE) };
            if let Some(start) = NonNull::new(start).filter(|_| start != libc::MAP_FAILED) {
                (self.start, self.layout, self._claim) = (start.cast(), layout, claim);
            }
        }
    }

    pub(crate) fn start(&self) -> NonNull<u8> {
        self.start
    }

    pub(crate) fn poison(&mut self) {
        // SAFETY: the block owns this many bytes.
        unsafe { self.start.write_bytes(POISON, self.layout.size()) };
    }

    pub(crate) fn capacity(&self) -> usize {
        self.layout.size() - ALIGNMENT
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the bytes are released once, in the way that `new` got them.
        unsafe {
            if self.layout.size() < MAPPED_FROM {
                alloc::dealloc(self.start.as_ptr(), self.layout);
            } else {
                libc::munmap(self.start.as_ptr().cast(), self.layout.size());
            }
        }
    }
}

/// Fresh zero pages, or null.
fn map_pages(bytes: usize, is_dense: bool) -> *mut u8 {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: a new anonymous mapping disturbs no existing memory.
    let start = unsafe { libc::mmap(ptr::null_mut(), bytes, access, flags, -1, 0) };
    if start == libc::MAP_FAILED {
        return ptr::null_mut();
    }
    #[cfg(target_os = "linux")]
    if bytes >= HUGE_PAGE || !is_dense {
        let advice = if is_dense { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
        // SAFETY: the range is the mapping above, and the advice does not change its contents.
        unsafe { libc::madvise(start, bytes, advice) };
    }
    start.cast()
}

/// Makes the allocator give its free pages back, which it does not do for small blocks by itself.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only memory that is free.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Locks a cache that the caller can do without: in a forked child, its holder may not exist.
pub(crate) fn lock_briefly<T>(cache: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    (0..100).find_map(|_| cache.try_lock().inspect_err(|_| std::hint::spin_loop()).ok())
}
