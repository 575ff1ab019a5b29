//! From a decoded model to a function. What the file leaves open takes trial imports.

use std::collections::HashMap;

use tensmith_frontend::operators::Operators;
use tensmith_frontend::ranks::{Attempt, find_ranks};
use tensmith_frontend::versions::{Versions, attempt};
use tensmith_ir::{Builder, Error, Function, Result};

use crate::graph::Scope;
use crate::inputs::{Fed, Inputs};
use crate::model::Model;
use crate::names::{NamedDims, Sizes};
use crate::proto::{GraphProto, ModelProto};
use crate::weights::Weights;
use crate::{Options, ops, signature};

pub(crate) fn import(
    proto: &ModelProto,
    graph: &GraphProto,
    weights: &Weights,
    options: &Options,
) -> Result<Function> {
    let operators = &Operators::new(options)?;
    let unsupported = Model::new(proto, weights, operators, &Versions::default()).check(graph)?;
    let imported = Inputs::new(graph, options).and_then(|inputs| {
        let names = NamedDims::new(&inputs.required, options);
        let import = Import { proto, graph, weights, operators, inputs, names };
        let asked_for = import.inputs.asked_for(weights)?;
        let meant = import.inputs.meant(weights, proto.ir_version)?;
        match import.feeding(&meant) {
            // Some operators need a constant, which an initializer is unless it is fed.
            Err(_) if meant.len() > asked_for.len() => import.feeding(&asked_for),
            imported => imported,
        }
    });
    if imported.is_err() {
        ops::refuse_blocked_layouts(&unsupported)?;
    }
    unsupported.explain(imported, "cut out a part of the model with `onnx.utils.extract_model`")
}

struct Import<'a> {
    proto: &'a ModelProto,
    graph: &'a GraphProto,
    weights: &'a Weights,
    operators: &'a Operators<'a>,
    inputs: Inputs<'a>,
    names: NamedDims<'a>,
}

impl<'a> Import<'a> {
    fn feeding(&self, fed: &[Fed<'a>]) -> Result<Function> {
        let (unranked, alike) = (self.inputs.unranked(), self.names.alike());
        let by_name =
            |ranks: &[usize]| unranked.iter().copied().zip(ranks.iter().copied()).collect();
        let ranks = match unranked[..] {
            [] => HashMap::new(),
            _ => by_name(&find_ranks(&unranked, &|ranks| {
                self.attempt(&alike, &by_name(ranks), fed)
            })?),
        };
        let build = |sizes: &Sizes<'a>| self.attempt(sizes, &ranks, fed).0;
        if !self.names.say_anything() {
            return build(&alike);
        }
        let apart = self.names.apart();
        let with_hints = build(&apart).and_then(|trial| {
            let tied = self.names.tied(&trial.checked_facts());
            if tied == apart { Ok(trial) } else { build(&tied) }
        });
        // Fewer symbols, and pinned sizes, make more graphs possible.
        with_hints.or_else(|_| build(&alike))
    }

    fn attempt(&self, sizes: &Sizes<'a>, ranks: &HashMap<&str, usize>, fed: &[Fed<'a>]) -> Attempt {
        attempt(&|versions| {
            let model = Model::new(self.proto, self.weights, self.operators, versions);
            let mut b = Builder::new("main");
            let inputs = self.inputs.declare(&mut b, sizes, ranks, fed)?;
            let results = Scope::new(&model).run(&mut b, self.graph, inputs)?;
            let mut outputs = Vec::new();
            for (declared, value) in self.graph.output.iter().zip(results) {
                b.set_source(&format!("output {:?}", declared.name));
                signature::check_output(&b, declared, value)?;
                outputs.push((declared.name.clone(), value));
            }
            if outputs.is_empty() {
                return Err(Error::invalid("the model has no outputs"));
            }
            b.finish(outputs)
        })
    }
}
