//! The cache's folder: where it is, who may write there, and how large it grows.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use blake3::{Hash, Hasher, OUT_LEN};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};
use tempfile::NamedTempFile;
use tensmith_runtime::program::{HEADER_SIZE, Program};

use crate::{Error, Result, files};

const FOLDER_VARIABLE: &str = "TENSMITH_CACHE_DIR";
const SIZE_VARIABLE: &str = "TENSMITH_CACHE_MB";
const DEFAULT_MEGABYTES: u64 = 10_000;

/// What even the smallest file takes of a disk.
const BLOCK_BYTES: u64 = 4096;

/// More than the names of any model's files take.
const MAX_NOTE_BYTES: u64 = 64 << 20;

/// A temporary file that has not been written for this long was left by a process that died.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// What a file in the cache holds.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Artifact,
    /// An artifact's header, which shows that the file under a key is the one that was put there.
    Header,
    /// The names of a model's files, other than its main one.
    Parts,
    /// What was kept beside a named model, and which weights that has.
    Note,
    /// A named model's artifact, without its large weights.
    Code,
    /// One of those.
    Weight,
    /// The digest of a file in some state.
    Digest,
    /// A file that is not yet whole, or not yet known to be of the model that its key names.
    Draft,
}

impl Kind {
    const ALL: [Self; 8] = [
        Self::Artifact,
        Self::Header,
        Self::Parts,
        Self::Note,
        Self::Code,
        Self::Weight,
        Self::Digest,
        Self::Draft,
    ];

    fn extension(self) -> &'static str {
        match self {
            Self::Artifact => "tsm",
            Self::Header => "header",
            Self::Parts => "parts",
            Self::Note => "note",
            Self::Code => "code",
            Self::Weight => "weight",
            Self::Digest => "digest",
            Self::Draft => "draft",
        }
    }
}

/// A folder of compiled models.
pub(crate) struct Cache {
    folder: PathBuf,
    most_bytes: u64,
}

