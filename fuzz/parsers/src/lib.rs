//! What the fuzz targets share. Each input is a file as a user could have it, so `tensmith` itself
//! reproduces what is found.

pub mod mutate;
pub mod read;

/// A SavedModel is one input: its graph, its index and its shards, with this between them.
const SEPARATOR: &[u8] = b"\n--next file--\n";

fn split_files(mut input: &[u8]) -> Vec<&[u8]> {
    let mut files = Vec::new();
    while let Some(end) = input.windows(SEPARATOR.len()).position(|window| window == SEPARATOR) {
        files.push(&input[..end]);
        input = &input[end + SEPARATOR.len()..];
    }
    files.push(input);
    files
}

/// A fuzz target, from a function of [`read`] and one of [`mutate`].
#[macro_export]
macro_rules! target {
    (read::$read:ident, mutate::$mutate:ident) => {
        libfuzzer_sys::fuzz_target!(|input: &[u8]| $crate::read::$read(input));
        libfuzzer_sys::fuzz_mutator!(|buffer: &mut [u8], size: usize, room: usize, seed: u32| {
            $crate::mutate::in_buffer(buffer, size, room, seed, $crate::mutate::$mutate)
        });
    };
}
