//! Reading files, and replacing them only once all of the new contents are on disk.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use tensmith_runtime::replace::{Replacement, destination};

use crate::{Error, Result};

/// A staged file holds two descriptors, of the 1,024 that a process usually has.
const MAX_STAGED: usize = 256;

/// Opens a regular file. A pipe or a device could block, never end, or not be read twice.
pub(crate) fn open(path: &Path) -> Result<File> {
    if !path.metadata().map_err(Error::reading(path))?.is_file() {
        return Err(Error::file(path, "is not a regular file"));
    }
    File::open(path).map_err(Error::reading(path))
}

/// The first `limit` bytes of a file, or all of a shorter one.
pub(crate) fn read_start(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.take(limit).read_to_end(&mut bytes).map_err(Error::reading(path))?;
    Ok(bytes)
}

/// The whole of a file.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes).map_err(Error::reading(path))?;
    Ok(bytes)
}

/// What a folder holds, in order, apart from hidden files.
#[cfg(feature = "language")]
pub(crate) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().map_err(Error::reading(folder))?.flatten();
    let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<PathBuf> = shown.map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

/// Whether both paths lead to one file that exists.
pub(crate) fn are_same(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

/// Refuses a path at which no file can be put, so that no work is done for nothing.
pub(crate) fn check_destination(path: &Path) -> Result<()> {
    destination(path).map(drop).map_err(Error::writing(path))
}

/// Writes every file aside, and then puts them all in place.
pub(crate) fn replace_all(files: impl IntoIterator<Item = (PathBuf, Vec<u8>)>) -> Result<()> {
    let mut files = files.into_iter().peekable();
    while files.peek().is_some() {
        let stage = |(path, bytes): (PathBuf, Vec<u8>)| {
            Ok((Replacement::stage(&path, [&bytes[..]]).map_err(Error::writing(&path))?, path))
        };
        let staged = files.by_ref().take(MAX_STAGED).map(stage).collect::<Result<Vec<_>>>()?;
        for (replacement, path) in staged {
            replacement.commit().map_err(Error::writing(&path))?;
        }
    }
    Ok(())
}
