//! The Rust types that a tensor's elements can be read as.

use bytemuck::{CheckedBitPattern, NoUninit};

use crate::DType;

mod sealed {
    pub trait Sealed: super::NoUninit + super::CheckedBitPattern {}
}

/// A Rust type with the layout of a [`DType`]: `bool`, the integers and floats of 8 to 64 bits, and
/// the `half` crate's `f16` and `bf16`.
pub trait Element: sealed::Sealed + Copy + Send + Sync + 'static {
    /// The element type that this type stands for.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(
    bool => Bool, u8 => U8, i8 => I8, u16 => U16, i16 => I16, u32 => U32, i32 => I32, u64 => U64,
    i64 => I64, half::f16 => F16, half::bf16 => BF16, f32 => F32, f64 => F64
);
