//! Turns the [loop IR](tensmith_ir::tir) of workgroups into SPIR-V for Vulkan 1.3, with no shader
//! compiler. Its functions are unstable, as the loop IR is.
//!
//! The translation is one to one. A GPU's arithmetic is scalar, so each lane of a variable is a value
//! of its own, and lanes are joined only to be loaded and stored. `docs/artifact.md` says how a shader
//! gets its buffers and sizes. Functions such as `exp`, arithmetic on storage types, views and dot
//! products have no translation.
//!
//! ```
//! use tensmith_codegen_spirv::{assembly, compile};
//! use tensmith_ir::tir::Code;
//!
//! // Each invocation squares four floats where they lie.
//! let code: Code = "
//!     kernel(n) task t {
//!       @x: f32[256*n] = argument 0
//!       workgroup i < 64
//!       %x: f32x4 = @x[256*t + 4*i]
//!       %squares: f32x4 = %x * %x
//!       @x[256*t + 4*i] <- %squares
//!     }"
//! .parse()?;
//!
//! let shaders = compile("square", 0, &code)?;
//! assert_eq!(shaders[0].written, [0]);
//! assert_eq!(assembly("square", &code)?.matches("OpFMul").count(), 4);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod arithmetic;
mod casts;
mod emitter;
mod index;
mod kernel;
mod lavapipe;
mod memory;
mod rvalue;
mod subgroups;

use rspirv::binary::{Assemble, Disassemble};
use tensmith_ir::runtime::program::Shader;
use tensmith_ir::tir::Code;

use emitter::Class;
use kernel::Kernel;

/// A kernel that could not be compiled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot compile kernel `{kernel}` for a GPU: {cause}; compile the model for the CPU")]
pub struct Error {
    kernel: String,
    cause: String,
}

/// The error is the cause; the entry points add the kernel's name.
type Result<T, E = String> = std::result::Result<T, E>;

fn in_kernel(symbol: &str) -> impl FnOnce(String) -> Error {
    move |cause| Error { kernel: symbol.to_owned(), cause }
}

/// The class of the indices in each of a kernel's shaders, and the size that says when it is right.
fn versions(code: &Code) -> Result<Vec<(Class, Option<u32>)>> {
    code.verify().map_err(|error| error.cause().to_owned())?;
    let is_narrow = code.workgroup().ok_or("it does not start with a `workgroup`")?.is_narrow;
    let size = code.sizes.iter().position(|&size| is_narrow.as_sym() == Some(size));
    Ok(match (is_narrow.as_const(), size) {
        (Some(0), _) => vec![(Class::U64, None)],
        (Some(_), _) => vec![(Class::U32, None)],
        (_, Some(size)) => vec![(Class::U32, Some(size as u32)), (Class::U64, None)],
        _ => return Err(format!("`narrow if` takes a number or a size, not `{is_narrow}`")),
    })
}

/// **Unstable.** The shaders of the program's kernel of this `number`: one, or two if a size decides
/// whether its indices have 32 bits.
pub fn compile(symbol: &str, number: u32, code: &Code) -> Result<Vec<Shader>, Error> {
    let shader = |(indices, condition)| {
        let (module, features) = Kernel::translate(code, indices)?;
        let written = code.written_arguments().into_iter().map(|at| at as u32).collect();
        Ok(Shader { kernel: number, condition, written, features, words: module.assemble() })
    };
    versions(code).and_then(|all| all.into_iter().map(shader).collect()).map_err(in_kernel(symbol))
}

/// **Unstable.** The first of a kernel's shaders as text, for reading.
pub fn assembly(symbol: &str, code: &Code) -> Result<String, Error> {
    let first = versions(code).and_then(|all| Kernel::translate(code, all[0].0));
    Ok(first.map_err(in_kernel(symbol))?.0.disassemble())
}
