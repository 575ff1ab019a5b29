//! What the nodes of a model refer to: operators by opset, those from outside, and the model's own
//! functions.

use std::cell::RefCell;
use std::collections::HashMap;

use tensmith_frontend::inlining::{check_depth, check_size};
use tensmith_frontend::operators::{Operator, Operators, Support, Unsupported};
use tensmith_frontend::versions::Versions;
use tensmith_ir::{Error, Result, Value};

use crate::ops::{self, Row};
use crate::proto::{FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetId, domain};
use crate::weights::Weights;

/// The most nodes that inlining functions may add to a model.
const MAX_INLINED_NODES: usize = 1_000_000;

/// A domain, a name and an overload.
type FunctionKey<'a> = (&'a str, &'a str, &'a str);

/// What a node calls.
pub(crate) enum Callee<'a> {
    /// An operator, with the version of its domain that the node means.
    Operator(&'static Row, i64),
    Outside(&'a Operator<'a>),
    Function(&'a FunctionProto),
}

pub(crate) struct Model<'a> {
    pub weights: &'a Weights,
    pub versions: &'a Versions,
    /// The tensors in the sequences whose contents are known while importing.
    pub listed: RefCell<HashMap<Value, Vec<Value>>>,
    operators: &'a Operators<'a>,
    opsets: &'a [OperatorSetId],
    functions: HashMap<FunctionKey<'a>, &'a FunctionProto>,
}

fn function_key(function: &FunctionProto) -> FunctionKey<'_> {
    (domain(&function.domain), &function.name, &function.overload)
}

impl<'a> Model<'a> {
    pub fn new(
        proto: &'a ModelProto,
        weights: &'a Weights,
        operators: &'a Operators<'a>,
        versions: &'a Versions,
    ) -> Self {
        let functions = proto.functions.iter().map(|f| (function_key(f), f)).collect();
        let listed = RefCell::default();
        Self { weights, versions, listed, operators, opsets: &proto.opset_import, functions }
    }

    /// The version of a domain for the nodes of a function, or with none, of the main graph. Tools
    /// that merge models leave several, of which onnxruntime takes the last.
    fn opset(&self, name: &str, within: Option<&FunctionProto>) -> Option<i64> {
        let last = |opsets: &[OperatorSetId]| {
            opsets.iter().rfind(|opset| domain(&opset.domain) == name).map(|opset| opset.version)
        };
        let listed = within.and_then(|function| last(&function.opset_import)).or(last(self.opsets));
        // onnxruntime's own domain needs no listing there.
        listed.or((name == ops::MICROSOFT).then_some(1))
    }

    /// What `node` calls, if it is supported. It stands in the function `within`, if in any.
    pub fn callee(&self, node: &NodeProto, within: Option<&FunctionProto>) -> Option<Callee<'a>> {
        let outside = self.operators.find(&node.operator()).map(Callee::Outside);
        outside.or_else(|| self.row(node, within)).or_else(|| {
            let key = (domain(&node.domain), &*node.op_type, &*node.overload);
            Some(Callee::Function(self.functions.get(&key)?))
        })
    }

    fn row(&self, node: &NodeProto, within: Option<&FunctionProto>) -> Option<Callee<'a>> {
        let domain = domain(&node.domain);
        let opset = self.opset(domain, within)?;
        Some(Callee::Operator(ops::find(domain, &node.op_type, opset)?, opset))
    }

    /// Makes sure that inlining ends and that each operator from outside has an effect. Gives the
    /// unsupported operators.
    pub fn check(&self, graph: &'a GraphProto) -> Result<Unsupported> {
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
        let functions = self.functions.values().map(|&function| (&function.node, Some(function)));
        let all = functions.chain([(&graph.node, None)]).flat_map(|(nodes, within)| {
            with_inner(nodes).map(move |node| match self.row(node, within) {
                Some(_) => (node.operator(), Support::Replaceable),
                None => (node.operator(), Support::Missing),
            })
        });
        self.operators.check_names(all)?;

        let (functions, unsupported) = Default::default();
        let mut survey = Survey { model: self, functions, unsupported, written: 0 };
        let extent = survey.nodes(&graph.node, None, 0)?;
        check_size(extent.nodes, survey.written + MAX_INLINED_NODES)?;
        Ok(survey.unsupported)
    }

    /// How the list of unsupported operators shows that of `node`.
    fn describe(&self, node: &NodeProto, within: Option<&FunctionProto>) -> String {
        let (domain, op) = (domain(&node.domain), node.op_type.escape_debug());
        match self.opset(domain, within) {
            _ if !domain.is_empty() => format!("{op} (domain {})", domain.escape_debug()),
            Some(opset) => format!("{op} (opset {opset})"),
            None => format!("{op} (the model names no opset for it)"),
        }
    }
}

/// `nodes`, and those of their subgraphs at any depth.
fn with_inner(nodes: &[NodeProto]) -> impl Iterator<Item = &NodeProto> {
    let mut pending: Vec<&NodeProto> = nodes.iter().collect();
    std::iter::from_fn(move || {
        let node = pending.pop()?;
        pending.extend(node.subgraphs().flat_map(|graph| &graph.node));
        Some(node)
    })
}

/// How large some nodes are once their functions are inlined.
#[derive(Clone, Copy, Default)]
struct Extent {
    nodes: usize,
    depth: usize,
}

/// A walk that visits each node once, however often its function is called.
struct Survey<'m, 'a> {
    model: &'m Model<'a>,
    /// `None` while the function is being visited.
    functions: HashMap<FunctionKey<'a>, Option<Extent>>,
    unsupported: Unsupported,
    written: usize,
}

impl<'a> Survey<'_, 'a> {
    fn nodes(
        &mut self,
        nodes: &'a [NodeProto],
        within: Option<&'a FunctionProto>,
        depth: usize,
    ) -> Result<Extent> {
        check_depth(depth)?;
        self.written += nodes.len();
        let mut total = Extent { nodes: nodes.len(), depth: 0 };
        let mut add = |inner: Extent| {
            total.nodes = total.nodes.saturating_add(inner.nodes);
            total.depth = total.depth.max(inner.depth + 1);
        };
        for node in nodes {
            match self.model.callee(node, within) {
                Some(Callee::Function(function)) => add(self.function(function, depth + 1)?),
                Some(Callee::Operator(..) | Callee::Outside(_)) => {}
                None => {
                    self.unsupported.add(&node.operator(), || self.model.describe(node, within))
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
}
