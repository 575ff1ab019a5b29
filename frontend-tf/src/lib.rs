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

#![forbid(unsafe_code)]

mod checkpoint;
mod entry;
mod files;
mod flow;
mod graph;
mod init;
mod item;
mod library;
mod list;
mod lookup;
mod model;
mod node;
mod ops;
mod outside;
mod passage;
mod port;
mod program;
mod proto;
mod scope;
mod slices;
mod state;
mod steps;
mod table;
mod tensor;
mod variables;

use std::path::Path;

use bytes::Bytes;
use tensmith_ir::Function;

pub use ops::{SupportedOp, supported_ops};
pub use tensmith_frontend::{Options, operators};
pub use tensmith_ir::Error;

use entry::Entry;
use library::Library;
use lookup::Assets;
use operators::Operators;
use variables::Variables;

/// Imports the SavedModel in the folder at `path`, or the GraphDef in the file there.
///
/// Weights are mapped, not read: the files must not change while the function lives.
pub fn import(path: &Path, options: &Options) -> Result<Function, Error> {
    let files = options.files();
    if !path.is_dir() {
        return import_graph(files.map(path)?, path.parent(), options);
    }
    let _span = tracing::info_span!("import_saved_model").entered();
    options.check_no_fetches("TensorFlow SavedModel")?;
    let saved = files::decode("SavedModel", files.map(&path.join("saved_model.pb"))?)?;
    let meta = entry::serving_graph(&saved)?;
    let operators = Operators::new(options)?;
    let library = Library::new(&meta.graph, &meta.info.ops.op, &operators)?;
    let variables = Variables::new(meta, &library, path, files.clone())?;
    let assets = Assets::new(Some(path.join("assets")), files);
    let entry = Entry::of_signature(meta, options)?;
    entry.import(&meta.graph, &library, Some((meta, &variables)), &assets, options)
}

/// Imports a GraphDef, binary or text, that is in memory.
pub fn import_bytes(
    bytes: impl AsRef<[u8]> + Send + 'static,
    options: &Options,
) -> Result<Function, Error> {
    import_graph(Bytes::from_owner(bytes), None, options)
}

/// `folder` has the files that the graph names.
fn import_graph(bytes: Bytes, folder: Option<&Path>, options: &Options) -> Result<Function, Error> {
    let _span = tracing::info_span!("import_graph_def").entered();
    options.check_no_signature("TensorFlow GraphDef")?;
    let graph = files::decode_graph(bytes)?;
    let operators = Operators::new(options)?;
    let library = Library::new(&graph, &[], &operators)?;
    let assets = Assets::new(folder.map(Path::to_owned), options.files());
    Entry::of_graph(&graph, &library, options)?.import(&graph, &library, None, &assets, options)
}