impl Cache {
    /// The cache that the environment names, unless it is turned off or cannot be used.
    pub fn of_user() -> Result<Option<Self>> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let megabytes = variable(SIZE_VARIABLE).map_or(Ok(DEFAULT_MEGABYTES), |text| {
            text.to_str().and_then(|text| text.trim().parse().ok()).ok_or_else(|| {
                let remedy = "give a whole number of megabytes, or 0 for no cache";
                Error::Options(format!("{SIZE_VARIABLE} is {text:?}; {remedy}"))
            })
        })?;
        let folder = variable(FOLDER_VARIABLE).map(PathBuf::from);
        let folder = folder.or_else(|| Some(dirs::cache_dir()?.join("tensmith")));
        Ok(folder.filter(|_| megabytes > 0).and_then(|folder| {
            super::unless_failed(Self::open(folder, megabytes.saturating_mul(1_000_000)))
        }))
    }

    fn open(folder: PathBuf, most_bytes: u64) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        // Whoever can write here can run code in this process.
        let state = folder.metadata()?;
        let is_ours = [0, rustix::process::geteuid().as_raw()].contains(&state.uid());
        if !is_ours || state.mode() & 0o002 != 0 {
            return Err(io::Error::other(format!("others can write to {}", folder.display())));
        }
        Ok(Self { folder, most_bytes })
    }

    pub(super) fn path(&self, kind: Kind, key: Hash) -> PathBuf {
        self.folder.join(format!("{key}.{}", kind.extension()))
    }

    /// The path of a file, which becomes the last to be removed.
    pub(super) fn use_file(&self, kind: Kind, key: Hash) -> PathBuf {
        let (path, now) = (self.path(kind, key), Timespec { tv_sec: 0, tv_nsec: UTIME_NOW });
        let times = Timestamps { last_access: now, last_modification: now };
        // It fails for a file that is missing, and in a cache that can only be read.
        let _ = utimensat(CWD, &path, &times, AtFlags::empty());
        path
    }

    /// What [`Cache::write`] stored, unless it is missing or damaged.
    pub(super) fn read(&self, kind: Kind, key: Hash) -> Option<Vec<u8>> {
        let file = files::read_start(&self.use_file(kind, key), MAX_NOTE_BYTES).ok()?;
        let (bytes, stored) = file.split_last_chunk::<OUT_LEN>()?;
        (checksum(kind, key, bytes) == *stored).then(|| bytes.to_vec())
    }

    pub(super) fn write(&self, kind: Kind, key: Hash, mut bytes: Vec<u8>) -> io::Result<()> {
        bytes.extend(*checksum(kind, key, &bytes).as_bytes());
        files::replace_all([(self.path(kind, key), bytes)]).map_err(io::Error::other)
    }

    /// What [`Cache::write_artifact`] stored, unless it is missing or any byte of it is damaged.
    pub(super) fn read_artifact(&self, kind: Kind, key: Hash) -> Option<Program> {
        let path = self.use_file(kind, key);
        let is_ours = self.read(Kind::Header, key)? == header_of(&path).ok()?;
        is_ours
            .then(|| super::unless_failed(Program::load_verified(path).map_err(io::Error::other)))?
    }

    /// Saves an artifact, and gives it its name only if `confirm` then agrees: saving is the last
    /// time that the model's files are read.
    pub(super) fn write_artifact(
        &self,
        kind: Kind,
        key: Hash,
        program: &Program,
        confirm: &mut dyn FnMut() -> io::Result<()>,
    ) -> io::Result<PathBuf> {
        let draft = self.draft(key)?.into_temp_path();
        program.save(&draft).map_err(io::Error::other)?;
        confirm()?;
        self.write(Kind::Header, key, header_of(&draft)?)?;
        let path = self.path(kind, key);
        draft.persist(&path)?;
        Ok(path)
    }

    /// A new file, to be given its name when it is complete.
    pub(super) fn draft(&self, key: Hash) -> io::Result<NamedTempFile> {
        tempfile::Builder::new()
            .prefix(&format!("{key}."))
            .suffix(&format!(".{}", Kind::Draft.extension()))
            .tempfile_in(&self.folder)
    }

    /// Refuses a model that would push out all the others, and then itself.
    pub(super) fn check_room(&self, program: &Program) -> io::Result<()> {
        let weights = program.constants().iter().map(|constant| constant.bytes().len() as u64);
        match weights.sum::<u64>() > self.most_bytes {
            true => Err(io::Error::other(format!("the model is larger than {SIZE_VARIABLE}"))),
            false => Ok(()),
        }
    }

    /// Removes the files that were used longest ago, until the rest fit. A process that has one
    /// loaded keeps it.
    pub(super) fn trim(&self) -> io::Result<()> {
        let mut kept = Vec::new();
        for entry in self.folder.read_dir()?.flatten() {
            let (path, Ok(state)) = (entry.path(), entry.metadata()) else { continue };
            let used = state.modified()?;
            let is_abandoned = used.elapsed().is_ok_and(|idle| idle > ABANDONED_AFTER);
            if is_cached(&path) {
                kept.push((used, state.len().next_multiple_of(BLOCK_BYTES), path));
            } else if is_abandoned && is_temporary(&path) {
                remove(&path)?;
            }
        }
        kept.sort();
        let mut total: u64 = kept.iter().map(|(_, size, _)| size).sum();
        for (_, size, path) in kept {
            if total <= self.most_bytes {
                break;
            }
            remove(&path)?;
            total -= size;
        }
        Ok(())
    }
}

/// It covers the file's name too, so that no file can stand in for another.
fn checksum(kind: Kind, key: Hash, bytes: &[u8]) -> Hash {
    Hasher::new_keyed(key.as_bytes()).update(kind.extension().as_bytes()).update(bytes).finalize()
}

fn header_of(artifact: &Path) -> io::Result<Vec<u8>> {
    files::read_start(artifact, HEADER_SIZE as u64).map_err(io::Error::other)
}

/// Whether the cache wrote this file. The user may have named a folder that holds others.
fn is_cached(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let has_key = name.split('.').next().is_some_and(|key| Hash::from_hex(key).is_ok());
    has_key && Kind::ALL.iter().any(|kind| path.extension() == Some(kind.extension().as_ref()))
}

/// Whether this is a cached file in the making, `.NAME.XXXXXX`, as some file systems need.
fn is_temporary(path: &Path) -> bool {
    let name = path.file_stem().and_then(|stem| stem.to_str()?.strip_prefix('.'));
    name.is_some_and(|name| is_cached(Path::new(name)))
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        // Another process was quicker.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_cache_s_own_temporary_files_are_known() {
        let key = blake3::hash(b"");
        assert!(is_temporary(Path::new(&format!("cache/.{key}.digest.Ab3dE9"))));
        assert!(!is_temporary(Path::new("cache/.model.tsm.Ab3dE9")));
    }
}
