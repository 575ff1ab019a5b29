//! The bytecode of each kind of node.

use std::sync::Arc;

use tensmith_ir::runtime::builtins;
use tensmith_ir::runtime::program::{Call, DeviceCall, Instr, Int, KernelEntry, Launch, Obj};
use tensmith_ir::scalar::Fault;
use tensmith_ir::tir::Kernel;
use tensmith_ir::{Error, Expr, Node, NodeKind, Result, Type, Value};

use super::binding::{Observation, Trust};
use super::emitter::Emitter;
use super::lifetimes::{Dying, is_on_device, is_sizes};
use super::plan::byte_size;

impl<'f> Emitter<'f> {
    /// Emits a node. Those of the `dying` that it does not take over are released after it.
    pub(super) fn node(&mut self, node: &'f Node, dying: &mut Dying) -> Result<()> {
        match (node.kind(), node.inputs(), node.outputs()) {
            // A check has been emitted already, where its symbols were bound.
            (NodeKind::Sizes | NodeKind::Reshape | NodeKind::Check { .. }, ..) => {}
            (NodeKind::Constant(_), _, [value]) if dying.contains(value) => {}
            (NodeKind::Constant(tensor), _, &[value]) => self.place_constant(value, tensor),
            (NodeKind::Ints(elements), _, &[value]) => {
                let (buffer, values) = (self.fresh_buffer(value, false)?, self.asm.ints(elements)?);
                self.asm.push(Instr::Write {
                    buffer,
                    dtype: self.tensor_type(value)?.dtype(),
                    values,
                });
            }
            (NodeKind::Launch(kernel), ..) => self.launch(kernel, node)?,
            (NodeKind::Builtin(name, ints), inputs, outputs) => {
                let is_alike = inputs.first().map(|&x| self.function.ty(x))
                    == outputs.first().map(|&y| self.function.ty(y));
                let trust = if (is_alike && builtins::keeps_the_type(name))
                    || DeviceCall::named(name).is_some()
                {
                    Trust::Full
                } else {
                    Trust::None
                };
                let (ints, inputs) = (self.asm.ints(ints)?, self.hand_over(inputs, dying)?);
                let results = self.registers_for(outputs);
                let call =
                    Call { builtin: name.to_string(), inputs, ints, results: results.clone() };
                self.asm.push(Instr::Call(Box::new(call)));
                self.receive_all(outputs, &results, trust)?;
            }
            (NodeKind::MatchCast, &[input], &[output]) => self.match_cast(input, output)?,
            (NodeKind::If(condition), ..) => self.branch(node, *condition, dying)?,
            (NodeKind::Loop { index, limit, again }, ..) => {
                self.repeat(node, *index, *limit, *again, dying)?;
            }
            _ => return Err(Error::internal("a computation, operator or tuple was not lowered")),
        }
        Ok(())
    }

    pub(super) fn registers_for(&mut self, values: &[Value]) -> Vec<Obj> {
        values.iter().map(|_| self.asm.program.object()).collect()
    }

    fn launch(&mut self, kernel: &Arc<Kernel>, node: &Node) -> Result<()> {
        let mut buffers = Vec::new();
        let mut bytes = Expr::from(0);
        for (position, &value) in node.inputs().iter().chain(node.outputs()).enumerate() {
            let is_input = position < node.inputs().len();
            buffers.push(if is_input {
                self.buffer(value)?
            } else {
                self.fresh_buffer(value, is_on_device(node))?
            });
            bytes += byte_size(self.tensor_type(value)?);
        }
        let launch = Launch {
            kernel: self.kernel_number(kernel),
            buffers,
            sizes: self.asm.ints(&kernel.sizes)?,
            tasks: self.asm.int(kernel.tasks)?,
            scratch: self.asm.int(kernel.scratch_bytes)?,
            work: self.estimate(kernel.work)?,
            flops: self.estimate(kernel.flops)?,
            bytes: self.estimate(bytes)?,
            name: kernel.name.clone(),
            types: format!("{} -> {}", self.types_of(node.inputs()), self.types_of(node.outputs())),
        };
        self.asm.push(Instr::Launch(Box::new(launch)));
        Ok(())
    }

    fn types_of(&self, values: &[Value]) -> String {
        let types = values.iter().map(|&value| self.function.ty(value).to_string());
        types.collect::<Vec<_>>().join(", ")
    }

    /// An estimate that overflowed is no reason to refuse a model.
    fn estimate(&mut self, amount: Expr) -> Result<Int> {
        self.asm.int(if amount.is_unknown() { i64::MAX.into() } else { amount })
    }

    fn kernel_number(&mut self, kernel: &Kernel) -> u32 {
        // Sizes are passed by position, so codes that differ only in their names are one.
        let own = &kernel.code.sizes;
        let kinds = own.iter().map(|size| size.is_size()).collect();
        let names = self.size_names.entry(kinds).or_insert_with(|| own.clone());
        let entry = self.kernels.entry(match names == own {
            true => kernel.code.clone(),
            false => Arc::new(kernel.code.with_sizes(names)),
        });
        let number = entry.index();
        entry.or_insert_with(|| {
            let words = kernel.name.split(|c: char| !c.is_ascii_alphanumeric());
            let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
            let messages = Fault::ALL.iter().map(|fault| fault.message().to_owned()).collect();
            self.asm.program.kernel(KernelEntry { symbol: format!("k{number}_{name}"), messages });
            kernel.clone()
        });
        number as u32
    }

    fn match_cast(&mut self, input: Value, output: Value) -> Result<()> {
        let (ty, pattern) = (self.function.ty(input), self.function.ty(output));
        if let Type::Tensor(tensor) = ty
            && is_sizes(pattern)
        {
            let buffer = self.buffer(input)?;
            let observations = self.read_elements(buffer, tensor.dtype(), pattern, "its operand");
            return self.unify(observations);
        }
        let mut observations = Vec::new();
        for (index, (actual, expected)) in ty.sizes().into_iter().zip(pattern.sizes()).enumerate() {
            let (found, is_size) = (self.asm.int(actual)?, !is_sizes(ty));
            let what = format!("{} {index} of {ty}", if is_size { "axis" } else { "element" });
            observations.push(Observation {
                found,
                expected,
                is_size,
                what,
                source: self.asm.source,
            });
        }
        self.unify(observations)
    }
}
