//! The values of all of a model's states, and how a run takes and replaces them.

use std::mem::take;
use std::sync::Arc;

use super::held::{Held, dims_in, owned};
use crate::error::invalid;
use crate::program::{Program, Tie};
use crate::signature::NamedSizes;
use crate::tensor::Shape;
use crate::{DType, Dim, Error, Model, Outputs, Port, Result, RunOptions};
use crate::{Signature, Tensor, Value, ValueType};

/// The ports that are not state, with their positions among the model's.
struct Others {
    signature: Signature,
    inputs: Vec<usize>,
    outputs: Vec<usize>,
    output_names: Arc<[String]>,
}

#[derive(Clone)]
pub(super) struct States {
    others: Arc<Others>,
    /// One for each of the program's ties; `None` until it is set or a run has succeeded.
    held: Vec<Option<Held>>,
}

impl States {
    pub(super) fn new(program: &Program) -> Self {
        let untied = |ports: &[Port], position: fn(&Tie) -> usize| -> (Vec<usize>, Vec<Port>) {
            let mut is_tied = vec![false; ports.len()];
            program.ties().iter().for_each(|tie| is_tied[position(tie)] = true);
            (0..ports.len()).filter(|&at| !is_tied[at]).map(|at| (at, ports[at].clone())).unzip()
        };
        let (inputs, input_ports) = untied(program.signature().inputs(), |tie| tie.input);
        let (outputs, output_ports) = untied(program.signature().outputs(), |tie| tie.output);
        let output_names = output_ports.iter().map(|port| port.name.clone()).collect();
        let signature = Signature { inputs: input_ports, outputs: output_ports };
        let others = Arc::new(Others { signature, inputs, outputs, output_names });
        Self { others, held: vec![None; program.ties().len()] }
    }

    pub(super) fn signature(&self) -> &Signature {
        &self.others.signature
    }

    pub(super) fn reset(&mut self) {
        self.held.fill(None);
    }

    pub(super) fn run<N: AsRef<str>>(
        &mut self,
        model: &Model,
        named: impl Iterator<Item = (N, Value)>,
        options: &RunOptions,
    ) -> Result<Outputs> {
        let outputs;
        (outputs, self.held) = self.try_run(model, named, options)?;
        Ok(outputs)
    }

    /// Runs the model, and gives the next states without taking them.
    pub(super) fn try_run<N: AsRef<str>>(
        &mut self,
        model: &Model,
        named: impl Iterator<Item = (N, Value)>,
        options: &RunOptions,
    ) -> Result<(Outputs, Vec<Option<Held>>)> {
        let (program, others) = (model.program(), &*self.others);
        let mut sizes = NamedSizes::default();
        let default = |index: usize| program.default_value(others.inputs[index]);
        let given = others.signature.bind_sizes(named, default, &mut sizes);
        let given = given.map_err(|error| refusing_state(program, error))?;
        let mut inputs = vec![Value::None; program.inputs.len() + program.cache_shapes.len()];
        others.inputs.iter().zip(given).for_each(|(&at, value)| inputs[at] = value);

        // The states that have values come first, since they too say what the dims of the rest are.
        for (tie, held) in program.ties().iter().zip(&mut self.held) {
            if let Some(held) = held {
                give(program, tie, held, &mut sizes, &mut inputs)?;
            }
        }
        for (tie, _) in program.ties().iter().zip(&self.held).filter(|(_, held)| held.is_none()) {
            let mut first = match (first_value(program, tie, &sizes)?, tie.cache) {
                (tensor, None) => Held::Plain(tensor),
                (tensor, cache) => Held::new(tensor, cache)?,
            };
            give(program, tie, &mut first, &mut sizes, &mut inputs)?;
        }

        let (mut results, profile) = model.run_checked_inputs(inputs, options)?;
        let next = program.ties().iter().map(|tie| {
            let tensor = take(&mut results[tie.output]).into_tensor()?;
            let Some(cache) = tie.cache else { return Ok(Some(Held::Plain(owned(tensor)?))) };
            let shape = results[program.outputs.len() + cache.shape].as_tensor()?.clone();
            Ok(Some(Held::Cache { store: tensor, shape }))
        });
        let next = next.collect::<Result<_>>()?;
        let values = others.outputs.iter().map(|&at| take(&mut results[at])).collect();
        Ok((Outputs { names: others.output_names.clone(), values, profile }, next))
    }

    /// Uploads the states that a run has left on a GPU as `next`, since a session would have them there.
    #[cfg(feature = "vulkan")]
    pub(super) fn follow(&mut self, model: &Model, next: &[Option<Held>]) -> Result<()> {
        for pair in self.held.iter_mut().zip(next) {
            if let (Some(held), Some(next)) = pair {
                let (Held::Plain(own) | Held::Cache { store: own, .. }) = held;
                let (Held::Plain(next) | Held::Cache { store: next, .. }) = next;
                if own.device_block().is_none() && next.device_block().is_some() {
                    model.executable.upload(own, &RunOptions::default())?;
                }
            }
        }
        Ok(())
    }

