//! The hashes by which TensorFlow puts strings into buckets.

use siphasher::sip::SipHasher24;

use crate::builtins::{Args, Table};
use crate::{DType, Result, Value};

/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `hash.farm` | strings | | `u64`: FarmHash's `Fingerprint64` of each |
/// | `hash.sip` | strings | the two halves of the key | `u64`: the SipHash-2-4 of each |
pub(in crate::builtins) const TABLE: Table = &[
    ("hash.farm", |args| hash_each(args, &farmhash2::fingerprint64)),
    ("hash.sip", |args| {
        let hasher = SipHasher24::new_with_keys(args.int()? as u64, args.int()? as u64);
        hash_each(args, &|text| hasher.hash(text))
    }),
];

fn hash_each(args: &mut Args<'_>, hash: &(dyn Fn(&[u8]) -> u64 + Sync)) -> Result<Vec<Value>> {
    const STEPS_PER_HASH: usize = 16;
    let strings = args.strings()?;
    let mut hashes = args.fresh(DType::U64, strings.shape())?;
    let target = hashes.elements_mut::<u64>()?;
    args.for_rows(target, 1, STEPS_PER_HASH, |first, hashes, pace| {
        for (index, slot) in (first..).zip(hashes) {
            *slot = hash(strings.get(index));
            pace.advance(STEPS_PER_HASH + strings.get(index).len())?;
        }
        Ok(())
    })?;
    Ok(vec![hashes.into()])
}
