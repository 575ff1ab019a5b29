//! A program as text, for snapshots and for `inspect`.

use std::collections::HashSet;
use std::fmt;

use super::{Argument, Buffer, Cache, Instr, Int, Launch, Obj, Program};

fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(", ")
}

impl Program {
    /// An integer register as text: its value if it is a literal.
    #[doc(hidden)]
    pub fn show_int(&self, register: Int) -> String {
        match self.ints[register.index()] {
            Some(literal) => literal.to_string(),
            None => format!("i{}", register.0),
        }
    }

    fn show_ints(&self, registers: &[Int]) -> String {
        list(registers, |&register| self.show_int(register))
    }

    fn show_object(&self, register: Obj) -> String {
        match self.objects[register.index()] {
            Some(constant) => format!("c{constant}"),
            None => format!("o{}", register.0),
        }
    }

    fn show_buffer(&self, buffer: &Buffer) -> String {
        match self.ints[buffer.offset.index()] {
            Some(0) => self.show_object(buffer.object),
            _ => format!("{}+{}", self.show_object(buffer.object), self.show_int(buffer.offset)),
        }
    }

    fn show_argument(&self, argument: &Argument) -> String {
        match *argument {
            Argument::Share(register) => self.show_object(register),
            Argument::Move(register) => format!("move {}", self.show_object(register)),
        }
    }

    fn show_launch(&self, launch: &Launch) -> String {
        format!(
            "launch {}({}) sizes [{}] tasks {} scratch {}",
            self.kernels[launch.kernel as usize].symbol,
            list(&launch.buffers, |buffer| self.show_buffer(buffer)),
            self.show_ints(&launch.sizes),
            self.show_int(launch.tasks),
            self.show_int(launch.scratch),
        )
    }

    /// A step as text.
    #[doc(hidden)]
    pub fn show(&self, instr: &Instr) -> String {
        let int = |register: &Int| self.show_int(*register);
        let object = |register: &Obj| self.show_object(*register);
        match instr {
            Instr::Int { op, dst, a, b } => {
                format!(
                    "{} = {} {}, {}",
                    int(dst),
                    format!("{op:?}").to_lowercase(),
                    int(a),
                    int(b)
                )
            }
            Instr::Select { dst, condition, a, b } => {
                format!("{} = select {}, {}, {}", int(dst), int(condition), int(a), int(b))
            }
            Instr::Copy { dst, src } => format!("{} = {}", int(dst), int(src)),
            Instr::Dim { dst, tensor, axis } => {
                format!("{} = dim {}, {axis}", int(dst), object(tensor))
            }
            Instr::Read { dst, buffer, dtype } => {
                format!("{} = read {dtype} {}", self.show_ints(dst), self.show_buffer(buffer))
            }
            Instr::Write { buffer, dtype, values } => {
                format!("write {dtype} {}, [{}]", self.show_buffer(buffer), self.show_ints(values))
            }
            Instr::Check { condition, message, .. } => {
                format!("check {}, {message:?}", int(condition))
            }
            Instr::Expect { tensor, dtype, rank } => {
                format!("expect {}, {dtype} of rank {rank}", object(tensor))
            }
            Instr::Arena { dst, bytes } => format!("{} = arena {}", object(dst), int(bytes)),
            Instr::Alloc { dst, dtype, dims } => {
                format!("{} = alloc {dtype}[{}]", object(dst), self.show_ints(dims))
            }
            Instr::Reshape { dst, src, dims } => {
                format!("{} = reshape {}, [{}]", object(dst), object(src), self.show_ints(dims))
            }
            Instr::Assign { dst, src } => format!("{} = {}", object(dst), self.show_argument(src)),
            Instr::Free(register) => format!("free {}", object(register)),
            Instr::Poison { buffer, bytes } => {
                format!("poison {}, {}", self.show_buffer(buffer), int(bytes))
            }
            Instr::Launch(launch) => self.show_launch(launch),
            Instr::Call(call) => format!(
                "{} = call {}({}) [{}]",
                list(&call.results, object),
                call.builtin,
                list(&call.inputs, |input| self.show_argument(input)),
                self.show_ints(&call.ints),
            ),
            Instr::Jump { target } => format!("jump @{target}"),
            Instr::JumpUnless { condition, target } => {
                format!("jump @{target} unless {}", int(condition))
            }
        }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (port, (register, _)) in self.signature.inputs.iter().zip(&self.inputs) {
            writeln!(f, "input {} = {port}", self.show_object(*register))?;
        }
        for (index, tensor) in self.constants.iter().enumerate() {
            writeln!(f, "const c{index}: {}{:?}", tensor.dtype(), tensor.shape())?;
        }
        let target_of = |instr: &Instr| match *instr {
            Instr::Jump { target } | Instr::JumpUnless { target, .. } => Some(target as usize),
            _ => None,
        };
        let targets: HashSet<usize> = self.code.iter().filter_map(target_of).collect();
        for step in 0..=self.code.len() {
            if targets.contains(&step) {
                writeln!(f, "@{step}:")?;
            }
            match (self.code.get(step), self.source(step)) {
                (Some(instr @ (Instr::Launch(_) | Instr::Call(_))), source)
                    if !source.is_empty() =>
                {
                    writeln!(f, "  {}  # {source}", self.show(instr))?;
                }
                (Some(instr), _) => writeln!(f, "  {}", self.show(instr))?,
                (None, _) => {}
            }
        }
        for (port, register) in self.signature.outputs.iter().zip(&self.outputs) {
            writeln!(f, "output {} = {port}", self.show_object(*register))?;
        }
        for tie in &self.ties {
            let (input, output) = self.tied_names(tie);
            write!(f, "state {input} = {output}")?;
            if let Some(Cache { dtype, layout, shape }) = tie.cache {
                let last = if layout.positions_last { " last" } else { "" };
                let (before, after) = self.cache_shapes[shape];
                let [before, after] = [before, after].map(|register| self.show_object(register));
                write!(
                    f,
                    " in {dtype} tiles along {}{last}, shape {before} = {after}",
                    layout.axis
                )?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