    /// The outputs of the last run with the states between them, as the model's signature has them.
    pub(super) fn among_outputs(&self, program: &Program, given: Vec<Value>) -> Result<Vec<Value>> {
        let mut all = vec![Value::None; program.outputs.len()];
        self.others.outputs.iter().zip(given).for_each(|(&at, value)| all[at] = value);
        for (index, tie) in program.ties().iter().enumerate() {
            all[tie.output] = self.dense(program, index)?.into();
        }
        Ok(all)
    }

    pub(super) fn get(&self, program: &Program, name: &str) -> Result<Tensor> {
        self.dense(program, position(program, name)?)
    }

    fn dense(&self, program: &Program, index: usize) -> Result<Tensor> {
        let tie = &program.ties()[index];
        match &self.held[index] {
            Some(held) => held.dense(declared(program, tie).1, tie.cache),
            None => first_value(program, tie, &NamedSizes::default()),
        }
    }

    pub(super) fn set(&mut self, program: &Program, name: &str, value: Tensor) -> Result<()> {
        let index = position(program, name)?;
        let tie = &program.ties()[index];
        let (port, dtype, dims) = declared(program, tie);
        NamedSizes::default().check_shape(port, dtype, Some(dims), value.dtype(), value.shape())?;
        self.held[index] = Some(Held::new(value, tie.cache)?);
        Ok(())
    }

    pub(super) fn truncate(&mut self, program: &Program, length: usize) -> Result<()> {
        if !program.has_caches() {
            return Err(invalid!(
                "the model has no cache to truncate: no state is a concatenation of its old value \
                 and new rows; use `reset` or `set_state`"
            ));
        }
        let next = program.ties().iter().zip(&self.held).map(|(tie, held)| {
            let Some(axis) = tie.cache.map(|cache| cache.layout.axis) else {
                return Ok(held.clone());
            };
            let found = held.as_ref().map_or(0, |held| held.length(axis));
            if found < length {
                let name = program.tied_names(tie).0;
                return Err(invalid!(
                    "cannot truncate to {length} positions: `{name}` has {found}"
                ));
            }
            held.as_ref().map(|held| held.truncated(axis, length)).transpose()
        });
        self.held = next.collect::<Result<_>>()?;
        Ok(())
    }
}

/// A state's input, with the dtype and the dims that its values are checked against.
fn declared<'p>(program: &'p Program, tie: &Tie) -> (&'p Port, DType, &'p [Dim]) {
    let port = &program.signature().inputs[tie.input];
    match &port.checked {
        ValueType::Tensor { dtype, dims } => (port, *dtype, dims),
        _ => unreachable!("the states of a closed program are tensors"),
    }
}

fn position(program: &Program, name: &str) -> Result<usize> {
    let names = || program.ties().iter().map(|tie| program.tied_names(tie).0);
    names().position(|known| known == name).ok_or_else(|| {
        invalid!("the model has no state `{name}`; it has {:?}", names().collect::<Vec<_>>())
    })
}

fn first_value(program: &Program, tie: &Tie, sizes: &NamedSizes<'_>) -> Result<Tensor> {
    if let Value::Tensor(default) = program.default_value(tie.input) {
        return Ok(default);
    }
    let (_, dtype, dims) = declared(program, tie);
    let size = |(axis, dim): (usize, &Dim)| match dim {
        _ if tie.cache.is_some_and(|cache| cache.layout.axis == axis) => 0,
        Dim::Fixed(size) => *size,
        Dim::Named(name) => sizes.size_like(name).unwrap_or(0),
        Dim::Any => 0,
    };
    Tensor::zeros(dtype, &dims.iter().enumerate().map(size).collect::<Shape>())
}

/// Checks a state against the sizes so far, and puts it among a run's `inputs`.
fn give<'p>(
    program: &'p Program,
    tie: &Tie,
    held: &mut Held,
    sizes: &mut NamedSizes<'p>,
    inputs: &mut [Value],
) -> Result<()> {
    let (port, dtype, dims) = declared(program, tie);
    let mut check = |found, shape: &[usize]| {
        sizes.check_shape(port, dtype, Some(dims), found, shape).map_err(|mut error| {
            if let Error::Input { problem, .. } = &mut error {
                problem.push_str("; this input is state, so keep the sizes or reset the session");
            }
            error
        })
    };
    let tensor = match held {
        Held::Plain(tensor) => check(tensor.dtype(), tensor.shape()).map(|()| tensor.clone())?,
        Held::Cache { store, shape } => {
            // Caches that share a shape have the same dims, so one is checked for all that agree.
            let slot = program.inputs.len() + tie.cache.map_or(0, |cache| cache.shape);
            if !matches!(&inputs[slot], Value::Tensor(checked) if checked == shape) {
                check(dtype, &dims_in(shape))?;
                inputs[slot] = shape.clone().into();
            }
            store.lend()
        }
    };
    inputs[tie.input] = tensor.into();
    Ok(())
}

/// Says why an input that the model has is unknown to a session.
fn refusing_state(program: &Program, error: Error) -> Error {
    match error {
        Error::Input { name, .. } if position(program, &name).is_ok() => {
            let problem = "it is state, which the session keeps; change it with `set_state`".into();
            Error::Input { name, problem }
        }
        other => other,
    }
}
