//! The files of weights beside a model.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use tensmith_frontend::Files;
use tensmith_ir::{Error, Result};

use crate::proto::Entry;

/// The files that tensors keep their data in. Each is mapped once.
#[derive(Default)]
pub(crate) struct ExternalFiles {
    folder: Option<PathBuf>,
    files: Files,
    mapped: RefCell<HashMap<PathBuf, Bytes>>,
}

impl ExternalFiles {
    /// The files in the folder of `model`, and below it.
    pub fn beside(model: &Path, files: Files) -> Self {
        Self { folder: model.parent().map(Path::to_owned), files, ..Self::default() }
    }

    /// The bytes that `entries` point to. With no length, or 0, there are `expected` of them.
    pub fn read(&self, entries: &[Entry], expected: usize) -> Result<Bytes> {
        let entry = |key| entries.iter().find(|e| e.key == key).map(|e| e.value.as_str());
        let number = |key| match entry(key) {
            None => Ok(0),
            Some(text) => text.parse::<usize>().map_err(|_| {
                Error::invalid(format!("the {key} of its external data, {text:?}, is not a number"))
            }),
        };
        let location =
            entry("location").ok_or_else(|| Error::invalid("its external data has no location"))?;
        let (offset, length) = (number("offset")?, number("length")?);
        let length = if length == 0 { expected } else { length };
        let file = self.file(location)?;
        match offset.checked_add(length) {
            Some(end) if end <= file.len() => Ok(file.slice(offset..end)),
            _ => Err(Error::invalid(format!(
                "it needs {length} bytes at offset {offset} of {location:?}, which has {}",
                file.len()
            ))
            .with_remedy("the file is truncated or belongs to another model; copy it again")),
        }
    }

    fn file(&self, location: &str) -> Result<Bytes> {
        // Only the name is confined. Download caches make every file a link into a shared folder.
        let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(location).components().all(is_inside) {
            return Err(Error::invalid(format!(
                "its external data, {location:?}, lies outside the model's folder"
            ))
            .with_remedy(
                "put that file beside the model, and change its `location` to the file's name",
            ));
        }
        let Some(folder) = &self.folder else {
            return Err(Error::invalid(format!("its data is in another file, {location:?}"))
                .with_remedy("import the model by its path, so that the file can be found"));
        };
        let path: PathBuf = folder.join(location).components().collect();
        if let Some(bytes) = self.mapped.borrow().get(&path) {
            return Ok(bytes.clone());
        }
        let bytes = self.files.try_map(&path).map_err(|error| {
            let failure =
                Error::invalid(format!("cannot read its external data, {location:?}: {error}"));
            match error.kind() {
                ErrorKind::NotFound => {
                    failure.with_remedy("keep that file in the same folder as the model")
                }
                _ => failure,
            }
        })?;
        self.mapped.borrow_mut().insert(path, bytes.clone());
        Ok(bytes)
    }
}
