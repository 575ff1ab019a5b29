//! Walks graphs and inlines functions, keeping track of what each name stands for.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use tensmith_frontend::meeting::meet;
use tensmith_frontend::operators::Unsupported;
use tensmith_frontend::versions::{Graph, Leaving, Version};
use tensmith_ir::{Builder, Error, Expr, Result, Type, Value};
use tensmith_ops::strings::constant_array;

use crate::half::Precision;
use crate::item::Item;
use crate::model::{Callee, Model};
use crate::node::Node;
use crate::proto::{AttributeProto, FunctionProto, GraphProto, NodeProto, TypeProto, ValueInfo};
use crate::{containers, lifting, order, outside};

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
    /// `None` for an optional input that a function's caller left out. A node that is built in
    /// several versions sets its results again each time.
    items: HashMap<&'a str, Cell<Option<Item>>>,
    hints: HashMap<&'a str, &'a TypeProto>,
    /// The names that a matrix product or a convolution may depend on.
    multiplied: HashSet<&'a str>,
}

impl<'a> Scope<'a> {
    pub fn new(model: &'a Model<'a>) -> Self {
        let (items, hints, multiplied) = Default::default();
        Self { model, call: None, outer: None, items, hints, multiplied }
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
        let needed = order::needed(&graph.node, graph.output_names())?;
        scope.add_initializers(b, graph, &needed.names)?;
        inputs.into_iter().for_each(|(name, value)| scope.bind(name, Some(Item::Plain(value))));
        scope.add_nodes(b, needed.nodes, graph.output_names().collect())?;
        b.set_source(&source);
        let conform = |output: &ValueInfo| match scope.output(&output.name)? {
            Item::Unranked(value) => Ok(value),
            item => {
                item.exact(b).and_then(|value| containers::conform(b, value, output.ty.as_ref()))
            }
        };
        graph.output.iter().map(conform).collect()
    }

