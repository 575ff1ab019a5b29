//! Where a model starts and ends: a GraphDef's placeholders and fetches, or a signature.

use std::collections::{BTreeMap, HashSet};

use tensmith_ir::{Builder, Error, Expr, Function, Result, Sym, Type};

use crate::Options;
use crate::graph::{Graph, Interface, Plan, node_name};
use crate::item::Item;
use crate::list::Dims;
use crate::model::{Library, Model};
use crate::proto::{GraphDef, MetaGraph, NodeDef, SavedModel, TensorInfo, TensorProto};
use crate::scope::Scope;
use crate::tensor;
use crate::variables::Variables;

const DEFAULT_SIGNATURE: &str = "serving_default";

/// Up to this version, a placeholder without dims had any shape.
const LAST_VERSION_WITHOUT_SCALARS: i32 = 21;

/// Ops that nothing consumes in a frozen graph, but that give no result of the model.
const NO_RESULT: &[&str] = &[
    "Assert",
    "Assign",
    "AssignVariableOp",
    "Const",
    "NoOp",
    "Placeholder",
    "VarHandleOp",
    "VarIsInitializedOp",
    "VariableV2",
];

/// The ops of a saver, which ends in an `Identity` that waits for them.
const SAVING: &[&str] = &["MergeV2Checkpoints", "SaveV2"];

/// One input of the model.
struct Port<'a> {
    name: &'a str,
    /// The tensor that it feeds.
    tensor: &'a str,
    dtype: i32,
    dims: Option<Dims>,
    default: Option<&'a TensorProto>,
}

pub(crate) struct Entry<'a> {
    inputs: Vec<Port<'a>>,
    /// Each output's name and tensor.
    outputs: Vec<(&'a str, &'a str)>,
}

impl<'a> Entry<'a> {
    pub fn of_graph(
        def: &'a GraphDef,
        library: &Library<'a>,
        options: &'a Options,
    ) -> Result<Self> {
        let mut fetches: Vec<&str> = options.fetches().iter().map(String::as_str).collect();
        if fetches.is_empty() {
            fetches = unconsumed(&def.node);
        }
        let mut seen = HashSet::new();
        fetches.retain(|&fetch| seen.insert(fetch));
        // A default that is computed is cut off by pinning its shape, and is otherwise not an input.
        let is_pinned =
            |node: &&NodeDef| is_placeholder(node) && options.shapes().contains_key(&node.name);
        let arguments = def.node.iter().filter(is_pinned).map(|node| &*node.name).collect();
        let interface = Interface { arguments, outputs: fetches.clone(), effects: Vec::new() };
        let graph = Graph::read(&def.node, library, &interface)?;
        let reached: HashSet<&str> = (graph.vertices.iter().filter_map(|v| Some(&*v.def?.name)))
            .chain(interface.arguments)
            .collect();
        let constants = def.node.iter().filter(|node| node.op == "Const");
        let constants: BTreeMap<&str, &TensorProto> = constants
            .filter_map(|node| Some((&*node.name, node.attr.get("value")?.tensor.as_deref()?)))
            .collect();
        let mut inputs = Vec::new();
        for node in def.node.iter().filter(|n| is_placeholder(n) && reached.contains(&*n.name)) {
            let default = node.input.first().and_then(|name| constants.get(node_name(name)));
            let default = default.copied().filter(|_| node.op == "PlaceholderWithDefault");
            if node.op != "PlaceholderWithDefault" || default.is_some() || is_pinned(&node) {
                inputs.push(Port { default, ..Port::of_placeholder(node, def.versions.producer) });
            }
        }
        Ok(Self { inputs, outputs: fetches.into_iter().map(|fetch| (fetch, fetch)).collect() })
    }

    pub fn of_signature(meta: &'a MetaGraph, options: &Options) -> Result<Self> {
        let wanted = options.signature().unwrap_or(DEFAULT_SIGNATURE);
        let signature = meta.signatures.get(wanted).ok_or_else(|| {
            let names: Vec<_> = meta.signatures.keys().filter(|n| !n.starts_with("__")).collect();
            let remedy = match names[..] {
                [] => "save it again with `signatures=`".to_owned(),
                _ => format!("choose one of {names:?} with --signature"),
            };
            Error::invalid(format!("the model has no signature {wanted:?}")).with_remedy(remedy)
        })?;
        let dense = |name: &str, info: &'a TensorInfo| {
            info.name.as_deref().ok_or_else(|| {
                Error::unsupported(format!("{name:?} is a sparse or ragged tensor"))
                    .with_remedy("export a signature of dense tensors")
            })
        };
        let port = |(name, info): (&'a String, &'a TensorInfo)| {
            let dims = info.shape.as_ref().and_then(|shape| shape.partial());
            Ok(Port { name, tensor: dense(name, info)?, dtype: info.dtype, dims, default: None })
        };
        let outputs =
            signature.outputs.iter().map(|(name, info)| Ok((&**name, dense(name, info)?)));
        Ok(Self {
            inputs: signature.inputs.iter().map(port).collect::<Result<_>>()?,
            outputs: outputs.collect::<Result<_>>()?,
        })
    }

    pub fn import(
        &self,
        def: &'a GraphDef,
        library: &Library<'a>,
        variables: Option<Variables<'a>>,
        options: &Options,
    ) -> Result<Function> {
        if self.outputs.is_empty() {
            return Err(Error::invalid("the model has no outputs"));
        }
        let names: Vec<&str> = self.inputs.iter().map(|port| port.name).collect();
        options.check_pinned(&names)?;
        let interface = Interface {
            arguments: self.inputs.iter().map(|port| port.tensor).collect(),
            outputs: self.outputs.iter().map(|(_, tensor)| *tensor).collect(),
            effects: Vec::new(),
        };
        let graph = Graph::read(&def.node, library, &interface)?;
        let model = Model::new(&graph, library, variables)?;
        let plan = Plan::new(graph)?;

        let mut b = Builder::new("main");
        let declare = |port: &Port<'_>| {
            let pinned = options.shapes().get(port.name).map(Vec::as_slice);
            port.declare(&mut b, pinned)
                .map_err(|error| error.at(&format!("input {:?}", port.name)))
        };
        let arguments = self.inputs.iter().map(declare).collect::<Result<Vec<_>>>()?;
        let results = Scope::run(&mut b, &model, &plan, &arguments)?;
        let named = |((name, _), item): (&(&str, &str), Item)| match item.tensor() {
            Ok(value) => Ok((name.to_string(), value)),
            Err(error) => Err(error.at(&format!("output {name:?}"))),
        };
        b.finish(self.outputs.iter().zip(results).map(named).collect::<Result<Vec<_>>>()?)
    }
}

