//! The device's side of one run at a time. It notes launches and copies, and submits them together
//! once the CPU needs a result.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ash::vk;

use super::batch::{Access, Batch, Command};
use super::device::DeviceKind;
use super::failure::{OR_THE_CPU, device_error};
use super::gpu::{Gpu, Pipeline};
use super::instance::instance;
use super::memory::{Block, Pool, Side};
use super::recordings::{MAX_COMMANDS, MAX_PARAMETER_BYTES, Recordings};
use super::validation;
use crate::program::Parameter;
use crate::{Error, Result, RunOptions, Tensor};

/// A batch is submitted before it has more operations than this, and so well before a driver's
/// watchdog would end it. A GPU without memory of its own may be far slower.
const MAX_FLOPS: u64 = 1 << 39;
const MAX_FLOPS_UNLESS_DISCRETE: u64 = 1 << 36;
/// Moving a byte takes a GPU about as long as so many operations.
const FLOPS_PER_BYTE: u64 = 8;
/// Or once its uploads take so much of the host's memory.
const MAX_STAGED_BYTES: usize = 64 << 20;
/// The most that one launch or copy adds to a batch: a barrier, itself and two timestamps.
const COMMANDS_AT_ONCE: usize = 4;
/// Every device takes this many workgroups along each axis.
const MAX_WORKGROUPS: u64 = 65_535;
/// How long a run waits before it looks whether it is to stop.
const PATIENCE: Duration = Duration::from_millis(5);
/// The low bits of a status are the number of a message, and the rest that of a launch.
const MESSAGE_BITS: u32 = 8;
const NO_FAULT: u32 = u32::MAX;

/// Why work did not finish.
pub(crate) enum Stop {
    /// The launch at this step failed with this message; 0 says that the driver ended a loop early.
    Fault {
        step: usize,
        message: u32,
    },
    Error(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Stop {
    /// The error of work that has no launches.
    pub(crate) fn of_copies(self) -> Error {
        match self {
            Self::Error(error) => error,
            Self::Fault { .. } => unreachable!("a fault names one of the batch's launches"),
        }
    }
}

/// One launch of a shader.
pub(crate) struct Dispatch<'a> {
    pub step: usize,
    pub pipeline: &'a Pipeline,
    pub tasks: u64,
    pub flops: u64,
    pub bytes: u64,
    pub sizes: &'a [i64],
    pub buffers: &'a [Access],
    pub scratch: Option<Access>,
}

/// What the runs on one thread have asked of their devices so far, for tests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// The batches of commands.
    pub submissions: u64,
    /// Those that had to be recorded first.
    pub recordings: u64,
    /// The barriers between their commands.
    pub barriers: u64,
    /// The bytes that went to a device.
    pub uploaded: u64,
    /// The bytes that came back.
    pub downloaded: u64,
}

thread_local! {
    static TRAFFIC: Cell<Traffic> = Cell::default();
}

/// Gives this thread's traffic since the last call.
pub fn traffic() -> Traffic {
    TRAFFIC.take()
}

fn count(add: impl FnOnce(&mut Traffic)) {
    let mut traffic = TRAFFIC.get();
    add(&mut traffic);
    TRAFFIC.set(traffic);
}

pub(crate) struct Stream {
    gpu: Arc<Gpu>,
    pool: Arc<Pool>,
    recordings: Recordings,
    fence: vk::Fence,
    /// Two words: the first fault, and whether the batch came to its end.
    status: Block,
    batch: Batch,
    /// The step of each of the batch's launches.
    steps: Vec<usize>,
    flops: u64,
    /// What its copies read or write on the host's side.
    staged: Vec<Block>,
    staged_bytes: usize,
    is_running: bool,
    /// When each command of this run ran, if it is profiled.
    times: Option<Vec<Range<Instant>>>,
}

