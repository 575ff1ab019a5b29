//! The steps of a run that are a GPU's: launches of shaders, and the calls that handle its tensors.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::{Executable, Frame, Run};
use crate::builtins::dtype_code;
use crate::error::invalid;
use crate::program::{Call, DeviceCall, Instr, Launch, Parameter, Program};
use crate::tensor::byte_size;
use crate::vulkan::{Access, Block, Dispatch, Placement, Resident, Stop, Stream};
use crate::{DType, Error, LaunchRecord, Result, RunOptions, Tensor, Value};

const CUT_SHORT: &str = "the driver ended a long loop early, as lavapipe does after 65,535 trips; \
                         use a real GPU or smaller inputs, or compile the model for the CPU";

pub(super) struct DeviceRun<'a> {
    program: &'a Program,
    placement: &'a Placement,
    options: &'a RunOptions,
    resident: Arc<Resident>,
    stream: Stream,
    /// The position of each record that awaits its time, and the stream's commands that it is of.
    records: Vec<(usize, Range<usize>)>,
}

impl<'a> DeviceRun<'a> {
    pub fn begin(
        program: &'a Program,
        placement: &'a Placement,
        options: &'a RunOptions,
    ) -> Result<Self> {
        let (resident, stream) = placement.begin_run(program, options)?;
        Ok(Self { program, placement, options, resident, stream, records: Vec::new() })
    }

    fn error(&self, stop: Stop) -> Error {
        let (step, message) = match stop {
            Stop::Error(error) => return error,
            Stop::Fault { step, message } => (step, message as usize),
        };
        let Instr::Launch(launch) = &self.program.code()[step] else {
            unreachable!("only a launch has a status")
        };
        let messages = &self.program.kernels()[launch.kernel as usize].messages;
        match (messages.get(message.wrapping_sub(1)), self.program.source(step)) {
            (Some(message), "") => invalid!("{message}"),
            (Some(message), node) => {
                Error::Node { node: node.to_owned(), cause: Box::new(invalid!("{message}")) }
            }
            (None, "") => Error::Device { problem: CUT_SHORT.to_owned() },
            (None, node) => Error::Device { problem: format!("{node}: {CUT_SHORT}") },
        }
    }

    fn launch(&mut self, frame: &Frame, step: usize, launch: &Launch) -> Result<(), Stop> {
        let sizes = launch.sizes.iter().map(|&size| frame.int64(size));
        let sizes = sizes.collect::<Result<SmallVec<[i64; 32]>>>()?;
        let shaders = self.program.shaders().unwrap_or_default();
        let is_right = |&at: &usize| {
            shaders[at].condition.is_none_or(|size| sizes.get(size as usize) != Some(&0))
        };
        let at = self.placement.shaders_of(launch.kernel).iter().copied().find(is_right);
        let parameters = Parameter::FIXED + sizes.len() + launch.buffers.len();
        let at = at.filter(|_| parameters <= Parameter::MAX_COUNT);
        let at = at.ok_or_else(|| invalid!("no shader of the kernel can take its arguments"))?;

        let scratch_bytes = frame.size(launch.scratch)?;
        let scratch = (scratch_bytes > 0).then(|| self.allocate(scratch_bytes)).transpose()?;
        let mut buffers = SmallVec::<[Access; 16]>::new();
        for (position, buffer) in (0..).zip(&launch.buffers) {
            let block = match self.resident.weight(self.program, buffer.object) {
                Some(weight) => weight,
                None => frame.tensor(buffer.object)?.device_block().ok_or_else(not_on_device)?,
            };
            let writes = shaders[at].written.contains(&position);
            buffers.push(Access::new(block, frame.int(buffer.offset) as u64, writes));
        }
        let dispatch = Dispatch {
            step,
            pipeline: self.resident.pipeline(self.program, at)?,
            tasks: frame.int64(launch.tasks)? as u64,
            flops: frame.estimate(launch.flops),
            bytes: frame.estimate(launch.bytes),
            sizes: &sizes,
            buffers: &buffers,
            scratch: scratch.as_ref().map(|block| Access::new(block, 0, true)),
        };
        self.stream.dispatch(&dispatch, self.options)
    }

