//! The virtual machine.

#[cfg(feature = "vulkan")]
mod device;
mod frame;
mod launch;

use std::time::Instant;

use smallvec::SmallVec;

pub(crate) use frame::Frame;

use crate::builtins::Builtin;
use crate::error::invalid;
use crate::float_mode::StandardFloatMode;
use crate::loader::Code;
use crate::memory::POISON;
use crate::memory::reuse::User;
use crate::program::{Call, Cpu, Instr, KernelFn, Program};
use crate::threads::{self, StopFlag, Threads};
use crate::{Error, LaunchRecord, Result, RunOptions, Tensor, Value};
#[cfg(feature = "vulkan")]
use crate::{program::DeviceCall, vulkan::Placement};

/// A program whose kernels and builtins have been looked up.
pub(crate) struct Executable {
    pub(crate) program: Program,
    pub(crate) threads: Threads,
    pub(crate) user: User,
    kernels: Vec<KernelFn>,
    /// For each step, its builtin if it is a call.
    builtins: Vec<Option<Builtin>>,
    _code: Code,
    /// Set if the program is for a GPU.
    #[cfg(feature = "vulkan")]
    pub(crate) placement: Option<Placement>,
}

/// Stands for a kernel that has shaders, and is never called.
#[cfg(feature = "vulkan")]
extern "C" fn on_device(_: *const crate::program::Context, _: i64, _: i64) -> i32 {
    i32::MAX
}

impl Executable {
    /// The program must be [closed](Program::is_closed).
    pub(crate) fn link(program: Program) -> Result<Self> {
        program.cpu().map_or(Ok(()), Cpu::check_host)?;
        let code = Code::load(program.object_code())?;
        #[cfg(feature = "vulkan")]
        let placement = program.shaders().map(|_| Placement::new(&program)).transpose()?;
        let kernels = program.kernels().iter().map(|entry| code.kernel(&entry.symbol));
        #[cfg(feature = "vulkan")]
        let kernels = kernels.zip(0..).map(|(kernel, number)| match &placement {
            Some(placement) if !placement.shaders_of(number).is_empty() => {
                Ok(on_device as KernelFn)
            }
            _ => kernel,
        });
        let kernels = kernels.collect::<Result<_>>()?;
        let builtins = program.code.iter().map(|instr| match instr {
            #[cfg(feature = "vulkan")]
            Instr::Call(call)
                if placement.is_some() && DeviceCall::named(&call.builtin).is_some() =>
            {
                Ok(None)
            }
            Instr::Call(call) => Builtin::named(&call.builtin).map(Some),
            _ => Ok(None),
        });
        let builtins = builtins.collect::<Result<_>>()?;
        Ok(Self {
            program,
            threads: Threads::new(),
            user: User::default(),
            kernels,
            builtins,
            _code: code,
            #[cfg(feature = "vulkan")]
            placement,
        })
    }

    /// Runs on inputs that match the signature. The frame is fit for another run in any case. The
    /// shapes of the caches follow the inputs, and the outputs too.
    pub(crate) fn run(
        &self,
        frame: &mut Frame,
        inputs: Vec<Value>,
        options: &RunOptions,
    ) -> Result<(Vec<Value>, Vec<LaunchRecord>)> {
        let (_mode, _call) = (StandardFloatMode::enter(), threads::count_call());
        #[cfg(feature = "vulkan")]
        let device = self
            .placement
            .as_ref()
            .map(|own| device::DeviceRun::begin(&self.program, own, options))
            .transpose()?;
        let shapes = &self.program.cache_shapes;
        let registers = self.program.inputs.iter().map(|input| input.0);
        for (register, value) in registers.chain(shapes.iter().map(|shape| shape.0)).zip(inputs) {
            frame.set(register, value);
        }
        let profile_start = options.profile.then(Instant::now);
        let mut run = Run {
            executable: self,
            frame,
            options,
            stop: StopFlag::default(),
            profile_start,
            profile: Vec::new(),
            #[cfg(feature = "vulkan")]
            device,
        };
        let outcome = run.execute();
        #[cfg(feature = "vulkan")]
        let outcome = run.end_on_device(outcome);
        let outcome = outcome.map(|()| {
            let outputs = self.program.outputs.iter().chain(shapes.iter().map(|shape| &shape.1));
            (outputs.map(|&register| run.frame.value(register).clone()).collect(), run.profile)
        });
        frame.clear(&self.program);
        self.user.end_run();
        outcome
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        self.user.retire();
    }
}

struct Run<'a> {
    executable: &'a Executable,
    frame: &'a mut Frame,
    options: &'a RunOptions,
    stop: StopFlag,
    profile_start: Option<Instant>,
    profile: Vec<LaunchRecord>,
    #[cfg(feature = "vulkan")]
    device: Option<device::DeviceRun<'a>>,
}

