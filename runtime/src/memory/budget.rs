//! Counts the memory of all tensors and arenas. Overcommit grants what the machine does not have,
//! and the out-of-memory killer then ends the process; this refuses it first.

use std::fs::read_to_string;
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::address_space::check_room;
use crate::lazy_number::LazyNumber;
use crate::{Error, Result};

/// For a request this large it is worth asking what other processes have left.
const LARGE_BYTES: usize = 256 << 20;
/// Small blocks may add up to this before the limits on the address space are looked at again.
const UNCHECKED_BYTES: usize = 256 << 10;

/// What all blocks may take together. An eighth is left for code, stacks and everything else.
pub(crate) static LIMIT: LazyNumber = LazyNumber::new(|| {
    let machine = meminfo(["MemTotal:", "SwapTotal:"]).unwrap_or(isize::MAX as usize / 2);
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    machine.min(group_limit(Path::new("/sys/fs/cgroup"), &groups).unwrap_or(machine)) / 8 * 7
});

static TAKEN: AtomicUsize = AtomicUsize::new(0);
/// How far `TAKEN` may grow without that look.
static CHECKED_UP_TO: AtomicUsize = AtomicUsize::new(0);

/// The sum of two lines of the kernel's report, in bytes.
fn meminfo(keys: [&str; 2]) -> Option<usize> {
    let report = read_to_string("/proc/meminfo").ok()?;
    let kilobytes = |key| {
        let line = report.lines().find_map(|line| line.strip_prefix(key))?;
        line.split_whitespace().next()?.parse::<usize>().ok()
    };
    Some((kilobytes(keys[0])? + kilobytes(keys[1])?) << 10)
}

/// The least limit of the control groups that the process is in, such as a container's, and of
/// those above them. `groups` has lines of the form `number:controllers:path`.
fn group_limit(mount: &Path, groups: &str) -> Option<usize> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (top, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            "memory" => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group| read_to_string(top.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(read).min()
    };
    groups.lines().filter_map(limit).min()
}

/// A share of the [`LIMIT`], which is given back when this is dropped.
#[must_use]
pub(crate) struct Claim(usize);

impl Claim {
    pub(crate) fn new(bytes: usize) -> Result<Self> {
        let is_left = || meminfo(["MemAvailable:", "SwapFree:"]).is_none_or(|left| bytes <= left);
        let (limit, refused) = (LIMIT.get(), || Error::OutOfMemory { bytes });
        if bytes > limit || (bytes >= LARGE_BYTES && !is_left()) {
            return Err(refused());
        }
        let add = |taken: usize| Some(taken + bytes).filter(|&sum| sum <= limit);
        let taken = TAKEN.fetch_update(Relaxed, Relaxed, add).map_err(|_| refused())? + bytes;
        let claim = Self(bytes);
        if taken > CHECKED_UP_TO.load(Relaxed) {
            check_room(bytes)?;
            CHECKED_UP_TO.store(taken + UNCHECKED_BYTES, Relaxed);
        }
        Ok(claim)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // Others may take the room that is freed here.
        let most = TAKEN.fetch_sub(self.0, Relaxed) - self.0 + 2 * UNCHECKED_BYTES;
        if CHECKED_UP_TO.load(Relaxed) > most {
            CHECKED_UP_TO.store(most, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DType, Tensor};

    /// The pages are never touched, so this takes no real memory.
    #[test]
    fn tensors_that_each_fit_are_refused_together_until_one_is_freed() {
        let count = LIMIT.get() / LARGE_BYTES + 1;
        let part = || Tensor::zeros(DType::U8, &[LIMIT.get() / (2 * count + 1) * 2]);
        let mut held: Vec<Tensor> = (0..2 * count).map_while(|_| part().ok()).collect();
        assert_eq!(held.len(), count);
        assert!(matches!(part(), Err(Error::OutOfMemory { .. })));
        held.pop();
        part().unwrap();
    }

    #[test]
    fn the_least_limit_of_a_group_and_its_parents_holds() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("pod/memory.max", "5000\n"),
            ("pod/app/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "3000\n"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, limit).unwrap();
        }
        assert_eq!(group_limit(mount.path(), "0::/pod/app\n"), Some(5000));
        // A container of the first version has its own group at the top, under the host's name.
        assert_eq!(group_limit(mount.path(), "5:cpu:/pod\n4:memory:/docker/1f\n"), Some(3000));
        assert_eq!(group_limit(mount.path(), "0::/\n"), None);
    }
}