impl Stream {
    pub(super) fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let status = Block::new(gpu, Side::Host, 8)?;
        let recordings = Recordings::new(gpu, status.handle())?;
        // SAFETY: the device is alive.
        let fence = unsafe { gpu.device.create_fence(&vk::FenceCreateInfo::default(), None) };
        Ok(Self {
            gpu: Arc::clone(gpu),
            pool: Arc::default(),
            recordings,
            fence: fence.map_err(gpu.failed_to("prepare for a run"))?,
            status,
            batch: Batch::default(),
            steps: Vec::new(),
            flops: 0,
            staged: Vec::new(),
            staged_bytes: 0,
            is_running: false,
            times: None,
        })
    }

    /// A copy on the host of a tensor on any device, outside a run.
    pub(crate) fn fetch(tensor: &Tensor, block: &Block) -> Result<Tensor> {
        instance()?;
        let mut stream = Self::new(block.gpu())?;
        let copies = stream.download(&[(tensor, block)], &RunOptions::default());
        Ok(copies.map_err(Stop::of_copies)?.remove(0))
    }

    /// Starts a run, and forgets what one that failed has left.
    pub(super) fn begin(&mut self, options: &RunOptions) -> Result<()> {
        self.wait(options)?;
        self.clear();
        self.times = options.profile.then(Vec::new);
        Ok(())
    }

    /// Between runs, others may free its buffers to make room for theirs.
    pub(super) fn set_resting(&self, is_resting: bool) {
        self.gpu.resting.set(&self.pool, is_resting);
    }

    /// Ends a run, and gives the times of its commands.
    pub(crate) fn end(&mut self, options: &RunOptions) -> Result<Vec<Range<Instant>>, Stop> {
        self.finish(options)?;
        self.pool.end_run();
        Ok(self.times.take().unwrap_or_default())
    }

    /// How many of this run's commands have been timed or will be.
    pub(crate) fn timed_commands(&self) -> usize {
        self.times.as_ref().map_or(0, Vec::len) + self.batch.timestamps as usize / 2
    }

    pub(crate) fn is_on_its_device(&self, block: &Block) -> bool {
        Arc::ptr_eq(block.gpu(), &self.gpu)
    }

    /// Memory on the device, with arbitrary contents.
    pub(crate) fn allocate(&mut self, bytes: usize, options: &RunOptions) -> Result<Block, Stop> {
        self.borrow(Side::Device, bytes, options)
    }

    fn borrow(&mut self, side: Side, bytes: usize, options: &RunOptions) -> Result<Block, Stop> {
        if let Ok(block) = self.pool.lend(&self.gpu, side, bytes) {
            return Ok(block);
        }
        self.finish(options)?;
        self.pool.free_all();
        Ok(self.pool.lend(&self.gpu, side, bytes)?)
    }

    pub(crate) fn poison(&mut self, block: &Block, options: &RunOptions) -> Result<(), Stop> {
        self.make_room(options)?;
        self.batch.push(Command::Poison(block.handle()), &[Access::new(block, 0, true)], false);
        // It wrote every tensor that the block will hold, and not only the first.
        self.batch.commands.push(Command::Barrier);
        Ok(())
    }

    pub(crate) fn dispatch(
        &mut self,
        work: &Dispatch<'_>,
        options: &RunOptions,
    ) -> Result<(), Stop> {
        let rows = work.tasks.div_ceil(MAX_WORKGROUPS);
        if rows > MAX_WORKGROUPS {
            let problem = format!("{} tasks are too many for a GPU", work.tasks);
            return Err(device_error(format!("{problem}; use smaller inputs, {OR_THE_CPU}")).into());
        }
        let flops = work.flops.max(work.bytes.saturating_mul(FLOPS_PER_BYTE));
        let is_discrete = self.gpu.kind == DeviceKind::Discrete;
        let most = if is_discrete { MAX_FLOPS } else { MAX_FLOPS_UNLESS_DISCRETE };
        if self.flops > 0 && self.flops.saturating_add(flops) > most {
            self.finish(options)?;
        }
        self.make_room(options)?;
        let mut fixed = [0; Parameter::FIXED];
        fixed[Parameter::Status as usize] = self.status.address();
        fixed[Parameter::FirstStatus as usize] = (self.steps.len() as u64) << MESSAGE_BITS;
        fixed[Parameter::Tasks as usize] = work.tasks;
        fixed[Parameter::Scratch as usize] = work.scratch.map_or(0, |scratch| scratch.address);
        fixed[Parameter::Two as usize] = 2;

        let parameters = &mut self.batch.parameters;
        let start = size_of_val(&parameters[..]) as u32;
        parameters.extend(fixed);
        parameters.extend(work.sizes.iter().map(|&size| size as u64));
        parameters.extend(work.buffers.iter().map(|buffer| buffer.address));
        let alignment = self.gpu.limits.min_uniform_buffer_offset_alignment.div_ceil(8);
        parameters.resize(parameters.len().next_multiple_of(alignment as usize), 0);

        let workgroups = [work.tasks.div_ceil(rows) as u32, rows as u32];
        let command =
            Command::Dispatch { pipeline: work.pipeline.handle, parameters: start, workgroups };
        let accesses: Vec<Access> = work.buffers.iter().copied().chain(work.scratch).collect();
        self.batch.push(command, &accesses, self.times.is_some());
        self.steps.push(work.step);
        self.flops = self.flops.saturating_add(flops);
        Ok(())
    }

    /// Copies the first `bytes` of one block into another.
    pub(crate) fn copy(
        &mut self,
        [from, to]: [&Block; 2],
        bytes: usize,
        options: &RunOptions,
    ) -> Result<(), Stop> {
        self.make_room(options)?;
        self.push_copy([from, to], 0, bytes);
        Ok(())
    }

    fn push_copy(&mut self, [from, to]: [&Block; 2], offset: usize, bytes: usize) {
        if bytes > 0 {
            let accesses = [Access::new(from, 0, false), Access::new(to, 0, true)];
            let (from, to, offset, bytes) =
                (from.handle(), to.handle(), offset as u64, bytes as u64);
            let command = Command::Copy { from, to, offset, bytes };
            self.batch.push(command, &accesses, self.times.is_some());
        }
    }

    pub(crate) fn upload(
        &mut self,
        bytes: &[u8],
        to: &Block,
        options: &RunOptions,
    ) -> Result<(), Stop> {
        for (n, piece) in bytes.chunks(MAX_STAGED_BYTES).enumerate() {
            options.poll()?;
            self.make_room(options)?;
            let mut staged = self.borrow(Side::Host, piece.len(), options)?;
            staged.bytes()[..piece.len()].copy_from_slice(piece);
            self.push_copy([&staged, to], n * MAX_STAGED_BYTES, piece.len());
            self.staged_bytes += staged.capacity();
            self.staged.push(staged);
        }
        count(|traffic| traffic.uploaded += bytes.len() as u64);
        Ok(())
    }

    /// Copies tensors, each with its block, to the host. That finishes all work so far.
    pub(crate) fn download(
        &mut self,
        tensors: &[(&Tensor, &Block)],
        options: &RunOptions,
    ) -> Result<Vec<Tensor>, Stop> {
        let mut copies = Vec::new();
        for &(tensor, block) in tensors {
            let staged = self.borrow(Side::Host, tensor.size(), options)?;
            self.copy([block, &staged], tensor.size(), options)?;
            count(|traffic| traffic.downloaded += tensor.size() as u64);
            copies.push(staged);
        }
        self.finish(options)?;
        let on_host = tensors.iter().zip(&mut copies).map(|((tensor, _), staged)| {
            Tensor::from_bytes(tensor.dtype(), tensor.shape(), &staged.bytes()[..tensor.size()])
        });
        Ok(on_host.collect::<Result<_>>()?)
    }

    fn make_room(&mut self, options: &RunOptions) -> Result<(), Stop> {
        let is_full = self.batch.commands.len() + COMMANDS_AT_ONCE > MAX_COMMANDS
            || size_of_val(&self.batch.parameters[..]) > MAX_PARAMETER_BYTES
            || self.staged_bytes >= MAX_STAGED_BYTES;
        if is_full { self.finish(options) } else { Ok(()) }
    }

    /// Submits the batch, and waits for it.
    pub(crate) fn finish(&mut self, options: &RunOptions) -> Result<(), Stop> {
        if self.batch.commands.is_empty() {
            return Ok(());
        }
        let (commands, is_new) = self.recordings.prepare(&self.batch)?;
        self.status.bytes()[..8].copy_from_slice(bytemuck::bytes_of(&[NO_FAULT, 0]));
        let submitted = Instant::now();
        // SAFETY: what the commands use is the model's, or the pool's, or in a register of the run.
        unsafe { self.gpu.submit(commands, self.fence) }?;
        self.is_running = true;
        count(|traffic| {
            let barriers = self.batch.commands.iter().filter(|&&own| own == Command::Barrier);
            traffic.barriers += barriers.count() as u64;
            traffic.recordings += u64::from(is_new);
            traffic.submissions += 1;
        });
        self.wait(options)?;
        validation::check()?;
        let [status, has_ended]: [u32; 2] = bytemuck::pod_read_unaligned(&self.status.bytes()[..8]);
        // A lost device may signal the fence as if all were well, and leave the last run's results.
        if has_ended == 0 {
            return Err(self.gpu.failed_to("finish the work")(vk::Result::ERROR_DEVICE_LOST).into());
        }

        if let Some(times) = self.times.as_mut().filter(|_| self.batch.timestamps > 0) {
            let at = |nanoseconds: u64| submitted + Duration::from_nanos(nanoseconds);
            let stamps = self.recordings.times(self.batch.timestamps)?;
            times.extend(stamps.as_chunks().0.iter().map(|&[start, end]| at(start)..at(end)));
        }
        let step = self.steps.get((status >> MESSAGE_BITS) as usize).copied();
        self.clear();
        let message = status % (1 << MESSAGE_BITS);
        step.map_or(Ok(()), |step| Err(Stop::Fault { step, message }))
    }

    /// A GPU cannot be interrupted. So a run that is to stop leaves its work running, and the
    /// stream's next run waits for that.
    fn wait(&mut self, options: &RunOptions) -> Result<()> {
        let (device, fences) = (&self.gpu.device, [self.fence]);
        while self.is_running {
            // SAFETY: the fence is this stream's, and is reset only once it has been signalled.
            let outcome = unsafe {
                let waited = device.wait_for_fences(&fences, true, PATIENCE.as_nanos() as u64);
                waited.and_then(|()| device.reset_fences(&fences))
            };
            match outcome {
                Ok(()) => self.is_running = false,
                Err(vk::Result::TIMEOUT) => {
                    options.poll().inspect_err(|_| self.gpu.abandon_work())?
                }
                Err(other) => {
                    self.gpu.abandon_work();
                    return Err(self.gpu.failed_to("finish the work")(other));
                }
            }
        }
        Ok(())
    }

    fn clear(&mut self) {
        self.batch.clear();
        self.steps.clear();
        self.staged.clear();
        (self.flops, self.staged_bytes) = (0, 0);
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.gpu.can_be_called() {
            self.gpu.outwait_abandoned_work();
            // SAFETY: no work is left that would signal it.
            unsafe { self.gpu.device.destroy_fence(self.fence, None) };
        }
    }
}
