//! One node as an operator's row sees it. Every input and attribute has to be read.

use std::cell::Cell;
use std::ops::{Deref, Range};
use std::rc::Rc;

use tensmith_frontend::attributes::NodeAttributes;
use tensmith_frontend::from_attribute;
use tensmith_ir::{
    Builder, DType, ElementType, Error, Expr, Result, Strings, Tensor, Value, runtime,
};

use crate::containers::declared_rank;
use crate::graph::Scope;
use crate::proto::{AttributeProto, GraphProto, NodeProto, TypeProto, attribute_kind as kind};
use crate::tensor;

/// An input that remembers whether it was read. It is `None` if the node leaves it out.
struct Input {
    value: Option<Value>,
    was_read: Cell<bool>,
}

/// Whether an attribute is a tool's own note, for which the standard keeps such names.
pub(crate) fn is_note(attribute: &str) -> bool {
    attribute.starts_with("__")
}

/// Rows read its attributes by the methods of [`NodeAttributes`].
pub(crate) struct Node<'a> {
    /// The version of the operator's domain that the model imports.
    pub opset: i64,
    pub scope: &'a Scope<'a>,
    proto: &'a NodeProto,
    inputs: Vec<Input>,
    attributes: Rc<NodeAttributes<'a, Attribute<'a>>>,
}

impl<'a> Deref for Node<'a> {
    type Target = NodeAttributes<'a, Attribute<'a>>;

    fn deref(&self) -> &Self::Target {
        &self.attributes
    }
}

impl<'a> Node<'a> {
    pub fn new(
        scope: &'a Scope<'a>,
        proto: &'a NodeProto,
        opset: i64,
        inputs: Vec<Option<Value>>,
    ) -> Result<Self> {
        let mut attributes = Vec::new();
        for attribute in &proto.attribute {
            let value = scope.resolve(attribute)?;
            attributes.extend(value.map(|proto| (&*attribute.name, Attribute { proto, scope })));
        }
        let inputs =
            inputs.into_iter().map(|value| Input { value, was_read: false.into() }).collect();
        Ok(Self {
            opset,
            proto,
            scope,
            inputs,
            attributes: Rc::new(attributes.into_iter().collect()),
        })
    }

    /// The node with other inputs, in another opset. An attribute that it reads counts as read here.
    pub fn recast(&self, opset: i64, inputs: &[Option<Value>]) -> Self {
        let inputs = inputs.iter().map(|&value| Input { value, was_read: false.into() }).collect();
        Self { opset, inputs, attributes: Rc::clone(&self.attributes), ..*self }
    }

    /// Refuses a node that says something which its row did not look at.
    pub fn check_all_read(&self) -> Result<()> {
        // Before opset 6, `consumed_inputs` told a runtime which buffers it might reuse.
        if self.opset < 6 {
            self.ignore("consumed_inputs");
        }
        let opset = self.opset;
        if let Some((name, _)) = self.unread().find(|(name, _)| !is_note(name)) {
            let cause = format!("attribute {name:?} is repeated, or unknown at opset {opset}");
            return Err(Error::unsupported(cause));
        }
        match self.inputs.iter().position(|input| input.value.is_some() && !input.was_read.get()) {
            Some(n) => Err(Error::invalid(format!("it takes no input {n} at opset {opset}"))),
            None => Ok(()),
        }
    }

    /// An input that has to be there.
    pub fn input(&self, position: usize) -> Result<Value> {
        self.optional_input(position)
            .ok_or_else(|| Error::invalid(format!("input {position} is missing")))
    }

    /// An input that may be left out, or named by the empty string.
    pub fn optional_input(&self, position: usize) -> Option<Value> {
        let input = self.inputs.get(position)?;
        input.was_read.set(true);
        input.value
    }

    /// The first `N` inputs, which have to be there.
    pub fn inputs<const N: usize>(&self) -> Result<[Value; N]> {
        tensmith_ir::arity(&(0..N).map(|n| self.input(n)).collect::<Result<Vec<_>>>()?)
    }

    /// All the inputs from `first` on, none of which may be left out.
    pub fn inputs_from(&self, first: usize) -> Result<Vec<Value>> {
        (first..self.inputs.len()).map(|position| self.input(position)).collect()
    }

    /// The elements of an optional input, read at run time if they are not known now.
    pub fn read_ints(&self, b: &mut Builder, position: usize) -> Result<Option<Vec<Expr>>> {
        self.optional_input(position).map(|input| b.read_ints(input)).transpose()
    }

    /// Checks that those of the inputs at `positions` whose length is not known have `length`
    /// entries, if the node's meaning tells it.
    pub fn expect_length(
        &self,
        b: &mut Builder,
        positions: Range<usize>,
        length: Option<usize>,
    ) -> Result<()> {
        let lists = self.inputs.iter().take(positions.end).skip(positions.start);
        let mut lists = lists.filter_map(|input| input.value.zip(length));
        lists.try_for_each(|(list, length)| b.expect_length(list, length))
    }

    /// The input at `position` as the shape of the result. If its length is not known, it is
    /// checked to be the rank that the file declares for the result.
    pub fn read_shape(&self, b: &mut Builder, position: usize) -> Result<Vec<Expr>> {
        self.expect_length(b, position..position + 1, declared_rank(self.hint(0)))?;
        b.read_ints(self.input(position)?)
    }

