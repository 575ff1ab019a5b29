//! One node, as an operator from outside sees it.

use tensmith_ir::{Builder, Error, Result, Value, arity};

use crate::attributes::{Attribute, NodeAttributes};

/// A node of any format: its inputs and its attributes.
#[derive(Debug)]
pub struct Call<'a> {
    inputs: Vec<Option<Value>>,
    attributes: NodeAttributes<'a>,
    output_count: usize,
}

impl<'a> Call<'a> {
    /// For an importer: a node with these inputs, of which `None` is one that is left out.
    pub fn new(
        mut inputs: Vec<Option<Value>>,
        attributes: NodeAttributes<'a>,
        output_count: usize,
    ) -> Self {
        inputs.truncate(inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
        Self { inputs, attributes, output_count }
    }

    /// The inputs, which must be `N`, with none left out.
    pub fn inputs<const N: usize>(&self) -> Result<[Value; N]> {
        let given = |(position, input): (usize, &Option<Value>)| {
            input.ok_or_else(|| Error::invalid(format!("input {position} is missing")))
        };
        arity(&self.inputs.iter().enumerate().map(given).collect::<Result<Vec<_>>>()?)
    }

    /// The inputs up to the last that is given, with `None` for each that is left out.
    pub fn optional_inputs(&self) -> &[Option<Value>] {
        &self.inputs
    }

    /// The attributes. Each must be read or ignored, except a dtype that an input or a result has.
    pub fn attributes(&self) -> &NodeAttributes<'a> {
        &self.attributes
    }

    /// The fewest results that the model needs of it.
    pub fn output_count(&self) -> usize {
        self.output_count
    }

    /// An attribute that may have a meaning and was not read. TensorFlow repeats the dtypes of a
    /// node's inputs and results in attributes of any name.
    pub(super) fn overlooked_attribute(
        &self,
        b: &Builder,
        results: &[Value],
    ) -> Option<(&'a str, &Attribute<'a>)> {
        let values = || self.inputs.iter().flatten().chain(results);
        self.attributes.unread().find(|(_, attribute)| match attribute {
            Attribute::DType(dtype) => !values().any(|&value| b.dtype(value) == Ok(*dtype)),
            _ => true,
        })
    }
}
