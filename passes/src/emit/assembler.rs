//! Appends instructions to nested blocks, and computes each size expression once.

use rustc_hash::FxHashMap;
use tensmith_ir::arith::View;
use tensmith_ir::runtime::program::{Instr, Int, IntOp, Obj, Program};
use tensmith_ir::{Error, Expr, Result, Sym};

/// Instructions with their source nodes. Jump targets count from the block's start.
pub(super) type Block<'f> = Vec<(Instr, &'f str)>;

/// A block that is being written.
#[derive(Default)]
struct Scope<'f> {
    block: Block<'f>,
    /// The expressions whose registers are valid only within it.
    computed: Vec<Expr>,
    is_loop_body: bool,
}

pub(super) struct Assembler<'f> {
    /// Has the registers, the constants and the signature; gets the code at the end.
    pub(super) program: Program,
    /// The node that the next instructions come from.
    pub(super) source: &'f str,
    scopes: Vec<Scope<'f>>,
    /// Each expression's register, and the depth of the scope that computes it.
    registers: FxHashMap<Expr, (Int, usize)>,
}

impl Default for Assembler<'_> {
    fn default() -> Self {
        let (program, registers) = Default::default();
        Self { program, source: "", scopes: vec![Scope::default()], registers }
    }
}

impl<'f> Assembler<'f> {
    fn depth(&self) -> usize {
        self.scopes.len() - 1
    }

    /// The position of the next instruction in the open block.
    pub(super) fn position(&self) -> u32 {
        self.scopes[self.depth()].block.len() as u32
    }

    pub(super) fn push(&mut self, instr: Instr) {
        self.push_at(self.depth(), instr);
    }

    fn push_at(&mut self, depth: usize, instr: Instr) {
        self.scopes[depth].block.push((instr, self.source));
    }

    pub(super) fn free(&mut self, register: Obj) {
        self.push(Instr::Free(register));
    }

    /// Starts a block, which [`Assembler::close`] gives back for [`Assembler::append`].
    pub(super) fn open(&mut self, is_loop_body: bool) {
        self.scopes.push(Scope { is_loop_body, ..Scope::default() });
    }

    pub(super) fn close(&mut self) -> Block<'f> {
        let scope = self.scopes.pop().unwrap_or_default();
        for expr in &scope.computed {
            self.registers.remove(expr);
        }
        scope.block
    }

    pub(super) fn append(&mut self, mut block: Block<'f>) {
        let (start, depth) = (self.position(), self.depth());
        for (instr, _) in &mut block {
            if let Instr::Jump { target } | Instr::JumpUnless { target, .. } = instr {
                *target += start;
            }
        }
        self.scopes[depth].block.extend(block);
    }

    pub(super) fn finish(mut self) -> Program {
        for (instr, source) in self.close() {
            self.program.push(instr, source);
        }
        self.program
    }

    pub(super) fn is_bound(&self, symbol: Sym) -> bool {
        self.registers.contains_key(&symbol.into())
    }

    /// Says that `register` holds `symbol` to the end of the open block.
    pub(super) fn bind(&mut self, symbol: Sym, register: Int) {
        self.remember(symbol.into(), register, self.depth());
    }

    fn remember(&mut self, expr: Expr, register: Int, depth: usize) {
        self.registers.insert(expr, (register, depth));
        self.scopes[depth].computed.push(expr);
    }

    pub(super) fn literal(&mut self, value: i64) -> Int {
        let program = &mut self.program;
        self.registers.entry(value.into()).or_insert_with(|| (program.literal(value), 0)).0
    }

    /// A new register that holds `a op b`.
    pub(super) fn op(&mut self, op: IntOp, a: Int, b: Int) -> Int {
        self.op_at(self.depth(), op, a, b)
    }

    fn op_at(&mut self, depth: usize, op: IntOp, a: Int, b: Int) -> Int {
        let dst = self.program.int();
        self.push_at(depth, Instr::Int { op, dst, a, b });
        dst
    }

    /// Fails at run time unless `condition` holds.
    pub(super) fn check(&mut self, condition: Expr, message: &str, shown: &[Expr]) -> Result<()> {
        if !condition.is_true() {
            let (condition, shown) = (self.int(condition)?, self.ints(shown)?);
            self.push(Instr::Check { condition, message: message.to_owned(), shown });
        }
        Ok(())
    }

    pub(super) fn ints(&mut self, exprs: &[Expr]) -> Result<Vec<Int>> {
        exprs.iter().map(|&expr| self.int(expr)).collect()
    }

    /// The register that holds `expr` here.
    pub(super) fn int(&mut self, expr: Expr) -> Result<Int> {
        if let Some(&(register, _)) = self.registers.get(&expr) {
            return Ok(register);
        }
        let depth = self.depth_for(expr)?;
        let zero = Expr::from(0);
        let (op, operands) = match expr.view() {
            View::Const(value) => return Ok(self.literal(value)),
            View::Sum(terms) => (IntOp::Add, terms),
            View::Product(factors) => (IntOp::Mul, factors),
            View::Div(a, b) => (IntOp::Div, vec![a, b]),
            View::Mod(a, b) => (IntOp::Mod, vec![a, b]),
            View::Min(a, b) => (IntOp::Min, vec![a, b]),
            View::Max(a, b) => (IntOp::Max, vec![a, b]),
            View::NonNegative(a) => (IntOp::Le, vec![zero, a]),
            View::IsZero(a) => (IntOp::Eq, vec![a, zero]),
            View::NonZero(a) => (IntOp::Ne, vec![a, zero]),
            View::And(conditions) => (IntOp::Min, conditions),
            View::Or(conditions) => (IntOp::Max, conditions),
            View::Select(condition, a, b) => {
                let (condition, a, b) = (self.int(condition)?, self.int(a)?, self.int(b)?);
                let dst = self.program.int();
                self.push_at(depth, Instr::Select { dst, condition, a, b });
                self.remember(expr, dst, depth);
                return Ok(dst);
            }
            _ => return Err(Error::size_overflow()),
        };
        let operands = self.ints(&operands)?.into_iter();
        let register = operands.reduce(|a, b| self.op_at(depth, op, a, b));
        let register = register.ok_or_else(|| Error::internal("an operation has no operands"))?;
        self.remember(expr, register, depth);
        Ok(register)
    }

    /// Where to compute `expr`: before the loops that it does not vary in, but within a branch,
    /// whose condition may be what keeps it from overflowing.
    fn depth_for(&self, expr: Expr) -> Result<usize> {
        let mut depth = self.scopes.iter().rposition(|scope| !scope.is_loop_body).unwrap_or(0);
        for &symbol in expr.symbols() {
            let unbound = || Error::internal(format!("`{symbol}` is used where it is not bound"));
            depth = depth.max(self.registers.get(&symbol.into()).ok_or_else(unbound)?.1);
        }
        Ok(depth)
    }
}
