//! Zip archives, which `.pt2` and `.npz` files are.

use std::io::{Cursor, Read};

use bytes::Bytes;
use indexmap::IndexMap;
use tensmith_ir::{DType, Error, Result, Tensor};
use zip::{CompressionMethod, ZipArchive};

use crate::damaged;

/// Deflate makes at most 258 bytes from 2 bits.
const MAX_DEFLATE_RATIO: u64 = 1032;

/// An archive in memory. Reading all of it takes time in proportion to its size.
pub struct ZipFile {
    /// What messages call it.
    what: &'static str,
    bytes: Bytes,
    archive: ZipArchive<Cursor<Bytes>>,
    /// Each file's index in the archive, and its contents once they have been read.
    entries: IndexMap<String, (usize, Option<Bytes>)>,
    /// Entries that share their bytes would use this up.
    unread_bytes: u64,
}

struct Inflated(Tensor);

impl AsRef<[u8]> for Inflated {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

/// An entry's name with `/` between its parts, unless it is a folder or the Finder's notes.
pub fn file_name(entry: &str) -> Option<String> {
    // Some of Windows' archivers write backslashes.
    let name = entry.replace('\\', "/");
    (!name.ends_with('/') && !name.starts_with("__MACOSX/")).then_some(name)
}

impl ZipFile {
    pub fn open(what: &'static str, bytes: Bytes) -> Result<Self> {
        let archive = ZipArchive::new(Cursor::new(bytes.clone())).map_err(|e| damaged(what, e))?;
        let entry = |index| Some((file_name(archive.name_for_index(index)?)?, (index, None)));
        let entries = (0..archive.len()).filter_map(entry).collect();
        Ok(Self { what, unread_bytes: bytes.len() as u64, bytes, archive, entries })
    }

    /// The files' names, in their order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    /// A file of at most `limit` bytes, checked against its checksum. It stays in place unless it
    /// is compressed.
    pub fn read(&mut self, name: &str, limit: u64) -> Result<Bytes> {
        let fault = |why: &dyn std::fmt::Display| damaged(self.what, format!("`{name}`: {why}"));
        let (index, known) = self.entries.get_mut(name).ok_or_else(|| fault(&"it is missing"))?;
        if let Some(contents) = known {
            return Ok(contents.clone());
        }
        let entry = self.archive.by_index_raw(*index).map_err(|e| fault(&e))?;
        let (size, stored, start) = (entry.size(), entry.compressed_size(), entry.data_start());
        let (method, checksum) = (entry.compression(), entry.crc32());
        let is_plain = method == CompressionMethod::Stored;
        if entry.encrypted() || !(is_plain || method == CompressionMethod::Deflated) {
            let cause = format!("`{name}` in the {} is encrypted or oddly compressed", self.what);
            return Err(Error::unsupported(cause).with_remedy("zip it again with plain deflate"));
        }
        drop(entry);
        if size > limit {
            return Err(Error::limit(format!("`{name}` has more than {limit} bytes")));
        }
        let ratio = if is_plain { 1 } else { MAX_DEFLATE_RATIO };
        if stored > self.unread_bytes || size > stored * ratio {
            return Err(fault(&"it claims more bytes than the archive holds"));
        }
        self.unread_bytes -= stored;
        let contents = if is_plain {
            let contents = self.bytes.get(start as usize..).and_then(|b| b.get(..size as usize));
            self.bytes.slice_ref(contents.ok_or_else(|| fault(&"it is cut short"))?)
        } else {
            // A tensor's memory is counted, so that too much of it is an error.
            let mut contents = Tensor::zeros(DType::U8, &[size as usize])?;
            let mut entry = self.archive.by_index(*index).map_err(|e| fault(&e))?;
            entry.read_exact(contents.bytes_mut()?).map_err(|e| fault(&e))?;
            Bytes::from_owner(Inflated(contents))
        };
        if crc32fast::hash(&contents) != checksum {
            return Err(fault(&"its checksum is wrong"));
        }
        Ok(known.insert(contents).clone())
    }
}
