//! One node as an operator's row sees it. Every input and attribute has to be read.

use std::cell::Cell;
use std::ops::Range;

use tensmith_ir::{Builder, DType, Error, Expr, Result, Tensor, Value};

use crate::containers::declared_rank;
use crate::graph::Scope;
use crate::proto::{AttributeProto, GraphProto, NodeProto, TypeProto, attribute_kind as kind};
use crate::tensor;

/// Something that remembers whether it was read.
struct Tracked<T> {
    item: T,
    was_read: Cell<bool>,
}

impl<T: Copy> Tracked<T> {
    fn new(item: T) -> Self {
        Self { item, was_read: Cell::new(false) }
    }

    fn read(&self) -> T {
        self.was_read.set(true);
        self.item
    }
}

pub(crate) struct Node<'a> {
    /// The version of the operator's domain that the model imports.
    pub opset: i64,
    pub scope: &'a Scope<'a>,
    proto: &'a NodeProto,
    inputs: Vec<Tracked<Option<Value>>>,
    attributes: Vec<(&'a str, Tracked<&'a AttributeProto>)>,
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
            attributes.extend(value.map(|value| (attribute.name.as_str(), Tracked::new(value))));
        }
        let inputs = inputs.into_iter().map(Tracked::new).collect();
        Ok(Self { opset, proto, scope, inputs, attributes })
    }

    /// Refuses a node that says something which its row did not look at.
    pub fn check_all_read(&self) -> Result<()> {
        // Before opset 6, `consumed_inputs` told a runtime which buffers it might reuse.
        if self.opset < 6 {
            self.ignore("consumed_inputs");
        }
        let opset = self.opset;
        // The standard keeps names that start so for tools' own notes.
        let mut meant = self.attributes.iter().filter(|(name, _)| !name.starts_with("__"));
        if let Some((name, _)) = meant.find(|(_, attribute)| !attribute.was_read.get()) {
            let cause = format!("attribute {name:?} is repeated, or unknown at opset {opset}");
            return Err(Error::unsupported(cause));
        }
        match self.inputs.iter().position(|input| input.item.is_some() && !input.was_read.get()) {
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
        self.inputs.get(position)?.read()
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
        let mut lists = lists.filter_map(|input| input.item.zip(length));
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

    /// An attribute's value, if the node has it.
    pub fn get<T: AttributeValue<'a>>(&self, name: &str) -> Result<Option<T>> {
        let Some(attribute) = self.find(name) else { return Ok(None) };
        if attribute.kind != T::KIND {
            return Err(Error::invalid(format!("attribute {name:?} must be {}", T::DESCRIPTION)));
        }
        match T::read(attribute, self.scope)? {
            Some(value) => Ok(Some(value)),
            None => Err(Error::invalid(format!("attribute {name:?} must be {}", T::DESCRIPTION))),
        }
    }

    /// An attribute's value, or `default`.
    pub fn get_or<T: AttributeValue<'a>>(&self, name: &str, default: T) -> Result<T> {
        Ok(self.get(name)?.unwrap_or(default))
    }

    /// The value of an attribute that has to be there.
    pub fn required<T: AttributeValue<'a>>(&self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| Error::invalid(format!("attribute {name:?} is missing")))
    }

    /// A float attribute. ONNX holds floats in 32 bits, so the default is one too.
    pub fn float(&self, name: &str, default: f32) -> Result<f64> {
        self.get_or(name, f64::from(default))
    }

    /// What stands beside the word that a string attribute holds. The first is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        tensmith_frontend::choose(&format!("attribute {name:?}"), self.get(name)?, choices)
    }

    /// Accepts an attribute that has no bearing on the results.
    pub fn ignore(&self, name: &str) {
        self.find(name);
    }

    fn find(&self, name: &str) -> Option<&'a AttributeProto> {
        self.attributes.iter().find(|(key, _)| *key == name).map(|(_, value)| value.read())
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

/// A Rust type that an attribute can be read as.
pub(crate) trait AttributeValue<'a>: Sized {
    const KIND: i32;
    const DESCRIPTION: &'static str;

    /// The value, or `None` if the attribute holds one that this type cannot.
    fn read(attribute: &'a AttributeProto, scope: &'a Scope<'a>) -> Result<Option<Self>>;
}

macro_rules! attribute_values {
    ($($ty:ty, $kind:ident, $description:literal, |$a:pat_param, $scope:pat_param| $read:expr;)*) => {$(
        impl<'a> AttributeValue<'a> for $ty {
            const KIND: i32 = kind::$kind;
            const DESCRIPTION: &'static str = $description;

            fn read($a: &'a AttributeProto, $scope: &'a Scope<'a>) -> Result<Option<Self>> {
                Ok($read)
            }
        }
    )*};
}

/// The dense form of a sparse attribute.
pub(crate) struct Sparse(pub Tensor);

attribute_values! {
    i64, INT, "an integer", |a, _| Some(a.i);
    bool, INT, "0 or 1", |a, _| Some(a.i != 0);
    usize, INT, "an integer that is not negative", |a, _| a.i.try_into().ok();
    DType, INT, "an element type", |a, _| Some(tensor::dtype(a.i)?);
    f64, FLOAT, "a float", |a, _| Some(a.f.unwrap_or_default().into());
    &'a str, STRING, "a string", |a, _| str::from_utf8(&a.s).ok();
    Vec<i64>, INTS, "a list of integers", |a, _| Some(a.ints.clone());
    Vec<Expr>, INTS, "a list of integers", |a, _| Some(a.ints.iter().map(|&i| i.into()).collect());
    Vec<usize>, INTS, "a list of integers that are not negative",
        |a, _| a.ints.iter().map(|&i| i.try_into().ok()).collect();
    Vec<f64>, FLOATS, "a list of floats", |a, _| Some(a.floats.iter().map(|&f| f.into()).collect());
    Vec<&'a str>, STRINGS, "a list of strings",
        |a, _| a.strings.iter().map(|s| str::from_utf8(s).ok()).collect();
    Tensor, TENSOR, "a tensor",
        |a, scope| a.t.as_ref().map(|t| scope.model.weights.dense(t)).transpose()?;
    Sparse, SPARSE_TENSOR, "a sparse tensor", |a, scope| {
        let dense = a.sparse_tensor.as_ref().map(|t| scope.model.weights.sparse(t));
        dense.transpose()?.map(Sparse)
    };
    &'a TypeProto, TYPE, "a type", |a, _| a.tp.as_deref();
    Subgraph<'a>, GRAPH, "a graph", |a, scope| a.g.as_deref().map(|proto| Subgraph { proto, scope });
}