    fn allocate(&mut self, bytes: usize) -> Result<Block, Stop> {
        let block = self.stream.allocate(bytes, self.options)?;
        if self.program.poisons {
            self.stream.poison(&block, self.options)?;
        }
        Ok(block)
    }

    /// Does a call, and gives the bytes that it copied.
    fn call(&mut self, frame: &mut Frame, kind: DeviceCall, call: &Call) -> Result<usize, Stop> {
        let inputs: Vec<Value> = call.inputs.iter().map(|&input| frame.take(input)).collect();
        // An empty optional has nothing to copy, and is its own result.
        let is_empty: Vec<bool> = inputs.iter().map(|input| matches!(input, Value::None)).collect();
        let present = inputs.into_iter().filter(|input| !matches!(input, Value::None));
        let mut tensors = present.map(Value::into_tensor).collect::<Result<Vec<Tensor>>>()?;
        let copied = match (kind, &mut tensors[..], &call.ints[..]) {
            (DeviceCall::Allocate, [], [code, dims @ ..]) => {
                let (code, shape) = (frame.int64(*code)?, frame.shape(dims)?);
                let dtype = DType::ALL.iter().copied().find(|&dtype| dtype_code(dtype) == code);
                let dtype = dtype.ok_or_else(|| invalid!("{code} is not the code of a dtype"))?;
                let bytes = byte_size(dtype, &shape)?;
                tensors.push(Tensor::on_device(dtype, &shape, self.allocate(bytes)?.into(), bytes));
                0
            }
            (DeviceCall::Upload, all, []) => {
                all.iter_mut().map(|tensor| self.upload(tensor)).sum::<Result<_, _>>()?
            }
            (DeviceCall::Download, all, []) => self.download(all)?,
            (DeviceCall::Extend, [tensor], dims) => {
                self.upload(tensor)? + self.extend(tensor, &frame.shape(dims)?)?
            }
            _ => return Err(invalid!("`{}` cannot take these arguments", kind.name()).into()),
        };
        let mut tensors = tensors.into_iter();
        for (n, &result) in call.results.iter().enumerate() {
            let tensor = if is_empty.get(n) == Some(&true) { None } else { tensors.next() };
            frame.set(result, tensor.map_or(Value::None, Value::Tensor));
        }
        Ok(copied)
    }

    /// Moves `tensor`, and gives the bytes that were copied for that. So do the two below.
    fn upload(&mut self, tensor: &mut Tensor) -> Result<usize, Stop> {
        if tensor.device_block().is_some_and(|block| self.stream.is_on_its_device(block)) {
            return Ok(0);
        }
        // A session's state may be on the device that the model had before.
        let source = tensor.on_host()?;
        let block = self.stream.allocate(source.size(), self.options)?;
        self.stream.upload(source.bytes(), &block, self.options)?;
        *tensor = Tensor::on_device(source.dtype(), source.shape(), block.into(), source.size());
        Ok(source.size())
    }

    fn download(&mut self, tensors: &mut [Tensor]) -> Result<usize, Stop> {
        let is_here = |block: &Arc<Block>| self.stream.is_on_its_device(block);
        for tensor in tensors.iter_mut().filter(|own| !own.device_block().is_some_and(is_here)) {
            *tensor = tensor.on_host()?;
        }
        let wanted = tensors.iter().filter_map(|tensor| Some((tensor, &**tensor.device_block()?)));
        let wanted: Vec<(&Tensor, &Block)> = wanted.collect();
        if wanted.is_empty() {
            return Ok(0);
        }
        let copies = self.stream.download(&wanted, self.options)?;
        let bytes = copies.iter().map(Tensor::size).sum();
        let places = tensors.iter_mut().filter(|tensor| tensor.device_block().is_some());
        places.zip(copies).for_each(|(tensor, copy)| *tensor = copy);
        Ok(bytes)
    }

