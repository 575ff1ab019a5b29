//! Checksums of weights, by which `torch.compile` sees whether they were written, and digests, by
//! which it knows them in another process.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

/// What a thread takes at a time. It lasts far longer than starting one does.
const PIECE_BYTES: usize = 4 << 20;

/// A checksum of each array of bytes, whatever the number of `threads`.
#[pyfunction]
pub fn checksums(
    py: Python<'_>,
    arrays: Vec<PyReadonlyArray1<'_, u8>>,
    threads: usize,
) -> PyResult<Vec<u32>> {
    let combine = |pieces: Vec<u32>| {
        // An odd factor loses no bit, and tells two pieces that have changed places.
        let terms = (0..).zip(pieces).map(|(place, sum)| sum.wrapping_mul(2 * place + 1));
        terms.fold(0, u32::wrapping_add)
    };
    Ok(of_pieces(py, &arrays, threads, crc32fast::hash)?.into_iter().map(combine).collect())
}

/// A cryptographic digest of each array of bytes, whatever the number of `threads`.
#[pyfunction]
pub fn digests(
    py: Python<'_>,
    arrays: Vec<PyReadonlyArray1<'_, u8>>,
    threads: usize,
) -> PyResult<Vec<String>> {
    let pieces = of_pieces(py, &arrays, threads, |bytes| *blake3::hash(bytes).as_bytes())?;
    Ok(pieces.iter().map(|digests| blake3::hash(digests.as_flattened()).to_string()).collect())
}

/// For each array, the `hash` of each of its pieces.
fn of_pieces<T: Send + Sync>(
    py: Python<'_>,
    arrays: &[PyReadonlyArray1<'_, u8>],
    threads: usize,
    hash: fn(&[u8]) -> T,
) -> PyResult<Vec<Vec<T>>> {
    let arrays = arrays.iter().map(|array| array.as_slice()).collect::<Result<Vec<_>, _>>()?;
    let pieces = arrays.iter().flat_map(|array| array.chunks(PIECE_BYTES));
    let pieces: Vec<_> = pieces.map(|bytes| (bytes, OnceLock::new())).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some((bytes, result)) = pieces.get(next.fetch_add(1, Ordering::Relaxed)) {
            result.get_or_init(|| hash(bytes));
        }
    };
    let total: usize = arrays.iter().map(|array| array.len()).sum();
    py.detach(|| {
        thread::scope(|scope| {
            for _ in 1..threads.min(total / PIECE_BYTES) {
                // If one does not start, the others do its share.
                drop(thread::Builder::new().spawn_scoped(scope, work));
            }
            work();
        });
    });
    let mut results = pieces.into_iter().filter_map(|(_, result)| result.into_inner());
    let counts = arrays.iter().map(|array| array.len().div_ceil(PIECE_BYTES));
    Ok(counts.map(|count| results.by_ref().take(count).collect()).collect())
}
