//! Reads tensors from a checkpoint: an index, and one or more files of data.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tensmith_frontend::{Files, damaged};
use tensmith_ir::{Builder, Error, Result};

use crate::item::Item;
use crate::proto::{BundleEntry, BundleHeader};
use crate::{files, table, tensor};

const INDEX: &str = "index of the variables";
const DATA: &str = "file of the variables' data";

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
                .with_remedy("load and save the model on a little-endian one"));
        }
        let entry = |(key, value)| Ok((key, files::decode(INDEX, value)?));
        let entries = entries.into_iter().map(entry).collect::<Result<_>>()?;
        let (folder, shards) = (folder.to_owned(), RefCell::default());
        Ok(Self { folder, files, shard_count: header.shards, entries, shards })
    }

    /// The constant that is stored under `key`, once its checksum is verified.
    pub fn read(&self, b: &mut Builder, key: &[u8]) -> Result<Item> {
        let name = String::from_utf8_lossy(key);
        let entry = self.entries.get(key).ok_or_else(|| {
            Error::invalid(format!("the checkpoint has no variable {name:?}"))
                .with_remedy("use the `variables` folder that was saved with this graph")
        })?;
        if !entry.slices.is_empty() {
            return Err(Error::unsupported(format!("variable {name:?} is saved in slices"))
                .with_remedy("export the model without a partitioner, or freeze it"));
        }
        if tensor::dtype(entry.dtype).is_err() && tensor::complex_part(entry.dtype).is_none() {
            return Ok(Item::Opaque("a variable that does not hold numbers"));
        }
        let bytes =
            self.shard(entry.shard)?.slice(entry.offset as usize..).slice(..entry.size as usize);
        if table::masked_checksum(&bytes) != entry.checksum {
            return Err(damaged(DATA, format!("the checksum of {name:?} is wrong")));
        }
        tensor::from_raw(b, entry.dtype, &entry.shape, bytes)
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
