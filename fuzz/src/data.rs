//! Random elements.

use std::hash::BuildHasher;

use fastrand::Rng;
use rustc_hash::FxBuildHasher;
use tensmith_ir::runtime::Value;
use tensmith_ir::{DType, Error, Function, Result, Tensor};

use crate::case::Run;

const SPECIAL: &[f64] = &[
    f64::NAN,
    f64::INFINITY,
    f64::NEG_INFINITY,
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -2.5,
    1e-42,
    -1e-20,
    88.5,
    -104.0,
    65520.0,
    2147483648.0,
    -9.3e18,
    3.4e38,
    -3.4e38,
];

pub(crate) fn tensor(
    random: &mut Rng,
    dtype: DType,
    shape: &[usize],
    special: bool,
) -> Result<Tensor> {
    let count: usize = shape.iter().product();
    // Often few enough that most rows of a large tensor are ordinary.
    let rarity = if random.bool() { (count / 4).max(3) } else { 3 };
    let is_coarse = random.u8(..4) == 0;
    let spread = if dtype.size() == 1 && random.bool() { 128 } else { 9 };
    let element = |_| {
        let is_special = special && random.usize(..rarity) == 0;
        match dtype.int_range() {
            _ if dtype == DType::Bool => u64::from(random.bool()),
            Some((least, most)) if is_special => {
                dtype.encode_int([least, least + 1, most, most / 2 + 1, -1, 0][random.usize(..6)])
            }
            Some((0, _)) => dtype.encode_int(random.i128(0..2 * spread)),
            Some(_) => dtype.encode_int(random.i128(-spread..spread)),
            None if is_special => dtype.encode(SPECIAL[random.usize(..SPECIAL.len())]),
            // Equal elements and exact halves find faults in ties.
            None if is_coarse => dtype.encode(f64::from(random.i8(-6..=6)) / 2.0),
            None => dtype.encode(4.0 * random.f64() - 2.0),
        }
    };
    Ok(Tensor::from_bits(dtype, shape, (0..count).map(element))?)
}

/// The function's inputs, which must be tensors. Each stays the same when others are removed.
pub(crate) fn inputs(function: &Function, run: &Run) -> Result<Vec<Value>> {
    let inputs = function.inputs().iter().map(|input| {
        let unfit = || Error::invalid(format!("the run gives no shape to `{}`", input.name()));
        let ty = function.ty(input.value()).as_tensor().ok_or_else(unfit)?;
        let sizes =
            ty.dims().iter().map(|dim| dim.eval(&|symbol| run.size(symbol))?.try_into().ok());
        let shape: Vec<usize> = sizes.collect::<Option<_>>().ok_or_else(unfit)?;
        let mut random = Rng::with_seed(FxBuildHasher.hash_one((run.seed, input.name())));
        Ok(tensor(&mut random, ty.dtype(), &shape, run.special)?.into())
    });
    inputs.collect()
}
