//! What the user says of a model beyond its file.

use std::collections::{BTreeMap, BTreeSet};

use tensmith_ir::{Error, Result};

use crate::Files;
use crate::operators::Given;

/// What the caller knows beyond the model's files. An importer refuses an option that its format
/// has no use for.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    shapes: BTreeMap<String, Vec<usize>>,
    ranks: BTreeMap<String, usize>,
    feeds: BTreeSet<String>,
    fetches: Vec<String>,
    signature: Option<String>,
    files: Option<Files>,
    pub(crate) outside: Given,
}

impl Options {
    /// Pins the dims of an input, and those of other inputs that must be equal. Importing fails
    /// if there is no such input, or if a PyTorch program was not exported for the shape.
    pub fn with_shape(mut self, input: impl Into<String>, dims: impl Into<Vec<usize>>) -> Self {
        self.shapes.insert(input.into(), dims.into());
        self
    }

    /// Adds an output of a TensorFlow GraphDef, as `node` or `node:index`, which is then also its
    /// name. Without any, the outputs are the nodes that nothing consumes.
    ///
    /// For an ONNX model, it names one of the outputs to keep. Without any, all are kept.
    pub fn with_fetch(mut self, tensor: impl Into<String>) -> Self {
        self.fetches.push(tensor.into());
        self
    }

    /// Chooses a TensorFlow SavedModel's signature, in place of `serving_default`.
    pub fn with_signature(mut self, name: impl Into<String>) -> Self {
        self.signature = Some(name.into());
        self
    }
}

#[doc(hidden)]
impl Options {
    /// Has every file mapped through `files`, which then lists them.
    pub fn with_files(mut self, files: Files) -> Self {
        self.files = Some(files);
        self
    }

    /// Gives an input this rank, with dynamic dims, unless it declares that rank itself.
    pub fn with_rank(mut self, input: impl Into<String>, rank: usize) -> Self {
        self.ranks.insert(input.into(), rank);
        self
    }

    /// Makes an ONNX initializer an input that callers may leave out.
    pub fn with_feed(mut self, initializer: impl Into<String>) -> Self {
        self.feeds.insert(initializer.into());
        self
    }

    pub fn rank(&self, input: &str) -> Option<usize> {
        self.ranks.get(input).copied()
    }

    pub fn feeds(&self) -> &BTreeSet<String> {
        &self.feeds
    }

    pub fn files(&self) -> Files {
        self.files.clone().unwrap_or_default()
    }

    pub fn shapes(&self) -> &BTreeMap<String, Vec<usize>> {
        &self.shapes
    }

    pub fn fetches(&self) -> &[String] {
        &self.fetches
    }

    pub fn signature(&self) -> Option<&str> {
        self.signature.as_deref()
    }

    /// Refuses a shape for anything but one of `inputs`.
    pub fn check_pinned(&self, inputs: &[&str]) -> Result<()> {
        match self.shapes.keys().find(|name| !inputs.contains(&name.as_str())) {
            None => Ok(()),
            Some(name) => {
                Err(Error::invalid(format!("a shape is pinned for {name:?}, which is no input"))
                    .with_remedy(format!("the inputs are {inputs:?}")))
            }
        }
    }

    pub fn check_no_shapes(&self, format: &str) -> Result<()> {
        refuse(!self.shapes.is_empty(), "`shape` pins the dims of a framework's model", format)
    }

    pub fn check_no_fetches(&self, format: &str) -> Result<()> {
        refuse(
            !self.fetches.is_empty(),
            "`fetch` names the outputs of a GraphDef or an ONNX model",
            format,
        )
    }

    pub fn check_no_feeds(&self, format: &str) -> Result<()> {
        refuse(!self.feeds.is_empty(), "`feed` names the initializers of an ONNX model", format)
    }

    pub fn check_no_signature(&self, format: &str) -> Result<()> {
        let purpose = "`signature` chooses among the functions of a SavedModel";
        refuse(self.signature.is_some(), purpose, format)
    }

    /// Refuses the options that choose a part of the model.
    pub fn check_only_shapes(&self, format: &str) -> Result<()> {
        self.check_no_fetches(format).and_then(|()| self.check_no_signature(format))
    }
}

fn refuse(is_given: bool, purpose: &str, format: &str) -> Result<()> {
    let remedy = || format!("leave it out for this {format}");
    if is_given { Err(Error::invalid(purpose).with_remedy(remedy())) } else { Ok(()) }
}
