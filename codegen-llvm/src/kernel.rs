//! A kernel's function: its entry, its statements and its loops.

use inkwell::IntPredicate;
use inkwell::basic_block::BasicBlock;
use inkwell::values::FunctionValue;
use rustc_hash::FxHashMap;
use tensmith_ir::runtime::program::{STOP_FLAG_FUNCTION, STOPPED};
use tensmith_ir::scalar::Fault;
use tensmith_ir::tir::{Address, BufferId, Code, Stmt, Storage, Var, VarType};
use tensmith_ir::{DType, Expr, Reduction, Sym};

use crate::Result;
use crate::emitter::{Emitter, Value, built};
use crate::scopes::{Binding, Name, Scopes};
use crate::stopping::Loop;

/// The state of one kernel's translation.
pub(crate) struct Kernel<'a, 'c> {
    pub(crate) emit: &'a Emitter<'a, 'c>,
    pub(crate) code: &'a Code,
    pub(crate) scopes: Scopes<'c>,
    function: FunctionValue<'c>,
    /// What each variable was declared as.
    values: FxHashMap<Var, Value<'c>>,
    /// The stack slot of each variable that is assigned to. LLVM turns these into registers.
    slots: FxHashMap<Var, Value<'c>>,
    /// The address of the run's stop flag, once a loop has needed it.
    stop_flag: Option<Value<'c>>,
    /// The most statements that the present loop's body runs without looking at that flag.
    unwatched_steps: u64,
}

/// Adds the function `symbol`, which runs `code` for a range of tasks.
pub(crate) fn emit<'a, 'c>(
    emit: &'a Emitter<'a, 'c>,
    symbol: &str,
    code: &'a Code,
) -> Result<FunctionValue<'c>> {
    let parameters = [emit.pointer_type(), emit.ty(DType::I64, 1), emit.ty(DType::I64, 1)];
    let signature = emit.context.i32_type().fn_type(&parameters.map(Into::into), false);
    let function = emit.module.add_function(symbol, signature, None);
    emit.mark(function, &["nounwind"]);
    let (scopes, values, slots) = Default::default();
    let mut kernel =
        Kernel { emit, code, scopes, function, values, slots, stop_flag: None, unwatched_steps: 0 };
    emit.resume(kernel.new_block("entry"));
    kernel.scopes.enter(None);
    let arguments = function.get_params();
    kernel.allocate_slots()?;
    kernel.read_context(arguments[0])?;
    kernel.repeat(code.task, [arguments[1], arguments[2]], None, &code.body)?;
    built(emit.builder.build_return(Some(&emit.int(DType::I32, 0))));
    Ok(function)
}

