//! Scopes and types inside a kernel.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use tensmith_arith::{Expr, Sym};
use tensmith_runtime::DType;

use super::ensure;
use crate::Result;
use crate::tir::{BufferId, Code, Rvalue, Stmt, Storage, Var, VarType};

/// How many of a launch's buffers the code needs.
pub(super) fn argument_count(code: &Code) -> usize {
    let counts = code.buffers.iter().map(|buffer| match buffer.storage {
        Storage::Argument(position) => position + 1,
        _ => 0,
    });
    counts.max().unwrap_or(0)
}

pub(super) fn verify(code: &Code) -> Result<()> {
    let symbols = code.sizes.iter().chain([&code.task]).map(|&symbol| Name::Symbol(symbol));
    let mut scope = Scope { code, names: symbols.collect() };
    for (n, buffer) in code.buffers.iter().enumerate() {
        match buffer.storage {
            Storage::View => continue,
            Storage::Scratch(start) => scope.expr(start)?,
            _ => {}
        }
        scope.expr(buffer.len)?;
        scope.names.insert(Name::Buffer(BufferId(n)));
    }
    scope.block(&code.body, None)
}

#[derive(PartialEq, Eq, Hash)]
enum Name {
    Symbol(Sym),
    Var(Var),
    Buffer(BufferId),
}

struct Scope<'c> {
    code: &'c Code,
    names: IndexSet<Name, FxBuildHasher>,
}

impl Scope<'_> {
    fn expr(&self, expr: Expr) -> Result<()> {
        ensure(!expr.is_unknown(), || "an expression in a kernel overflows".into())?;
        expr.symbols().iter().try_for_each(|&symbol| {
            let fault = || format!("a kernel uses `{symbol}` outside its scope");
            ensure(self.names.contains(&Name::Symbol(symbol)), fault)
        })
    }

    fn block(&mut self, stmts: &[Stmt], counter: Option<Sym>) -> Result<()> {
        let outer = self.names.len();
        self.names.extend(counter.map(Name::Symbol));
        for stmt in stmts {
            stmt.exprs().into_iter().try_for_each(|expr| self.expr(expr))?;
            match stmt {
                Stmt::For(counter, _, _, body) => self.block(body, Some(*counter))?,
                Stmt::If(_, then, otherwise) => {
                    self.block(then, None)?;
                    self.block(otherwise, None)?;
                }
                _ => ensure(self.simple(stmt) == Some(true), || {
                    format!(
                        "in a kernel, `{stmt:?}` has an operand out of scope or of a wrong type"
                    )
                })?,
            }
        }
        self.names.truncate(outer);
        Ok(())
    }

    fn ty(&self, var: Var) -> Option<VarType> {
        self.names.contains(&Name::Var(var)).then(|| self.code.vars[var.0])
    }

    fn has(&self, buffer: BufferId) -> bool {
        self.names.contains(&Name::Buffer(buffer))
    }

    fn masks(&self, mask: Option<Var>, VarType { lanes, .. }: VarType) -> bool {
        mask.is_none_or(|mask| self.ty(mask) == Some(VarType { dtype: DType::Bool, lanes }))
    }

    /// Whether a statement without blocks is well typed; `None` if it names what is not in scope.
    fn simple(&mut self, stmt: &Stmt) -> Option<bool> {
        let (is_typed, name) = match *stmt {
            Stmt::Let(var, ref value) => {
                let ty = *self.code.vars.get(var.0)?;
                (ty.lanes > 0 && self.gives(value, ty)?, Some(Name::Var(var)))
            }
            Stmt::Assign(var, value) => (self.ty(var)? == self.ty(value)?, None),
            Stmt::Define(symbol, _) => (true, Some(Name::Symbol(symbol))),
            Stmt::Bind(symbol, value) => (
                self.ty(value)? == VarType { dtype: DType::I64, lanes: 1 },
                Some(Name::Symbol(symbol)),
            ),
            Stmt::View { view, address, otherwise } => {
                let is_view = self.code.buffers.get(view.0)?.storage == Storage::View;
                let has_all =
                    self.has(address.buffer) && otherwise.is_none_or(|(_, b)| self.has(b));
                (is_view && has_all, Some(Name::Buffer(view)))
            }
            Stmt::Store(address, value, mask) => {
                (self.has(address.buffer) && self.masks(mask, self.ty(value)?), None)
            }
            Stmt::Prefetch(address) | Stmt::Claim(address) => (self.has(address.buffer), None),
            Stmt::Fail(when, _) => (self.ty(when)?.dtype == DType::Bool, None),
            Stmt::For(..) | Stmt::If(..) => return None,
        };
        self.names.extend(name);
        Some(is_typed)
    }

    fn gives(&self, value: &Rvalue, ty: VarType) -> Option<bool> {
        let VarType { dtype, lanes } = ty;
        let is =
            |var: Var, dtype: DType, lanes: usize| self.ty(var) == Some(VarType { dtype, lanes });
        let same = |var: Var| is(var, dtype, lanes);
        Some(match *value {
            Rvalue::Const(_) => true,
            Rvalue::Index(_) | Rvalue::Iota => !dtype.is_float(),
            Rvalue::Copy(a) | Rvalue::Unary(_, a) => same(a),
            Rvalue::Splat(a) => is(a, dtype, 1),
            Rvalue::Load(address, mask) => self.has(address.buffer) && self.masks(mask, ty),
            Rvalue::Gather(address, offsets, mask) => {
                self.has(address.buffer) && is(offsets, DType::I64, lanes) && self.masks(mask, ty)
            }
            Rvalue::Binary(op, a, b) if op.is_comparison() => {
                dtype == DType::Bool && self.ty(a)? == self.ty(b)? && self.ty(a)?.lanes == lanes
            }
            Rvalue::Binary(_, a, b) => same(a) && same(b),
            Rvalue::MulAdd(a, b, c) => dtype.is_float() && same(a) && same(b) && same(c),
            Rvalue::Select(condition, a, b) => {
                is(condition, DType::Bool, lanes) && same(a) && same(b)
            }
            Rvalue::Cast(a) => self.ty(a)?.lanes == lanes,
            Rvalue::Bitcast(a) => {
                self.ty(a)?.dtype.size() * self.ty(a)?.lanes == dtype.size() * lanes
            }
            Rvalue::Shuffle(a, b, ref chosen) => {
                let width = self.ty(a)?.lanes;
                is(a, dtype, width)
                    && is(b, dtype, width)
                    && chosen.len() == lanes
                    && chosen.iter().all(|&lane| lane < 2 * width)
            }
            Rvalue::Reduce(_, a) => lanes == 1 && self.ty(a)?.dtype == dtype,
            Rvalue::QuadSum(total, a, b) => {
                let is_bytes = is(a, DType::U8, 4 * lanes) || is(a, DType::I8, 4 * lanes);
                dtype == DType::I32 && same(total) && is_bytes && is(b, DType::I8, 4 * lanes)
            }
            Rvalue::PairSum(a, b) => match dtype {
                DType::I32 => is(a, DType::I16, 2 * lanes) && is(b, DType::I16, 2 * lanes),
                DType::I16 => is(a, DType::U8, 2 * lanes) && is(b, DType::I8, 2 * lanes),
                _ => false,
            },
        })
    }
}
