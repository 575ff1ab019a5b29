//! Finds each variable's key in the checkpoint, by following what the restoring op would do.
//!
//! Variables' names repeat and are not the keys. In every version, though, restoring assigns an
//! output of `RestoreV2` to each variable, either in the graph or in a function that it calls.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use tensmith_frontend::Files;
use tensmith_ir::{Builder, Error, Result, Value};

use crate::checkpoint::{Checkpoint, Key};
use crate::graph::{Edge, Graph, Interface};
use crate::item::{Item, Variable};
use crate::library::Library;
use crate::proto::{MetaGraph, NodeDef, TensorProto};
use crate::{lookup, tensor};

/// What a variable is restored from.
#[derive(Clone, Copy)]
struct Source<'a> {
    key: Key<'a>,
    /// The shape that the stored tensor is given, if not its own.
    shape: Option<&'a TensorProto>,
    /// For a lookup table, where its values are. The first tensor is then its keys.
    values: Option<Key<'a>>,
}

/// The container and the name by which a session knows a variable. Several nodes may share them.
pub(crate) type Identity<'a> = [&'a [u8]; 2];

/// The variable or the lookup table that a node declares, if any.
pub(crate) fn declared(def: &NodeDef) -> Option<Identity<'_>> {
    let text = |name| def.attr.get(name)?.s.as_deref().filter(|text| !text.is_empty());
    let name = text("shared_name").filter(|name| *name != ANONYMOUS);
    let is_variable = matches!(&*def.op, "VarHandleOp" | "Variable" | "VariableV2");
    (is_variable || lookup::is_mutable(&def.op).is_some())
        .then(|| [text("container").unwrap_or_default(), name.unwrap_or(def.name.as_bytes())])
}

/// The shared name that TensorFlow gives to variables that share nothing.
const ANONYMOUS: &[u8] = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347";

pub(crate) struct Variables<'a> {
    /// By the name of the node that the saver assigns to.
    sources: HashMap<&'a str, Source<'a>>,
    /// For the other nodes that declare those variables.
    shared: HashMap<Identity<'a>, Source<'a>>,
    folder: PathBuf,
    files: Files,
    /// Opened on first use, since a model without variables may have none.
    checkpoint: OnceCell<Result<Checkpoint>>,
}

impl<'a> Variables<'a> {
    pub fn new(
        meta: &'a MetaGraph,
        library: &Library<'a>,
        model_folder: &Path,
        files: Files,
    ) -> Result<Self> {
        let restore = Some(meta.saver.restore_op_name.as_str()).filter(|name| !name.is_empty());
        let interface = Interface { effects: Vec::from_iter(restore), ..Interface::default() };
        let graph = Graph::read(&meta.graph.node, library, &interface)?;
        let mut restored = assignments(&graph)?;
        for call in &graph.vertices {
            let mut functions = call.def.into_iter().flat_map(|def| def.functions());
            let Some(function) = functions.next().and_then(|name| library.function(name)) else {
                continue;
            };
            let inner = Graph::of_function(function, library)?;
            for (argument, key) in assignments(&inner)? {
                let input = call.inputs.get(argument).filter(|_| argument < inner.argument_count);
                restored.extend(input.map(|handle| (handle.vertex, key)));
            }
        }
        let nodes =
            || restored.iter().filter_map(|&(id, source)| Some((graph.vertices[id].def?, source)));
        let sources = nodes().map(|(def, source)| (&*def.name, source)).collect();
        let shared = nodes().filter_map(|(def, source)| Some((declared(def)?, source))).collect();
        let folder = model_folder.join("variables");
        Ok(Self { sources, shared, folder, files, checkpoint: OnceCell::new() })
    }

    /// The variable that `def` declares, as the checkpoint leaves it.
    pub fn restored(&self, b: &mut Builder, def: &NodeDef) -> Result<Variable> {
        let Some(source) = self.source(def) else { return Ok(RefCell::new(UNSET).into()) };
        let mut item = self.read(b, source.key)?;
        if let (Some(shape), Item::Tensor(value)) = (source.shape, &mut item) {
            let shape = tensor::constant(b, shape)?.tensor()?;
            let dims = b.read_ints(shape)?;
            *value = tensmith_ops::reshape(b, *value, &dims)?;
        }
        Ok(RefCell::new(item).into())
    }

    /// The keys and the values that the checkpoint has for the table that `def` declares.
    pub fn entries(&self, b: &mut Builder, def: &NodeDef) -> Result<Option<[Value; 2]>> {
        let Some(Source { key, values: Some(values), .. }) = self.source(def) else {
            return Ok(None);
        };
        Ok(Some([self.read(b, key)?.tensor()?, self.read(b, values)?.tensor()?]))
    }

    fn source(&self, def: &NodeDef) -> Option<Source<'a>> {
        let shared = || declared(def).and_then(|variable| self.shared.get(&variable).copied());
        self.sources.get(&*def.name).copied().or_else(shared)
    }

    fn read(&self, b: &mut Builder, key: Key<'_>) -> Result<Item> {
        let checkpoint =
            self.checkpoint.get_or_init(|| Checkpoint::open(&self.folder, self.files.clone()));
        checkpoint.as_ref().map_err(Error::clone)?.read(b, key)
    }
}

const UNSET: Item = Item::Opaque("a variable that is neither restored nor initialised");

/// The vertices that are assigned a restored tensor, each with that tensor's source.
fn assignments<'a>(graph: &Graph<'a>) -> Result<Vec<(usize, Source<'a>)>> {
    let origins = graph.origins(&graph.order()?);
    let producer = |edge: Edge| &graph.vertices[origins.of(edge).vertex];
    let constant = |edge: Edge| producer(edge).def?.constant();
    let key = |value: Edge| -> Option<Key<'a>> {
        let restore = Some(producer(value)).filter(|vertex| vertex.op() == "RestoreV2")?;
        let string = |input: usize| -> Option<&'a [u8]> {
            Some(constant(*restore.inputs.get(input)?)?.string_val.get(origins.of(value).output)?)
        };
        Some(Key { name: string(1)?, slice: string(2).unwrap_or_default() })
    };
    let source = |value: Edge| match (producer(value).op(), &producer(value).inputs[..]) {
        ("Reshape", &[stored, shape]) => {
            Some(Source { key: key(stored)?, shape: constant(shape), values: None })
        }
        _ => Some(Source { key: key(value)?, shape: None, values: None }),
    };
    let found =
        graph.vertices.iter().filter_map(|vertex| match (vertex.op(), &vertex.inputs[..]) {
            ("Assign" | "AssignVariableOp", &[variable, value]) => {
                Some((origins.of(variable).vertex, source(value)?))
            }
            ("LookupTableImport" | "LookupTableImportV2", &[table, keys, values]) => {
                let source = Source { values: Some(key(values)?), ..source(keys)? };
                Some((origins.of(table).vertex, source))
            }
            _ => None,
        });
    Ok(found.collect())
}
