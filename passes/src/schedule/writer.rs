//! Writes a kernel's statements: nested blocks, what is known in each, and shared values.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use tensmith_ir::arith::View;
use tensmith_ir::tir::{Address, Buffer, BufferId, Code, Rvalue, Stmt, Storage, Var, VarType};
use tensmith_ir::{DType, Error, Expr, Facts, Result, Sym, symbols};

/// The longest run of zeros that stands in for padding.
const MAX_ZEROS: i64 = 1 << 14;

/// How many elements apart two loads may be and share a view.
const SHARED_SPAN: i64 = 1 << 12;

#[derive(Default)]
struct Block {
    stmts: Vec<Stmt>,
    facts: Facts,
    symbols: Vec<Sym>,
    values: FxHashMap<(Rvalue, VarType), Var>,
    views: FxHashMap<(Address, Expr), BufferId>,
}

/// Where a value of the graph is: its element `first` is at the start of the buffer.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub buffer: BufferId,
    pub first: Expr,
}

/// One kernel, as it is written.
#[derive(Default)]
pub(super) struct Writer {
    block: Block,
    outer: Vec<Block>,
    buffers: Vec<Buffer>,
    vars: Vec<VarType>,
    symbols: usize,
    own_task: Option<Sym>,
    scratch_bytes: Option<Expr>,
    /// By [`tensmith_ir::Value::index`].
    pub places: FxHashMap<usize, Place>,
}

fn task() -> Sym {
    symbols::Role::Task.size(0)
}

impl Writer {
    /// The code, and the scratch memory that it needs.
    pub fn finish(self) -> Result<(Code, Expr)> {
        let (mut sizes, mut overflows) = (IndexSet::new(), false);
        let mut note = |e: Expr| {
            overflows |= e.is_unknown();
            sizes.extend(e.symbols().iter().filter(|s| !symbols::is_kernel_local(**s)))
        };
        for buffer in &self.buffers {
            note(buffer.len);
            if let Storage::Scratch(offset) = buffer.storage {
                note(offset);
            }
        }
        self.block
            .stmts
            .iter()
            .for_each(|stmt| stmt.walk(&mut |s| s.exprs().into_iter().for_each(&mut note)));
        if overflows {
            return Err(Error::size_overflow());
        }
        let Self { buffers, vars, block, scratch_bytes, .. } = self;
        let code = Code {
            sizes: sizes.into_iter().copied().collect(),
            task: task(),
            buffers,
            vars,
            body: block.stmts,
        };
        Ok((code, scratch_bytes.unwrap_or(0.into())))
    }

    pub fn buffer(&mut self, dtype: DType, len: Expr, storage: Storage) -> BufferId {
        self.buffers.push(Buffer { dtype, len, storage });
        BufferId(self.buffers.len() - 1)
    }

    /// A buffer in the thread's scratch memory, on a cache line of its own.
    pub fn scratch(&mut self, dtype: DType, len: Expr) -> BufferId {
        let offset = self.scratch_bytes.unwrap_or(0.into());
        self.scratch_bytes = Some(offset + (len * dtype.size()).ceil_div(64) * 64);
        self.buffer(dtype, len, Storage::Scratch(offset))
    }

    /// Whether a value of the graph is one of the launch's buffers.
    pub fn is_argument(&self, value: usize) -> bool {
        matches!(self.buffers[self.places[&value].buffer.0].storage, Storage::Argument(_))
    }

    /// The element at `offset` of a value of the graph.
    pub fn address(&self, value: usize, offset: Expr) -> Address {
        let place = self.places[&value];
        Address { buffer: place.buffer, offset: offset - place.first }
    }

    /// The number of the present task.
    pub fn task(&self) -> Sym {
        self.own_task.unwrap_or_else(task)
    }

    /// Writes the kernel's tasks from `first` on, which `write` sees numbered from 0. It gives how
    /// many they are.
    pub fn tasks_from(&mut self, first: Expr, write: impl FnOnce(&mut Self) -> Expr) -> Expr {
        let mut count = 0.into();
        let body = self.nested(|w| {
            let own = w.symbol(true);
            w.push(Stmt::Define(own, task() - first));
            w.own_task = Some(own);
            count = write(w);
        });
        self.push(Stmt::If((task() - first).within(count), body, Vec::new()));
        count
    }

    pub fn facts(&self) -> &Facts {
        &self.block.facts
    }

    pub fn simplify(&self, expr: Expr) -> Expr {
        self.block.facts.simplify(expr)
    }

