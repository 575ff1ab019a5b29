//! One shader: its parameters, its statements, and how it reports a fault.
//!
//! An invocation cannot leave while others wait for it at a barrier. So one that fails only notes the
//! fault, touches no memory from then on, and reports it at the end.

use rspirv::dr::{Module, Operand};
use rspirv::spirv::{self, BuiltIn, Decoration, MemorySemantics, Op, StorageClass};
use rustc_hash::FxHashSet;
use tensmith_ir::runtime::program::{Parameter, Shader};
use tensmith_ir::scalar::Fault;
use tensmith_ir::tir::{Code, Stmt, Storage, Var};
use tensmith_ir::{DType, Expr, Sym};

use crate::Result;
use crate::emitter::{Class, Emitter, Id, references};
use crate::index::Indices;
use crate::lavapipe::Lavapipe;
use crate::memory::Place;

pub(crate) struct Kernel<'c> {
    pub code: &'c Code,
    pub emit: Emitter,
    pub indices: Indices,
    /// Where each buffer is.
    pub places: Vec<Place>,
    /// For each variable, the value of each lane; if it is assigned to, where that is kept.
    lanes: Vec<Vec<Id>>,
    assigned: FxHashSet<Var>,
    /// If it can fail: where the number of its first fault is kept, which is 0 until then.
    fault: Option<Id>,
    parameters: Id,
    pub lavapipe: Lavapipe,
    /// The number of the invocation's subgroup, and how many there are.
    pub subgroups: [Id; 2],
}

/// Declares the uniform buffer of so many parameters.
fn declare_parameters(emit: &mut Emitter, count: usize) -> Id {
    let (member, id) = (emit.scalar(Class::U64), emit.b.id());
    let block = emit.b.type_struct_id(Some(id), vec![member; count]);
    emit.b.decorate(block, Decoration::Block, []);
    for n in 0..count as u32 {
        emit.b.member_decorate(block, n, Decoration::Offset, [Operand::LiteralBit32(8 * n)]);
    }
    let variable = emit.global(StorageClass::Uniform, block);
    for decoration in [Decoration::DescriptorSet, Decoration::Binding] {
        emit.b.decorate(variable, decoration, [Operand::LiteralBit32(0)]);
    }
    variable
}

fn read_parameter(emit: &mut Emitter, all: Id, position: usize) -> Id {
    let (ty, member) = (emit.scalar(Class::U64), emit.word(position as u32));
    let pointer = emit.pointer(StorageClass::Uniform, ty);
    let place = emit.instruction(Op::AccessChain, pointer, references(&[all, member]));
    emit.op(Op::Load, Class::U64, &[place])
}

fn has(code: &Code, is_wanted: fn(&Stmt) -> bool) -> bool {
    let mut found = false;
    code.walk(&mut |stmt| found |= is_wanted(stmt));
    found
}

impl<'c> Kernel<'c> {
    /// The module of verified `code` whose indices are of this class, and the features that it needs.
    pub fn translate(code: &'c Code, indices: Class) -> Result<(Module, Vec<String>)> {
        let workgroup = code.workgroup().ok_or("it has no workgroup")?;
        if !(1..=Shader::MAX_INVOCATIONS).contains(&workgroup.size) {
            return Err(format!("a workgroup cannot have {} invocations", workgroup.size));
        }
        let arguments = code.buffers.iter().map(|buffer| match buffer.storage {
            Storage::Argument(position) => position + 1,
            _ => 0,
        });
        let count = Parameter::FIXED + code.sizes.len() + arguments.max().unwrap_or(0);
        if count > Parameter::MAX_COUNT {
            return Err(format!("it has {count} parameters, of at most {}", Parameter::MAX_COUNT));
        }
        let mut emit = Emitter::new();
        let (zero, mut assigned) = (emit.word(0), FxHashSet::default());
        code.walk(&mut |stmt| {
            if let Stmt::Assign(var, _) = stmt {
                assigned.insert(*var);
            }
        });
        let parameters = declare_parameters(&mut emit, count);
        let two = read_parameter(&mut emit, parameters, Parameter::Two as usize);
        let mut kernel = Self {
            code,
            indices: Indices::new(indices),
            places: Vec::new(),
            lanes: vec![Vec::new(); code.vars.len()],
            assigned,
            fault: has(code, |s| matches!(s, Stmt::Fail(..))).then(|| emit.local(Class::U32, zero)),
            parameters,
            lavapipe: Lavapipe::new(&mut emit, two),
            subgroups: [BuiltIn::SubgroupId, BuiltIn::NumSubgroups]
                .map(|own| emit.built_in(own, 1)[0]),
            emit,
        };
        kernel.enter(workgroup.invocation)?;
        kernel.places = kernel.place_buffers()?;
        kernel.block(&code.body[1..])?;
        kernel.report_faults();
        Ok(kernel.emit.finish(workgroup.size))
    }

