//! Checks that a program refers only to what it has.

use super::{Argument, Buffer, Instr, Int, Obj, Program};

impl Program {
    /// Whether every register, constant, kernel and step that is named exists.
    pub(crate) fn is_closed(&self) -> bool {
        let is_constant = |index: &u32| (*index as usize) < self.constants.len();
        let inputs = self.inputs.iter().flat_map(|(input, default)| default.iter().chain([input]));
        self.inputs.len() == self.signature.inputs.len()
            && self.outputs.len() == self.signature.outputs.len()
            && self.objects.iter().flatten().all(is_constant)
            && self.has_objects(inputs.chain(&self.outputs))
            && self
                .has_objects(self.cache_shapes.iter().flat_map(|(before, after)| [before, after]))
            && self.has_tied_ports()
            && self.code.iter().all(|instr| self.has_operands(instr))
    }

    fn has_ints<'a>(&self, registers: impl IntoIterator<Item = &'a Int>) -> bool {
        registers.into_iter().all(|register| register.index() < self.ints.len())
    }

    fn has_objects<'a>(&self, registers: impl IntoIterator<Item = &'a Obj>) -> bool {
        registers.into_iter().all(|register| register.index() < self.objects.len())
    }

    fn has_buffer(&self, buffer: &Buffer) -> bool {
        self.has_objects([&buffer.object]) && self.has_ints([&buffer.offset])
    }

    fn has_argument(&self, (Argument::Share(from) | Argument::Move(from)): &Argument) -> bool {
        self.has_objects([from])
    }

    fn has_operands(&self, instr: &Instr) -> bool {
        let is_step = |target: &u32| *target as usize <= self.code.len();
        match instr {
            Instr::Int { dst, a, b, .. } => self.has_ints([dst, a, b]),
            Instr::Select { dst, condition, a, b } => self.has_ints([dst, condition, a, b]),
            Instr::Copy { dst, src } => self.has_ints([dst, src]),
            Instr::Dim { dst: int, tensor: object, .. }
            | Instr::Arena { dst: object, bytes: int } => {
                self.has_ints([int]) && self.has_objects([object])
            }
            Instr::Read { dst: ints, buffer, .. } | Instr::Write { buffer, values: ints, .. } => {
                self.has_ints(ints) && self.has_buffer(buffer)
            }
            Instr::Check { condition, shown, .. } => self.has_ints(shown.iter().chain([condition])),
            Instr::Expect { tensor, .. } | Instr::Free(tensor) => self.has_objects([tensor]),
            Instr::Alloc { dst, dims, .. } => self.has_objects([dst]) && self.has_ints(dims),
            Instr::Reshape { dst, src, dims } => {
                self.has_objects([dst, src]) && self.has_ints(dims)
            }
            Instr::Assign { dst, src } => self.has_objects([dst]) && self.has_argument(src),
            Instr::Poison { buffer, bytes } => self.has_buffer(buffer) && self.has_ints([bytes]),
            Instr::Launch(l) => {
                (l.kernel as usize) < self.kernels.len()
                    && l.buffers.iter().all(|buffer| self.has_buffer(buffer))
                    && self.has_ints(&l.sizes)
                    && self.has_ints([&l.tasks, &l.scratch, &l.work, &l.flops, &l.bytes])
            }
            Instr::Call(call) => {
                call.inputs.iter().all(|input| self.has_argument(input))
                    && self.has_ints(&call.ints)
                    && self.has_objects(&call.results)
            }
            Instr::Jump { target } => is_step(target),
            Instr::JumpUnless { condition, target } => {
                self.has_ints([condition]) && is_step(target)
            }
        }
    }
}
