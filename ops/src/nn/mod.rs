//! The layers of neural networks. Images are laid out as `[batch, channel, spatial..]`.

mod adaptive_pool;
mod batch_norm;
mod conv;
mod conv_transpose;
mod grouped_matmul;
mod local_norm;
mod matmul;
mod norm;
mod pool;
mod unpool;
mod window;

pub use adaptive_pool::*;
pub use batch_norm::*;
pub use conv::*;
pub use conv_transpose::*;
pub use grouped_matmul::*;
pub use local_norm::*;
pub use matmul::*;
pub use norm::*;
pub use pool::*;
pub use unpool::*;
pub use window::*;
