//! What a node's op may be besides a row: a function of the model, or an operator from outside.

use std::collections::HashMap;

use tensmith_frontend::operators::Operators;
use tensmith_ir::{Error, Result};

use crate::ops;
use crate::proto::{ArgDef, FunctionDef, GraphDef, OpDef};

pub(crate) struct Library<'a> {
    functions: HashMap<&'a str, &'a FunctionDef>,
    pub operators: &'a Operators<'a>,
    /// The ops that a SavedModel declares. A GraphDef declares none.
    declared: HashMap<&'a str, &'a OpDef>,
}

impl<'a> Library<'a> {
    /// Also refuses `operators` that would have no effect on `graph`.
    pub fn new(
        graph: &'a GraphDef,
        declared: &'a [OpDef],
        operators: &'a Operators<'a>,
    ) -> Result<Self> {
        let functions = &graph.library.function;
        let nodes = graph.node.iter().chain(functions.iter().flat_map(|function| &function.node));
        operators.check_names(nodes.map(|node| (&node.op, ops::support(&node.op))))?;
        Ok(Self {
            functions: functions.iter().map(|f| (&*f.signature.name, f)).collect(),
            operators,
            declared: declared.iter().map(|op| (&*op.name, op)).collect(),
        })
    }

    pub fn function(&self, name: &str) -> Option<&'a FunctionDef> {
        self.functions.get(name).copied()
    }

    /// The position of the first output in the output argument `argument` of `op`, if it has that.
    /// The nodes of a function refer to each other's outputs by such names.
    pub fn first_output(&self, op: &str, argument: &str) -> Result<Option<usize>> {
        if let Some(function) = self.function(op) {
            return Ok(function.signature.output_arg.iter().position(|arg| arg.name == argument));
        }
        let Some(operator) = self.operators.find(op) else {
            return Ok(match ops::output_names(op) {
                [] => Some(0),
                names => names.iter().position(|name| *name == argument),
            });
        };
        let results = operator.result_names();
        match (self.declared_outputs(op), results.len()) {
            (Some(declared), _) => Ok(declared.iter().position(|arg| arg.name == argument)),
            // A binding does not name its results. `check_results` counts them once they are built.
            (None, 0 | 1) => Ok(Some(0)),
            (None, _) => {
                let named = results.iter().position(|name| *name == argument);
                named.map(Some).ok_or_else(|| unordered_outputs(op, argument))
            }
        }
    }

    /// Refuses `count` results of an operator from outside, for a node of a function, if
    /// [`first_output`](Self::first_output) could not tell them apart.
    pub fn check_results(&self, op: &str, count: usize) -> Result<()> {
        let are_named = self.operators.find(op).is_some_and(|op| !op.result_names().is_empty());
        match count <= 1 || are_named || self.declared_outputs(op).is_some() {
            true => Ok(()),
            false => Err(unordered_outputs(op, "NAME")),
        }
    }

    /// The output arguments of `op`, if they are declared and their positions are the same for each
    /// node. They are not after a list of outputs.
    fn declared_outputs(&self, op: &str) -> Option<&'a [ArgDef]> {
        let outputs = &self.declared.get(op)?.output_arg;
        let is_single = |arg: &ArgDef| arg.number_attr.is_empty() && arg.type_list_attr.is_empty();
        outputs.split_last()?.1.iter().all(is_single).then_some(outputs)
    }
}

fn unordered_outputs(op: &str, name: &str) -> Error {
    Error::unsupported(format!("the file does not say in which order {op} has its named outputs"))
        .with_remedy(format!(
            "define it by a .tsir function that names its results as the op does, as in \
             `return {name} = ..`"
        ))
}
