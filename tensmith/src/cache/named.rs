//! Models that are found by a name, for a caller whose model is costly even to write down.

use std::io;

use blake3::{Hash, Hasher};
use tensmith_runtime::program::Program;

use super::folder::{Cache, Kind};
use super::unless_failed;
use super::weights::Taken;

/// The cache's named models for one build of the compiler and one set of options.
///
/// A name must stand for all else that the model depends on. It leads to a note of the caller's, and
/// the two name the code, so a model never comes with the note that was kept with another.
pub struct NamedModels {
    cache: Cache,
    options: Hash,
}

impl NamedModels {
    pub(crate) fn new(cache: Cache, options: &str) -> Self {
        let mut key = Hasher::new_derive_key("tensmith named models");
        key.update(env!("TENSMITH_BUILD").as_bytes()).update(options.as_bytes());
        Self { cache, options: key.finalize() }
    }

    /// The model and the note that were last kept under this name, if both are whole.
    pub fn find(&self, name: &[u8]) -> Option<(Program, String)> {
        let key = within(self.options, name);
        let stored = self.cache.read(Kind::Note, key)?;
        let (note, weights): (String, Vec<Taken>) = serde_json::from_slice(&stored).ok()?;
        let mut program = self.cache.read_artifact(Kind::Code, within(key, &stored))?;
        self.cache.restore_weights(&mut program, &weights)?;
        Some((program, note))
    }

    /// Stores a model, unless the cache is too small for it or cannot be written.
    pub fn keep(&self, name: &[u8], program: &Program, note: &str) {
        unless_failed(self.store(within(self.options, name), program.clone(), note));
    }

    fn store(&self, key: Hash, mut program: Program, note: &str) -> io::Result<()> {
        self.cache.check_room(&program)?;
        let stored = serde_json::to_vec(&(note, self.cache.take_weights(&mut program)?))?;
        self.cache.write_artifact(Kind::Code, within(key, &stored), &program, &mut || Ok(()))?;
        self.cache.write(Kind::Note, key, stored)?;
        self.cache.trim()
    }
}

fn within(key: Hash, bytes: &[u8]) -> Hash {
    blake3::keyed_hash(key.as_bytes(), bytes)
}
