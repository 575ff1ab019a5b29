//! Writes a kernel's statements: nested loops and branches, what is known in each, and shared values.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use tensmith_ir::fused::Group;
use tensmith_ir::symbols::{Role, is_kernel_local};
use tensmith_ir::tir::{
    Address, Buffer, BufferId, Code, Kernel, Rvalue, Stmt, Storage, Var, VarType, Workgroup,
};
use tensmith_ir::{DType, Error, Expr, Facts, Result, Sym};

use super::effort::Effort;

/// Buffers in scratch memory start at multiples of this, so that no vector crosses a cache line.
const SCRATCH_ALIGNMENT: i64 = 64;

/// One of the nested lists of statements that are open.
#[derive(Default)]
pub(super) struct Level {
    pub stmts: Vec<Stmt>,
    facts: Facts,
    /// The symbols that it defines.
    symbols: Vec<Sym>,
    /// What it has computed, for its later statements and inner levels to share.
    values: FxHashMap<(Rvalue, VarType), Var>,
    /// Likewise its views, by their start and their guard.
    pub views: FxHashMap<(Address, Expr), BufferId>,
}

/// Where one of the group's tensors is: its element `first` is at the start of the buffer.
#[derive(Clone, Copy)]
struct Home {
    buffer: BufferId,
    first: Expr,
}

/// The kernel of one group, as it is written.
pub struct Writer<'g> {
    group: &'g Group,
    level: Level,
    outer: Vec<Level>,
    pub(super) buffers: Vec<Buffer>,
    /// By the tensor's number.
    homes: FxHashMap<usize, Home>,
    vars: Vec<VarType>,
    symbol_count: usize,
    /// What the statements that are being written take for the task's number.
    task: Sym,
    scratch_bytes: Expr,
    pub(super) workgroup: Option<Workgroup>,
    /// The buffers in shared memory, by their purposes.
    pub(super) shared: Vec<(&'static str, BufferId)>,
}

fn kernel_task() -> Sym {
    Role::Task.size(0)
}

impl<'g> Writer<'g> {
    /// Starts the kernel of `group`. Its tensors that are no arguments need
    /// [`Writer::keep_in_scratch`] before they are written.
    pub fn new(group: &'g Group) -> Self {
        let mut w = Self {
            group,
            level: Level::default(),
            outer: Vec::new(),
            buffers: Vec::new(),
            homes: FxHashMap::default(),
            vars: Vec::new(),
            symbol_count: 0,
            task: kernel_task(),
            scratch_bytes: 0.into(),
            workgroup: None,
            shared: Vec::new(),
        };
        for (number, tensor) in group.tensors.iter().enumerate().take(group.arguments) {
            let (dtype, len) = (tensor.ty.dtype(), tensor.ty.elements());
            let buffer = w.buffer(dtype, len, Storage::Argument(number));
            w.homes.insert(number, Home { buffer, first: 0.into() });
        }
        w
    }

    /// Ends the kernel, which has so many `tasks`. Profiles show its `name`.
    pub fn finish(self, name: String, tasks: Expr, effort: Effort) -> Result<Kernel> {
        let Self { buffers, vars, level, scratch_bytes, .. } = self;
        let mut exprs = Vec::new();
        for buffer in &buffers {
            exprs.push(buffer.len);
            if let Storage::Scratch(offset) = buffer.storage {
                exprs.push(offset);
            }
        }
        level.stmts.iter().for_each(|stmt| stmt.walk(&mut |inner| exprs.extend(inner.exprs())));
        if exprs.iter().any(|e| e.is_unknown()) {
            return Err(Error::size_overflow());
        }
        let symbols = exprs.iter().flat_map(|e| e.symbols()).copied();
        let sizes: IndexSet<Sym> = symbols.filter(|&symbol| !is_kernel_local(symbol)).collect();
        let sizes: Vec<Sym> = sizes.into_iter().collect();
        Ok(Kernel {
            name,
            sizes: sizes.iter().map(|&size| size.into()).collect(),
            code: Arc::new(Code { sizes, task: kernel_task(), buffers, vars, body: level.stmts }),
            tasks,
            scratch_bytes,
            work: effort.cycles,
            flops: effort.flops,
        })
    }

