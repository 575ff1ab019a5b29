//! Large weights, each in a file that its digest names.
//!
//! The graphs that `torch.compile` makes of one model have most weights in common. Kept apart from
//! the code, those are on disk once, and a process checks and maps them once.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, Weak};

use blake3::Hash;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tensmith_frontend::Files;
use tensmith_runtime::program::Program;
use tensmith_runtime::{DType, Tensor};

use super::digest::Stamp;
use super::folder::{Cache, Kind};

/// Opening a file for a smaller weight would cost more than checking it again.
const MIN_BYTES: usize = 256 << 10;

/// The weights that some model of this process has mapped, by digest. Nobody waits for this lock: in
/// a forked child its holder may not exist, and it only saves work.
static CHECKED: Mutex<BTreeMap<[u8; 32], Checked>> = Mutex::new(BTreeMap::new());

/// The state in which a file matched its name, and its mapping.
type Checked = (Stamp, Weak<Bytes>);

/// A constant that was taken out of a program.
#[derive(Deserialize, Serialize)]
pub(super) struct Taken {
    position: usize,
    dtype: String,
    shape: Vec<usize>,
    digest: [u8; 32],
}

impl Cache {
    /// Stores the large constants that are not here yet, and leaves empty ones in the places of all.
    pub(super) fn take_weights(&self, program: &mut Program) -> io::Result<Vec<Taken>> {
        let empty = Tensor::zeros(DType::U8, &[0]).map_err(io::Error::other)?;
        let constants = program.constants_mut().iter_mut().enumerate();
        let large = constants.filter(|(_, constant)| constant.bytes().len() >= MIN_BYTES);
        let take = |(position, constant)| {
            let weight: Tensor = std::mem::replace(constant, empty.clone());
            let digest = *self.write_weight(weight.bytes())?.as_bytes();
            let (dtype, shape) = (weight.dtype().to_string(), weight.shape().to_vec());
            Ok(Taken { position, dtype, shape, digest })
        };
        large.map(take).collect()
    }

    /// Puts them back, unless one is missing or damaged.
    pub(super) fn restore_weights(&self, program: &mut Program, taken: &[Taken]) -> Option<()> {
        for Taken { position, dtype, shape, digest } in taken {
            let bytes = self.read_weight(Hash::from_bytes(*digest))?;
            let all = 0..bytes.len();
            let weight = Tensor::from_shared(dtype.parse().ok()?, shape, bytes, all).ok()?;
            *program.constants_mut().get_mut(*position)? = weight;
        }
        Some(())
    }

    fn write_weight(&self, bytes: &[u8]) -> io::Result<Hash> {
        let digest = blake3::hash(bytes);
        let path = self.use_file(Kind::Weight, digest);
        if !Files::default().try_map(&path).is_ok_and(|stored| stored == bytes) {
            // It is not synchronised: what a crash leaves of it will not match its name.
            let mut draft = self.draft(digest)?;
            draft.write_all(bytes)?;
            draft.persist(path)?;
        }
        Ok(digest)
    }

    fn read_weight(&self, digest: Hash) -> Option<Arc<Bytes>> {
        let stamp = || Some(Stamp::of(&self.path(Kind::Weight, digest).metadata().ok()?));
        let known = CHECKED.try_lock().ok().and_then(|all| all.get(digest.as_bytes()).cloned());
        let unchanged = known.filter(|(then, _)| Some(*then) == stamp());
        if let Some(bytes) = unchanged.and_then(|(_, bytes)| bytes.upgrade()) {
            return Some(bytes);
        }
        let (path, stamp) = (self.use_file(Kind::Weight, digest), stamp()?);
        let stored = Files::default().try_map(&path).ok();
        let bytes = Arc::new(stored.filter(|bytes| blake3::hash(bytes) == digest)?);
        if let Ok(mut all) = CHECKED.try_lock() {
            all.retain(|_, (_, bytes)| bytes.strong_count() > 0);
            all.insert(*digest.as_bytes(), (stamp, Arc::downgrade(&bytes)));
        }
        Some(bytes)
    }
}
