//! Scopes and types inside a kernel.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use tensmith_arith::{Expr, Sym};
use tensmith_runtime::DType;

use crate::tir::{
    Buffer, BufferId, Code, MAX_BLOCK_NESTING, MAX_LANES, Rvalue, Stmt, Storage, SubgroupFact, Var,
    VarType,
};
use crate::{Error, Result};

/// The error is a cause. Whose fault it is depends on who wrote the code.
type Checked = Result<(), String>;

fn ensure(holds: bool, cause: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(cause()) }
}

/// How many of a launch's buffers the code needs.
pub(super) fn argument_count(code: &Code) -> usize {
    let counts = code.buffers.iter().map(|buffer| match buffer.storage {
        Storage::Argument(position) => position + 1,
        _ => 0,
    });
    counts.max().unwrap_or(0)
}

/// For code that a pass wrote.
pub(super) fn verify(code: &Code) -> Result<()> {
    code.verify().map_err(|error| Error::internal(format!("in a kernel, {}", error.cause())))
}

impl Code {
    /// Makes sure that each symbol, variable and buffer is used in its scope, and that each
    /// statement is well typed. Whether accesses stay inside their buffers is not checked.
    pub fn verify(&self) -> Result<()> {
        Scope { code: self, names: IndexSet::default(), depth: 0 }.kernel().map_err(Error::invalid)
    }

    pub(crate) fn check_buffer(&self, buffer: &Buffer) -> Checked {
        let start = if let Storage::Scratch(start) = buffer.storage { start } else { 0.into() };
        ensure(!buffer.len.uses(self.task) && !start.uses(self.task), || {
            "a buffer is the same for all tasks".to_owned()
        })?;
        let is_counted = buffer.len.as_const().is_some_and(|len| len >= 0);
        let what = match buffer.storage {
            Storage::Zeros => "zeros",
            Storage::Shared => "shared memory",
            _ => return Ok(()),
        };
        ensure(is_counted, || {
            format!("the length of {what} must be a number from 0, not `{}`", buffer.len)
        })
    }

    /// For a statement whose variables and buffers exist. Those inside its blocks are not checked.
    pub(crate) fn check_types(&self, stmt: &Stmt) -> Checked {
        let ty = |var: Var| self.vars[var.0];
        let (is_typed, what) = match *stmt {
            Stmt::Let(var, ref value) => {
                ensure((1..=MAX_LANES).contains(&ty(var).lanes), || {
                    format!("a variable has from 1 to {MAX_LANES} lanes, not {}", ty(var).lanes)
                })?;
                return ensure(self.gives(value, ty(var)), || {
                    format!("this cannot take ({}) and give {}", self.operand_types(stmt), ty(var))
                });
            }
            Stmt::Assign(var, value) => (ty(var) == ty(value), "an assignment needs one type"),
            Stmt::Bind(_, value) => (self.is(value, DType::I64, 1), "`bind` takes an i64"),
            Stmt::Store(_, value, mask) => {
                (self.masks(mask, ty(value).lanes), "a store's mask has a bool for each lane")
            }
            Stmt::Fail(when, _) => (ty(when).dtype == DType::Bool, "`fail` takes bools"),
            _ => return Ok(()),
        };
        ensure(is_typed, || format!("{what}, and here gets ({})", self.operand_types(stmt)))
    }

    fn operand_types(&self, stmt: &Stmt) -> String {
        let types = stmt.vars().into_iter().map(|var| self.vars[var.0].to_string());
        types.collect::<Vec<_>>().join(", ")
    }

    fn is(&self, var: Var, dtype: DType, lanes: usize) -> bool {
        self.vars[var.0] == VarType { dtype, lanes }
    }

    fn masks(&self, mask: Option<Var>, lanes: usize) -> bool {
        mask.is_none_or(|mask| self.is(mask, DType::Bool, lanes))
    }

