//! What a model keeps on its device: weights, pipelines, and the streams of finished runs.

use std::sync::{Arc, Mutex, OnceLock};

use super::device::{Device, choose, devices};
use super::gpu::{Gpu, Pipeline, lock};
use super::instance::instance;
use super::memory::{Block, Side};
use super::stream::{Stop, Stream};
use crate::program::{Instr, Obj, Program, Shader};
use crate::{Error, Result, RunOptions};

/// A model's device. It is chosen, and the weights are put there, only when that is needed, so that
/// the caller can name one after loading.
pub(crate) struct Placement {
    /// For each kernel, the positions of its shaders.
    shaders_of: Vec<Vec<usize>>,
    chosen: Mutex<Option<Chosen>>,
}

struct Chosen {
    device: Device,
    resident: Option<Arc<Resident>>,
}

fn or_default<'c>(chosen: &'c mut Option<Chosen>, program: &Program) -> Result<&'c mut Chosen> {
    match chosen {
        Some(chosen) => Ok(chosen),
        none => Ok(none.insert(Chosen { device: device_for(program, None)?, resident: None })),
    }
}

fn shaders(program: &Program) -> &[Shader] {
    program.shaders().unwrap_or_default()
}

fn device_for(program: &Program, wish: Option<&str>) -> Result<Device> {
    let features = shaders(program).iter().flat_map(|shader| &shader.features);
    let mut needed: Vec<&str> = features.map(String::as_str).collect();
    needed.sort_unstable();
    needed.dedup();
    choose(wish, &needed)
}

impl Placement {
    pub(crate) fn new(program: &Program) -> Result<Self> {
        let mut shaders_of = vec![Vec::new(); program.kernels().len()];
        for (at, shader) in shaders(program).iter().enumerate() {
            let own = shaders_of.get_mut(shader.kernel as usize);
            own.ok_or_else(|| Error::Link("a shader is for no kernel".into()))?.push(at);
        }
        // A machine with no device at all can say so now.
        devices().map(|_| Self { shaders_of, chosen: Mutex::default() })
    }

    pub(crate) fn device(&self, program: &Program) -> Result<Device> {
        Ok(or_default(&mut lock(&self.chosen), program)?.device.clone())
    }

    pub(crate) fn set_device(&self, program: &Program, wish: &str) -> Result<()> {
        let (device, mut chosen) = (device_for(program, Some(wish))?, lock(&self.chosen));
        if chosen.as_ref().is_none_or(|old| old.device.number != device.number) {
            *chosen = Some(Chosen { device, resident: None });
        }
        Ok(())
    }

    /// The positions of a kernel's shaders. It has none if it is the CPU's.
    pub(crate) fn shaders_of(&self, kernel: u32) -> &[usize] {
        &self.shaders_of[kernel as usize]
    }

    /// What one run needs. The first uploads the weights.
    pub(crate) fn begin_run(
        &self,
        program: &Program,
        options: &RunOptions,
    ) -> Result<(Arc<Resident>, Stream)> {
        instance()?;
        let resident = match or_default(&mut lock(&self.chosen), program)? {
            Chosen { resident: Some(resident), .. } => Arc::clone(resident),
            Chosen { device, resident: none } => {
                Arc::clone(none.insert(Arc::new(self.upload(device, program, options)?)))
            }
        };
        let idle = lock(&resident.idle_streams).pop();
        let mut stream = idle.map_or_else(|| Stream::new(&resident.gpu), Ok)?;
        stream.set_resting(false);
        match stream.begin(options) {
            Ok(()) => Ok((resident, stream)),
            Err(error) => {
                resident.keep(stream);
                Err(error)
            }
        }
    }

    fn upload(&self, device: &Device, program: &Program, options: &RunOptions) -> Result<Resident> {
        let gpu = Gpu::open(device)?;
        let mut weights: Vec<Option<Block>> = program.constants().iter().map(|_| None).collect();
        // Its buffers on the host's side are large, so it is not kept.
        let mut stream = Stream::new(&gpu)?;
        for instr in program.code() {
            let Instr::Launch(launch) = instr else { continue };
            let buffers =
                launch.buffers.iter().filter(|_| !self.shaders_of(launch.kernel).is_empty());
            for constant in buffers.filter_map(|buffer| program.objects[buffer.object.index()]) {
                if let none @ None = &mut weights[constant as usize] {
                    let bytes = program.constants()[constant as usize].bytes();
                    let block = none.insert(Block::new(&gpu, Side::Device, bytes.len())?);
                    stream.upload(bytes, block, options).map_err(Stop::of_copies)?;
                }
            }
        }
        stream.finish(options).map_err(Stop::of_copies)?;
        let pipelines = shaders(program).iter().map(|_| OnceLock::new()).collect();
        Ok(Resident { gpu, weights, pipelines, idle_streams: Mutex::default() })
    }
}

pub(crate) struct Resident {
    gpu: Arc<Gpu>,
    /// For each of the program's constants, its copy if a shader reads it.
    weights: Vec<Option<Block>>,
    /// For each shader, once it has been launched.
    pipelines: Vec<OnceLock<Arc<Pipeline>>>,
    idle_streams: Mutex<Vec<Stream>>,
}

impl Resident {
    /// The copy of the constant in `register`, if it holds one.
    pub(crate) fn weight(&self, program: &Program, register: Obj) -> Option<&Block> {
        self.weights[program.objects[register.index()]? as usize].as_ref()
    }

    pub(crate) fn pipeline(&self, program: &Program, shader: usize) -> Result<&Pipeline> {
        if let Some(pipeline) = self.pipelines[shader].get() {
            return Ok(pipeline);
        }
        let pipeline = self.gpu.pipeline(&shaders(program)[shader].words)?;
        Ok(self.pipelines[shader].get_or_init(|| pipeline))
    }

    /// Keeps a run's stream for the next.
    pub(crate) fn keep(&self, stream: Stream) {
        stream.set_resting(true);
        lock(&self.idle_streams).push(stream);
    }
}
