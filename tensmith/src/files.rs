//! Reading files, and replacing them only once all of the new contents are on disk.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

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

/// Whether both paths lead to one file that exists.
pub(crate) fn are_same(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Refuses a path at which no file can be put, so that no work is done for nothing.
pub(crate) fn check_destination(path: &Path) -> Result<()> {
    let folder = folder_of(path);
    let problem = if !folder.is_dir() {
        format!("the folder {} does not exist; create it first", folder.display())
    } else if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        // Renaming over a device such as /dev/null would replace it.
        "it is a folder or a device; name a regular file".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::writing(path)(io::Error::other(problem)))
}

/// Writes every file under a temporary name, and then renames them all into place.
pub(crate) fn replace_all(files: impl IntoIterator<Item = (PathBuf, Vec<u8>)>) -> Result<()> {
    let mut staged = Vec::new();
    for (path, bytes) in files {
        check_destination(&path)?;
        let stage = || {
            let mut file = tempfile::Builder::new()
                .prefix(".tensmith-")
                .permissions(Permissions::from_mode(0o666))
                .tempfile_in(folder_of(&path))?;
            file.write_all(&bytes)?;
            io::Result::Ok(file.into_temp_path())
        };
        staged.push((stage().map_err(Error::writing(&path))?, path));
    }
    staged.into_iter().try_for_each(|(temporary, path)| {
        temporary.persist(&path).map_err(|failure| Error::writing(&path)(failure.error))
    })
}
