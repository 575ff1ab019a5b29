//! Checksums of weights, by which `torch.compile` sees whether they were written.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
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
    let arrays = arrays.iter().map(|array| array.as_slice()).collect::<Result<Vec<_>, _>>()?;
    let sums: Vec<AtomicU32> = arrays.iter().map(|_| AtomicU32::new(0)).collect();
    let mut pieces = Vec::new();
    for (array, sum) in arrays.iter().zip(&sums) {
        pieces
            .extend((0..).zip(array.chunks(PIECE_BYTES)).map(|(place, bytes)| (place, bytes, sum)));
    }
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some(&(place, bytes, sum)) = pieces.get(next.fetch_add(1, Ordering::Relaxed)) {
            // An odd factor loses no bit, and tells two pieces that have changed places.
            let term = crc32fast::hash(bytes).wrapping_mul(2 * place + 1);
            sum.fetch_add(term, Ordering::Relaxed);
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
    Ok(sums.iter().map(|sum| sum.load(Ordering::Relaxed)).collect())
}
