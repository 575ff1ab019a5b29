//! Buffers, and a pool that lends the same ones to each run.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use ash::vk;
use gpu_allocator::MemoryLocation;
use gpu_allocator::vulkan::{Allocation, AllocationCreateDesc, AllocationScheme};

use super::failure::{OR_THE_CPU, device_error, out_of_memory};
use super::gpu::{Gpu, lock};
use crate::Result;
use crate::program::Shader;

/// A pool frees what so many runs in a row have not used.
const MAX_IDLE_RUNS: u64 = 8;

/// Where a buffer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Side {
    Device,
    /// Where the CPU can read and write it.
    Host,
}

/// A buffer as commands name it. The driver may use a handle again, but no number recurs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Handle {
    pub raw: vk::Buffer,
    pub number: u64,
}

fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

struct Buffer {
    gpu: Arc<Gpu>,
    handle: Handle,
    allocation: Allocation,
    side: Side,
    address: u64,
    capacity: usize,
}

impl Buffer {
    fn new(gpu: &Arc<Gpu>, side: Side, bytes: usize) -> Result<Self> {
        use vk::BufferUsageFlags as Usage;
        let refused = || out_of_memory(format_args!("for {bytes} bytes more"));
        let capacity = bytes.max(1).checked_next_multiple_of(Shader::ALIGNMENT);
        let capacity =
            capacity.filter(|&all| all as u64 <= gpu.max_buffer_bytes).ok_or_else(|| {
                let most = gpu.max_buffer_bytes;
                device_error(format!(
                    "the run needs {bytes} bytes of memory in one piece, and the GPU's driver \
                     allows {most}; use smaller inputs, {OR_THE_CPU}"
                ))
            })?;
        let usage = Usage::TRANSFER_SRC
            | Usage::TRANSFER_DST
            | Usage::UNIFORM_BUFFER
            | Usage::STORAGE_BUFFER
            | Usage::SHADER_DEVICE_ADDRESS;
        let info = vk::BufferCreateInfo::default().size(capacity as u64).usage(usage);
        let (device, failed) = (&gpu.device, gpu.failed_to("make a buffer"));
        // SAFETY: the size is within the device's limit.
        let raw = unsafe { device.create_buffer(&info, None) }.map_err(&failed)?;
        let (handle, allocation) = (Handle { raw, number: next_number() }, Allocation::default());
        let mut buffer =
            Self { gpu: Arc::clone(gpu), handle, allocation, side, address: 0, capacity };

        // SAFETY: the buffer is this device's.
        let mut requirements = unsafe { device.get_buffer_memory_requirements(raw) };
        requirements.alignment = requirements.alignment.max(Shader::ALIGNMENT as u64);
        let wanted = AllocationCreateDesc {
            name: "",
            requirements,
            location: match side {
                Side::Device => MemoryLocation::GpuOnly,
                Side::Host => MemoryLocation::GpuToCpu,
            },
            linear: true,
            allocation_scheme: AllocationScheme::GpuAllocatorManaged,
        };
        let allocate = || lock(&gpu.allocator).allocate(&wanted);
        let allocation = allocate().or_else(|_| {
            gpu.resting.free_all();
            allocate()
        });
        buffer.allocation = allocation.map_err(|_| refused())?;
        // SAFETY: the memory was allocated for this buffer, and is freed only with it.
        buffer.address = unsafe {
            let (memory, offset) = (buffer.allocation.memory(), buffer.allocation.offset());
            device.bind_buffer_memory(raw, memory, offset).map_err(&failed)?;
            device.get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(raw))
        };
        Ok(buffer)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.gpu.can_be_called() {
            self.gpu.outwait_abandoned_work();
            // SAFETY: a stream's buffers go back to its pool, which frees none that its work uses.
            unsafe { self.gpu.device.destroy_buffer(self.handle.raw, None) };
            _ = lock(&self.gpu.allocator).free(std::mem::take(&mut self.allocation));
        }
    }
}

/// A buffer in use. If a pool lent it, it goes back there when it is dropped.
pub(crate) struct Block {
    /// `None` only while it is dropped.
    buffer: Option<Buffer>,
    /// Tells this use of the buffer from the others.
    pub(super) loan: u64,
    home: Weak<Pool>,
}

