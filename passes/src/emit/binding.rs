//! Matches sizes found at run time with types: binds the new symbols, and checks the rest.

use tensmith_ir::arith::MAX_SIZE;
use tensmith_ir::runtime::program::{Buffer, Instr, Int, IntOp, Obj};
use tensmith_ir::{DType, Error, Expr, Result, Sym, Type, Value};

use super::emitter::{Emitter, Place};
use super::lifetimes::is_sizes;
use super::places::stored_type;

/// A number found at run time, beside what a type says that it is.
pub(super) struct Observation<'f> {
    pub(super) found: Int,
    pub(super) expected: Expr,
    /// Whether it is known to lie between 0 and [`MAX_SIZE`].
    pub(super) is_size: bool,
    /// What it is, for errors.
    pub(super) what: String,
    pub(super) source: &'f str,
}

/// How far the maker of an object is believed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Trust {
    /// It is this program, so only new symbols need looking at.
    Full,
    /// The signature has checked the dtype, the rank, and dims that are numbers or bare symbols.
    Signature,
    /// Kernels rely on types for memory safety, so a builtin's results are checked in full.
    None,
}

impl<'f> Emitter<'f> {
    /// Gives `value` the object in `register`, and lists the sizes to be matched. `name` says in
    /// errors which value it is.
    pub(super) fn receive(
        &mut self,
        value: Value,
        register: Obj,
        trust: Trust,
        name: &str,
    ) -> Vec<Observation<'f>> {
        let ty = self.function.ty(value);
        if let (Trust::None, Some(stored)) = (trust, stored_type(ty)) {
            let rank = stored.dims().len() as u32;
            self.asm.push(Instr::Expect { tensor: register, dtype: stored.dtype(), rank });
        }
        if is_sizes(ty) {
            if let (Trust::None, Type::Shape(sizes)) = (trust, ty) {
                self.check_length(register, sizes.len(), name);
            }
            let buffer = self.start_of(register);
            return self.read_elements(buffer, DType::I64, ty, name);
        }
        self.places[value.index()] = Some(Place::Counted(register));
        let mut observations = Vec::new();
        for (axis, expected) in ty.sizes().into_iter().enumerate() {
            let is_known = expected.symbols().iter().all(|&symbol| self.asm.is_bound(symbol));
            let is_plain = expected.as_const().is_some() || expected.as_sym().is_some();
            if is_known && (trust == Trust::Full || (trust == Trust::Signature && is_plain)) {
                continue;
            }
            let found = self.asm.program.int();
            self.asm.push(Instr::Dim { dst: found, tensor: register, axis: axis as u32 });
            match expected.as_sym().filter(|_| !is_known) {
                Some(symbol) => self.asm.bind(symbol, found),
                None => {
                    let (what, source) = (format!("axis {axis} of {name}"), self.asm.source);
                    observations.push(Observation { found, expected, is_size: true, what, source });
                }
            }
        }
        observations
    }

    /// Makes sure that a vector has `length` elements, before they are read.
    fn check_length(&mut self, vector: Obj, length: usize, name: &str) {
        let (found, wanted) = (self.asm.program.int(), self.asm.literal(length as i64));
        self.asm.push(Instr::Dim { dst: found, tensor: vector, axis: 0 });
        let condition = self.asm.op(IntOp::Eq, found, wanted);
        let message = format!("{name} has {{}} elements, but expected {length}");
        self.asm.push(Instr::Check { condition, message, shown: vec![found] });
    }

    /// Reads one element for each size of `pattern`.
    pub(super) fn read_elements(
        &mut self,
        buffer: Buffer,
        dtype: DType,
        pattern: &Type,
        name: &str,
    ) -> Vec<Observation<'f>> {
        let is_size = dtype == DType::Bool;
        let observe = |(index, expected)| {
            let (found, what) = (self.asm.program.int(), format!("element {index} of {name}"));
            Observation { found, expected, is_size, what, source: self.asm.source }
        };
        let observations: Vec<_> = pattern.sizes().into_iter().enumerate().map(observe).collect();
        let dst = observations.iter().map(|observation| observation.found).collect();
        self.asm.push(Instr::Read { dst, buffer, dtype });
        observations
    }

    /// Binds the symbols that stand alone, then those that can be solved for, and checks the rest.
    pub(super) fn unify(&mut self, observations: Vec<Observation<'f>>) -> Result<()> {
        let source = self.asm.source;
        let mut pending = Vec::new();
        for observation in observations {
            self.asm.source = observation.source;
            match observation.expected.as_sym().filter(|&symbol| !self.asm.is_bound(symbol)) {
                Some(symbol) => self.bind_found(symbol, &observation),
                None => pending.push(observation),
            }
        }
        while !pending.is_empty() {
            let count = pending.len();
            let mut waiting = Vec::new();
            for observation in pending {
                self.asm.source = observation.source;
                if !self.solve_and_check(&observation)? {
                    waiting.push(observation);
                }
            }
            if waiting.len() == count {
                let Observation { what, expected, .. } = &waiting[0];
                let cause = format!("{what} is `{expected}`, which does not determine its symbols");
                return Err(Error::unsupported(cause).with_remedy("pin the shape with --shape"));
            }
            pending = waiting;
        }
        self.asm.source = source;
        Ok(())
    }

    fn bind_found(&mut self, symbol: Sym, observation: &Observation<'_>) {
        let Observation { found, is_size, ref what, .. } = *observation;
        self.asm.bind(symbol, found);
        if symbol.is_size() && !is_size {
            let condition = self.is_valid_size(found);
            let message = format!("{what} is {{}}, but must be a size, from 0 to 2^48");
            self.asm.push(Instr::Check { condition, message, shown: vec![found] });
        }
    }

    /// Done in registers, since expressions take it for granted.
    fn is_valid_size(&mut self, size: Int) -> Int {
        let (least, most) = (self.asm.literal(0), self.asm.literal(MAX_SIZE));
        let bounds = [self.asm.op(IntOp::Le, least, size), self.asm.op(IntOp::Le, size, most)];
        self.asm.op(IntOp::Min, bounds[0], bounds[1])
    }

    /// False if too many symbols are still unbound.
    fn solve_and_check(&mut self, observation: &Observation<'_>) -> Result<bool> {
        let Observation { found, expected, ref what, .. } = *observation;
        let symbols = expected.symbols().iter().copied();
        match symbols.filter(|&symbol| !self.asm.is_bound(symbol)).collect::<Vec<_>>()[..] {
            [] => {}
            [symbol] => {
                let Some((coefficient, rest)) = expected.linear_in(symbol) else {
                    return Ok(false);
                };
                let (coefficient, rest) = (self.asm.int(coefficient)?, self.asm.int(rest)?);
                let multiple = self.asm.op(IntOp::Sub, found, rest);
                let solution = self.asm.op(IntOp::Div, multiple, coefficient);
                self.asm.bind(symbol, solution);
                let remainder = self.asm.op(IntOp::Mod, multiple, coefficient);
                let zero = self.asm.literal(0);
                let mut condition = self.asm.op(IntOp::Eq, remainder, zero);
                if symbol.is_size() {
                    let is_valid = self.is_valid_size(solution);
                    condition = self.asm.op(IntOp::Min, condition, is_valid);
                }
                let message =
                    format!("{what} is {{}}, but expected `{expected}` for some size `{symbol}`");
                self.asm.push(Instr::Check { condition, message, shown: vec![found] });
                return Ok(true);
            }
            _ => return Ok(false),
        }
        let wanted = self.asm.int(expected)?;
        if wanted != found {
            let condition = self.asm.op(IntOp::Eq, found, wanted);
            let spelled =
                if expected.as_const().is_some() { "" } else { &format!("`{expected}` = ") };
            let message = format!("{what} is {{}}, but expected {spelled}{{}}");
            self.asm.push(Instr::Check { condition, message, shown: vec![found, wanted] });
        }
        Ok(true)
    }

    /// Gives each of `values` the object in its register, and binds the symbols of their types.
    pub(super) fn receive_all(
        &mut self,
        values: &[Value],
        registers: &[Obj],
        trust: Trust,
    ) -> Result<()> {
        let receive = |(&value, &register)| self.receive(value, register, trust, "the result");
        let observations = values.iter().zip(registers).flat_map(receive).collect();
        self.unify(observations)
    }
}