impl<'a> Port<'a> {
    fn of_placeholder(node: &'a NodeDef, version: i32) -> Self {
        let dtype = node.attr.get("dtype").and_then(|attr| attr.dtype).unwrap_or_default();
        let dims = node.attr.get("shape").and_then(|attr| attr.shape.as_ref()?.partial());
        let is_old = (1..=LAST_VERSION_WITHOUT_SCALARS).contains(&version);
        let dims = dims.filter(|dims| !(is_old && node.op == "Placeholder" && dims.is_empty()));
        Self { name: &node.name, tensor: &node.name, dtype, dims, default: None }
    }

    fn declare(&self, b: &mut Builder, pinned: Option<&[usize]>) -> Result<Item> {
        let dtype = tensor::dtype(self.dtype)?;
        let default = self.default.map(|proto| tensor::constant(b, proto)?.tensor()).transpose()?;
        let default = default.and_then(|value| b.as_constant(value).cloned());
        let default =
            default.filter(|x| x.dtype() == dtype && pinned.is_none_or(|s| s == x.shape()));
        let dims = match (pinned, &self.dims, &default) {
            (Some(pinned), ..) => pinned.iter().map(|&dim| Some(dim.into())).collect(),
            (None, Some(dims), _) => dims.clone(),
            (None, None, Some(default)) => vec![None; default.shape().len()],
            (None, None, None) => {
                return Err(Error::unsupported("its rank is not known").with_remedy(format!(
                    "give its shape, as in --shape {}=1x224x224x3",
                    self.name
                )));
            }
        };
        let symbol = |axis: usize| Expr::from(Sym::size(&format!("{}_{axis}", self.name)));
        let dims = dims.iter().enumerate().map(|(axis, dim)| dim.unwrap_or_else(|| symbol(axis)));
        b.input_with_default(self.name, Type::tensor(dtype, dims), default).map(Item::Tensor)
    }
}

fn is_placeholder(node: &NodeDef) -> bool {
    matches!(&*node.op, "Placeholder" | "PlaceholderV2" | "PlaceholderWithDefault")
}

/// The nodes with a result that nothing consumes, apart from what TensorFlow's builders leave over.
fn unconsumed(nodes: &[NodeDef]) -> Vec<&str> {
    let consumed: HashSet<&str> =
        nodes.iter().flat_map(|node| &node.input).map(|input| node_name(input)).collect();
    let by_name: BTreeMap<&str, &NodeDef> = nodes.iter().map(|node| (&*node.name, node)).collect();
    let source = |node: &NodeDef, n: usize| by_name.get(node_name(node.input.get(n)?)).copied();
    let has_op = |node: Option<&NodeDef>, op: &str| node.is_some_and(|node| node.op == op);
    // A cond makes an `Identity` of both sides of its predicate, and a loop one of each variable.
    let is_pivot = |node: &NodeDef| {
        let is_own = node.input.first() == node.input.get(1);
        node.op == "Switch" && (is_own || has_op(source(node, 1), "LoopCond"))
    };
    let is_left_over = |node: &NodeDef| {
        let mut sources = (0..node.input.len()).filter_map(|n| source(node, n));
        node.op == "Identity" && sources.any(|from| is_pivot(from) || SAVING.contains(&&*from.op))
    };
    let is_result = |node: &&NodeDef| {
        let has_none = NO_RESULT.contains(&&*node.op) || node.op.ends_with("Summary");
        !consumed.contains(&*node.name) && !has_none && !is_left_over(node)
    };
    nodes.iter().filter(is_result).map(|node| &*node.name).collect()
}

/// The meta graph that is meant for serving on a CPU.
pub(crate) fn serving_graph(model: &SavedModel) -> Result<&MetaGraph> {
    let serving =
        model.meta_graphs.iter().filter(|meta| meta.info.tags.iter().any(|t| t == "serve"));
    let only = model.meta_graphs.first().filter(|_| model.meta_graphs.len() == 1);
    serving.min_by_key(|meta| meta.info.tags.len()).or(only).ok_or_else(|| {
        Error::invalid("the SavedModel is incomplete: it has no graph that is tagged \"serve\"")
            .with_remedy("export it again for serving")
    })
}