    pub fn parameter(&mut self, position: usize) -> Id {
        read_parameter(&mut self.emit, self.parameters, position)
    }

    /// The dtype whose registers indices have.
    pub fn index_dtype(&self) -> DType {
        if self.indices.class == Class::U32 { DType::I32 } else { DType::I64 }
    }

    fn bind(&mut self, symbol: Sym, dtype: DType, value: Id) -> Result<()> {
        let index = self.emit.cast(dtype, self.index_dtype(), value)?;
        self.indices.bind(symbol, index);
        Ok(())
    }

    /// Binds the symbols, and ends the workgroups that are past the last task.
    fn enter(&mut self, invocation: Sym) -> Result<()> {
        let (tasks, emit) = (self.parameter(Parameter::Tasks as usize), &mut self.emit);
        let (own, all) =
            (emit.built_in(BuiltIn::WorkgroupId, 3), emit.built_in(BuiltIn::NumWorkgroups, 3));
        let in_workgroup = emit.built_in(BuiltIn::LocalInvocationIndex, 1)[0];
        let earlier_rows = emit.op(Op::IMul, Class::U32, &[own[1], all[0]]);
        let task = emit.op(Op::IAdd, Class::U32, &[earlier_rows, own[0]]);
        let tasks = emit.op(Op::UConvert, Class::U32, &[tasks]);
        let (is_past, [leave, stay]) =
            (emit.test(Op::ULessThanEqual, tasks, task), [emit.b.id(), emit.b.id()]);
        emit.fork(is_past, [leave, stay, stay]);
        emit.begin_block(leave);
        emit.b.ret().map_err(|error| error.to_string())?;
        emit.begin_block(stay);

        self.bind(self.code.task, DType::U32, task)?;
        self.bind(invocation, DType::U32, in_workgroup)?;
        for (n, &size) in self.code.sizes.iter().enumerate() {
            let value = self.parameter(Parameter::FIXED + n);
            self.bind(size, DType::I64, value)?;
        }
        Ok(())
    }

    pub fn index(&mut self, expr: Expr) -> Result<Id> {
        self.indices.integer(&mut self.emit, expr)
    }

    /// The present value of each of a variable's lanes.
    pub fn var(&mut self, var: Var) -> Vec<Id> {
        let (class, lanes) = (Class::of(self.code.vars[var.0].dtype), &self.lanes[var.0]);
        match self.assigned.contains(&var) {
            true => lanes.iter().map(|&kept| self.emit.op(Op::Load, class, &[kept])).collect(),
            false => lanes.clone(),
        }
    }

    /// Whether the invocation has not failed, if it can.
    pub fn is_alive(&mut self) -> Option<Id> {
        let (fault, zero) = (self.emit.op(Op::Load, Class::U32, &[self.fault?]), self.emit.word(0));
        Some(self.emit.test(Op::IEqual, fault, zero))
    }

