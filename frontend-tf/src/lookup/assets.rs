//! The files that come with a model, such as its vocabularies.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use tensmith_frontend::Files;
use tensmith_ir::{Error, Result};

/// A SavedModel's `assets`, or the folder of a GraphDef. A model can name no file outside it.
pub(crate) struct Assets {
    /// There is none for a graph in memory.
    folder: Option<PathBuf>,
    files: Files,
    /// The path that the model gave for each file that has been read.
    asked: RefCell<HashMap<PathBuf, PathBuf>>,
}

impl Assets {
    pub fn new(folder: Option<PathBuf>, files: Files) -> Self {
        Self { folder, files, asked: RefCell::default() }
    }

    /// The file at `path` in the folder. Of a path that leads elsewhere, only the last name counts.
    pub fn read(&self, path: &[u8]) -> Result<(PathBuf, Bytes)> {
        let path = PathBuf::from(&*String::from_utf8_lossy(path));
        let folder = self.folder.as_ref().ok_or_else(|| {
            Error::invalid(format!("it reads {path:?}, but a graph in memory has no folder"))
                .with_remedy("give the path of the graph's file")
        })?;
        let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        let found = folder.join(match path.components().all(is_inside) {
            true => &path,
            false => Path::new(path.file_name().unwrap_or_default()),
        });
        if let Some(other) = self.asked.borrow_mut().insert(found.clone(), path.clone())
            && other != path
        {
            let cause = format!("{other:?} and {path:?} would both be read from {found:?}");
            return Err(Error::unsupported(cause).with_remedy("save the graph as a SavedModel"));
        }
        let bytes = self.files.map(&found);
        let remedy = "put the file that the model was saved with there";
        Ok((found, bytes.map_err(|error| error.with_remedy(remedy))?))
    }
}
