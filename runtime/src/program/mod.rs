//! **Unstable.** What a compiler hands to the runtime. Running a model needs nothing from here.
//!
//! A [`Program`] is bytecode for a register machine, with the kernels that it launches and the
//! constants that they read. It is trusted like any executable: nothing checks that its kernels
//! stay within their buffers. An [`Artifact`] is a file of one or more programs. `docs/artifact.md`
//! describes the file, the kernels' calling convention and the objects that can be loaded.
//!
//! ```
//! use tensmith_runtime::program::{Instr, Program};
//! use tensmith_runtime::{DType, Dim, Model, Tensor, ValueType};
//!
//! let vector = |dims| ValueType::Tensor { dtype: DType::I32, dims };
//! let mut program = Program::default();
//! let x = program.input("x", vector(vec![Dim::Fixed(2), Dim::Fixed(2)]), None);
//! let (flat, four) = (program.object(), program.literal(4));
//! program.push(Instr::Reshape { dst: flat, src: x, dims: vec![four] }, "flatten");
//! program.output("y", vector(vec![Dim::Fixed(4)]), flat);
//!
//! let outputs = Model::from_program(program)?.run([("x", Tensor::from_slice(&[2, 2], &[1, 2, 3, 4])?)])?;
//! assert_eq!(outputs.tensor("y")?.shape(), [4]);
//! # Ok::<(), tensmith_runtime::Error>(())
//! ```

pub(crate) mod artifact;
mod code;
mod cpu;
mod disassemble;
mod instr;
mod references;
mod shader;
mod state;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use artifact::{Artifact, Entry, Weight};
#[doc(hidden)]
pub use artifact::{FORMAT_VERSION, HEADER_SIZE, is_artifact};
pub use code::LoadedCode;
pub use cpu::{Cpu, host_has_feature};
pub use instr::{Argument, Buffer, Call, Instr, Int, IntOp, Launch, Obj};
pub use shader::{DeviceCall, Parameter, Shader};
pub use state::{CACHE_TILE, Cache, CacheLayout, Tie};

use crate::{Port, Result, Signature, Tensor, Value, ValueType};

/// What a kernel is given. Artifacts hold code that relies on its layout, so it only grows at its end.
#[repr(C)]
#[derive(Debug)]
pub struct Context {
    /// The addresses of the launch's buffers, each aligned to its element type at least.
    pub buffers: *const *mut u8,
    /// The launch's size parameters.
    pub sizes: *const i64,
    /// Memory for this thread alone, aligned to 64 bytes, with arbitrary contents.
    pub scratch: *mut u8,
    /// True once the run is to stop. A kernel gets it by calling [`STOP_FLAG_FUNCTION`], so that a
    /// runtime without this field refuses to load it.
    pub stop: *const AtomicBool,
}

/// The function that takes a kernel's [`Context`] and gives its `stop`.
pub const STOP_FLAG_FUNCTION: &str = "tensmith_stop_flag";

/// The status of a kernel that saw its stop flag raised.
pub const STOPPED: i32 = -1;

/// Runs tasks `begin..end`. Gives 0, [`STOPPED`], or `k` to fail with the kernel's `k`-th message, from 1.
pub type KernelFn = unsafe extern "C" fn(context: *const Context, begin: i64, end: i64) -> i32;

/// A [`KernelFn`] in the program's object code, or one that has [`Shader`]s.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelEntry {
    /// The global symbol that one of the objects defines.
    pub symbol: String,
    /// What each non-zero status means.
    pub messages: Vec<String>,
}

/// The name of a constant that was given none.
const UNNAMED_CONSTANT: &str = "constant";

/// One compiled function: all that a [`Model`](crate::Model) runs.
#[derive(Clone, Default)]
pub struct Program {
    signature: Signature,
    /// Each input's register, and the constant that is its default value.
    pub(crate) inputs: Vec<(Obj, Option<Obj>)>,
    pub(crate) outputs: Vec<Obj>,
    ties: Vec<Tie>,
    /// The registers of each shape before and after a run. They follow the inputs and the outputs.
    pub(crate) cache_shapes: Vec<(Obj, Obj)>,
    /// For each integer register, its value if it is a literal.
    pub(crate) ints: Vec<Option<i64>>,
    /// For each object register, its index in `constants` if it is one.
    pub(crate) objects: Vec<Option<u32>>,
    pub(crate) code: Vec<Instr>,
    /// The source of the steps from each position up to the next listed.
    sources: Vec<(usize, String)>,
    kernels: Vec<KernelEntry>,
    cpu: Option<Cpu>,
    pub(crate) poisons: bool,
    constants: Vec<Tensor>,
    /// One for each of `constants`.
    constant_names: Vec<Arc<str>>,
    object_code: Vec<Vec<u8>>,
    /// Set if it is for a GPU, even if no kernel runs there.
    #[cfg(feature = "vulkan")]
    shaders: Option<Vec<Shader>>,
}

impl Program {
    /// A new integer register.
    pub fn int(&mut self) -> Int {
        self.ints.push(None);
        Int(self.ints.len() as u32 - 1)
    }

