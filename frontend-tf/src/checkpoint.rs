//! Reads tensors from a checkpoint: an index, and one or more files of data.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tensmith_frontend::{Files, damaged};
use tensmith_ir::{Builder, Error, Result, Value};

use crate::item::Item;
use crate::proto::{BundleEntry, BundleHeader, Slice};
use crate::{files, table, tensor};

const INDEX: &str = "index of the variables";
const DATA: &str = "file of the variables' data";

/// Where a tensor is stored.
#[derive(Clone, Copy)]
pub(crate) struct Key<'a> {
    pub name: &'a [u8],
    /// Which part of it, unless this is empty.
    pub slice: &'a [u8],
}

pub(crate) struct Checkpoint {
    folder: PathBuf,
    files: Files,
    shard_count: i32,
    entries: BTreeMap<Vec<u8>, BundleEntry>,
    shards: RefCell<BTreeMap<i32, Bytes>>,
}

impl Checkpoint {
    /// Opens the checkpoint in a SavedModel's `variables` folder.
    pub fn open(folder: &Path, files: Files) -> Result<Self> {
        let index = files.map(&folder.join("variables.index"))?;
        let mut entries = table::read(&index).map_err(|fault| damaged(INDEX, fault))?;
        let header = entries.remove(&b""[..]).ok_or_else(|| damaged(INDEX, "it has no header"))?;
        let header: BundleHeader = files::decode(INDEX, header)?;
        if header.endianness != 0 {
            return Err(Error::unsupported("the variables were saved on a big-endian machine")
                .with_remedy("only a model that was saved on a little-endian one can be read"));
        }
        let entry = |(key, value)| Ok((key, files::decode(INDEX, value)?));
        let entries = entries.into_iter().map(entry).collect::<Result<_>>()?;
        let (folder, shards) = (folder.to_owned(), RefCell::default());
        Ok(Self { folder, files, shard_count: header.shards, entries, shards })
    }

    /// The constant that is stored under `key`.
    pub fn read(&self, b: &mut Builder, key: Key<'_>) -> Result<Item> {
        let name = String::from_utf8_lossy(key.name);
        let entry = match key.slice {
            [] => self.entry(key.name, &name)?,
            slice => {
                let slice = Slice::parse(slice);
                let slice = slice.ok_or_else(|| damaged("graph", "a slice is misspelt"))?;
                self.entry(&slice.key(key.name), &name)?
            }
        };
        let width = match (tensor::dtype(entry.dtype), tensor::complex_part(entry.dtype)) {
            (Ok(dtype), _) => dtype.size(),
            (_, Some(part)) => 2 * part.size(),
            _ if entry.dtype == tensor::STRING && entry.slices.is_empty() => {
                return self.strings(b, entry, &name).map(Item::Tensor);
            }
            _ => {
                return Ok(Item::Opaque("a variable that holds neither numbers nor whole strings"));
            }
        };
        let bytes = match entry.slices[..] {
            [] => self.bytes(entry, &name)?,
            _ => self.join_slices(entry, key.name, width)?,
        };
        tensor::from_raw(b, entry.dtype, &entry.shape, bytes)
    }

    fn entry(&self, key: &[u8], name: &str) -> Result<&BundleEntry> {
        self.entries.get(key).ok_or_else(|| {
            Error::invalid(format!("the checkpoint has no variable {name:?}"))
                .with_remedy("use the `variables` folder that was saved with this graph")
        })
    }

    fn unverified(&self, entry: &BundleEntry) -> Result<Bytes> {
        Ok(self.shard(entry.shard)?.slice(entry.offset as usize..).slice(..entry.size as usize))
    }

    /// An entry's bytes, once their checksum is verified.
    fn bytes(&self, entry: &BundleEntry, name: &str) -> Result<Bytes> {
        let bytes = self.unverified(entry)?;
        verify(entry, name, &bytes).map(|()| bytes)
    }

    /// Strings are stored as their lengths, 4 bytes that check those, and their own bytes. The
    /// entry's checksum takes each length as 4 bytes.
    fn strings(&self, b: &mut Builder, entry: &BundleEntry, name: &str) -> Result<Value> {
        let (stored, shape) = (self.unverified(entry)?, entry.shape.whole()?);
        let mut rest = &stored[..];
        let lengths = tensor::string_lengths(&mut rest, &shape)?;
        let widened = lengths.iter().flat_map(|&length| (length as u32).to_le_bytes());
        verify(entry, name, &[&widened.collect::<Vec<_>>(), rest].concat())?;
        tensor::strings_of(b, &shape, &lengths, rest.get(4..).unwrap_or_default())
    }

    /// The bytes of a variable that is stored in slices, whose elements have `width` each.
    fn join_slices(&self, entry: &BundleEntry, key: &[u8], width: usize) -> Result<Bytes> {
        let name = String::from_utf8_lossy(key);
        let misfit = || damaged(INDEX, format!("the slices of {name:?} do not fit it"));
        let parts = entry.slices.iter().map(|slice| self.entry(&slice.key(key), &name));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        parts.iter().try_for_each(|part| self.shard(part.shard).map(drop))?;
        let on_disk: usize = self.shards.borrow().values().map(Bytes::len).sum();
        let stored = parts.iter().fold(0_usize, |sum, part| sum.saturating_add(part.size as usize));
        let dims = entry.shape.whole()?;
        let size = dims.iter().try_fold(width, |size, &dim| size.checked_mul(dim));
        if size != Some(stored) || stored > on_disk {
            return Err(misfit());
        }
        let mut whole = vec![0; stored];
        for (slice, part) in entry.slices.iter().zip(parts) {
            slice.paste(&self.bytes(part, &name)?, &mut whole, &dims, width).ok_or_else(misfit)?;
        }
        Ok(whole.into())
    }

    /// A file of data, which must hold all its entries, whether or not they are needed.
    fn shard(&self, number: i32) -> Result<Bytes> {
        if let Some(bytes) = self.shards.borrow().get(&number) {
            return Ok(bytes.clone());
        }
        let name = format!("variables.data-{number:05}-of-{:05}", self.shard_count);
        let bytes = self.files.map(&self.folder.join(name))?;
        let is_outside = |entry: &BundleEntry| {
            entry.shard == number && entry.offset.saturating_add(entry.size) > bytes.len() as u64
        };
        if let Some((key, _)) = self.entries.iter().find(|(_, entry)| is_outside(entry)) {
            let name = String::from_utf8_lossy(key);
            return Err(damaged(DATA, format!("{name:?} lies beyond its end")));
        }
        self.shards.borrow_mut().insert(number, bytes.clone());
        Ok(bytes)
    }
}

fn verify(entry: &BundleEntry, name: &str, bytes: &[u8]) -> Result<()> {
    match table::masked_checksum(bytes) == entry.checksum {
        true => Ok(()),
        false => Err(damaged(DATA, format!("the checksum of {name:?} is wrong"))),
    }
}
