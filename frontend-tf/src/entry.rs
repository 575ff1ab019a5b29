//! Where a model starts and ends: a GraphDef's placeholders and fetches, or a signature.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use tensmith_frontend::damaged;
use tensmith_frontend::operators::Unsupported;
use tensmith_frontend::versions::attempt;
use tensmith_ir::{Builder, Error, Function, Result};

use crate::graph::{Graph, Interface, node_name};
use crate::item::Item;
use crate::library::Library;
use crate::lookup::{self, Assets};
use crate::model::Model;
use crate::port::{Port, with_ranks};
use crate::program::{Phase, Program};
use crate::proto::{AssetFile, GraphDef, MetaGraph, NodeDef, SavedModel, TensorInfo, TensorProto};
use crate::scope::{Fate, Scope};
use crate::state::States;
use crate::variables::Variables;
use crate::{Options, init};

/// The start of a remedy that needs only the file, and not the code that built the model.
const RESAVE: &str = "load it with `tf.saved_model.load`, and save it";

const DEFAULT_SIGNATURE: &str = "serving_default";

/// Ops that nothing consumes in a frozen graph, but that give no result of the model.
const NO_RESULT: &[&str] = &[
    "Assert",
    "Assign",
    "AssignVariableOp",
    "Const",
    "LookupTableInsert",
    "LookupTableInsertV2",
    "NoOp",
    "Placeholder",
    "PrintV2",
    "VarHandleOp",
    "VarIsInitializedOp",
    "VariableV2",
];

/// The ops of a saver, which ends in an `Identity` that waits for them.
const SAVING: &[&str] = &["MergeV2Checkpoints", "SaveV2"];