    fn gives(&self, value: &Rvalue, VarType { dtype, lanes }: VarType) -> bool {
        let ty = |var: Var| self.vars[var.0];
        let is = |var: Var, dtype: DType, lanes: usize| self.is(var, dtype, lanes);
        let same = |var: Var| is(var, dtype, lanes);
        match *value {
            Rvalue::Const(_) => true,
            Rvalue::Index(_) | Rvalue::Iota => !dtype.is_float(),
            Rvalue::Copy(a) | Rvalue::Unary(_, a) | Rvalue::SubgroupReduce(_, a) => same(a),
            Rvalue::Subgroup(SubgroupFact::IsLeader) => (dtype, lanes) == (DType::Bool, 1),
            Rvalue::Subgroup(_) => (dtype, lanes) == (DType::I64, 1),
            Rvalue::Splat(a) => is(a, dtype, 1),
            Rvalue::Load(_, mask) => self.masks(mask, lanes),
            Rvalue::Gather(_, offsets, mask) => {
                is(offsets, DType::I64, lanes) && self.masks(mask, lanes)
            }
            Rvalue::Binary(op, a, b) if op.is_comparison() => {
                dtype == DType::Bool && ty(a) == ty(b) && ty(a).lanes == lanes
            }
            Rvalue::Binary(_, a, b) => same(a) && same(b),
            Rvalue::MulAdd(a, b, c) => dtype.is_float() && same(a) && same(b) && same(c),
            Rvalue::Select(condition, a, b) => {
                is(condition, DType::Bool, lanes) && same(a) && same(b)
            }
            Rvalue::Cast(a) => ty(a).lanes == lanes,
            Rvalue::Bitcast(a) => ty(a).dtype.size() * ty(a).lanes == dtype.size() * lanes,
            Rvalue::Shuffle(a, b, ref chosen) => {
                let width = ty(a).lanes;
                is(a, dtype, width)
                    && is(b, dtype, width)
                    && chosen.len() == lanes
                    && chosen.iter().all(|&lane| lane < 2 * width)
            }
            Rvalue::Reduce(_, a) => lanes == 1 && ty(a).dtype == dtype,
            Rvalue::QuadSum(total, a, b) => {
                let is_bytes = is(a, DType::U8, 4 * lanes) || is(a, DType::I8, 4 * lanes);
                dtype == DType::I32 && same(total) && is_bytes && is(b, DType::I8, 4 * lanes)
            }
            Rvalue::PairSum(a, b) => match dtype {
                DType::I32 => is(a, DType::I16, 2 * lanes) && is(b, DType::I16, 2 * lanes),
                DType::I16 => is(a, DType::U8, 2 * lanes) && is(b, DType::I8, 2 * lanes),
                _ => false,
            },
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Name {
    Symbol(Sym),
    Var(Var),
    Buffer(BufferId),
}

/// What may be used at one point of a kernel.
struct Scope<'c> {
    code: &'c Code,
    names: IndexSet<Name, FxBuildHasher>,
    depth: usize,
}

impl Scope<'_> {
    fn kernel(mut self) -> Checked {
        let code = self.code;
        self.names.extend(code.sizes.iter().chain([&code.task]).map(|&size| Name::Symbol(size)));
        for (id, buffer) in code.buffers.iter().enumerate() {
            match buffer.storage {
                Storage::View => continue,
                Storage::Scratch(start) => self.expr(start)?,
                _ => {}
            }
            self.expr(buffer.len)?;
            code.check_buffer(buffer)?;
            self.names.insert(Name::Buffer(BufferId(id)));
        }
        code.body.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn expr(&self, expr: Expr) -> Checked {
        ensure(!expr.is_unknown(), || "an expression overflows".to_owned())?;
        expr.symbols().iter().try_for_each(|&symbol| {
            let cause = || format!("`{symbol}` is used outside its scope");
            ensure(self.names.contains(&Name::Symbol(symbol)), cause)
        })
    }

    fn block(&mut self, stmts: &[Stmt], counter: Option<Sym>) -> Checked {
        ensure(self.depth < MAX_BLOCK_NESTING, || {
            format!("blocks are nested more than {MAX_BLOCK_NESTING} deep")
        })?;
        let outer = self.names.len();
        self.names.extend(counter.map(Name::Symbol));
        self.depth += 1;
        stmts.iter().try_for_each(|stmt| self.stmt(stmt))?;
        self.depth -= 1;
        self.names.truncate(outer);
        Ok(())
    }

    fn stmt(&mut self, stmt: &Stmt) -> Checked {
        stmt.exprs().into_iter().try_for_each(|expr| self.expr(expr))?;
        match stmt {
            Stmt::For(counter, _, _, body) => self.block(body, Some(*counter)),
            Stmt::If(_, then, otherwise) => {
                self.block(then, None)?;
                self.block(otherwise, None)
            }
            _ => self.simple(stmt).map_err(|cause| format!("`{stmt:?}`: {cause}")),
        }
    }

    /// A statement without blocks.
    fn simple(&mut self, stmt: &Stmt) -> Checked {
        let vars = stmt.vars().into_iter().map(Name::Var);
        let mut used = vars.chain(stmt.buffers().into_iter().map(Name::Buffer));
        ensure(used.all(|name| self.names.contains(&name)), || {
            "an operand is out of scope".to_owned()
        })?;
        match *stmt {
            Stmt::Let(var, _) => {
                let is_new = var.0 < self.code.vars.len() && self.names.insert(Name::Var(var));
                ensure(is_new, || "the variable has no type, or is declared twice".to_owned())?;
            }
            Stmt::View { view, .. } => {
                let storage = self.code.buffers.get(view.0).map(|buffer| buffer.storage);
                let is_new =
                    storage == Some(Storage::View) && self.names.insert(Name::Buffer(view));
                ensure(is_new, || "the buffer is no view, or is declared twice".to_owned())?;
            }
            _ => self.names.extend(stmt.binds().map(Name::Symbol)),
        }
        self.code.check_types(stmt)
    }
}
