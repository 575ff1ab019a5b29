//! Follows names back from the outputs. Nodes that are not reached are never looked at.

use std::collections::HashMap;

use tensmith_ir::{Error, Result};

use super::{Edge, Graph, Role, Vertex};
use crate::library::Library;
use crate::proto::{FunctionDef, NodeDef};

/// The most outputs that a `_SwitchN` may have.
const MAX_SIDES: i64 = 4096;

/// The tensors at which a graph starts and ends, by name.
#[derive(Default)]
pub(crate) struct Interface<'i> {
    pub arguments: Vec<&'i str>,
    pub outputs: Vec<&'i str>,
    /// Nodes that have to run.
    pub effects: Vec<&'i str>,
}

/// The node that an input or a fetch names.
pub(crate) fn node_name(reference: &str) -> &str {
    let reference = reference.trim_start_matches('^');
    reference.split_once(':').map_or(reference, |(name, _)| name)
}

struct Reader<'a, 'i> {
    /// `None` for a name that several nodes have.
    defs: HashMap<&'a str, Option<&'a NodeDef>>,
    library: &'i Library<'a>,
    arguments: HashMap<(String, usize), usize>,
    ids: HashMap<&'a str, usize>,
    vertices: Vec<Vertex<'a>>,
    /// Whether edges also tell which branch or loop a node is in.
    has_switches: bool,
}

impl<'a> Graph<'a> {
    pub fn read(
        nodes: &'a [NodeDef],
        library: &Library<'a>,
        interface: &Interface<'_>,
    ) -> Result<Self> {
        let mut defs = HashMap::with_capacity(nodes.len());
        for def in nodes {
            defs.entry(def.name.as_str()).and_modify(|taken| *taken = None).or_insert(Some(def));
        }
        let (arguments, ids, vertices) = Default::default();
        let has_switches = nodes.iter().any(|def| def.op.contains("Switch"));
        let mut reader = Reader { defs, library, arguments, ids, vertices, has_switches };
        for (id, reference) in interface.arguments.iter().enumerate() {
            let (name, output) = reader.split(reference)?;
            reader.arguments.insert((name.to_owned(), output), id);
            let (inputs, controls) = Default::default();
            reader.vertices.push(Vertex { def: None, role: Role::Argument, inputs, controls });
        }
        let argument_count = reader.vertices.len();
        let outputs = interface.outputs.iter().map(|name| reader.edge(name));
        let outputs = outputs.collect::<Result<_>>()?;
        let effects = interface.effects.iter().map(|name| Ok(reader.edge(name)?.vertex));
        let effects = effects.collect::<Result<_>>()?;
        let mut next = argument_count;
        while let Some(def) = reader.vertices.get(next).and_then(|vertex| vertex.def) {
            reader.connect(next, def).map_err(|error| error.at(&def.label()))?;
            next += 1;
        }
        Ok(Self { vertices: reader.vertices, argument_count, outputs, effects })
    }

    pub fn of_function(function: &'a FunctionDef, library: &Library<'a>) -> Result<Self> {
        let signature = &function.signature;
        let outputs = signature.output_arg.iter().map(|result| {
            let unset = || Error::invalid(format!("nothing gives its result {:?}", result.name));
            function.ret.get(&result.name).map(String::as_str).ok_or_else(unset)
        });
        let interface = Interface {
            arguments: signature.input_arg.iter().map(|arg| arg.name.as_str()).collect(),
            outputs: outputs.collect::<Result<_>>()?,
            effects: function.control_ret.values().map(String::as_str).collect(),
        };
        Self::read(&function.node, library, &interface)
    }
}

impl<'a> Reader<'a, '_> {
    /// The node and output that `node`, `node:N` or a function's `node:argument:N` names.
    fn split<'r>(&self, reference: &'r str) -> Result<(&'r str, usize)> {
        let malformed = || Error::invalid(format!("{reference:?} does not name a tensor"));
        let number = |text: &str| text.parse::<u32>().map(|n| n as usize).map_err(|_| malformed());
        match reference.split(':').collect::<Vec<_>>()[..] {
            [name] => Ok((name, 0)),
            [name, output] => Ok((name, number(output)?)),
            [name, argument, index] => {
                let first = self.library.first_output(&self.def(name)?.op, argument)?;
                Ok((name, first.ok_or_else(malformed)? + number(index)?))
            }
            _ => Err(malformed()),
        }
    }

    fn def(&self, name: &str) -> Result<&'a NodeDef> {
        match self.defs.get(name) {
            Some(Some(def)) => Ok(def),
            Some(None) => Err(Error::invalid(format!("several nodes are named {name:?}"))),
            None => Err(Error::invalid(format!("the graph has no node named {name:?}"))),
        }
    }

    fn edge(&mut self, reference: &str) -> Result<Edge> {
        let (name, output) = self.split(reference)?;
        if let Some(&argument) = self.arguments.get(&(name.to_owned(), output)) {
            return Ok(Edge::first(argument));
        }
        let def = self.def(name)?;
        let vertex = *self.ids.entry(&def.name).or_insert(self.vertices.len());
        if vertex == self.vertices.len() {
            let (inputs, controls) = Default::default();
            self.vertices.push(Vertex { def: Some(def), role: Role::Op, inputs, controls });
        }
        Ok(Edge { vertex, output })
    }

    /// Whether an input only makes a message, and can be left out with all that it needs.
    fn is_message(&self, def: &NodeDef, position: usize) -> bool {
        match &*def.op {
            "Assert" | "Print" => position > 0,
            "PrintV2" => !self.has_switches,
            _ => false,
        }
    }

    fn connect(&mut self, id: usize, def: &NodeDef) -> Result<()> {
        let (mut inputs, mut controls) = (Vec::new(), Vec::new());
        for reference in &def.input {
            match reference.strip_prefix('^') {
                Some(name) => controls.push(self.edge(name)?.vertex),
                None if self.is_message(def, inputs.len()) => {}
                None => inputs.push(self.edge(reference)?),
            }
        }
        self.vertices[id].role = role(def, inputs.len())?;
        (self.vertices[id].inputs, self.vertices[id].controls) = (inputs, controls);
        Ok(())
    }
}

fn role(def: &NodeDef, inputs: usize) -> Result<Role> {
    let (role, expected) = match def.op.strip_prefix("Ref").unwrap_or(&def.op) {
        "Identity" => (Role::Pass { outputs: 1 }, 1),
        "Switch" => (Role::Switch { sides: 2 }, 2),
        "_SwitchN" => {
            let sides = def.attr.get("num_outs").and_then(|attr| attr.i);
            let sides = sides.filter(|sides| (1..=MAX_SIDES).contains(sides));
            let sides = sides.ok_or_else(|| Error::invalid("\"num_outs\" is out of range"))?;
            (Role::Switch { sides: sides as usize }, 2)
        }
        "Merge" => (Role::Merge, inputs.max(1)),
        "Enter" => (Role::Enter, 1),
        "Exit" => (Role::Exit, 1),
        "NextIteration" => (Role::NextIteration, 1),
        "LoopCond" => (Role::LoopCond, 1),
        _ => (Role::Op, inputs),
    };
    if inputs != expected {
        return Err(Error::invalid(format!("expected {expected} inputs, found {inputs}")));
    }
    Ok(role)
}
