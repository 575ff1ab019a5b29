//! A stream's command buffers. Each list of commands is recorded once, and then submitted as it is.

use std::sync::Arc;

use ash::vk;

use super::batch::{Batch, Command};
use super::failure::device_error;
use super::gpu::Gpu;
use super::memory::{Block, Handle, Side};
use crate::Result;
use crate::program::Parameter;

/// The most commands in a batch, and the most bytes of parameters at which one may start.
pub(super) const MAX_COMMANDS: usize = 8192;
pub(super) const MAX_PARAMETER_BYTES: usize = 1 << 20;
/// The bytes that a shader can see from there on.
const VISIBLE_BYTES: usize = Parameter::MAX_COUNT * size_of::<u64>();
/// With more, the one that was used longest ago is recorded over.
const MAX_RECORDINGS: usize = 32;

struct Recording {
    commands: Vec<Command>,
    parameters: usize,
    buffer: vk::CommandBuffer,
}

pub(super) struct Recordings {
    gpu: Arc<Gpu>,
    /// Where the CPU writes the parameters, and where shaders read them.
    staged: Block,
    parameters: Block,
    status: Handle,
    command_pool: vk::CommandPool,
    descriptor_pool: vk::DescriptorPool,
    descriptors: vk::DescriptorSet,
    /// Null until something is timed.
    queries: vk::QueryPool,
    /// The one that was used last is last.
    all: Vec<Recording>,
}

impl Recordings {
    pub fn new(gpu: &Arc<Gpu>, status: Handle) -> Result<Self> {
        let block = |side| Block::new(gpu, side, MAX_PARAMETER_BYTES + VISIBLE_BYTES);
        let mut recordings = Self {
            gpu: Arc::clone(gpu),
            staged: block(Side::Host)?,
            parameters: block(Side::Device)?,
            status,
            command_pool: vk::CommandPool::null(),
            descriptor_pool: vk::DescriptorPool::null(),
            descriptors: vk::DescriptorSet::null(),
            queries: vk::QueryPool::null(),
            all: Vec::new(),
        };
        recordings.make_pools().map_err(gpu.failed_to("prepare for a run"))?;
        Ok(recordings)
    }

