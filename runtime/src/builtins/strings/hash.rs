//! Hashes that models rely on bit for bit.

use crate::builtins::{Args, Table};
use crate::memory::vector_for;
use crate::{Result, Tensor, Value};

/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `hash.murmur3` | strings or a tensor | the seed | `u32`: the 32-bit MurmurHash3 of each element's bytes |
pub(in crate::builtins) const TABLE: Table = &[("hash.murmur3", murmur3_of_each)];

fn murmur3_of_each(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (keys, seed) = (args.value()?, args.int()? as u32);
    let (shape, keys): (_, &mut dyn ExactSizeIterator<Item = &[u8]>) = match &keys {
        Value::Tensor(keys) => (keys.shape(), &mut keys.bytes().chunks(keys.dtype().size())),
        keys => (keys.as_strings()?.shape(), &mut keys.as_strings()?.iter()),
    };
    let mut hashes = vector_for(keys.len())?;
    for key in keys {
        args.advance(1 + key.len())?;
        hashes.push(murmur3(key, seed));
    }
    Ok(vec![Tensor::from_vec(shape, hashes)?.into()])
}

fn murmur3(key: &[u8], seed: u32) -> u32 {
    let scramble =
        |word: u32| word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    let (words, tail) = key.as_chunks();
    let mut hash = words.iter().fold(seed, |hash, &word| {
        let mixed = (hash ^ scramble(u32::from_le_bytes(word))).rotate_left(13);
        mixed.wrapping_mul(5).wrapping_add(0xe654_6b64)
    });
    hash ^= scramble(tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)));
    hash ^= key.len() as u32;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    hash ^ hash >> 16
}