    /// The group that is being written.
    pub fn group(&self) -> &'g Group {
        self.group
    }

    pub(super) fn buffer(&mut self, dtype: DType, len: Expr, storage: Storage) -> BufferId {
        self.buffers.push(Buffer { dtype, len, storage });
        BufferId(self.buffers.len() - 1)
    }

    /// A buffer in the thread's scratch memory.
    pub fn scratch(&mut self, dtype: DType, len: Expr) -> BufferId {
        let offset = self.scratch_bytes;
        self.scratch_bytes += (len * dtype.size()).ceil_div(SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT;
        self.buffer(dtype, len, Storage::Scratch(offset))
    }

    /// A number by which formulas can read a new buffer in scratch memory, as if it were a tensor.
    pub fn scratch_tensor(&mut self, dtype: DType, len: Expr) -> usize {
        let (number, buffer) =
            (self.group.tensors.len() + self.buffers.len(), self.scratch(dtype, len));
        self.homes.insert(number, Home { buffer, first: 0.into() });
        number
    }

    /// Gives `len` elements of a tensor, from its element `first` on, a place in scratch memory.
    /// An argument, or a tensor that has a place already, stays where it is.
    pub fn keep_in_scratch(&mut self, tensor: usize, first: Expr, len: Expr) {
        if !self.homes.contains_key(&tensor) {
            let buffer = self.scratch(self.group.tensors[tensor].ty.dtype(), len);
            self.homes.insert(tensor, Home { buffer, first });
        }
    }

    /// Likewise in a workgroup's shared memory.
    pub fn keep_shared(&mut self, tensor: usize, first: Expr, len: i64) {
        let buffer =
            self.buffer(self.group.tensors[tensor].ty.dtype(), len.into(), Storage::Shared);
        self.homes.insert(tensor, Home { buffer, first });
    }

    /// The element at `offset` of one of the group's tensors.
    ///
    /// # Panics
    ///
    /// If the tensor is neither an argument nor kept in scratch memory.
    pub fn address(&self, tensor: usize, offset: Expr) -> Address {
        let home = self.homes[&tensor];
        Address { buffer: home.buffer, offset: offset - home.first }
    }

    /// The number of the present task.
    pub fn task(&self) -> Sym {
        self.task
    }

    /// Writes the kernel's tasks from `first` on, which `write` sees numbered from 0. It gives how
    /// many they are.
    pub fn tasks_from(&mut self, first: Expr, write: impl FnOnce(&mut Self) -> Expr) -> Expr {
        let mut count = 0.into();
        let body = self.nested(|w| {
            let own = w.symbol(true);
            w.push(Stmt::Define(own, kernel_task() - first));
            w.task = own;
            count = write(w);
        });
        self.push(Stmt::If((kernel_task() - first).within(count), body, Vec::new()));
        count
    }

    /// What is known here.
    pub fn facts(&self) -> &Facts {
        &self.level.facts
    }

    /// `expr`, as simple as what is known here makes it.
    pub fn simplify(&self, expr: Expr) -> Expr {
        self.level.facts.simplify(expr)
    }

    /// Says that `symbol` is below `extent` from here to the end of the loop or branch.
    pub fn bound(&mut self, symbol: Sym, extent: Expr) {
        self.level.facts.bind(symbol, extent);
    }

    /// A variable's type.
    pub fn ty(&self, var: Var) -> VarType {
        self.vars[var.0]
    }

    /// Adds a statement.
    pub fn push(&mut self, stmt: Stmt) {
        self.level.stmts.push(stmt);
    }

    /// A new variable, which may be assigned to.
    pub fn fresh(&mut self, value: Rvalue, dtype: DType, lanes: usize) -> Var {
        let var = Var(self.vars.len());
        self.vars.push(VarType { dtype, lanes });
        self.push(Stmt::Let(var, value));
        var
    }

    /// A variable that holds `value`, shared with an earlier one. The operands must not be
    /// variables that are assigned to: [`Writer::read`] those first.
    pub fn value(&mut self, value: Rvalue, dtype: DType, lanes: usize) -> Var {
        let key = (value, VarType { dtype, lanes });
        if let Some(&var) =
            self.outer.iter().chain([&self.level]).find_map(|level| level.values.get(&key))
        {
            return var;
        }
        let var = self.fresh(key.0.clone(), dtype, lanes);
        self.level.values.insert(key, var);
        var
    }

    /// The present value of a variable that is assigned to.
    pub fn read(&mut self, var: Var) -> Var {
        let ty = self.ty(var);
        self.fresh(Rvalue::Copy(var), ty.dtype, ty.lanes)
    }

    /// `var` with this many lanes.
    pub fn splat(&mut self, var: Var, lanes: usize) -> Var {
        match self.ty(var) {
            ty if ty.lanes == lanes => var,
            ty => self.value(Rvalue::Splat(var), ty.dtype, lanes),
        }
    }

    /// A new symbol, which the next statement must define.
    pub fn symbol(&mut self, is_size: bool) -> Sym {
        self.symbol_count += 1;
        let number = self.symbol_count;
        let symbol = if is_size { Role::Local.size(number) } else { Role::Local.int(number) };
        self.level.symbols.push(symbol);
        symbol
    }

    /// A name for a value in `0..extent`, which keeps the expressions that use it small.
    pub fn define(&mut self, value: Expr, extent: Expr) -> Expr {
        let value = self.simplify(value);
        if value.as_const().is_some() {
            return value;
        }
        let symbol = self.symbol(true);
        self.push(Stmt::Define(symbol, value));
        self.bound(symbol, extent);
        symbol.into()
    }

    fn nested(&mut self, write: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        let inner = Level { facts: self.level.facts.clone(), ..Level::default() };
        self.outer.push(std::mem::replace(&mut self.level, inner));
        write(self);
        let outer = self.outer.pop().unwrap_or_default();
        std::mem::replace(&mut self.level, outer).stmts
    }

    /// Writes statements whose loads are not shared with what follows, as memory may change.
    pub fn isolated(&mut self, write: impl FnOnce(&mut Self)) {
        let body = self.nested(write);
        self.level.stmts.extend(body);
    }

    /// A loop from `start`, which is at least 0, to below `end`.
    pub fn repeat(
        &mut self,
        start: impl Into<Expr>,
        end: impl Into<Expr>,
        write: impl FnOnce(&mut Self, Expr),
    ) {
        let (start, end) = (self.simplify(start.into()), self.simplify(end.into()));
        match (end - start).as_const() {
            Some(..=0) => {}
            Some(1) => self.isolated(|w| write(w, start)),
            _ => {
                let mut index = kernel_task();
                let body = self.nested(|w| {
                    index = w.symbol(true);
                    w.bound(index, end);
                    write(w, index.into());
                });
                self.push(Stmt::For(index, start, end, body));
            }
        }
    }

    /// Writes `write(true)` for where `condition` holds, and `write(false)` for elsewhere.
    pub fn branch(&mut self, condition: Expr, mut write: impl FnMut(&mut Self, bool)) {
        let condition = self.simplify(condition);
        if let Some(holds) = condition.as_const() {
            return self.isolated(|w| write(w, holds != 0));
        }
        let [then, otherwise] = [true, false].map(|taken| {
            self.nested(|w| {
                w.level.facts.assume(if taken { condition } else { !condition });
                write(w, taken);
            })
        });
        self.push(Stmt::If(condition, then, otherwise));
    }

    /// Writes statements for where `condition` holds.
    pub fn when(&mut self, condition: Expr, mut write: impl FnMut(&mut Self)) {
        self.branch(condition, |w, holds| {
            if holds {
                write(w);
            }
        });
    }

    /// How many levels lie around the present one.
    pub(super) fn depth(&self) -> usize {
        self.outer.len()
    }

    pub(super) fn level_at(&mut self, depth: usize) -> &mut Level {
        self.outer.get_mut(depth).unwrap_or(&mut self.level)
    }

    /// The depth of the innermost level that defines a symbol of `expr`.
    pub(super) fn depth_of(&self, expr: Expr) -> usize {
        let defines =
            |level: &Level| expr.symbols().iter().any(|symbol| level.symbols.contains(symbol));
        if defines(&self.level) {
            self.depth()
        } else {
            self.outer.iter().rposition(defines).unwrap_or(0)
        }
    }
}
