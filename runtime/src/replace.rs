//! Replacing a file all at once. Every file that Tensmith writes goes through this.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use atomic_write_file::unix::OpenOptionsExt;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// New contents that are not yet in place. Where the file system allows it they have no name, so
/// nothing is left if this is dropped or the process is killed.
#[derive(Debug)]
pub struct Replacement(AtomicWriteFile);

impl Replacement {
    /// Writes `pieces` beside the [`destination`] of `path`, with that file's permissions.
    pub fn stage<'a>(path: &Path, pieces: impl IntoIterator<Item = &'a [u8]>) -> io::Result<Self> {
        // Even root may not be allowed to give a file away, as on NFS.
        let file = AtomicWriteFile::options().preserve_owner(false).open(destination(path)?)?;
        let mut writer = BufWriter::new(file);
        pieces.into_iter().try_for_each(|piece| writer.write_all(piece))?;
        let file = writer.into_inner()?;
        // Some file systems find out only now that they are full.
        file.sync_data()?;
        Ok(Self(file))
    }

    /// Puts the contents in place. A process that has the old file open or mapped keeps that.
    pub fn commit(self) -> io::Result<()> {
        self.0.commit()
    }
}

/// The file that writing to `path` makes or replaces: symbolic links are followed, and kept.
pub fn destination(path: &Path) -> io::Result<PathBuf> {
    // Renaming over a device such as /dev/null would replace it.
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Err(io::Error::other("it is a folder or a device; name a regular file"));
    }
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        let folder = folder.unwrap_or(Path::new("."));
        match path.read_link() {
            Ok(target) => path = folder.join(target),
            Err(_) if folder.is_dir() => return Ok(path),
            Err(_) => {
                let problem =
                    format!("the folder {} does not exist; create it first", folder.display());
                return Err(io::Error::new(io::ErrorKind::NotFound, problem));
            }
        }
    }
    Err(io::Error::other("its symbolic links go round in a circle; name a regular file"))
}