    fn make_pools(&mut self) -> Result<(), vk::Result> {
        let (device, kind) = (&self.gpu.device, vk::DescriptorType::UNIFORM_BUFFER_DYNAMIC);
        let commands = vk::CommandPoolCreateInfo::default()
            .flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER)
            .queue_family_index(self.gpu.queue_family);
        let (sizes, layouts) =
            ([vk::DescriptorPoolSize { ty: kind, descriptor_count: 1 }], [self.gpu.set_layout]);
        let descriptors = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
        let visible = [vk::DescriptorBufferInfo::default()
            .buffer(self.parameters.handle().raw)
            .range(VISIBLE_BYTES as u64)];
        // SAFETY: every handle is this device's, and all that the calls point to outlives them.
        unsafe {
            self.command_pool = device.create_command_pool(&commands, None)?;
            self.descriptor_pool = device.create_descriptor_pool(&descriptors, None)?;
            let set = vk::DescriptorSetAllocateInfo::default()
                .descriptor_pool(self.descriptor_pool)
                .set_layouts(&layouts);
            self.descriptors = device.allocate_descriptor_sets(&set)?[0];
            let write = vk::WriteDescriptorSet::default()
                .dst_set(self.descriptors)
                .descriptor_type(kind)
                .buffer_info(&visible);
            device.update_descriptor_sets(&[write], &[]);
        }
        Ok(())
    }

    /// The command buffer that does `batch`, and whether it is new. The last one must have finished.
    pub fn prepare(&mut self, batch: &Batch) -> Result<(vk::CommandBuffer, bool)> {
        if batch.timestamps > 0 && self.gpu.timestamp_bits == 0 {
            return Err(device_error(
                "the GPU has no timestamps; use `bench` in place of a profile",
            ));
        }
        let parameters: &[u8] = bytemuck::cast_slice(&batch.parameters);
        self.staged.bytes()[..parameters.len()].copy_from_slice(parameters);
        let is_same =
            |old: &Recording| old.parameters == parameters.len() && old.commands == batch.commands;
        let known = self.all.iter().rposition(is_same);
        let recording = match known {
            Some(at) => self.all.remove(at),
            None => self.record(batch).map_err(self.gpu.failed_to("record the work"))?,
        };
        let buffer = recording.buffer;
        self.all.push(recording);
        Ok((buffer, known.is_none()))
    }

    fn record(&mut self, batch: &Batch) -> Result<Recording, vk::Result> {
        let device = &self.gpu.device;
        let parameters = size_of_val(&batch.parameters[..]);
        // SAFETY: none of these command buffers is running, and the batch's buffers are alive.
        unsafe {
            if batch.timestamps > 0 && self.queries == vk::QueryPool::null() {
                let info = vk::QueryPoolCreateInfo::default()
                    .query_type(vk::QueryType::TIMESTAMP)
                    .query_count(MAX_COMMANDS as u32);
                self.queries = device.create_query_pool(&info, None)?;
            }
            let one = vk::CommandBufferAllocateInfo::default()
                .command_pool(self.command_pool)
                .command_buffer_count(1);
            let buffer = match self.all.len() {
                MAX_RECORDINGS => self.all.remove(0).buffer,
                _ => device.allocate_command_buffers(&one)?[0],
            };
            device.begin_command_buffer(buffer, &vk::CommandBufferBeginInfo::default())?;
            if batch.timestamps > 0 {
                device.cmd_reset_query_pool(buffer, self.queries, 0, batch.timestamps);
            }
            let (from, to) = (self.staged.handle(), self.parameters.handle());
            let copy = Command::Copy { from, to, offset: 0, bytes: parameters as u64 };
            // The barrier also has the batch wait for all that was submitted before it.
            let first = (parameters > 0).then_some(copy).into_iter().chain([Command::Barrier]);
            let last = [Command::Barrier, Command::End(self.status)];
            for command in first.chain(batch.commands.iter().copied()).chain(last) {
                self.record_command(buffer, command);
            }
            device.end_command_buffer(buffer)?;
            Ok(Recording { commands: batch.commands.clone(), parameters, buffer })
        }
    }

    /// # Safety
    ///
    /// `buffer` must be recording, and what `command` names must be alive.
    unsafe fn record_command(&self, buffer: vk::CommandBuffer, command: Command) {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let (device, point) = (&self.gpu.device, vk::PipelineBindPoint::COMPUTE);
        let work = Stage::COMPUTE_SHADER | Stage::TRANSFER;
        let writes = Access::SHADER_WRITE | Access::TRANSFER_WRITE;
        // SAFETY: by the caller's promise.
        unsafe {
            let barrier = |later: Stage, uses: Access| {
                let all =
                    vk::MemoryBarrier::default().src_access_mask(writes).dst_access_mask(uses);
                let flags = vk::DependencyFlags::empty();
                device.cmd_pipeline_barrier(buffer, work, later, flags, &[all], &[], &[]);
            };
            match command {
                Command::Dispatch { pipeline, parameters, workgroups: [across, down] } => {
                    let (layout, sets) = (self.gpu.layout, [self.descriptors]);
                    device.cmd_bind_pipeline(buffer, point, pipeline);
                    device.cmd_bind_descriptor_sets(buffer, point, layout, 0, &sets, &[parameters]);
                    device.cmd_dispatch(buffer, across, down, 1);
                }
                Command::Copy { from, to, offset, bytes } => {
                    let region = vk::BufferCopy::default().dst_offset(offset).size(bytes);
                    device.cmd_copy_buffer(buffer, from.raw, to.raw, &[region]);
                }
                Command::Poison(all) => {
                    device.cmd_fill_buffer(buffer, all.raw, 0, vk::WHOLE_SIZE, u32::MAX);
                }
                Command::Barrier => {
                    let reads = Access::SHADER_READ | Access::UNIFORM_READ | Access::TRANSFER_READ;
                    barrier(work, writes | reads);
                }
                Command::End(status) => {
                    device.cmd_fill_buffer(buffer, status.raw, 4, 4, 1);
                    // Some drivers flush every cache for this, so no other barrier asks for it.
                    barrier(Stage::HOST, Access::HOST_READ);
                }
                Command::Timestamp(query) => {
                    device.cmd_write_timestamp(buffer, Stage::BOTTOM_OF_PIPE, self.queries, query);
                }
            }
        }
    }

    /// The nanoseconds from the first timestamp of the batch that has just finished to each.
    pub fn times(&self, count: u32) -> Result<Vec<u64>> {
        let mut ticks = vec![0_u64; count as usize];
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
        // SAFETY: the batch has written so many queries.
        unsafe { self.gpu.device.get_query_pool_results(self.queries, 0, &mut ticks, flags) }
            .map_err(self.gpu.failed_to("read its timestamps"))?;
        let (mask, period) =
            (u64::MAX >> (64 - self.gpu.timestamp_bits), self.gpu.limits.timestamp_period);
        let since_first = |tick: &u64| (tick.wrapping_sub(ticks[0]) & mask) as f64;
        Ok(ticks.iter().map(|tick| (since_first(tick) * f64::from(period)) as u64).collect())
    }
}

impl Drop for Recordings {
    fn drop(&mut self) {
        if self.gpu.can_be_called() {
            self.gpu.outwait_abandoned_work();
            // SAFETY: no work is left, and destroying a null handle does nothing.
            unsafe {
                self.gpu.device.destroy_command_pool(self.command_pool, None);
                self.gpu.device.destroy_descriptor_pool(self.descriptor_pool, None);
                self.gpu.device.destroy_query_pool(self.queries, None);
            }
        }
    }
}