    /// A new integer register that always holds `value`.
    pub fn literal(&mut self, value: i64) -> Int {
        self.ints.push(Some(value));
        Int(self.ints.len() as u32 - 1)
    }

    /// A new object register.
    pub fn object(&mut self) -> Obj {
        self.objects.push(None);
        Obj(self.objects.len() as u32 - 1)
    }

    /// A new object register that always holds `tensor`. It must not be moved from or freed.
    pub fn constant(&mut self, tensor: Tensor) -> Obj {
        self.named_constant("", tensor)
    }

    /// As [`Program::constant`], with a name that tells people where it came from. An [`Artifact`]
    /// makes the names unique.
    pub fn named_constant(&mut self, name: &str, tensor: Tensor) -> Obj {
        self.constant_names.push(if name.is_empty() { UNNAMED_CONSTANT } else { name }.into());
        self.objects.push(Some(self.constants.len() as u32));
        self.constants.push(tensor);
        Obj(self.objects.len() as u32 - 1)
    }

    /// Adds an input, and gives the register that holds it, checked, when a run starts.
    pub fn input(&mut self, name: &str, ty: ValueType, default: Option<Tensor>) -> Obj {
        self.signature.inputs.push(Port::new(name, ty, default.is_some()));
        let register = self.object();
        let default = default.map(|tensor| self.named_constant(&format!("input {name:?}"), tensor));
        self.inputs.push((register, default));
        register
    }

    /// Adds an output, which is what `register` holds after the last step.
    pub fn output(&mut self, name: &str, ty: ValueType, register: Obj) {
        self.signature.outputs.push(Port::new(name, ty, false));
        self.outputs.push(register);
    }

    /// Adds a kernel, and gives the number that launches know it by.
    pub fn kernel(&mut self, entry: KernelEntry) -> u32 {
        self.kernels.push(entry);
        self.kernels.len() as u32 - 1
    }

    /// Appends a step. `source` names the nodes that it came from, in errors and profiles.
    pub fn push(&mut self, instr: Instr, source: &str) {
        if self.source(self.code.len()) != source {
            self.sources.push((self.code.len(), source.to_owned()));
        }
        self.code.push(instr);
    }

    /// Makes runs fill fresh and freed memory with NaNs, so that a wrong read shows.
    pub fn set_poisons(&mut self, poisons: bool) {
        self.poisons = poisons;
    }

    /// Supplies the relocatable ELF objects that define the kernels, and what they need to run.
    pub fn set_object_code(&mut self, cpu: Cpu, objects: Vec<Vec<u8>>) {
        self.cpu = Some(cpu);
        self.object_code = objects;
    }

    /// Makes it a program for a GPU, on which the kernels that have these shaders run.
    #[cfg(feature = "vulkan")]
    pub fn set_shaders(&mut self, shaders: Vec<Shader>) {
        self.shaders = Some(shaders);
    }

    /// Its shaders, if it is for a GPU.
    #[cfg(feature = "vulkan")]
    pub fn shaders(&self) -> Option<&[Shader]> {
        self.shaders.as_deref()
    }

    /// Copies the constants that are windows into somebody else's bytes, such as a model's file.
    pub fn own_constants(&mut self) -> Result<()> {
        for constant in self.constants.iter_mut().filter(|constant| constant.is_window()) {
            *constant = Tensor::from_bytes(constant.dtype(), constant.shape(), constant.bytes())?;
        }
        Ok(())
    }

    /// For storing them apart. The program may be run only with the constants that it was made with.
    #[doc(hidden)]
    pub fn constants_mut(&mut self) -> &mut [Tensor] {
        &mut self.constants
    }

    /// The names and types of the inputs and outputs.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// The bytecode.
    pub fn code(&self) -> &[Instr] {
        &self.code
    }

    /// The nodes that the step at this position came from.
    pub fn source(&self, step: usize) -> &str {
        let after = self.sources.partition_point(|(start, _)| *start <= step);
        self.sources[..after].last().map_or("", |(_, source)| source)
    }

    /// The distinct kernels.
    pub fn kernels(&self) -> &[KernelEntry] {
        &self.kernels
    }

    /// The weights and other constants.
    pub fn constants(&self) -> &[Tensor] {
        &self.constants
    }

    /// The ELF objects.
    pub fn object_code(&self) -> &[Vec<u8>] {
        &self.object_code
    }

    /// What the object code needs, once there is any.
    pub fn cpu(&self) -> Option<&Cpu> {
        self.cpu.as_ref()
    }

    /// The constant that a register holds, if it is one.
    pub fn constant_in(&self, register: Obj) -> Option<&Tensor> {
        self.objects[register.index()].map(|index| &self.constants[index as usize])
    }

    /// What an input that was left out holds.
    pub(crate) fn default_value(&self, input: usize) -> Value {
        let default = self.inputs[input].1.and_then(|register| self.constant_in(register));
        default.cloned().map_or(Value::None, Value::Tensor)
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}
