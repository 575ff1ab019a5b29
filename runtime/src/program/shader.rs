//! Kernels for a GPU, and what the runtime gives them.

/// A kernel as a SPIR-V module, whose entry point `main` does one task in each workgroup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shader {
    /// What [`Program::kernel`](super::Program::kernel) gave. A kernel may have several shaders.
    pub kernel: u32,
    /// The position of a size, if the shader is right only where that is not 0. A launch takes its
    /// kernel's first shader that is right.
    pub condition: Option<u32>,
    /// The positions of the buffers that it writes.
    pub written: Vec<u32>,
    /// The optional features of a device that it uses, by Vulkan's names.
    pub features: Vec<String>,
    /// The module.
    pub words: Vec<u32>,
}

/// A shader's parameters are 64-bit integers in the uniform buffer at set 0, binding 0. These come
/// first, then the launch's sizes, and then the addresses of its buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    /// The address of a `u32`. A shader that fails takes the atomic minimum of that and of its
    /// [`Parameter::FirstStatus`] plus the number of its message, counted from 1.
    Status,
    /// The status that says that the driver ended one of the shader's loops early.
    FirstStatus,
    /// The number of tasks. Workgroups lie in rows, and the last row may have too many.
    Tasks,
    /// The address of the launch's scratch memory.
    Scratch,
    /// The number 2, which the driver's compiler cannot see through. Shaders steer round lavapipe's
    /// faults with it, unless their specialisation constant 0 says that the device is a real GPU.
    Two,
}

impl Parameter {
    /// How many there are before the sizes.
    pub const FIXED: usize = 5;
    /// The most that a shader may have in all.
    pub const MAX_COUNT: usize = 2048;
}

impl Shader {
    /// The most invocations in a workgroup.
    pub const MAX_INVOCATIONS: usize = 256;
    /// The most shared memory that a workgroup may use.
    pub const MAX_SHARED_BYTES: usize = 32 << 10;
    /// Every buffer starts at a multiple of this.
    pub const ALIGNMENT: usize = 64;
}

/// The calls by which bytecode handles tensors in a GPU's memory. Only a launch of a shader may read
/// or write such a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceCall {
    /// Gives a tensor with arbitrary contents. The integers are its dtype's code and its dims.
    Allocate,
    /// Gives each input on the device. One that is there already is not copied.
    Upload,
    /// Likewise for the CPU. It waits for all launches so far.
    Download,
    /// Gives a tensor that starts with the input's elements, and that a launch may update in place.
    /// The integers are its dims.
    Extend,
}

impl DeviceCall {
    /// Its name as a builtin.
    pub fn name(self) -> &'static str {
        match self {
            Self::Allocate => "device.allocate",
            Self::Upload => "device.upload",
            Self::Download => "device.download",
            Self::Extend => "device.extend",
        }
    }

    /// The call of that name, if it is one.
    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::Allocate, Self::Upload, Self::Download, Self::Extend];
        all.into_iter().find(|call| call.name() == name)
    }
}
