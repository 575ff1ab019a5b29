//! What is known while bytecode is written.

use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use tensmith_ir::runtime::program::{Buffer, Obj};
use tensmith_ir::tir::{Code, Kernel};
use tensmith_ir::{DType, Function, Sym};

use super::assembler::Assembler;
use super::lifetimes::Aliases;
use crate::analysis::estimates::Estimates;

/// One function, as its bytecode is written. The other modules each add one job's methods.
pub(super) struct Emitter<'f> {
    pub function: &'f Function,
    pub checked: bool,
    pub estimates: Estimates,
    pub aliases: Aliases,
    pub asm: Assembler<'f>,
    /// Where each value that owns storage keeps it, by [`Value::index`].
    pub places: Vec<Option<Place>>,
    pub constants: Constants<'f>,
    pub kernels: IndexMap<Arc<Code>, Kernel>,
    /// The first code's names for each list of sizes, by which of them cannot be negative.
    pub size_names: FxHashMap<Vec<bool>, Vec<Sym>>,
}

/// The register and shape of each stored constant, by where its bytes are.
type Constants<'f> = FxHashMap<(*const [u8], DType), (Obj, &'f [usize])>;

/// Where a value is at run time.
#[derive(Clone, Copy)]
pub(super) enum Place {
    /// A register that holds a reference until the value's last use.
    Counted(Obj),
    /// A constant, which may have been stored under another shape.
    Constant {
        register: Obj,
        has_shape: bool,
    },
    Arena {
        buffer: Buffer,
        is_on_device: bool,
    },
}
