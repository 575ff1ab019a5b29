//! What the nodes of a model refer to: operators by opset, and the model's own functions.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use tensmith_frontend::versions::Versions;
use tensmith_ir::{Error, MAX_NESTING, Result, Value};

use crate::ops::{self, Row};
use crate::proto::{FunctionProto, ModelProto, NodeProto, OperatorSetId, domain};
use crate::weights::Weights;

/// The most nodes that inlining functions may add to a model.
const MAX_INLINED_NODES: u64 = 1_000_000;

/// A domain, a name and an overload.
type FunctionKey<'a> = (&'a str, &'a str, &'a str);

/// What a node calls.
pub(crate) enum Callee<'a> {
    /// An operator, with the version of its domain that the node means.
    Operator(&'static Row, i64),
    Function(&'a FunctionProto),
}

pub(crate) struct Model<'a> {
    pub weights: &'a Weights,
    pub versions: &'a Versions,
    /// The tensors in the sequences whose contents are known while importing.
    pub listed: RefCell<HashMap<Value, Vec<Value>>>,
    opsets: &'a [OperatorSetId],
    functions: HashMap<FunctionKey<'a>, &'a FunctionProto>,
}

fn function_key(function: &FunctionProto) -> FunctionKey<'_> {
    (domain(&function.domain), &function.name, &function.overload)
}

impl<'a> Model<'a> {
    pub fn new(proto: &'a ModelProto, weights: &'a Weights, versions: &'a Versions) -> Self {
        let functions = proto.functions.iter().map(|f| (function_key(f), f)).collect();
        let listed = RefCell::default();
        Self { weights, versions, listed, opsets: &proto.opset_import, functions }
    }

    /// The version of a domain for the nodes of a function, or with none, of the main graph. Tools
    /// that merge models leave several, of which onnxruntime takes the last.
    fn opset(&self, name: &str, within: Option<&FunctionProto>) -> Option<i64> {
        let last = |opsets: &[OperatorSetId]| {
            opsets.iter().rfind(|opset| domain(&opset.domain) == name).map(|opset| opset.version)
        };
        within.and_then(|function| last(&function.opset_import)).or(last(self.opsets))
    }

    /// What `node` calls, if it is supported. It stands in the function `within`, if in any.
    pub fn callee(&self, node: &NodeProto, within: Option<&FunctionProto>) -> Option<Callee<'a>> {
        let domain = domain(&node.domain);
        let operator = self.opset(domain, within).and_then(|opset| {
            Some(Callee::Operator(ops::find(domain, &node.op_type, opset)?, opset))
        });
        operator.or_else(|| {
            let function = self.functions.get(&(domain, &*node.op_type, &*node.overload))?;
            Some(Callee::Function(function))
        })
    }

    /// Makes sure that inlining ends. Gives the error that lists the unsupported operators, if there
    /// are any; it does not apply if all lie in branches that fold away.
    pub fn check(&self, nodes: &'a [NodeProto]) -> Result<Option<Error>> {
        match self.opset("", None) {
            Some(opset) if opset > ops::NEWEST_OPSET => {
                let newest = ops::NEWEST_OPSET;
                return Err(Error::unsupported(format!("the model uses opset {opset}"))
                    .with_remedy(format!("upgrade Tensmith, or convert it to opset {newest} with `onnx.version_converter`")));
            }
            None if self.opsets.is_empty() => {
                return Err(Error::invalid("the model names no opset, so it may be truncated")
                    .with_remedy("download or copy it again"));
            }
            _ => {}
        }
        let mut survey =
            Survey { model: self, functions: HashMap::new(), missing: BTreeMap::new(), written: 0 };
        let extent = survey.nodes(nodes, None, 0)?;
        if extent.nodes > survey.written + MAX_INLINED_NODES {
            let cause = format!("inlining functions would add over {MAX_INLINED_NODES} nodes");
            return Err(Error::limit(cause));
        }
        Ok((!survey.missing.is_empty()).then(|| {
            let list = Vec::from_iter(survey.missing.values().cloned()).join(", ");
            Error::unsupported(format!("unsupported operators: {list}"))
                .with_remedy("docs/operators.md lists the supported ones; `onnx.utils.extract_model` cuts out a part of a model")
                .with_operators(survey.missing.into_keys())
        }))
    }
}

/// How large some nodes are once their functions are inlined.
#[derive(Clone, Copy, Default)]
struct Extent {
    nodes: u64,
    depth: usize,
}

/// A walk that visits each node once, however often its function is called.
struct Survey<'m, 'a> {
    model: &'m Model<'a>,
    /// `None` while the function is being visited.
    functions: HashMap<FunctionKey<'a>, Option<Extent>>,
    /// Each operator's name, and how the error lists it.
    missing: BTreeMap<String, String>,
    written: u64,
}

impl<'a> Survey<'_, 'a> {
    fn nodes(
        &mut self,
        nodes: &'a [NodeProto],
        within: Option<&'a FunctionProto>,
        depth: usize,
    ) -> Result<Extent> {
        check_depth(depth)?;
        self.written += nodes.len() as u64;
        let mut total = Extent { nodes: nodes.len() as u64, depth: 0 };
        let mut add = |inner: Extent| {
            total.nodes = total.nodes.saturating_add(inner.nodes);
            total.depth = total.depth.max(inner.depth + 1);
        };
        for node in nodes {
            match self.model.callee(node, within) {
                Some(Callee::Function(function)) => add(self.function(function, depth + 1)?),
                Some(Callee::Operator(..)) => {}
                None => {
                    let name = match domain(&node.domain) {
                        "" => node.op_type.to_string(),
                        domain => format!("{domain}.{}", node.op_type),
                    };
                    self.missing.insert(name, self.describe(node, within));
                }
            }
            for graph in node.subgraphs() {
                add(self.nodes(&graph.node, within, depth + 1)?);
            }
        }
        check_depth(depth + total.depth)?;
        Ok(total)
    }

    fn function(&mut self, function: &'a FunctionProto, depth: usize) -> Result<Extent> {
        let key = function_key(function);
        if let Some(seen) = self.functions.get(&key) {
            let cause = || format!("the function {:?} is recursive", function.name);
            return seen.ok_or_else(|| Error::invalid(cause()));
        }
        self.functions.insert(key, None);
        let extent = self.nodes(&function.node, Some(function), depth)?;
        self.functions.insert(key, Some(extent));
        Ok(extent)
    }

    fn describe(&self, node: &NodeProto, within: Option<&FunctionProto>) -> String {
        let (domain, op) = (domain(&node.domain), node.op_type.escape_debug());
        match self.model.opset(domain, within) {
            _ if !domain.is_empty() => format!("{op} (domain {})", domain.escape_debug()),
            Some(opset) => format!("{op} (opset {opset})"),
            None => format!("{op} (the model names no opset for it)"),
        }
    }
}

fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_NESTING {
        let cause = format!("subgraphs and functions are nested more than {MAX_NESTING} deep");
        return Err(Error::limit(cause));
    }
    Ok(())
}