    /// A list that was the attribute `name`, and from the opset `since` is an input.
    pub fn moved_ints(
        &self,
        b: &mut Builder,
        name: &str,
        since: i64,
        position: usize,
    ) -> Result<Option<Vec<Expr>>> {
        if self.opset < since { self.get(name) } else { self.read_ints(b, position) }
    }

    /// How many inputs the node lists, with those that it leaves unnamed.
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// How many outputs the node lists, with those that it leaves unnamed.
    pub fn output_count(&self) -> usize {
        self.proto.output.len()
    }

    /// Whether the node names this output.
    pub fn wants(&self, position: usize) -> bool {
        self.proto.output.get(position).is_some_and(|name| !name.is_empty())
    }

    /// Whether the speed of a matrix product or a convolution may depend on its results' dims.
    pub fn is_multiplied(&self) -> bool {
        self.proto.output.iter().any(|name| self.scope.is_multiplied(name))
    }

    /// The type that the file declares for an output. Whatever is taken from it must be checked.
    pub fn hint(&self, position: usize) -> Option<&'a TypeProto> {
        self.scope.hint(self.proto.output.get(position)?)
    }
}

/// A graph attribute, with the names that it may capture.
#[derive(Clone, Copy)]
pub(crate) struct Subgraph<'a> {
    pub proto: &'a GraphProto,
    scope: &'a Scope<'a>,
}

impl Subgraph<'_> {
    /// Builds the graph on `inputs`, and gives its outputs.
    pub fn call(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
        let declared = &self.proto.input;
        // Old files list a graph's initializers after its inputs.
        let constants: Vec<&str> = self.proto.constant_names().collect();
        let rest = declared.get(inputs.len()..);
        if !rest.is_some_and(|rest| rest.iter().all(|input| constants.contains(&&*input.name))) {
            let (declared, given) = (declared.len(), inputs.len());
            return Err(b.invalid(format!("its subgraph takes {declared} inputs, not {given}")));
        }
        let names = declared.iter().map(|input| input.name.as_str());
        self.scope.run(b, self.proto, names.zip(inputs.iter().copied()))
    }
}

/// An attribute, with the scope that its tensors and graphs are read in.
pub(crate) struct Attribute<'a> {
    proto: &'a AttributeProto,
    scope: &'a Scope<'a>,
}

impl<'a> Attribute<'a> {
    /// What `read` makes of it, if it is of this kind.
    fn read<T>(&self, kind: i32, read: impl FnOnce(&'a AttributeProto) -> Option<T>) -> Option<T> {
        (self.proto.kind == kind).then_some(self.proto).and_then(read)
    }
}

/// The dense form of a sparse attribute.
pub(crate) struct Sparse(pub Tensor);

from_attribute! {
    for Attribute<'a>;
    i64, "an integer", |a| a.read(kind::INT, |a| Some(a.i));
    bool, "0 or 1", |a| a.read(kind::INT, |a| Some(a.i != 0));
    usize, "an integer that is not negative", |a| a.read(kind::INT, |a| a.i.try_into().ok());
    DType, "an element type", |a| a.read(kind::INT, |a| Some(tensor::dtype(a.i))).transpose()?;
    ElementType, "an element type",
        |a| a.read(kind::INT, |a| Some(tensor::element_type(a.i))).transpose()?;
    f64, "a float", |a| a.read(kind::FLOAT, |a| Some(a.f.unwrap_or_default().into()));
    &'a str, "a string", |a| a.read(kind::STRING, |a| str::from_utf8(&a.s).ok());
    Vec<i64>, "a list of integers", |a| a.read(kind::INTS, |a| Some(a.ints.clone()));
    Vec<Expr>, "a list of integers",
        |a| a.read(kind::INTS, |a| Some(a.ints.iter().map(|&i| i.into()).collect()));
    Vec<usize>, "a list of integers that are not negative",
        |a| a.read(kind::INTS, |a| a.ints.iter().map(|&i| i.try_into().ok()).collect());
    Vec<f64>, "a list of floats",
        |a| a.read(kind::FLOATS, |a| Some(a.floats.iter().map(|&f| f.into()).collect()));
    Vec<&'a str>, "a list of strings",
        |a| a.read(kind::STRINGS, |a| a.strings.iter().map(|s| str::from_utf8(s).ok()).collect());
    &'a [u8], "a string", |a| a.read(kind::STRING, |a| Some(&*a.s));
    Strings, "a list of strings",
        |a| a.read(kind::STRINGS, |a| Some(Strings::new(&[a.strings.len()], &a.strings))).transpose()?;
    runtime::Value, "a tensor", |a| {
        let proto = a.read(kind::TENSOR, |a| a.t.as_deref());
        proto.map(|proto| a.scope.model.weights.array(proto)).transpose()?
    };
    Tensor, "a tensor", |a| {
        let proto = a.read(kind::TENSOR, |a| a.t.as_deref());
        proto.map(|proto| a.scope.model.weights.dense(proto)).transpose()?
    };
    Sparse, "a sparse tensor", |a| {
        let proto = a.read(kind::SPARSE_TENSOR, |a| a.sparse_tensor.as_deref());
        proto.map(|proto| a.scope.model.weights.sparse(proto)).transpose()?.map(Sparse)
    };
    &'a TypeProto, "a type", |a| a.read(kind::TYPE, |a| a.tp.as_deref());
    Subgraph<'a>, "a graph",
        |a| a.read(kind::GRAPH, |a| a.g.as_deref()).map(|proto| Subgraph { proto, scope: a.scope });
}
