//! Branches and loops.

use rustc_hash::FxHashSet;
use tensmith_ir::runtime::program::{Argument, Instr, IntOp, Obj};
use tensmith_ir::{Error, Expr, Node, Result, Sym, Value};

use super::binding::Trust;
use super::emitter::Emitter;
use super::lifetimes::Dying;

/// The register that an argument is taken from.
pub(super) fn register_of(argument: Argument) -> Result<Obj> {
    match argument {
        Argument::Share(register) | Argument::Move(register) => Ok(register),
        _ => Err(Error::internal("an argument is not in a register")),
    }
}

impl<'f> Emitter<'f> {
    pub(super) fn branch(
        &mut self,
        node: &'f Node,
        condition: Expr,
        dying: &mut Dying,
    ) -> Result<()> {
        let [then, otherwise] = node.regions() else {
            return Err(Error::internal("a branch does not have two regions"));
        };
        let condition = self.asm.int(condition)?;
        let results = self.registers_for(node.outputs());
        // Objects that die here belong to whichever branch runs, so that it can update them in place.
        let inherited: Vec<Value> = dying.iter().copied().filter(|&v| self.is_counted(v)).collect();
        dying.retain(|&owner| !self.is_counted(owner));

        let mut emit_branch = |region| -> Result<_> {
            self.asm.open(false);
            let arguments = self.region(region, &inherited)?;
            self.asm.source = node.source();
            self.assign_all(&results, arguments)?;
            Ok(self.asm.close())
        };
        let (then, otherwise) = (emit_branch(then)?, emit_branch(otherwise)?);
        let otherwise_start = self.asm.position() + then.len() as u32 + 2;
        self.asm.push(Instr::JumpUnless { condition, target: otherwise_start });
        self.asm.append(then);
        self.asm.push(Instr::Jump { target: otherwise_start + otherwise.len() as u32 });
        self.asm.append(otherwise);
        self.receive_all(node.outputs(), &results, Trust::Full)
    }

    pub(super) fn repeat(
        &mut self,
        node: &'f Node,
        index: Sym,
        limit: Expr,
        again: Expr,
        dying: &mut Dying,
    ) -> Result<()> {
        let [body] = node.regions() else {
            return Err(Error::internal("a loop does not have one region"));
        };
        // What the body uses from outside is needed on every trip, so it is not given away.
        let mut captured = Dying::new();
        self.aliases.used_within(node, &mut |owner| captured.extend(dying.swap_take(&owner)));
        let carried = self.registers_for(node.inputs());
        let initial = self.hand_over(node.inputs(), dying)?;
        dying.extend(captured);
        self.assign_all(&carried, initial)?;
        let (trip, limit) = (self.asm.program.int(), self.asm.int(limit)?);
        let (zero, one) = (self.asm.literal(0), self.asm.literal(1));

        self.asm.open(true);
        self.asm.bind(index, trip);
        self.receive_all(body.params(), &carried, Trust::Full)?;
        let next = self.region(body, &[])?;
        self.asm.source = node.source();
        self.assign_all(&carried, next)?;
        let stops = if again.is_true() { None } else { Some(self.asm.int(!again)?) };
        self.asm.push(Instr::Int { op: IntOp::Add, dst: trip, a: trip, b: one });
        let mut done = self.asm.op(IntOp::Le, limit, trip);
        if let Some(stops) = stops {
            done = self.asm.op(IntOp::Max, done, stops);
        }
        self.asm.push(Instr::JumpUnless { condition: done, target: 0 });
        let trips = self.asm.close();

        self.asm.push(Instr::Copy { dst: trip, src: zero });
        let condition = self.asm.op(IntOp::Lt, zero, limit);
        let end = self.asm.position() + 1 + trips.len() as u32;
        self.asm.push(Instr::JumpUnless { condition, target: end });
        self.asm.append(trips);
        self.receive_all(node.outputs(), &carried, Trust::Full)
    }

    /// Assigns all at once: a loop's results may be its own parameters, in another order.
    fn assign_all(&mut self, targets: &[Obj], sources: Vec<Argument>) -> Result<()> {
        let overwritten: FxHashSet<Obj> = targets.iter().copied().collect();
        let mut assignments = Vec::new();
        for (&dst, mut src) in targets.iter().zip(sources) {
            if src == Argument::Move(dst) {
                continue;
            }
            if overwritten.contains(&register_of(src)?) {
                let temporary = self.asm.program.object();
                self.asm.push(Instr::Assign { dst: temporary, src });
                src = Argument::Move(temporary);
            }
            assignments.push(Instr::Assign { dst, src });
        }
        assignments.into_iter().for_each(|assignment| self.asm.push(assignment));
        Ok(())
    }
}
