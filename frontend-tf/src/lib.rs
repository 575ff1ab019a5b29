//! Imports TensorFlow's GraphDefs and SavedModels as graph IR. TensorFlow is not needed.
//!
//! ```
//! use tensmith_frontend_tf::{Options, import_bytes};
//!
//! // A GraphDef in text form. `import` reads either form from a file, or a SavedModel's folder.
//! let graph = r#"
//!     node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
//!     node { name: "y" op: "Relu" input: "x" }
//! "#;
//!
//! let function = import_bytes(graph, &Options::default().with_shape("x", [2, 8]))?;
//! let (name, value) = function.outputs().next().unwrap();
//! assert_eq!((name, function.ty(value).to_string().as_str()), ("y", "f32[2, 8]"));
//! # Ok::<(), tensmith_frontend_tf::Error>(())
//! ```

mod checkpoint;
mod entry;
mod files;
mod flow;
mod graph;
mod item;
mod list;
mod model;
mod node;
mod ops;
mod passage;
mod proto;
mod scope;
mod table;
mod tensor;
mod variables;

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use tensmith_ir::Function;

pub use ops::{SupportedOp, supported_ops};
pub use tensmith_ir::Error;

use entry::Entry;
use variables::Variables;

/// What the caller knows beyond the files.
#[derive(Clone, Debug, Default)]
pub struct Options {
    shapes: BTreeMap<String, Vec<usize>>,
    fetches: Vec<String>,
    signature: Option<String>,
}

impl Options {
    /// Pins the shape of an input, whatever the file says of it. Importing fails if the model has
    /// no such input.
    #[must_use]
    pub fn with_shape(mut self, input: impl Into<String>, dims: impl Into<Vec<usize>>) -> Self {
        self.shapes.insert(input.into(), dims.into());
        self
    }

    /// Adds an output of a GraphDef, as `node` or `node:index`, which is then also its name.
    /// Without any, the outputs are the nodes that nothing consumes.
    #[must_use]
    pub fn with_fetch(mut self, tensor: impl Into<String>) -> Self {
        self.fetches.push(tensor.into());
        self
    }

    /// Chooses a SavedModel's signature, in place of `serving_default`.
    #[must_use]
    pub fn with_signature(mut self, name: impl Into<String>) -> Self {
        self.signature = Some(name.into());
        self
    }
}

/// Imports the SavedModel in the folder at `path`, or the GraphDef in the file there.
///
/// Weights are mapped, not read: the files must not change while the function lives.
pub fn import(path: &Path, options: &Options) -> Result<Function, Error> {
    if !path.is_dir() {
        return import_bytes(files::map(path)?, options);
    }
    let _span = tracing::info_span!("import_saved_model").entered();
    if !options.fetches.is_empty() {
        return Err(Error::invalid("a SavedModel's outputs are its signature's, not fetches"));
    }
    let saved = files::decode("SavedModel", files::map(&path.join("saved_model.pb"))?)?;
    let meta = entry::serving_graph(&saved)?;
    let library = model::library(&meta.graph);
    let variables = Variables::new(meta, &library, path)?;
    Entry::of_signature(meta, options)?.import(&meta.graph, &library, Some(variables), options)
}

/// Imports a GraphDef, binary or text, that is in memory.
pub fn import_bytes(
    bytes: impl AsRef<[u8]> + Send + 'static,
    options: &Options,
) -> Result<Function, Error> {
    let _span = tracing::info_span!("import_graph_def").entered();
    if options.signature.is_some() {
        return Err(Error::invalid("a GraphDef has no signatures"));
    }
    let graph = files::decode_graph(Bytes::from_owner(bytes))?;
    let library = model::library(&graph);
    Entry::of_graph(&graph, &library, options)?.import(&graph, &library, None, options)
}
