//! Object code that is loaded by itself, outside any model.

use super::{Cpu, KernelFn};
use crate::Result;
use crate::loader::Code;

/// Executable copies of ELF objects, for calling their kernels without a [`Program`](super::Program).
///
/// ```no_run
/// use std::sync::atomic::AtomicBool;
/// use tensmith_runtime::program::{Context, Cpu, LoadedCode};
///
/// let cpu = Cpu { architecture: "x86_64".into(), features: vec!["avx2".into()] };
/// let code = LoadedCode::load(&cpu, &[std::fs::read("twice.o")?])?;
/// let (mut x, mut y) = ([1.0f32; 8], [0.0f32; 8]);
/// let buffers = [x.as_mut_ptr().cast(), y.as_mut_ptr().cast()];
/// let (sizes, stop) = ([8], AtomicBool::new(false));
/// let context = Context {
///     buffers: buffers.as_ptr(),
///     sizes: sizes.as_ptr(),
///     scratch: std::ptr::null_mut(),
///     stop: &stop,
/// };
/// let kernel = code.kernel("twice")?;
/// // SAFETY: `code` is alive, and this kernel's one task takes two buffers of `sizes[0]` floats.
/// assert_eq!(unsafe { kernel(&context, 0, 1) }, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct LoadedCode(Code);

impl LoadedCode {
    /// Relocates `objects`, unless this processor lacks something of the `cpu` that they are for.
    pub fn load(cpu: &Cpu, objects: &[Vec<u8>]) -> Result<Self> {
        cpu.check_host()?;
        Code::load(objects).map(Self)
    }

    /// The global function of that name. It may be called only while `self` lives, and with the
    /// buffers, sizes and scratch that it was compiled for.
    pub fn kernel(&self, symbol: &str) -> Result<KernelFn> {
        self.0.kernel(symbol)
    }
}
