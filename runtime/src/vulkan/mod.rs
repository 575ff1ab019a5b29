//! Running kernels on a GPU, through the system's Vulkan library.
//!
//! A model that was compiled for the target `vulkan` is loaded and run like any other. It takes the
//! device that `TENSMITH_DEVICE` names, or else the best one that can run it.
//!
//! ```no_run
//! use tensmith_runtime::{Model, vulkan};
//!
//! for device in vulkan::devices()? {
//!     println!("{device}");
//! }
//! let model = Model::load("model.tsm")?;
//! model.set_device("1")?;
//! # Ok::<(), tensmith_runtime::Error>(())
//! ```

// From the bottom up: `instance` loads the library and `device` picks one of its devices, which `gpu`
// opens. `memory` has its buffers. A run notes its work in a `batch`, which its `stream` submits.
// `resident` is what a model keeps on the device between runs.

mod batch;
mod device;
mod failure;
mod gpu;
mod instance;
mod memory;
mod recordings;
mod resident;
mod stream;
mod validation;

pub(crate) use batch::Access;
pub use device::{Device, DeviceKind, devices};
pub(crate) use memory::Block;
pub(crate) use resident::{Placement, Resident};
pub(crate) use stream::{Dispatch, Stop, Stream};
#[doc(hidden)]
pub use stream::{Traffic, traffic};
#[doc(hidden)]
pub use validation::validate;
