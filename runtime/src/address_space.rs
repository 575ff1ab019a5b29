//! What `ulimit -v` and `ulimit -d` leave. Rust aborts when an ordinary allocation fails, so
//! whatever is large or numerous asks here first, and leaves room for the rest.

use std::fs::read_to_string;

use crate::{Error, Result};

/// For the allocations that nobody asks about, such as those of an error's message.
const SPARE_BYTES: usize = 16 << 20;
/// The C library reserves this for the allocations of a new thread.
const THREAD_HEAP_BYTES: usize = 64 << 20;

/// Fails unless the process may take `bytes` more.
pub fn check_room(bytes: usize) -> Result<()> {
    // Each limit, and the column of `statm` that counts against it.
    for (resource, column) in [(libc::RLIMIT_AS, 0), (libc::RLIMIT_DATA, 5)] {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the call only writes to `limit`.
        unsafe { libc::getrlimit(resource, &raw mut limit) };
        if limit.rlim_cur != libc::RLIM_INFINITY {
            let needed = bytes.saturating_add(used(column).unwrap_or(0) + SPARE_BYTES);
            if needed as u64 > limit.rlim_cur {
                return Err(Error::OutOfMemory { bytes });
            }
        }
    }
    Ok(())
}

/// Fails unless the process may start a thread with this stack, beside heaps for so many threads.
/// One that starts and then finds no memory would abort it.
pub fn check_room_for_thread(stack_bytes: usize, heaps: usize) -> Result<()> {
    check_room(stack_bytes + heaps * THREAD_HEAP_BYTES)
}

fn used(column: usize) -> Option<usize> {
    let report = read_to_string("/proc/self/statm").ok()?;
    let pages: usize = report.split_whitespace().nth(column)?.parse().ok()?;
    // SAFETY: the call only reads a setting.
    Some(pages * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize)
}
