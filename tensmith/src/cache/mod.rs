//! The compile cache: artifacts, named by a digest of everything that went into them.
//!
//! A model may be several files, and only its importer knows which. So there are two steps. The
//! compiler, the options and the main file name a list of the others; those, with the digests of
//! the listed files, name the artifact.
//!
//! Every file is renamed into place and never changed, so processes need no lock. Each is checked in
//! full when it is read, so whatever goes wrong here only costs a compilation, which replaces it.

mod digest;
mod folder;
mod named;
mod weights;

use std::io;
use std::path::{Path, PathBuf};

use blake3::{Hash, Hasher};
use tensmith_frontend::Files;
use tensmith_frontend_gguf as gguf;
use tensmith_runtime::program::Program;

use crate::format::{Format, SAVED_MODEL_FILE};
use crate::source::Source;
use digest::Stamp;
pub(crate) use folder::Cache;
use folder::Kind;
pub use named::NamedModels;

/// The place of one model, with one set of options.
pub(crate) struct Entry<'a> {
    cache: &'a Cache,
    key: Hash,
    /// The main file as it was when `key` was made. A model in memory has none.
    main: Option<(PathBuf, Stamp)>,
}

impl Cache {
    /// `options` must spell out all that decides the result, apart from the model.
    pub fn entry(&self, source: Source<'_>, options: &str) -> Option<Entry<'_>> {
        let mut key = Hasher::new();
        let (contents, main) = match source {
            Source::Bytes(bytes) => (blake3::hash(bytes), None),
            Source::Path(path) => {
                let format = source.format().ok()?;
                if matches!(format, Format::Gguf | Format::HuggingFace) {
                    key.update(gguf::choice_of_files(path).as_bytes());
                }
                let path = match format {
                    Format::HuggingFace => path.join(gguf::CONFIG_FILE),
                    Format::SavedModel(folder) => folder.join(SAVED_MODEL_FILE),
                    _ => path.to_owned(),
                };
                let (digest, stamp) = unless_failed(self.digest(&path))?;
                (digest, Some((path, stamp)))
            }
        };
        key.update(env!("TENSMITH_BUILD").as_bytes());
        key.update(contents.as_bytes()).update(options.as_bytes());
        Some(Entry { cache: self, key: key.finalize(), main })
    }
}

impl Entry<'_> {
    /// The model, if it was compiled before.
    pub fn find(&self) -> Option<Program> {
        let list = self.cache.read(Kind::Parts, self.key)?;
        let parts: Vec<PathBuf> = serde_json::from_slice(&list).ok()?;
        let key = unless_failed(self.artifact_key(&parts))?;
        let model = self.cache.read_artifact(Kind::Artifact, key)?;
        tracing::info!("found in the cache");
        Some(model)
    }

    /// Stores what was compiled from `files`, and gives it as it will be found.
    pub fn keep(&self, program: &Program, files: &Files) -> Option<Program> {
        unless_failed(self.store(program, files))
    }

    fn store(&self, program: &Program, files: &Files) -> io::Result<Program> {
        let mut read: Vec<(PathBuf, Stamp)> =
            files.mapped().into_iter().map(|(path, state)| (path, Stamp::of(&state))).collect();
        let is_main = |path: &Path| self.main.as_ref().is_some_and(|(main, _)| main == path);
        let parts = read.iter().filter(|(path, _)| !is_main(path));
        let parts = parts.map(|(path, _)| path.strip_prefix(self.folder()).map(Path::to_owned));
        let parts: Vec<PathBuf> = parts.collect::<Result<_, _>>().map_err(io::Error::other)?;
        let key = self.artifact_key(&parts)?;

        self.cache.check_room(program)?;
        let path = self.cache.write_artifact(Kind::Artifact, key, program, &mut || {
            read.extend(self.main.clone());
            read.iter().try_for_each(|(path, stamp)| stamp.check(path))
        })?;
        let model = Program::load(path).map_err(io::Error::other)?;
        self.cache.write(Kind::Parts, self.key, serde_json::to_vec(&parts)?)?;
        // A model that was new when the compilation began may have settled by now.
        self.main.iter().try_for_each(|(path, _)| self.cache.digest(path).map(drop))?;
        self.cache.trim()?;
        Ok(model)
    }

    fn artifact_key(&self, parts: &[PathBuf]) -> io::Result<Hash> {
        if self.main.is_none() && !parts.is_empty() {
            return Err(io::Error::other("a model in memory has no files beside it"));
        }
        let mut key = Hasher::new();
        key.update(self.key.as_bytes()).update(&serde_json::to_vec(parts)?);
        for part in parts {
            key.update(self.cache.digest(&self.folder().join(part))?.0.as_bytes());
        }
        Ok(key.finalize())
    }

    fn folder(&self) -> &Path {
        self.main.as_ref().and_then(|(main, _)| main.parent()).unwrap_or(Path::new(""))
    }
}

fn unless_failed<T>(outcome: io::Result<T>) -> Option<T> {
    outcome.inspect_err(|cause| tracing::info!("the cache is not used: {cause}")).ok()
}
