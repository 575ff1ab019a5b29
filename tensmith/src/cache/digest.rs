//! The digests of files' contents, remembered so that an unchanged file is not read again.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use blake3::{Hash, Hasher};

use super::folder::{Cache, Kind};

/// A write just after another may leave a file's times as they were. These are several ticks of the
/// kernel's clock, and of the coarsest file system that keeps whole seconds, in nanoseconds.
const FINE_TICKS: i128 = 100_000_000;
const COARSE_TICKS: i128 = 4_000_000_000;

const NANOSECONDS: i128 = 1_000_000_000;

/// What changes whenever a file does. Unlike the time of modification, that of change cannot be
/// set back by `cp -p` or `touch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    modified: i128,
    changed: i128,
}

impl Stamp {
    pub fn of(state: &Metadata) -> Self {
        let time = |seconds, rest| i128::from(seconds) * NANOSECONDS + i128::from(rest);
        Self {
            device: state.dev(),
            inode: state.ino(),
            size: state.size(),
            modified: time(state.mtime(), state.mtime_nsec()),
            changed: time(state.ctime(), state.ctime_nsec()),
        }
    }

    /// Fails if the file is no longer as it was.
    pub fn check(&self, path: &Path) -> io::Result<()> {
        match Self::of(&path.metadata()?) == *self {
            true => Ok(()),
            false => Err(io::Error::other(format!("{} is being changed", path.display()))),
        }
    }

    /// Whether any write from now on must give another stamp. Reproducible images date all their
    /// files at the epoch, which tells nothing.
    fn is_settled(&self) -> bool {
        let ticks = if self.changed % NANOSECONDS == 0 { COARSE_TICKS } else { FINE_TICKS };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        self.changed > NANOSECONDS && self.changed + ticks < now.as_nanos() as i128
    }
}

impl Cache {
    /// The digest of a file's contents, and the state in which it has them.
    pub(super) fn digest(&self, path: &Path) -> io::Result<(Hash, Stamp)> {
        let state = path.metadata()?;
        if !state.is_file() {
            return Err(io::Error::other(format!("{} is not a regular file", path.display())));
        }
        let stamp = Stamp::of(&state);
        let key = blake3::hash(format!("{stamp:?} {:?}", path.canonicalize()?).as_bytes());
        let known = self.read(Kind::Digest, key).and_then(|bytes| Hash::from_slice(&bytes).ok());
        if let Some(digest) = known {
            return Ok((digest, stamp));
        }
        let is_settled = stamp.is_settled();
        let digest = Hasher::new().update_reader(File::open(path)?)?.finalize();
        stamp.check(path)?;
        // A cache that cannot be written can still be read.
        if is_settled && let Err(cause) = self.write(Kind::Digest, key, digest.as_bytes().to_vec())
        {
            tracing::info!("the digest of {} is not kept: {cause}", path.display());
        }
        Ok((digest, stamp))
    }
}
