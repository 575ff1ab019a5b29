//! Maps the files that a model is made of, and remembers which they were.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use bytes::Bytes;
use memmap2::{Mmap, UncheckedAdvice};
use tensmith_ir::{Error, Result};

use crate::downloads;

/// Nobody waits for this lock: in a forked child its holder may not exist, and it only saves memory.
static LIVE_MAPS: Mutex<Vec<Weak<Mmap>>> = Mutex::new(Vec::new());

struct Shared(Arc<Mmap>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// The way by which importers reach files. Clones share one list of those mapped.
#[derive(Clone, Debug, Default)]
pub struct Files {
    mapped: Arc<Mutex<Vec<(PathBuf, Metadata)>>>,
}

impl Files {
    /// The contents of a file, mapped and not read.
    pub fn map(&self, path: &Path) -> Result<Bytes> {
        self.try_map(path)
            .map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))
    }

    /// As [`Files::map`], for a caller that words the error itself.
    pub fn try_map(&self, path: &Path) -> io::Result<Bytes> {
        let metadata = path.metadata()?;
        // Opening a pipe would wait for its writer.
        if !metadata.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        // SAFETY: the map is only read. As for any mapped file, nobody may change it while it is in
        // use, which each importer documents.
        let map = unsafe { Mmap::map(&File::open(path)?) }?;
        if let Some(problem) = downloads::stand_in(&map) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, format!("it {problem}")));
        }
        let mut mapped = self.mapped.lock().unwrap_or_else(PoisonError::into_inner);
        mapped.push((path.to_owned(), metadata));
        let map = Arc::new(map);
        if let Ok(mut live) = LIVE_MAPS.try_lock() {
            live.retain(|map| map.strong_count() > 0);
            live.push(Arc::downgrade(&map));
        }
        Ok(Bytes::from_owner(Shared(map)))
    }

    /// **Unstable.** Lets go of the pages that have been read of all models' files. They come back
    /// from the system's cache if they are read again, and meanwhile do not count as this process's.
    pub fn release_pages() {
        let Ok(live) = LIVE_MAPS.try_lock() else { return };
        for map in live.iter().filter_map(Weak::upgrade) {
            // SAFETY: the map is shared and never written, so its pages come back as they were.
            _ = unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }

    /// Each file that was mapped, with its state just before.
    pub fn mapped(&self) -> Vec<(PathBuf, Metadata)> {
        self.mapped.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
