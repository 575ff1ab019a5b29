//! Where a model comes from, and which importer reads it.

use std::path::Path;

use bytes::Bytes;
use tensmith_frontend::operators::Operators;
use tensmith_frontend::{Files, Options};
use tensmith_ir::Function;
use {
    tensmith_frontend_gguf as gguf, tensmith_frontend_onnx as onnx, tensmith_frontend_tf as tf,
    tensmith_frontend_torch as torch,
};

use crate::format::Format;
use crate::{Error, Result};

/// A model of any format.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Path(&'a Path),
    Bytes(&'a Bytes),
}

impl Source<'_> {
    pub fn format(self) -> Result<Format> {
        match self {
            Self::Path(path) => Format::of(path),
            Self::Bytes(bytes) => Format::of_bytes(self.name(), bytes),
        }
    }

    pub fn import(self, options: &Options) -> Result<Function> {
        let format = self.format()?;
        if format != Format::Onnx {
            options.check_no_feeds(format.name())?;
        }
        Ok(match (&format, self) {
            (Format::Onnx, Self::Path(path)) => onnx::import(path, options)?,
            (Format::Onnx, Self::Bytes(bytes)) => onnx::import_bytes(bytes.clone(), options)?,
            (Format::Pt2, _) => torch::import_bytes(self.contents(options)?, options)?,
            (Format::GraphDef, Self::Path(path)) => tf::import(path, options)?,
            (Format::GraphDef, _) => tf::import_bytes(self.contents(options)?, options)?,
            (Format::SavedModel(folder), Self::Path(_)) => tf::import(folder, options)?,
            (Format::SavedModel(_), Self::Bytes(_)) => {
                return Err(self.refusal("is one file of a SavedModel; give its folder's path"));
            }
            (Format::Gguf | Format::HuggingFace, Self::Path(path)) => gguf::import(path, options)?,
            (Format::Gguf | Format::HuggingFace, Self::Bytes(bytes)) => {
                gguf::import_bytes(bytes.clone(), options)?
            }
            (Format::Tsir, _) => {
                options.check_only_shapes(format.name())?;
                options.check_no_shapes(format.name())?;
                // Its nodes are the IR's own, so none can be defined from outside.
                Operators::new(options)?.check_names(std::iter::empty::<(&str, _)>())?;
                let contents = self.contents(options)?;
                tensmith_ir::parse(as_text(self.name(), &contents)?, &options.registry()?)?
            }
            (Format::Artifact, _) => {
                let problem = "is already compiled; run it, or give the model it came from";
                return Err(self.refusal(problem));
            }
        })
    }

    fn contents(self, options: &Options) -> Result<Bytes> {
        match self {
            Self::Path(path) => Ok(options.files().map(path)?),
            Self::Bytes(bytes) => Ok(bytes.clone()),
        }
    }

    /// What messages call it.
    fn name(&self) -> &Path {
        match self {
            Self::Path(path) => path,
            Self::Bytes(_) => Path::new("the model in memory"),
        }
    }

    fn refusal(self, problem: &str) -> Error {
        Error::file(self.name(), problem)
    }
}

/// The text in the file at `path`.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let contents = Files::default().try_map(path).map_err(Error::reading(path))?;
    as_text(path, &contents).map(str::to_owned)
}

fn as_text<'a>(path: &Path, contents: &'a [u8]) -> Result<&'a str> {
    str::from_utf8(contents)
        .map_err(|cause| Error::file(path, format!("is not UTF-8 text ({cause}); save it as that")))
}