    /// Says that `symbol` is below `extent` for the rest of the block.
    pub fn bound(&mut self, symbol: Sym, extent: Expr) {
        self.block.facts.bind(symbol, extent);
    }

    pub fn ty(&self, var: Var) -> VarType {
        self.vars[var.0]
    }

    pub fn push(&mut self, stmt: Stmt) {
        self.block.stmts.push(stmt);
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
            self.outer.iter().chain([&self.block]).find_map(|block| block.values.get(&key))
        {
            return var;
        }
        let var = self.fresh(key.0.clone(), dtype, lanes);
        self.block.values.insert(key, var);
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

    /// A symbol that the present block defines.
    pub fn symbol(&mut self, is_size: bool) -> Sym {
        self.symbols += 1;
        let (role, number) = (symbols::Role::Local, self.symbols);
        let symbol = if is_size { role.size(number) } else { role.int(number) };
        self.block.symbols.push(symbol);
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
        let inner = Block { facts: self.block.facts.clone(), ..Block::default() };
        self.outer.push(std::mem::replace(&mut self.block, inner));
        write(self);
        let outer = self.outer.pop().unwrap_or_default();
        std::mem::replace(&mut self.block, outer).stmts
    }

    /// Runs `write` in a block whose loads are not shared with what follows.
    pub fn isolated(&mut self, write: impl FnOnce(&mut Self)) {
        let body = self.nested(write);
        self.block.stmts.extend(body);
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
                let mut index = task();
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
                w.block.facts.assume(if taken { condition } else { !condition });
                write(w, taken);
            })
        });
        self.push(Stmt::If(condition, then, otherwise));
    }

    /// An address for `lanes` elements that is `address` where `guard` holds, and else has zeros.
    ///
    /// The choice is made in the outermost block that it can be, so that inner loops have no test.
    pub fn guarded(&mut self, address: Address, guard: Expr, lanes: usize) -> Address {
        if guard.is_true() {
            return address;
        }
        let terms = match address.offset.view() {
            View::Sum(terms) => terms,
            _ => vec![address.offset],
        };
        // Loads that differ by a small constant share one view.
        let displacement =
            terms.iter().find_map(|term| term.as_const()).unwrap_or(0).rem_euclid(SHARED_SPAN);
        let innermost = self.outer.len();
        let (depth, rest, reach) = (self.depth_of(guard)..innermost)
            .find_map(|depth| {
                let inner: Expr = terms.iter().filter(|&&term| self.depth_of(term) > depth).sum();
                let rest = inner + displacement;
                let range = self.facts().range(rest);
                let reach = range
                    .max()
                    .filter(|&max| max < MAX_ZEROS && range.min().is_some_and(|min| min >= 0))?;
                Some((depth, rest, reach))
            })
            .unwrap_or((innermost, 0.into(), 0));
        let dtype = self.buffers[address.buffer.0].dtype;
        let zeros = self.zeros(dtype, reach + lanes as i64);
        let start = Address { offset: address.offset - rest, ..address };
        let known = self.block_at(depth).views.get(&(start, guard)).copied();
        let view = known.unwrap_or_else(|| {
            let view = self.buffer(dtype, 0.into(), Storage::View);
            let block = self.block_at(depth);
            block.stmts.push(Stmt::View { view, address: start, otherwise: Some((guard, zeros)) });
            block.views.insert((start, guard), view);
            view
        });
        Address { buffer: view, offset: rest }
    }

    /// The kernel's one buffer of zeros of `dtype`, grown to at least `len`.
    fn zeros(&mut self, dtype: DType, len: i64) -> BufferId {
        let found =
            self.buffers.iter().position(|b| b.storage == Storage::Zeros && b.dtype == dtype);
        let zeros = found.map_or_else(|| self.buffer(dtype, 0.into(), Storage::Zeros), BufferId);
        self.buffers[zeros.0].len = self.buffers[zeros.0].len.maximum(len);
        zeros
    }

    fn block_at(&mut self, depth: usize) -> &mut Block {
        self.outer.get_mut(depth).unwrap_or(&mut self.block)
    }

    /// The innermost block that defines a symbol of `expr`.
    fn depth_of(&self, expr: Expr) -> usize {
        let defines =
            |block: &Block| expr.symbols().iter().any(|symbol| block.symbols.contains(symbol));
        if defines(&self.block) {
            self.outer.len()
        } else {
            self.outer.iter().rposition(defines).unwrap_or(0)
        }
    }
}
