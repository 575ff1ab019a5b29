//! Reads the numbers and strings of a header, trusting none of its lengths.

use std::fmt::Display;

use tensmith_ir::{Error, Result};

/// A vocabulary of a quarter of a million tokens takes about 15 MiB.
const MAX_HEADER_BYTES: usize = 256 << 20;

pub(super) fn damaged(reason: impl Display) -> Error {
    tensmith_frontend::damaged("GGUF file", reason)
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    /// Where `count` items of `size` bytes would end, if there is room for them.
    pub fn end_of(&self, count: u64, size: usize) -> Result<usize> {
        let length = usize::try_from(count).ok().and_then(|count| count.checked_mul(size));
        match length.and_then(|length| length.checked_add(self.position)) {
            Some(end) if end <= self.bytes.len().min(MAX_HEADER_BYTES) => Ok(end),
            Some(end) if end <= self.bytes.len() => Err(Error::limit(format!(
                "the GGUF file's header has more than {} MiB",
                MAX_HEADER_BYTES >> 20
            ))),
            _ => Err(damaged("its header runs past its end")),
        }
    }

    pub fn take(&mut self, count: u64, size: usize) -> Result<&'a [u8]> {
        let taken = &self.bytes[self.position..self.end_of(count, size)?];
        self.position += taken.len();
        Ok(taken)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(1, N)?.as_chunks().0[0])
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn string(&mut self) -> Result<&'a [u8]> {
        let length = self.u64()?;
        self.take(length, 1)
    }

    /// The name of a setting or a tensor.
    pub fn name(&mut self) -> Result<&'a str> {
        str::from_utf8(self.string()?).map_err(|_| damaged("a name is not UTF-8"))
    }
}