    fn block(&mut self, stmts: &[Stmt]) -> Result<()> {
        stmts.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<()> {
        match *stmt {
            Stmt::Let(var, ref value) => {
                let mut lanes = self.rvalue(value, self.code.vars[var.0])?;
                if self.assigned.contains(&var) {
                    let class = Class::of(self.code.vars[var.0].dtype);
                    lanes.iter_mut().for_each(|lane| *lane = self.emit.local(class, *lane));
                }
                self.lanes[var.0] = lanes;
            }
            Stmt::Assign(var, value) => {
                for (value, &kept) in self.var(value).into_iter().zip(&self.lanes[var.0]) {
                    self.emit.effect(Op::Store, &[kept, value]);
                }
            }
            Stmt::Define(symbol, expr) => {
                let value = self.index(expr)?;
                self.indices.bind(symbol, value);
            }
            Stmt::Bind(symbol, var) => {
                let value = self.var(var)[0];
                self.bind(symbol, DType::I64, value)?;
            }
            Stmt::Store(address, value, mask) => self.store(address, value, mask)?,
            Stmt::Prefetch(_) | Stmt::Claim(_) => {}
            Stmt::For(symbol, start, end, ref body) => {
                let (start, end) = (self.index(start)?, self.index(end)?);
                let open = self.emit.begin_loop(self.indices.class, start, end);
                self.indices.open(Some(open.before));
                self.indices.bind(symbol, open.counter);
                self.block(body)?;
                self.indices.close();
                self.emit.end_loop(&open);
            }
            Stmt::If(condition, ref then, ref otherwise) => {
                let condition = self.indices.condition(&mut self.emit, condition)?;
                let labels = [(); 3].map(|()| self.emit.b.id());
                self.emit.fork(condition, labels);
                for (label, side) in labels.into_iter().zip([then, otherwise]) {
                    self.emit.begin_block(label);
                    self.indices.open(None);
                    self.block(side)?;
                    self.indices.close();
                    self.emit.jump(labels[2]);
                }
                self.emit.begin_block(labels[2]);
            }
            Stmt::Fail(when, fault) => self.fail(when, fault),
            Stmt::Barrier => self.barrier(),
            _ => return Err(format!("{stmt:?} has no translation")),
        }
        Ok(())
    }

    fn fail(&mut self, when: Var, fault: Fault) {
        let (lanes, is_alive) = (self.var(when), self.is_alive());
        let any = lanes.into_iter().reduce(|a, b| self.emit.test(Op::LogicalOr, a, b));
        let (Some(any), Some(is_alive), Some(kept)) = (any, is_alive, self.fault) else { return };
        let position = Fault::ALL.iter().position(|&own| own == fault).unwrap_or(0);
        let (fails, emit) = (self.emit.test(Op::LogicalAnd, any, is_alive), &mut self.emit);
        let (number, before) =
            (emit.word(position as u32 + 1), emit.op(Op::Load, Class::U32, &[kept]));
        let after = emit.select(Class::U32, fails, number, before);
        emit.effect(Op::Store, &[kept, after]);
    }

    fn barrier(&mut self) {
        let mut semantics = MemorySemantics::ACQUIRE_RELEASE
            | MemorySemantics::MAKE_AVAILABLE
            | MemorySemantics::MAKE_VISIBLE
            | MemorySemantics::WORKGROUP_MEMORY;
        let exchanges_globally = self.places.iter().any(Place::is_exchanged_globally);
        semantics.set(MemorySemantics::UNIFORM_MEMORY, exchanges_globally);
        let [scope, semantics] =
            [spirv::Scope::Workgroup as u32, semantics.bits()].map(|word| self.emit.word(word));
        self.emit.effect(Op::ControlBarrier, &[scope, scope, semantics]);
    }

    fn report_faults(&mut self) {
        if let Some(is_alive) = self.is_alive() {
            let fault = self.fault.map_or(0, |kept| self.emit.op(Op::Load, Class::U32, &[kept]));
            let has_failed = self.emit.op(Op::LogicalNot, Class::Bool, &[is_alive]);
            self.report(has_failed, fault);
        }
        if has(self.code, |stmt| matches!(stmt, Stmt::For(..))) {
            let (was_cut_short, zero) =
                (self.lavapipe.has_cut_a_loop_short(&mut self.emit), self.emit.word(0));
            self.report(was_cut_short, zero);
        }
    }

    fn report(&mut self, condition: Id, message: Id) {
        let [address, first] =
            [Parameter::Status, Parameter::FirstStatus].map(|own| self.parameter(own as usize));
        self.emit.when(Some(condition), Class::U32, |emit| {
            let (word, first) =
                (emit.scalar(Class::U32), emit.op(Op::UConvert, Class::U32, &[first]));
            let pointer = emit.pointer(StorageClass::PhysicalStorageBuffer, word);
            let place = emit.instruction(Op::ConvertUToPtr, pointer, references(&[address]));
            let status = emit.op(Op::IAdd, Class::U32, &[first, message]);
            let [scope, relaxed] = [spirv::Scope::QueueFamily as u32, 0].map(|own| emit.word(own));
            emit.op(Op::AtomicUMin, Class::U32, &[place, scope, relaxed, status]);
            Vec::new()
        });
    }
}
