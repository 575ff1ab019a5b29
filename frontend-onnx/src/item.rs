//! What a name in a graph stands for.

use tensmith_ir::{Builder, DType, Result, Value};
use tensmith_ops::cast;

#[derive(Clone, Copy)]
pub(crate) enum Item {
    /// A value of the type that the model means.
    Plain(Value),
    /// An `f32` tensor where the model means `f16`; see [`crate::half`].
    Widened(Value),
    /// An output of the model whose rank depends on sizes, as an optional that is never empty.
    Unranked(Value),
}

impl Item {
    pub fn value(self) -> Value {
        let (Self::Plain(value) | Self::Widened(value) | Self::Unranked(value)) = self;
        value
    }

    /// The dtype that the model means, if it is a tensor.
    pub fn dtype(self, b: &Builder) -> Option<DType> {
        match self {
            Self::Widened(_) => Some(DType::F16),
            _ => b.dtype(self.value()).ok(),
        }
    }

    /// The value, in the dtype that the model means.
    pub fn exact(self, b: &mut Builder) -> Result<Value> {
        match self {
            Self::Widened(value) => cast(b, value, DType::F16),
            _ => Ok(self.value()),
        }
    }
}
