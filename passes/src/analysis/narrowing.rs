//! Whether weights can be stored in fewer bits.

use tensmith_ir::{DType, Tensor};

/// The bits of an `f32` that a `bf16` lacks, and those of its mantissa that an `f16` lacks.
const BEYOND_BF16: u32 = 0xffff;
const BEYOND_F16: u32 = 0x1fff;
/// The largest `f16`, and the reciprocal of the smallest.
const F16_LARGEST: f32 = 65504.0;
const F16_UNITS: f32 = (1 << 24) as f32;
/// A tensor that is not exact mostly shows it within this many elements.
const CHUNK: usize = 1 << 12;

/// The float of two bytes that holds every element of these `f32` tensors exactly, if one does. So it
/// is for a model that was trained in that dtype, and widened for its export.
pub(crate) fn exact_narrow_dtype(tensors: &[&Tensor]) -> Option<DType> {
    let all = |is_exact: fn(f32) -> bool| {
        let holds = |chunk: &[f32]| chunk.iter().fold(true, |so_far, &x| so_far & is_exact(x));
        tensors
            .iter()
            .all(|own| own.as_slice::<f32>().is_ok_and(|own| own.chunks(CHUNK).all(holds)))
    };
    let is_f16 = |x: f32| {
        let units = x * F16_UNITS;
        x.to_bits() & BEYOND_F16 == 0 && x.abs() <= F16_LARGEST && units == units as i64 as f32
    };
    (all(|x| x.to_bits() & BEYOND_BF16 == 0).then_some(DType::BF16))
        .or_else(|| all(is_f16).then_some(DType::F16))
}

/// Whether a tensor of `f32`, or of floats of two bytes, has no NaN and no infinity.
pub(crate) fn is_finite(tensor: &Tensor) -> bool {
    // Without their signs, the bits of floats are in the order of their values.
    fn largest<const N: usize>(bytes: &[u8], bits: fn([u8; N]) -> u32) -> u32 {
        let magnitude = u32::MAX >> (33 - 8 * N);
        bytes.as_chunks().0.iter().fold(0, |most, &element| most.max(bits(element) & magnitude))
    }
    let largest = match tensor.dtype().size() {
        2 => largest(tensor.bytes(), |bytes| u16::from_le_bytes(bytes).into()),
        _ => largest(tensor.bytes(), u32::from_le_bytes),
    };
    tensor.dtype().decode(largest.into()).is_finite()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dtype_is_exact_only_if_every_element_survives_it() {
        let dtype_of =
            |x: f32| exact_narrow_dtype(&[&Tensor::from_slice(&[2], &[1.0, x]).unwrap()]);
        assert_eq!(dtype_of(3e38_f32.log2().floor()), Some(DType::BF16));
        assert_eq!([1025.0, 65504.0, 513.0 / F16_UNITS].map(dtype_of), [Some(DType::F16); 3]);
        assert_eq!([0.1, 2.0 * 65504.0, 512.5 / F16_UNITS].map(dtype_of), [None; 3]);
    }
}