    fn extend(&mut self, tensor: &mut Tensor, shape: &[usize]) -> Result<usize, Stop> {
        let (dtype, held) = (tensor.dtype(), tensor.size());
        let bytes = byte_size(dtype, shape)?;
        let own = tensor.own_device_block().filter(|block| block.capacity() >= bytes).cloned();
        let copied = if own.is_some() { 0 } else { held.min(bytes) };
        let block = match own {
            Some(block) => block,
            None => {
                // What has grown will grow again.
                let room = if bytes > held { bytes.saturating_mul(2) } else { bytes };
                let block = match self.allocate(room) {
                    Err(Stop::Error(Error::Device { .. })) if room > bytes => self.allocate(bytes),
                    allocated => allocated,
                }?;
                let old = tensor.device_block().ok_or_else(not_on_device)?;
                self.stream.copy([old, &block], copied, self.options)?;
                block.into()
            }
        };
        *tensor = Tensor::on_device(dtype, shape, block, bytes);
        Ok(copied)
    }
}

fn not_on_device() -> Error {
    invalid!("a shader was given a tensor that is not on its device")
}

impl Executable {
    /// Moves tensors from the model's device to the host, outside a run.
    pub(crate) fn download(&self, tensors: &mut [Tensor], options: &RunOptions) -> Result<()> {
        self.between_runs(options, |device| device.download(tensors))
    }

    /// Moves a tensor the other way.
    pub(crate) fn upload(&self, tensor: &mut Tensor, options: &RunOptions) -> Result<()> {
        self.between_runs(options, |device| device.upload(tensor))
    }

    fn between_runs(
        &self,
        options: &RunOptions,
        copy: impl FnOnce(&mut DeviceRun<'_>) -> Result<usize, Stop>,
    ) -> Result<()> {
        let Some(placement) = &self.placement else { return Ok(()) };
        let mut device = DeviceRun::begin(&self.program, placement, options)?;
        let outcome = copy(&mut device).and_then(|_| device.stream.finish(options));
        device.resident.keep(device.stream);
        outcome.map_err(Stop::of_copies)
    }
}

impl Run<'_> {
    /// Does the step if it is the device's, and says whether it was.
    pub(super) fn perform_on_device(&mut self, step: usize, instr: &Instr) -> Result<bool> {
        let Some(device) = &mut self.device else { return Ok(false) };
        let (first, frame) = (device.stream.timed_commands(), &mut *self.frame);
        let (name, launch, bytes) = match instr {
            Instr::Launch(launch) if !device.placement.shaders_of(launch.kernel).is_empty() => {
                self.options.poll()?;
                if frame.int64(launch.tasks)? > 0 {
                    device.launch(frame, step, launch).map_err(|stop| device.error(stop))?;
                }
                (launch.name.as_str(), Some(launch), frame.estimate(launch.bytes))
            }
            Instr::Call(call) => {
                let Some(kind) = DeviceCall::named(&call.builtin) else { return Ok(false) };
                let copied = device.call(frame, kind, call).map_err(|stop| device.error(stop))?;
                (kind.name(), None, copied as u64)
            }
            _ => return Ok(false),
        };
        let commands = first..device.stream.timed_commands();
        if let Some(origin) = self.profile_start.filter(|_| !commands.is_empty()) {
            device.records.push((self.profile.len(), commands));
            let record = self.record(step, name, origin, Instant::now());
            let mut record = LaunchRecord { device: "vulkan", bytes, spans: Vec::new(), ..record };
            if let Some(launch) = launch {
                record.types = launch.types.clone();
                record.sizes =
                    launch.sizes.iter().flat_map(|&size| self.frame.int64(size)).collect();
                (record.tasks, record.flops) =
                    (self.frame.estimate(launch.tasks), self.frame.estimate(launch.flops));
            }
            self.profile.push(record);
        }
        Ok(true)
    }

    /// Finishes the device's work once the steps have had this `outcome`.
    pub(super) fn end_on_device(&mut self, outcome: Result<()>) -> Result<()> {
        let Some(mut device) = self.device.take() else { return outcome };
        let times = outcome
            .and_then(|()| device.stream.end(self.options).map_err(|stop| device.error(stop)));
        device.resident.keep(device.stream);
        let (times, Some(origin)) = (times?, self.profile_start) else { return Ok(()) };
        for (at, commands) in device.records {
            let (record, times) = (&mut self.profile[at], &times[commands]);
            record.start = times[0].start - origin;
            record.duration = times.iter().map(|time| time.end - time.start).sum::<Duration>();
        }
        Ok(())
    }
}
