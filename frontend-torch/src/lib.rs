//! Imports the `.pt2` files that `torch.export.save` writes, as graph IR.
//!
//! ```
//! use tensmith_frontend_torch::{Options, import};
//!
//! // A program that takes `x`, with a dynamic number of rows.
//! let path = "tests/fixtures/cond_on_shape.pt2".as_ref();
//!
//! let function = import(path, &Options::default())?;
//! assert_eq!(function.ty(function.inputs()[0].value()).to_string(), "f32[s77, 3]");
//!
//! let pinned = import(path, &Options::default().with_shape("x", [8, 3]))?;
//! assert_eq!(pinned.ty(pinned.inputs()[0].value()).to_string(), "f32[8, 3]");
//! # Ok::<(), tensmith_frontend_torch::Error>(())
//! ```

#![forbid(unsafe_code)]

mod archive;
mod argument;
mod autocast;
mod control;
mod exporter;
mod graph;
mod guards;
mod heap;
mod layout;
mod nesting;
mod node;
mod number;
mod ops;
mod outside;
mod program;
mod promote;
mod scalars;
mod schema;
mod signature;
mod sizes;
mod step;
mod support;
mod tokens;

use std::path::Path;

use bytes::Bytes;
use tensmith_ir::{Function, Result};

pub use support::{SupportedOp, supported_ops};
pub use tensmith_frontend::{Options, operators};
pub use tensmith_ir::Error;

use archive::Archive;

/// Imports the program in the file at `path`.
///
/// Weights are mapped, not read: the file must not change while the function lives.
pub fn import(path: &Path, options: &Options) -> Result<Function, Error> {
    import_archive(options.files().map(path)?, options)
}

/// Imports a program that is in memory. Weights are not copied out of it.
pub fn import_bytes(
    bytes: impl AsRef<[u8]> + Send + 'static,
    options: &Options,
) -> Result<Function, Error> {
    import_archive(Bytes::from_owner(bytes), options)
}

fn import_archive(bytes: Bytes, options: &Options) -> Result<Function> {
    let _span = tracing::info_span!("import_torch").entered();
    options.check_only_shapes("PyTorch exported program")?;
    let archive = Archive::open(bytes)?;
    let program = archive.program()?;
    let operators = operators::Operators::new(options)?.with_overloads();
    let unsupported = support::check(&program.graph_module.graph, &operators)?;
    let imported = signature::build(&program, &archive, options, &operators);
    unsupported.explain(imported, support::detour(&unsupported))
}
