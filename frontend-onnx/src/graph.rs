//! Walks graphs and inlines functions, keeping track of what each name stands for.

use std::collections::{HashMap, HashSet};

use tensmith_ir::{Builder, Error, Result, Value};

use crate::model::{Callee, Model};
use crate::node::Node;
use crate::proto::{AttributeProto, FunctionProto, GraphProto, NodeProto, TypeProto, ValueInfo};
use crate::{containers, order, tensor};

/// One inlined call of a function.
struct Call<'a> {
    function: &'a FunctionProto,
    attributes: HashMap<&'a str, &'a AttributeProto>,
}

/// The names of one graph or function.
pub(crate) struct Scope<'a> {
    pub model: &'a Model<'a>,
    call: Option<&'a Call<'a>>,
    outer: Option<&'a Scope<'a>>,
    /// `None` for an optional input that a function's caller left out.
    values: HashMap<&'a str, Option<Value>>,
    hints: HashMap<&'a str, &'a TypeProto>,
}

impl<'a> Scope<'a> {
    pub fn new(model: &'a Model<'a>) -> Self {
        Self { model, call: None, outer: None, values: HashMap::new(), hints: HashMap::new() }
    }

    /// Builds `graph` inside this scope, with these values for its inputs. Gives its outputs.
    pub fn run<'g>(
        &'g self,
        b: &mut Builder,
        graph: &'g GraphProto,
        inputs: impl IntoIterator<Item = (&'g str, Value)>,
    ) -> Result<Vec<Value>> {
        let mut scope = Scope { call: self.call, outer: Some(self), ..Scope::new(self.model) };
        let declared = graph.value_info.iter().chain(&graph.output);
        scope.hints.extend(declared.filter_map(|info| Some((&*info.name, info.ty.as_ref()?))));
        let source = b.source().to_owned();
        scope.add_initializers(b, graph)?;
        scope.values.extend(inputs.into_iter().map(|(name, value)| (name, Some(value))));
        scope.add_nodes(b, &graph.node)?;
        b.set_source(&source);
        let conform = |output: &ValueInfo| {
            containers::conform(b, scope.output(&output.name)?, output.ty.as_ref())
        };
        graph.output.iter().map(conform).collect()
    }

