//! Turns the [loop IR](tensmith_ir::tir) into relocatable ELF objects, with LLVM and no C compiler
//! or linker. Its functions are unstable, as the loop IR is.
//!
//! The translation is one to one: loops are neither vectorised nor unrolled. Each kernel becomes a
//! C function, whose convention `docs/artifact.md` gives. It calls only C's maths and memory
//! functions, and the runtime for its stop flag. Accesses are not checked, and arithmetic on storage
//! types such as `bf16` has no translation.
//!
//! ```
//! use tensmith_codegen_llvm::{assembly, run};
//! use tensmith_ir::tir::Code;
//! use tensmith_ir::{Target, Tensor};
//!
//! // Each task squares eight floats where they lie.
//! let code: Code = "
//!     kernel(n) task t {
//!       @x: f32[8*n] = argument 0
//!       %x: f32x8 = @x[8*t]
//!       %squares: f32x8 = %x * %x
//!       @x[8*t] <- %squares
//!     }"
//! .parse()?;
//!
//! let x = Tensor::from_vec(&[16], vec![3.0_f32; 16])?;
//! let after = run(&code, &Target::host()?, &[x], &[2], 2)?;
//! assert_eq!(after[0].to_f64s(), [9.0; 16]);
//!
//! assert!(assembly("square", &code, &Target::named("aarch64")?)?.contains("fmul"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(unsafe_code)]

mod arithmetic;
mod bit_selects;
mod emitter;
mod index;
mod kernel;
mod lanes;
mod machine;
#[allow(unsafe_code)]
mod memory;
mod run;
mod rvalue;
mod scopes;
mod stopping;

use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use inkwell::context::Context;
use inkwell::targets::FileType;
use tensmith_ir::Target;
use tensmith_ir::arith::interning::carrying_table;
use tensmith_ir::runtime::address_space::check_room_for_thread;
use tensmith_ir::tir::Code;

use machine::Machine;
pub use run::run;

/// LLVM recurses on long chains of instructions, and expects a main thread's stack.
const STACK_BYTES: usize = 16 << 20;

/// A kernel that could not be compiled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "cannot compile kernel `{kernel}`: {cause}; unless you wrote its loop IR, this is a bug in \
     Tensmith, please report it"
)]
pub struct Error {
    kernel: String,
    cause: String,
}

/// The error is the cause; the entry points add the kernel's name.
type Result<T, E = String> = std::result::Result<T, E>;

fn in_kernel(symbol: &str) -> impl FnOnce(String) -> Error {
    move |cause| Error { kernel: symbol.to_owned(), cause }
}

/// **Unstable.** Compiles each kernel, on all cores, to an object that defines its symbol.
///
/// `progress` is given the number of kernels finished so far. An object's bytes depend only on its
/// kernel and the target.
pub fn compile(
    kernels: &[(String, Arc<Code>)],
    target: &Target,
    progress: &(dyn Fn(usize) + Sync),
) -> Result<Vec<Vec<u8>>, Error> {
    let _span = tracing::info_span!("llvm", kernels = kernels.len()).entered();
    let (next, finished) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || {
        let machine = Machine::new(target);
        let mut objects = Vec::new();
        loop {
            let position = next.fetch_add(1, Ordering::Relaxed);
            let Some((symbol, code)) = kernels.get(position) else { return objects };
            let machine = machine.as_ref().map_err(String::clone);
            let object = machine.and_then(|m| m.compile(symbol, code, FileType::Object));
            objects.push((position, object.map_err(in_kernel(symbol))));
            progress(finished.fetch_add(1, Ordering::Relaxed) + 1);
        }
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(kernels.len());
    let mut objects = thread::scope(|scope| {
        let spawn = |started| {
            // The threads before this one may not have taken their heaps yet.
            check_room_for_thread(STACK_BYTES, started).ok()?;
            let builder = thread::Builder::new().stack_size(STACK_BYTES);
            builder.spawn_scoped(scope, carrying_table(work)).ok()
        };
        // Fewer threads than asked for only take longer.
        let helpers: Vec<_> = (1..threads).map_while(spawn).collect();
        let mut objects = work();
        for helper in helpers {
            objects.extend(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
        objects
    });
    objects.sort_by_key(|(position, _)| *position);
    objects.into_iter().map(|(_, object)| object).collect()
}

/// **Unstable.** One kernel as optimised LLVM IR, for reading.
pub fn llvm_ir(symbol: &str, code: &Code, target: &Target) -> Result<String, Error> {
    let context = Context::create();
    let module = Machine::new(target).and_then(|machine| machine.module(&context, symbol, code));
    Ok(module.map_err(in_kernel(symbol))?.to_string())
}

/// **Unstable.** One kernel as the assembly of the object that [`compile`] gives, for reading.
pub fn assembly(symbol: &str, code: &Code, target: &Target) -> Result<String, Error> {
    let text = Machine::new(target).and_then(|m| m.compile(symbol, code, FileType::Assembly));
    Ok(String::from_utf8_lossy(&text.map_err(in_kernel(symbol))?).into_owned())
}