impl Block {
    /// One that belongs to no pool.
    pub(super) fn new(gpu: &Arc<Gpu>, side: Side, bytes: usize) -> Result<Self> {
        Ok(Self { buffer: Some(Buffer::new(gpu, side, bytes)?), loan: 0, home: Weak::new() })
    }

    fn buffer(&self) -> &Buffer {
        self.buffer.as_ref().expect("a block has its buffer until it is dropped")
    }

    pub(super) fn gpu(&self) -> &Arc<Gpu> {
        &self.buffer().gpu
    }

    pub(super) fn handle(&self) -> Handle {
        self.buffer().handle
    }

    /// Where shaders find it.
    pub(super) fn address(&self) -> u64 {
        self.buffer().address
    }

    pub(crate) fn capacity(&self) -> usize {
        self.buffer().capacity
    }

    /// The bytes of a block on the host's side, which the device must not be using.
    pub(super) fn bytes(&mut self) -> &mut [u8] {
        let buffer = self.buffer.as_mut();
        buffer.and_then(|buffer| buffer.allocation.mapped_slice_mut()).unwrap_or_default()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some((buffer, pool)) = self.buffer.take().zip(self.home.upgrade()) {
            let key = (buffer.side, buffer.capacity, buffer.handle.number);
            lock(&pool.idle).insert(key, (buffer, pool.runs.load(Ordering::Relaxed)));
        }
    }
}

/// A buffer's side, capacity and number. In this order equal runs get equal buffers, and so the
/// same commands.
type Key = (Side, usize, u64);

/// The buffers of one stream. Its work is done in order, so one can be lent again at once.
#[derive(Default)]
pub(super) struct Pool {
    /// Each with the run that used it last.
    idle: Mutex<BTreeMap<Key, (Buffer, u64)>>,
    runs: AtomicU64,
}

impl Pool {
    pub fn lend(self: &Arc<Self>, gpu: &Arc<Gpu>, side: Side, bytes: usize) -> Result<Block> {
        // Sizes are rounded up geometrically, so that a growing value seldom needs a new buffer.
        let step = (bytes.checked_next_power_of_two().unwrap_or(0) / 8).max(Shader::ALIGNMENT);
        let rounded = bytes.max(1).checked_next_multiple_of(step).unwrap_or(bytes);
        let kept = {
            let mut idle = lock(&self.idle);
            let fitting = (side, bytes, 0)..=(side, rounded.saturating_mul(2), u64::MAX);
            let key = idle.range(fitting).next().map(|(&key, _)| key);
            key.and_then(|key| idle.remove(&key))
        };
        let buffer = match kept {
            Some((buffer, _)) => buffer,
            None => Buffer::new(gpu, side, rounded).or_else(|_| Buffer::new(gpu, side, bytes))?,
        };
        Ok(Block { buffer: Some(buffer), loan: next_number(), home: Arc::downgrade(self) })
    }

    /// The stream must have no work left, here and below.
    pub fn end_run(&self) {
        let run = self.runs.fetch_add(1, Ordering::Relaxed);
        lock(&self.idle).retain(|_, (_, used)| *used + MAX_IDLE_RUNS > run);
    }

    pub fn free_all(&self) {
        lock(&self.idle).clear();
    }
}

/// The pools of a device's streams that no run is using, whichever model they are of.
#[derive(Default)]
pub(super) struct RestingPools(Mutex<Vec<Weak<Pool>>>);

impl RestingPools {
    pub fn set(&self, pool: &Arc<Pool>, is_resting: bool) {
        let mut all = lock(&self.0);
        all.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(pool));
        all.extend(is_resting.then(|| Arc::downgrade(pool)));
    }

    fn free_all(&self) {
        // The lock is held throughout, so that none of them starts a run meanwhile.
        lock(&self.0).iter().filter_map(Weak::upgrade).for_each(|pool| pool.free_all());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vulkan::device::choose;

    #[test]
    fn only_a_resting_pool_gives_up_its_buffers_to_others() {
        let (gpu, resting) =
            (Gpu::open(&choose(None, &[]).unwrap()).unwrap(), RestingPools::default());
        let pools = [true, false].map(|is_resting| {
            let pool = Arc::<Pool>::default();
            pool.lend(&gpu, Side::Device, 100).unwrap();
            resting.set(&pool, true);
            resting.set(&pool, is_resting);
            pool
        });
        resting.free_all();
        assert_eq!(pools.map(|pool| lock(&pool.idle).len()), [0, 1]);
    }
}