    /// The type that the file declares for `name`. Exporters and editors leave wrong ones.
    pub fn hint(&self, name: &str) -> Option<&'a TypeProto> {
        self.hints.get(name).copied()
    }

    /// The attribute that gives `attribute` its value: itself, unless it refers to the caller's.
    pub fn resolve(&self, attribute: &'a AttributeProto) -> Result<Option<&'a AttributeProto>> {
        match (attribute.ref_attr_name.as_str(), self.call) {
            ("", _) => Ok(Some(attribute)),
            (name, Some(call)) => Ok(call.attributes.get(name).copied()),
            (name, None) => {
                Err(Error::invalid(format!("an attribute refers to {name:?} outside a function")))
            }
        }
    }

    fn lookup(&self, name: &str) -> Result<Option<Value>> {
        if name.is_empty() {
            return Ok(None);
        }
        let mut scopes = std::iter::successors(Some(self), |scope| scope.outer);
        scopes.find_map(|scope| scope.values.get(name).copied()).ok_or_else(|| {
            Error::invalid(format!("no input, initializer or node defines {name:?}"))
        })
    }

    fn output(&self, name: &str) -> Result<Value> {
        self.lookup(name)?.ok_or_else(|| Error::invalid(format!("output {name:?} has no value")))
    }

    fn add_initializers(&mut self, b: &mut Builder, graph: &'a GraphProto) -> Result<()> {
        let outputs = graph.output.iter().map(|output| output.name.as_str());
        let used: HashSet<&str> =
            graph.node.iter().flat_map(order::names_read).chain(outputs).collect();
        let files = &self.model.files;
        let dense = graph.initializer.iter().filter(|proto| used.contains(&*proto.name));
        let sparse = graph.sparse_initializer.iter().filter(|s| used.contains(&*s.values.name));
        let dense = dense.map(|proto| (&proto.name, tensor::decode(proto, files)));
        let sparse = sparse.map(|proto| (&proto.values.name, tensor::decode_sparse(proto, files)));
        for (name, tensor) in dense.chain(sparse) {
            b.set_source(&format!("initializer {name:?}"));
            let value = b.constant(tensor?)?;
            self.define(name, value)?;
        }
        Ok(())
    }

    fn define(&mut self, name: &'a str, value: Value) -> Result<()> {
        match self.values.insert(name, Some(value)) {
            Some(_) => Err(Error::invalid(format!("{name:?} is defined twice"))),
            None => Ok(()),
        }
    }

    fn add_nodes(&mut self, b: &mut Builder, nodes: &'a [NodeProto]) -> Result<()> {
        for node in order::sorted(nodes)? {
            let label = match self.call {
                Some(call) => format!("{} in function {:?}", node.label(), call.function.name),
                None => node.label(),
            };
            b.set_source(&label);
            self.add_node(b, node).map_err(|error| error.at(&label))?;
        }
        Ok(())
    }

    fn add_node(&mut self, b: &mut Builder, proto: &'a NodeProto) -> Result<()> {
        let inputs = proto.input.iter().map(|name| self.lookup(name)).collect::<Result<_>>()?;
        let results = match self.model.callee(proto, self.call.map(|call| call.function)) {
            Some(Callee::Operator(row, opset)) => {
                let node = Node::new(self, proto, opset, inputs)?;
                let results = (row.build)(b, &node)?;
                node.check_all_read()?;
                results
            }
            Some(Callee::Function(function)) => self.inline(b, proto, function, inputs)?,
            None => return Err(Error::unsupported("the operator is not supported")),
        };
        for (position, name) in proto.output.iter().enumerate().filter(|(_, n)| !n.is_empty()) {
            let result = results.get(position).ok_or_else(|| {
                let (named, given) = (proto.output.len(), results.len());
                Error::invalid(format!("it names {named} outputs, but gives {given}"))
            })?;
            self.define(name, b.name_long_dims(*result)?)?;
        }
        Ok(())
    }

    fn inline(
        &self,
        b: &mut Builder,
        node: &'a NodeProto,
        function: &'a FunctionProto,
        inputs: Vec<Option<Value>>,
    ) -> Result<Vec<Value>> {
        if inputs.len() > function.input.len() {
            let (given, most) = (inputs.len(), function.input.len());
            return Err(Error::invalid(format!("it has {given} inputs, but takes {most}")));
        }
        let call = Call { function, attributes: self.call_attributes(node, function)? };
        let mut scope = Scope { call: Some(&call), ..Scope::new(self.model) };
        let inputs = inputs.into_iter().chain(std::iter::repeat(None));
        scope.values.extend(function.input.iter().map(String::as_str).zip(inputs));
        scope.add_nodes(b, &function.node)?;
        function.output.iter().map(|name| scope.output(name)).collect()
    }

    fn call_attributes(
        &self,
        node: &'a NodeProto,
        function: &'a FunctionProto,
    ) -> Result<HashMap<&'a str, &'a AttributeProto>> {
        let mut attributes: HashMap<&str, _> =
            function.attribute_proto.iter().map(|default| (&*default.name, default)).collect();
        let declared: HashSet<&str> = function.attribute.iter().map(String::as_str).collect();
        for attribute in &node.attribute {
            let name = attribute.name.as_str();
            if !declared.contains(name) && !attributes.contains_key(name) {
                return Err(Error::invalid(format!("the function has no attribute {name:?}")));
            }
            attributes.extend(self.resolve(attribute)?.map(|value| (name, value)));
        }
        if attributes.values().any(|attribute| attribute.g.is_some()) {
            return Err(Error::unsupported("a graph is passed to a function as an attribute")
                .with_remedy("inline the model's functions with `onnx.inliner`"));
        }
        Ok(attributes)
    }
}