    /// The type that the file declares for `name`. Exporters and editors leave wrong ones.
    pub fn hint(&self, name: &str) -> Option<&'a TypeProto> {
        self.hints.get(name).copied()
    }

    /// Whether the speed of a matrix product or a convolution may depend on the dims of `name`.
    pub fn is_multiplied(&self, name: &str) -> bool {
        !self.is_outermost() || self.multiplied.contains(name)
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

    fn lookup(&self, name: &str) -> Result<Option<Item>> {
        if name.is_empty() {
            return Ok(None);
        }
        let mut scopes = std::iter::successors(Some(self), |scope| scope.outer);
        scopes.find_map(|scope| scope.items.get(name).map(Cell::get)).ok_or_else(|| {
            Error::invalid(format!("no input, initializer or node defines {name:?}"))
        })
    }

    fn output(&self, name: &str) -> Result<Item> {
        self.lookup(name)?.ok_or_else(|| Error::invalid(format!("output {name:?} has no value")))
    }

    fn bind(&mut self, name: &'a str, item: Option<Item>) {
        self.items.insert(name, Cell::new(item));
    }

    fn add_initializers(
        &mut self,
        b: &mut Builder,
        graph: &'a GraphProto,
        used: &HashSet<&str>,
    ) -> Result<()> {
        let weights = self.model.weights;
        let dense = graph.initializer.iter().filter(|proto| used.contains(&*proto.name));
        let sparse = graph.sparse_initializer.iter().filter(|s| used.contains(&*s.values.name));
        let dense = dense.map(|proto| (&proto.name, weights.array(proto)));
        let sparse =
            sparse.map(|proto| (&proto.values.name, weights.sparse(proto).map(Into::into)));
        for (name, array) in dense.chain(sparse) {
            b.set_source(&format!("initializer {name:?}"));
            self.bind(name, Some(Item::Plain(constant_array(b, &array?)?)));
        }
        Ok(())
    }

    /// Builds `nodes`, which are in order and give `results`.
    fn add_nodes(
        &mut self,
        b: &mut Builder,
        nodes: Vec<&'a NodeProto>,
        results: Vec<&'a str>,
    ) -> Result<()> {
        for node in &nodes {
            for name in node.output.iter().filter(|name| !name.is_empty()) {
                // To onnxruntime a `Constant` is one more initializer, and the last counts.
                if self.items.insert(name, Cell::new(None)).is_some() && node.op_type != "Constant"
                {
                    let error = Error::invalid(format!("{name:?} is defined twice"));
                    return Err(error.at(&node.label()));
                }
            }
        }
        let products = nodes.iter().filter(|node| node.may_multiply());
        let factors = products.flat_map(|node| order::names_read(node)).collect();
        self.multiplied = order::ancestors(&nodes, factors).names;
        self.model.versions.build(b, &Nodes { scope: self, nodes, results })
    }

    fn add_node(&self, b: &mut Builder, proto: &'a NodeProto) -> Result<()> {
        let inputs: Vec<_> =
            proto.input.iter().map(|name| self.lookup(name)).collect::<Result<_>>()?;
        let results = match self.model.callee(proto, self.call.map(|call| call.function)) {
            Some(Callee::Operator(..))
                if let Some(x) = Precision::cast_in_vain(b, proto, &inputs) =>
            {
                vec![x]
            }
            Some(Callee::Operator(row, opset)) => {
                let precision = Precision::of(b, proto, &inputs);
                let operand = |(position, item): (usize, Option<Item>)| {
                    item.map(|item| precision.operand(b, position, item)).transpose()
                };
                let operands =
                    inputs.into_iter().enumerate().map(operand).collect::<Result<_>>()?;
                let values = lifting::build(b, proto, operands, |b, operands| {
                    let node = Node::new(self, proto, opset, operands)?;
                    let values = (row.build)(b, &node)?;
                    node.check_all_read().map(|()| values)
                })?;
                let result = |(position, value)| {
                    b.name_long_dims(value).map(|value| precision.result(b, position, value))
                };
                values.into_iter().enumerate().map(result).collect::<Result<_>>()?
            }
            Some(Callee::Outside(operator)) => outside::build(b, operator, self, proto, inputs)?,
            Some(Callee::Function(function)) => self.inline(b, proto, function, inputs)?,
            None => return Err(Unsupported::reached()),
        };
        for (position, name) in proto.output.iter().enumerate().filter(|(_, n)| !n.is_empty()) {
            let result = results.get(position).ok_or_else(|| {
                let (named, given) = (proto.output.len(), results.len());
                Error::invalid(format!("it names {named} outputs, but gives {given}"))
            })?;
            self.items[name.as_str()].set(Some(*result));
        }
        Ok(())
    }

    fn inline(
        &self,
        b: &mut Builder,
        node: &'a NodeProto,
        function: &'a FunctionProto,
        inputs: Vec<Option<Item>>,
    ) -> Result<Vec<Item>> {
        if inputs.len() > function.input.len() {
            let (given, most) = (inputs.len(), function.input.len());
            return Err(Error::invalid(format!("it has {given} inputs, but takes {most}")));
        }
        let call = Call { function, attributes: self.call_attributes(node, function)? };
        let mut scope = Scope { call: Some(&call), ..Scope::new(self.model) };
        let inputs = inputs.into_iter().chain(std::iter::repeat(None));
        function.input.iter().zip(inputs).for_each(|(name, item)| scope.bind(name, item));
        let outputs = || function.output.iter().map(String::as_str);
        scope.add_nodes(b, order::needed(&function.node, outputs())?.nodes, outputs().collect())?;
        outputs().map(|name| scope.output(name)).collect()
    }

    /// Whether these are the names of the model's own graph.
    fn is_outermost(&self) -> bool {
        self.call.is_none() && self.outer.is_some_and(|outer| outer.outer.is_none())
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

/// The nodes of one graph or function, in order.
struct Nodes<'a> {
    scope: &'a Scope<'a>,
    nodes: Vec<&'a NodeProto>,
    results: Vec<&'a str>,
}

impl<'a> Graph for Nodes<'a> {
    type Name = &'a str;

    fn node_count(&self) -> usize {
        self.nodes.len()
    }

    fn reads(&self, node: usize) -> Vec<&'a str> {
        order::names_read(self.nodes[node])
    }

    fn gives(&self, node: usize) -> Vec<&'a str> {
        self.nodes[node].output.iter().map(String::as_str).collect()
    }

    fn results(&self) -> Vec<&'a str> {
        self.results.clone()
    }

    fn build(&self, b: &mut Builder, node: usize) -> Result<()> {
        let node = self.nodes[node];
        let label = match self.scope.call {
            Some(call) => format!("{} in function {:?}", node.label(), call.function.name),
            None => node.label(),
        };
        b.set_source(&label);
        self.scope.add_node(b, node).map_err(|error| error.at(&label))
    }

    fn branch(
        &self,
        b: &mut Builder,
        condition: Expr,
        leaving: &[Leaving<&'a str>],
        version: Version<'_>,
    ) -> Result<()> {
        let scope = self.scope;
        let is_output: Vec<bool> =
            leaving.iter().map(|l| !l.is_read && scope.is_outermost()).collect();
        let values = meet(b, condition, &is_output, &|b| {
            version(b)?;
            let value = |Leaving { name, is_read }: &Leaving<&str>| {
                let item = scope.output(name)?;
                if *is_read { Ok(item.value()) } else { item.exact(b) }
            };
            leaving.iter().map(value).collect()
        })?;
        for (Leaving { name, is_read }, value) in leaving.iter().zip(values) {
            let last = scope.output(name)?;
            let is_optional = |value| matches!(b.ty(value), Type::Optional(_));
            scope.items[name].set(Some(match last {
                Item::Widened(_) if *is_read => Item::Widened(value),
                Item::Plain(own) if is_optional(own) => Item::Plain(value),
                _ if is_optional(value) && !is_read => Item::Unranked(value),
                _ => Item::Plain(value),
            }));
        }
        Ok(())
    }
}