impl<'c> Kernel<'_, 'c> {
    fn new_block(&self, name: &str) -> BasicBlock<'c> {
        self.emit.context.append_basic_block(self.function, name)
    }

    fn allocate_slots(&mut self) -> Result<()> {
        let mut assigned = Vec::new();
        for stmt in &self.code.body {
            stmt.walk(&mut |stmt| {
                if let Stmt::Assign(var, _) = stmt {
                    assigned.push(*var);
                }
            });
        }
        for var in assigned {
            if !self.slots.contains_key(&var) {
                let VarType { dtype, lanes } = self.type_of(var)?;
                let slot = built(self.emit.builder.build_alloca(self.emit.ty(dtype, lanes), ""));
                self.slots.insert(var, slot.into());
            }
        }
        Ok(())
    }

    /// Binds the sizes, and every buffer but the views.
    fn read_context(&mut self, context: Value<'c>) -> Result<()> {
        let emit = self.emit;
        let word = |ty, array, position: usize| {
            emit.read(ty, emit.advance(array, DType::I64, emit.int(DType::I64, position as i64)))
        };
        let [buffers, sizes, scratch] = [0, 1, 2].map(|n| word(emit.pointer_type(), context, n));
        for (position, &symbol) in self.code.sizes.iter().enumerate() {
            self.bind(Name::Symbol(symbol), word(emit.ty(DType::I64, 1), sizes, position), true);
        }
        for (id, buffer) in self.code.buffers.iter().enumerate() {
            let start = match buffer.storage {
                Storage::Argument(position) => word(emit.pointer_type(), buffers, position),
                Storage::Scratch(byte) => emit.advance(scratch, DType::U8, self.index(byte)?),
                Storage::Zeros => {
                    let bytes = (buffer.len * buffer.dtype.size()).as_const();
                    let bytes = bytes.and_then(|bytes| bytes.try_into().ok());
                    emit.zeros(bytes.ok_or_else(|| format!("cannot store `{}` zeros", buffer.len))?)
                }
                _ => continue,
            };
            self.bind(Name::Buffer(BufferId(id)), start, false);
        }
        Ok(())
    }

    /// Names a value that the innermost scope computes.
    fn bind(&mut self, name: Name, value: Value<'c>, unbounded: bool) {
        self.scopes.bind(name, Binding { value, depth: self.scopes.depth(), unbounded });
    }

    pub(crate) fn type_of(&self, var: Var) -> Result<VarType> {
        let ty = self.code.vars.get(var.0).filter(|ty| ty.lanes > 0);
        ty.copied().ok_or_else(|| format!("variable {} has no type", var.0))
    }

    /// The present value of `var`, which must be `lanes` of `dtype`.
    pub(crate) fn var(&self, var: Var, dtype: DType, lanes: usize) -> Result<Value<'c>> {
        let ty = self.type_of(var)?;
        if ty != (VarType { dtype, lanes }) {
            let found = format!("{} lanes of {}", ty.lanes, ty.dtype);
            return Err(format!("variable {} is {found}, not {lanes} of {dtype}", var.0));
        }
        match (self.values.get(&var), self.slots.get(&var)) {
            (None, _) => Err(format!("variable {} is not declared", var.0)),
            (_, Some(&slot)) => Ok(self.emit.read(self.emit.ty(dtype, lanes), slot)),
            (Some(&value), None) => Ok(value),
        }
    }

    pub(crate) fn mask(&self, mask: Option<Var>, lanes: usize) -> Result<Option<Value<'c>>> {
        mask.map(|mask| self.var(mask, DType::Bool, lanes)).transpose()
    }

    fn stmts(&mut self, stmts: &[Stmt]) -> Result<()> {
        stmts.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<()> {
        let emit = self.emit;
        self.unwatched_steps += 1;
        match *stmt {
            Stmt::Let(var, ref rvalue) => {
                let value = self.rvalue(rvalue, self.type_of(var)?);
                let value = value.map_err(|cause| format!("{cause}, in {stmt:?}"))?;
                self.values.insert(var, value);
                if let Some(&slot) = self.slots.get(&var) {
                    emit.write(slot, value);
                }
            }
            Stmt::Assign(var, source) => {
                let VarType { dtype, lanes } = self.type_of(var)?;
                emit.write(self.slots[&var], self.var(source, dtype, lanes)?);
            }
            Stmt::Define(symbol, expr) => self.define(symbol, expr)?,
            Stmt::Bind(symbol, var) => {
                self.bind(Name::Symbol(symbol), self.var(var, DType::I64, 1)?, true);
            }
            Stmt::View { view, address, otherwise } => self.view(view, address, otherwise)?,
            Stmt::Store(address, var, mask) => {
                let (ty, pointer) = (self.type_of(var)?, self.address(address)?);
                let value = self.var(var, ty.dtype, ty.lanes)?;
                emit.store(ty, pointer, value, self.mask(mask, ty.lanes)?);
            }
            Stmt::Prefetch(address) => emit.prefetch(self.address(address)?, false),
            Stmt::Claim(address) => emit.prefetch(self.address(address)?, true),
            Stmt::For(symbol, start, end, ref body) if (end - start).is(1) => {
                self.scopes.enter(None);
                self.define(symbol, start)?;
                self.stmts(body)?;
                self.scopes.leave();
            }
            Stmt::For(symbol, start, end, ref body) => {
                let range = [self.index(start)?, self.index(end)?];
                self.repeat(symbol, range, Some([start, end]), body)?;
            }
            Stmt::If(condition, ref then, ref otherwise) => {
                let [yes, no, after] = ["then", "else", "joined"].map(|name| self.new_block(name));
                emit.branch(self.condition(condition)?, yes, no);
                for (block, stmts) in [(yes, then), (no, otherwise)] {
                    emit.resume(block);
                    self.scopes.enter(None);
                    self.stmts(stmts)?;
                    self.scopes.leave();
                    emit.jump(after);
                }
                emit.resume(after);
            }
            Stmt::Fail(var, fault) => self.fail(var, fault)?,
            _ => return Err(format!("{stmt:?} has no translation")),
        }
        Ok(())
    }

    fn define(&mut self, symbol: Sym, expr: Expr) -> Result<()> {
        let (depth, unbounded) = (self.scopes.home(expr)?, self.scopes.is_unbounded(expr));
        let value = self.index(expr)?;
        self.scopes.bind(Name::Symbol(symbol), Binding { value, depth, unbounded });
        Ok(())
    }

    fn view(
        &mut self,
        view: BufferId,
        address: Address,
        otherwise: Option<(Expr, BufferId)>,
    ) -> Result<()> {
        if view.0 >= self.code.buffers.len() {
            return Err(format!("there is no buffer {}", view.0));
        }
        let mut depth = self.home_of(address)?;
        let mut value = self.at(depth, |this| this.address(address))?;
        if let Some((guard, buffer)) = otherwise {
            // The guard's symbols take the place of an offset's, to find where both are known.
            depth = depth.max(self.home_of(Address { buffer, offset: guard })?);
            let stand_in = self.scopes.get(Name::Buffer(buffer))?.value;
            value = self
                .at(depth, |this| Ok(this.emit.select(this.condition(guard)?, value, stand_in)))?;
        }
        self.scopes.bind(Name::Buffer(view), Binding { value, depth, unbounded: false });
        Ok(())
    }

    /// A loop with its test at the bottom, and another ahead of it unless it always runs. Only
    /// the loop over tasks has no `bounds` as expressions.
    fn repeat(
        &mut self,
        symbol: Sym,
        [start, end]: [Value<'c>; 2],
        bounds: Option<[Expr; 2]>,
        body: &[Stmt],
    ) -> Result<()> {
        let emit = self.emit;
        let (before, top, after) = (emit.block(), self.new_block("loop"), self.new_block("done"));
        if bounds.is_some_and(|[start, end]| start.less(end).is_true()) {
            emit.jump(top);
        } else {
            emit.branch(emit.compare(IntPredicate::SLT, start, end), top, after);
        }
        emit.resume(top);
        let counter = built(emit.builder.build_phi(start.get_type(), symbol.name()));
        self.scopes.enter(Some(before));
        self.bind(Name::Symbol(symbol), counter.as_basic_value(), false);
        let outer_steps = std::mem::replace(&mut self.unwatched_steps, 1);
        self.stmts(body)?;
        self.scopes.leave();
        let steps = std::mem::replace(&mut self.unwatched_steps, outer_steps);
        if let Some([start, end]) = bounds {
            match (Loop { counter: symbol, trips: end - start, body, steps }).unwatched_steps() {
                Some(steps) => self.unwatched_steps += steps,
                None => self.stop_if_asked(),
            }
        }
        let (current, one) = (counter.as_basic_value().into_int_value(), emit.int(DType::I64, 1));
        let next = built(emit.builder.build_int_nsw_add(current, one.into_int_value(), ""));
        counter.add_incoming(&[(&start, before), (&next, emit.block())]);
        // Inequality lets LLVM test whichever counter the addresses already need.
        emit.branch(emit.compare(IntPredicate::NE, next.into(), end), top, after);
        emit.resume(after);
        Ok(())
    }

    fn fail(&mut self, var: Var, fault: Fault) -> Result<()> {
        let emit = self.emit;
        let lanes = self.var(var, DType::Bool, self.type_of(var)?.lanes)?;
        let position = Fault::ALL.iter().take_while(|&&other| other != fault).count();
        self.return_if(emit.reduce(Reduction::Max, DType::Bool, lanes)?, position as i32 + 1);
        Ok(())
    }

    fn stop_if_asked(&mut self) {
        let (emit, function) = (self.emit, self.function);
        let flag = *self.stop_flag.get_or_insert_with(|| {
            let (here, context) = (emit.block(), function.get_params()[0]);
            emit.resume(function.get_basic_blocks()[0]);
            let flag = emit.runtime_pointer(STOP_FLAG_FUNCTION, context);
            emit.resume(here);
            flag
        });
        self.return_if(emit.read_flag(flag), STOPPED);
    }

    fn return_if(&self, condition: Value<'c>, status: i32) {
        let emit = self.emit;
        let [failed, passed] = ["failed", "passed"].map(|name| self.new_block(name));
        emit.branch(condition, failed, passed);
        emit.resume(failed);
        built(emit.builder.build_return(Some(&emit.int(DType::I32, status.into()))));
        emit.resume(passed);
    }
}
