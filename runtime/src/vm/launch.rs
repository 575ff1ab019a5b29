//! Launching a kernel on the threads, and timing it.

use std::cell::Cell;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use smallvec::SmallVec;

use super::Run;
use crate::error::invalid;
use crate::memory::ALIGNMENT;
use crate::program::{Context, KernelFn, Launch};
use crate::threads::{StopFlag, Tasks};
use crate::{LaunchRecord, Result, ThreadSpan};

/// A kernel with its arguments.
struct Bound<'a> {
    kernel: KernelFn,
    buffers: &'a [*mut u8],
    sizes: &'a [i64],
    scratch: *mut u8,
    scratch_stride: usize,
    stop: &'a StopFlag,
}

// SAFETY: a kernel's tasks write disjoint parts of its buffers, and each thread has its own scratch.
unsafe impl Sync for Bound<'_> {}

impl Bound<'_> {
    fn call(&self, thread: usize, tasks: Range<i64>) -> i32 {
        let context = Context {
            buffers: self.buffers.as_ptr(),
            sizes: self.sizes.as_ptr(),
            scratch: self.scratch.wrapping_add(thread * self.scratch_stride),
            stop: &raw const self.stop.0,
        };
        // SAFETY: the program is trusted to give the kernel buffers of the sizes that it expects,
        // and the frame keeps them alive until the launch ends.
        unsafe { (self.kernel)(&raw const context, tasks.start, tasks.end) }
    }
}

impl Run<'_> {
    pub(super) fn launch(&mut self, step: usize, launch: &Launch) -> Result<()> {
        self.options.poll()?;
        let (executable, frame) = (self.executable, &mut *self.frame);
        let tasks = frame.int64(launch.tasks)?;
        if tasks <= 0 {
            return Ok(());
        }
        let (mut buffers, mut sizes) = (SmallVec::<[_; 32]>::new(), SmallVec::<[_; 32]>::new());
        for &buffer in &launch.buffers {
            buffers.push(frame.address(buffer)?);
        }
        for &size in &launch.sizes {
            sizes.push(frame.int64(size)?);
        }
        let cycles = frame.estimate(launch.work);
        let threads = executable.threads.count_for(tasks, cycles);

        // The whole block is divided, so that a thread's part stays in its cache between kernels.
        // The slack keeps neighbours off each other's cache lines.
        let per_thread = frame.size(launch.scratch)?.saturating_add(2 * ALIGNMENT);
        let scratch = frame.scratch(per_thread.saturating_mul(threads))?;
        let bound = Bound {
            kernel: executable.kernels[launch.kernel as usize],
            buffers: &buffers,
            sizes: &sizes,
            scratch: scratch.start().as_ptr(),
            scratch_stride: scratch.capacity() / threads / ALIGNMENT * ALIGNMENT,
            stop: &self.stop,
        };
        let (options, stopped_by) = (self.options, Cell::new(None));
        let should_stop = || options.poll().map_err(|cause| stopped_by.set(Some(cause))).is_err();
        let should_stop = options.may_stop().then_some(&should_stop as _);
        let tasks = Tasks { count: tasks, cycles, threads, stop: &self.stop, should_stop };

        let entry = &executable.program.kernels()[launch.kernel as usize];
        let status = match self.profile_start {
            None => tasks.run(&|id, part| bound.call(id, part)),
            Some(origin) => {
                let spans: Vec<_> = (0..threads).map(|_| Mutex::new(None)).collect();
                let began = Instant::now();
                let status = tasks.run(&|thread, part| {
                    let start = origin.elapsed();
                    let status = bound.call(thread, part);
                    let mut span = spans[thread].lock().unwrap_or_else(PoisonError::into_inner);
                    span.get_or_insert(ThreadSpan { thread, start, end: start }).end =
                        origin.elapsed();
                    status
                });
                let record = self.record(step, &launch.name, origin, began);
                self.profile.push(LaunchRecord {
                    types: launch.types.clone(),
                    sizes: sizes.to_vec(),
                    tasks: tasks.count as u64,
                    flops: self.frame.estimate(launch.flops),
                    bytes: self.frame.estimate(launch.bytes),
                    spans: spans.into_iter().filter_map(|span| span.into_inner().ok()?).collect(),
                    ..record
                });
                status
            }
        };
        if let Some(cause) = stopped_by.into_inner() {
            return Err(cause);
        }
        if status == 0 {
            return Ok(());
        }
        Err(match entry.messages.get((status as usize).wrapping_sub(1)) {
            Some(message) => invalid!("{message}"),
            None => invalid!("kernel `{}` failed with status {status}", entry.symbol),
        })
    }

    /// The record of work that the caller did alone from `began` until now.
    pub(super) fn record(
        &self,
        step: usize,
        name: &str,
        origin: Instant,
        began: Instant,
    ) -> LaunchRecord {
        let (start, duration) = (began - origin, began.elapsed());
        LaunchRecord {
            step,
            name: name.to_owned(),
            #[cfg(feature = "vulkan")]
            device: "cpu",
            source: self.executable.program.source(step).to_owned(),
            types: String::new(),
            sizes: Vec::new(),
            tasks: 1,
            flops: 0,
            bytes: 0,
            start,
            duration,
            spans: vec![ThreadSpan { thread: 0, start, end: start + duration }],
        }
    }
}