impl Run<'_> {
    fn execute(&mut self) -> Result<()> {
        let program = &self.executable.program;
        let mut step = 0;
        while let Some(instr) = program.code.get(step) {
            step =
                self.perform(step, instr).map_err(|error| match (error, program.source(step)) {
                    (error @ (Error::Cancelled | Error::DeadlineExceeded), _) | (error, "") => {
                        error
                    }
                    // A shader's fault shows some steps later, and has its own node. A device's has none.
                    #[cfg(feature = "vulkan")]
                    (error @ (Error::Node { .. } | Error::Device { .. }), _)
                        if self.device.is_some() =>
                    {
                        error
                    }
                    (cause, node) => Error::Node { node: node.to_owned(), cause: Box::new(cause) },
                })?;
        }
        Ok(())
    }

    /// Performs one step and gives the position of the next.
    #[inline]
    fn perform(&mut self, step: usize, instr: &Instr) -> Result<usize> {
        let frame = &mut *self.frame;
        match *instr {
            Instr::Int { op, dst, a, b } => {
                let result = op.apply(frame.int(a), frame.int(b));
                frame.set_int(
                    dst,
                    result.ok_or_else(|| invalid!("a size is too large to compute"))?,
                );
            }
            Instr::Select { dst, condition, a, b } => {
                frame.set_int(dst, frame.int(if frame.int(condition) != 0 { a } else { b }));
            }
            Instr::Copy { dst, src } => frame.set_int(dst, frame.int(src)),
            Instr::Dim { dst, tensor, axis } => {
                let size = frame.value(tensor).shape().and_then(|s| s.get(axis as usize).copied());
                frame
                    .set_int(dst, size.ok_or_else(|| invalid!("there is no axis {axis}"))? as i128);
            }
            Instr::Read { ref dst, buffer, dtype } => {
                let (start, size) = (frame.address(buffer)?, dtype.size());
                for (index, &register) in dst.iter().enumerate() {
                    let mut bits = [0; 8];
                    // SAFETY: the program is trusted to stay within its buffers.
                    unsafe { start.add(index * size).copy_to(bits.as_mut_ptr(), size) };
                    frame.set_int(register, dtype.decode_int(u64::from_le_bytes(bits)));
                }
            }
            Instr::Write { buffer, dtype, ref values } => {
                let (start, size) = (frame.address(buffer)?, dtype.size());
                for (index, &register) in values.iter().enumerate() {
                    let bits = dtype.encode_int(frame.int(register)).to_le_bytes();
                    // SAFETY: the program is trusted to write only within its fresh buffers.
                    unsafe { start.add(index * size).copy_from(bits.as_ptr(), size) };
                }
            }
            Instr::Check { condition, ref message, ref shown } if frame.int(condition) == 0 => {
                let fill = |text: String, &at| text.replacen("{}", &frame.int(at).to_string(), 1);
                return Err(Error::Invalid(shown.iter().fold(message.clone(), fill)));
            }
            Instr::Check { .. } => {}
            Instr::Expect { tensor, dtype, rank } => {
                let value = frame.value(tensor);
                let fits = |t: &Tensor| t.dtype() == dtype && t.shape().len() == rank as usize;
                if !value.as_tensor().is_ok_and(fits) {
                    return Err(invalid!(
                        "expected {dtype} of rank {rank}, got {}",
                        value.describe()
                    ));
                }
            }
            Instr::Arena { dst, bytes } => frame.take_segment(dst, frame.size(bytes)?)?,
            Instr::Alloc { dst, dtype, ref dims } => frame.allocate(dst, dtype, dims)?,
            Instr::Reshape { dst, src, ref dims } => {
                frame.set(dst, frame.tensor(src)?.reshaped(&frame.shape(dims)?)?.into());
            }
            Instr::Assign { dst, src } => frame.assign(dst, src),
            Instr::Free(register) => frame.free(register),
            Instr::Poison { buffer, bytes } => {
                let (start, bytes) = (frame.address(buffer)?, frame.size(bytes)?);
                // SAFETY: the program is trusted to write only within its own dead buffers.
                unsafe { start.write_bytes(POISON, bytes) };
            }
            #[cfg(feature = "vulkan")]
            Instr::Launch(_) | Instr::Call(_)
                if self.device.is_some() && self.perform_on_device(step, instr)? => {}
            Instr::Launch(ref launch) => self.launch(step, launch)?,
            Instr::Call(ref call) => self.call(step, call)?,
            Instr::JumpUnless { condition, .. } if self.frame.int(condition) != 0 => {}
            Instr::Jump { target } | Instr::JumpUnless { target, .. } => {
                if target as usize <= step {
                    self.options.poll()?;
                }
                return Ok(target as usize);
            }
        }
        Ok(step + 1)
    }

    fn call(&mut self, step: usize, call: &Call) -> Result<()> {
        self.options.poll()?;
        let builtin = self.executable.builtins[step].as_ref().expect("every call was linked");
        if builtin.writes_run && self.profile_start.is_none() && self.frame.write_short_run(call) {
            return Ok(());
        }
        let mut ints = SmallVec::<[i64; 8]>::new();
        for &register in &call.ints {
            ints.push(self.frame.int64(register)?);
        }
        let inputs = call.inputs.iter().map(|&input| self.frame.take(input)).collect();
        let times = self.profile_start.map(|origin| (origin, Instant::now()));
        let model = (&self.executable.user, &self.executable.threads);
        let (results, tasks) = builtin.run(inputs, &ints, self.options, Some(model))?;
        if let Some((origin, began)) = times {
            let record = self.record(step, &call.builtin, origin, began);
            self.profile.push(LaunchRecord { tasks: tasks as u64, ..record });
        }
        if let [Value::Sequence(tensors)] = &results[..] {
            self.executable.user.note_sequence(tensors.len());
        }
        if results.len() != call.results.len() {
            let (name, expected) = (&call.builtin, call.results.len());
            return Err(invalid!("`{name}` gave {} results, not {expected}", results.len()));
        }
        call.results
            .iter()
            .zip(results)
            .for_each(|(&register, value)| self.frame.set(register, value));
        Ok(())
    }
}