pub(crate) struct Entry<'a> {
    inputs: Vec<Port<'a>>,
    /// Each output's name and tensor.
    outputs: Vec<(&'a str, &'a str)>,
    /// How to do without ops that are not supported.
    detour: String,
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
        let constants: BTreeMap<&str, &TensorProto> =
            def.node.iter().filter_map(|node| Some((&*node.name, node.constant()?))).collect();
        let mut inputs = Vec::new();
        for node in def.node.iter().filter(|n| is_placeholder(n) && reached.contains(&*n.name)) {
            let default = node.input.first().and_then(|name| constants.get(node_name(name)));
            let default = default.copied().filter(|_| node.op == "PlaceholderWithDefault");
            if node.op != "PlaceholderWithDefault" || default.is_some() || is_pinned(&node) {
                inputs.push(Port { default, ..Port::of_placeholder(node, def.versions.producer) });
            }
        }
        let outputs = fetches.into_iter().map(|fetch| (fetch, fetch)).collect();
        Ok(Self { inputs, outputs, detour: "--fetch tensors that do not need them".to_owned() })
    }

    pub fn of_signature(meta: &'a MetaGraph, options: &Options) -> Result<Self> {
        let wanted = options.signature().unwrap_or(DEFAULT_SIGNATURE);
        let others =
            meta.signatures.keys().filter(|name| !name.starts_with("__") && *name != wanted);
        let others: Vec<&String> = others.collect();
        let signature = meta.signatures.get(wanted).ok_or_else(|| {
            let remedy = match others[..] {
                [] => format!("{RESAVE} with `signatures=` one of its functions"),
                _ => format!("choose one of {others:?} with --signature"),
            };
            Error::invalid(format!("the model has no signature {wanted:?}")).with_remedy(remedy)
        })?;
        let dense = |name: &str, info: &'a TensorInfo| {
            info.name.as_deref().ok_or_else(|| {
                Error::unsupported(format!("{name:?} is a sparse or ragged tensor"))
                    .with_remedy(format!("{RESAVE} with a signature of dense tensors"))
            })
        };
        let port = |(name, info): (&'a String, &'a TensorInfo)| {
            let dims = info.shape.as_ref().and_then(|shape| shape.partial());
            Ok(Port {
                name,
                tensor: dense(name, info)?,
                dtype: info.dtype,
                dims,
                may_be_scalar: false,
                default: None,
            })
        };
        let outputs =
            signature.outputs.iter().map(|(name, info)| Ok((&**name, dense(name, info)?)));
        let mut inputs: Vec<Port<'_>> = signature.inputs.iter().map(port).collect::<Result<_>>()?;
        let mut outputs: Vec<(&str, &str)> = outputs.collect::<Result<_>>()?;
        // A signature has no order, but TensorFlow numbers the members of a tuple.
        order_numbered(&mut inputs, |port| numbered(port.name));
        order_numbered(&mut outputs, |(name, _)| {
            numbered(name).filter(|(stem, _)| *stem == "output_")
        });
        let detour = match others[..] {
            [] => format!("{RESAVE} with a signature that does not need them"),
            _ => format!("if one of {others:?} does not need them, choose it with --signature"),
        };
        Ok(Self { inputs, outputs, detour })
    }

    pub fn import(
        &self,
        def: &'a GraphDef,
        library: &Library<'a>,
        saved: Option<(&'a MetaGraph, &Variables<'a>)>,
        assets: &Assets,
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
        let mut unsupported = Unsupported::default();
        let imported =
            self.import_graph((def, graph), library, saved, assets, options, &mut unsupported);
        unsupported.explain(imported, &self.detour)
    }

    fn import_graph(
        &self,
        (def, graph): (&'a GraphDef, Graph<'a>),
        library: &Library<'a>,
        saved: Option<(&'a MetaGraph, &Variables<'a>)>,
        assets: &Assets,
        options: &Options,
        unsupported: &mut Unsupported,
    ) -> Result<Function> {
        let (meta, variables) = saved.unzip();
        let fed = meta.map_or(Ok(Vec::new()), init::assets)?;
        let init = init::graph(def, meta, &fed, library, &graph)
            .and_then(|graph| Program::new(Phase::Initialising, graph, library, unsupported));
        let serving = Program::new(Phase::Serving, graph, library, unsupported)?;
        let init = init.map_err(|error| error.at("the init op"))?;
        with_ranks(&self.inputs, options, &|ranks| {
            attempt(&|versions| {
                let mut wanted = BTreeSet::new();
                loop {
                    let states = States::new(wanted, self.port_names());
                    let model = Model::new(&serving, variables, assets, versions, states);
                    let init = Model::new(&init, variables, assets, versions, States::default());
                    let built = self.build(&model, (&init, &fed), options, ranks);
                    let Some(more) = model.states.more_wanted() else { return built };
                    // Versions build a node again, and would repeat its assignments.
                    versions.turn_off();
                    wanted = more;
                }
            })
        })
    }

    fn port_names(&self) -> HashSet<String> {
        let inputs = self.inputs.iter().map(|port| port.name);
        inputs.chain(self.outputs.iter().map(|(name, _)| *name)).map(str::to_owned).collect()
    }

    fn build<'m>(
        &self,
        model: &'m Model<'m>,
        (init, assets): (&'m Model<'m>, &[AssetFile]),
        options: &Options,
        ranks: &[usize],
    ) -> Result<Function> {
        let mut b = Builder::new("main");
        let declare = |(port, &rank): (&Port<'_>, &usize)| {
            port.declare(&mut b, options, rank)
                .map_err(|error| error.at(&format!("input {:?}", port.name)))
        };
        let arguments = self.inputs.iter().zip(ranks).map(declare).collect::<Result<Vec<_>>>()?;
        init::run(&mut b, init, assets)?;
        model.follow(init);
        let results = Scope::run(&mut b, model, &model.program.main, &arguments, Fate::Output)?;
        let named = |((name, _), item): (&(&str, &str), Item)| match item.tensor() {
            Ok(value) => Ok((name.to_string(), value)),
            Err(error) => Err(error.at(&format!("output {name:?}"))),
        };
        model.states.finish(b, self.outputs.iter().zip(results).map(named).collect::<Result<_>>()?)
    }
}

/// The stem and the number of a name such as `output_10`.
fn numbered(name: &str) -> Option<(&str, u64)> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    Some((stem, name[stem.len()..].parse().ok()?))
}

/// Sorts each run of entries whose names have one stem by their numbers, so that 2 precedes 10.
fn order_numbered<'a, T>(list: &mut [T], key: impl Fn(&T) -> Option<(&'a str, u64)>) {
    let stem = |entry: &T| key(entry).map(|(stem, _)| stem);
    list.chunk_by_mut(|x, y| stem(x) == stem(y)).for_each(|run| run.sort_by_key(&key));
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
        let is_for_a_table = lookup::fills(&node.op) || lookup::is_mutable(&node.op).is_some();
        let has_none =
            NO_RESULT.contains(&&*node.op) || node.op.ends_with("Summary") || is_for_a_table;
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
        let tags: Vec<_> = model.meta_graphs.iter().map(|meta| &meta.info.tags).collect();
        if tags.is_empty() {
            return damaged("SavedModel", "it has no graph");
        }
        Error::invalid(format!("no graph of the SavedModel is tagged \"serve\", only {tags:?}"))
            .with_remedy("load one with `tf.saved_model.load(path, tags)`, and save it with its `signatures`")
    })
}
