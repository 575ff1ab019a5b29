//! A module as it is built: its types and constants, single instructions, and structured branches.

use std::collections::BTreeSet;

use rspirv::dr::{Builder, InsertPoint, Instruction, Module, Operand};
use rspirv::spirv::{self, Capability, Decoration, ExecutionMode, Op, StorageClass};
use rustc_hash::FxHashMap;
use tensmith_ir::DType;

/// The name of anything in a module.
pub(crate) type Id = spirv::Word;

/// A scalar type. Those of 8 and 16 bits are only for memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Class {
    Bool,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
}

impl Class {
    /// What holds a `dtype` in a register. Integers are extended by their sign, and storage types by zeros.
    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self::Bool,
            DType::F32 => Self::F32,
            DType::F64 => Self::F64,
            _ if dtype.size() == 8 => Self::U64,
            _ => Self::U32,
        }
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Bool | Self::U8 => 8,
            Self::U16 => 16,
            Self::U32 | Self::F32 => 32,
            Self::U64 | Self::F64 => 64,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Type {
    Values(Class, usize),
    Pointer(StorageClass, Id),
}

/// What rspirv refuses is an instruction outside a block, and one is always open here.
const IN_A_BLOCK: &str = "instructions go into the blocks of one function";

pub(crate) struct Emitter {
    pub b: Builder,
    function: Id,
    functions: Id,
    /// The global variables, which the entry point must list.
    interface: Vec<Id>,
    types: FxHashMap<Type, Id>,
    constants: FxHashMap<(Class, u64), Id>,
    features: BTreeSet<&'static str>,
    /// The label of the block that is open.
    label: Id,
    /// If set, the position of a finished block. Instructions then go before its final branch.
    pub hoisting_to: Option<usize>,
}

impl Emitter {
    /// Starts a module, and the first block of its one function.
    pub fn new() -> Self {
        let mut b = Builder::new();
        // From this version on, a driver must tell a subgroup's true size.
        b.set_version(1, 6);
        for capability in [
            Capability::Shader,
            Capability::Int64,
            Capability::PhysicalStorageBufferAddresses,
            Capability::VulkanMemoryModel,
            Capability::SignedZeroInfNanPreserve,
            Capability::GroupNonUniform,
            Capability::GroupNonUniformArithmetic,
            Capability::GroupNonUniformVote,
        ] {
            b.capability(capability);
        }
        let functions = b.ext_inst_import("GLSL.std.450");
        b.memory_model(spirv::AddressingModel::PhysicalStorageBuffer64, spirv::MemoryModel::Vulkan);
        let void = b.type_void();
        let signature = b.type_function(void, []);
        let function = b.begin_function(void, None, spirv::FunctionControl::NONE, signature);
        let (function, label) =
            (function.expect(IN_A_BLOCK), b.begin_block(None).expect(IN_A_BLOCK));
        let (interface, types, constants, features) = Default::default();
        Self {
            b,
            function,
            functions,
            interface,
            types,
            constants,
            features,
            label,
            hoisting_to: None,
        }
    }

    /// Ends the function. Gives the module, and the optional features that it needs.
    pub fn finish(mut self, invocations: usize) -> (Module, Vec<String>) {
        self.b.ret().and_then(|()| self.b.end_function()).expect(IN_A_BLOCK);
        let Self { mut b, function, .. } = self;
        b.entry_point(spirv::ExecutionModel::GLCompute, function, "main", &self.interface);
        b.execution_mode(function, ExecutionMode::LocalSize, [invocations as u32, 1, 1]);
        b.execution_mode(function, ExecutionMode::SignedZeroInfNanPreserve, [32]);
        if self.features.contains("shaderFloat64") {
            b.execution_mode(function, ExecutionMode::SignedZeroInfNanPreserve, [64]);
            self.features.insert("shaderSignedZeroInfNanPreserveFloat64");
        }
        (b.module(), self.features.into_iter().map(str::to_owned).collect())
    }

    pub fn scalar(&mut self, class: Class) -> Id {
        self.values(class, 1)
    }

    /// A scalar type, or a vector of 2 to 4.
    pub fn values(&mut self, class: Class, count: usize) -> Id {
        if let Some(&known) = self.types.get(&Type::Values(class, count)) {
            return known;
        }
        let need = match class {
            Class::U8 => Some((Capability::StorageBuffer8BitAccess, "storageBuffer8BitAccess")),
            Class::U16 => Some((Capability::StorageBuffer16BitAccess, "storageBuffer16BitAccess")),
            Class::F64 => Some((Capability::Float64, "shaderFloat64")),
            _ => None,
        };
        if let Some((capability, _)) = need.filter(|(_, feature)| self.features.insert(feature)) {
            self.b.capability(capability);
        }
        let id = match class {
            _ if count > 1 => {
                let element = self.scalar(class);
                self.b.type_vector(element, count as u32)
            }
            Class::Bool => self.b.type_bool(),
            Class::F32 | Class::F64 => self.b.type_float(class.bits(), None),
            _ => self.b.type_int(class.bits(), 0),
        };
        self.types.insert(Type::Values(class, count), id);
        id
    }

    pub fn pointer(&mut self, storage: StorageClass, pointee: Id) -> Id {
        let known = self.types.entry(Type::Pointer(storage, pointee));
        *known.or_insert_with(|| self.b.type_pointer(None, storage, pointee))
    }

    /// The low bits of `bits` as a constant.
    pub fn constant(&mut self, class: Class, bits: u64) -> Id {
        let bits = bits & (u64::MAX >> (64 - class.bits()));
        if let Some(&known) = self.constants.get(&(class, bits)) {
            return known;
        }
        let ty = self.scalar(class);
        let id = match class {
            Class::Bool if bits == 0 => self.b.constant_false(ty),
            Class::Bool => self.b.constant_true(ty),
            Class::U64 | Class::F64 => self.b.constant_bit64(ty, bits),
            _ => self.b.constant_bit32(ty, bits as u32),
        };
        self.constants.insert((class, bits), id);
        id
    }

    pub fn word(&mut self, number: u32) -> Id {
        self.constant(Class::U32, number.into())
    }

    pub fn global(&mut self, storage: StorageClass, pointee: Id) -> Id {
        let (ty, id) = (self.pointer(storage, pointee), self.b.id());
        let variable = Instruction::new(Op::Variable, Some(ty), Some(id), vec![storage.into()]);
        self.b.insert_types_global_values(InsertPoint::End, variable);
        self.interface.push(id);
        id
    }

    /// Declares something that the GPU tells an invocation, as `count` words, and reads it.
    pub fn built_in(&mut self, which: spirv::BuiltIn, count: usize) -> Vec<Id> {
        let ty = self.values(Class::U32, count);
        let variable = self.global(StorageClass::Input, ty);
        self.b.decorate(variable, Decoration::BuiltIn, [which.into()]);
        let all = self.instruction(Op::Load, ty, vec![Operand::IdRef(variable)]);
        self.split(Class::U32, all, count)
    }

    /// A variable of the function that starts, here, with `value`.
    pub fn local(&mut self, class: Class, value: Id) -> Id {
        let (pointee, storage) = (self.scalar(class), StorageClass::Function);
        let (ty, id) = (self.pointer(storage, pointee), self.b.id());
        let variable = Instruction::new(Op::Variable, Some(ty), Some(id), vec![storage.into()]);
        self.b.module_mut().functions[0].blocks[0].instructions.insert(0, variable);
        self.effect(Op::Store, &[id, value]);
        id
    }

    pub fn push(&mut self, instruction: Instruction) {
        match self.hoisting_to {
            None => self.b.insert_into_block(InsertPoint::End, instruction).expect(IN_A_BLOCK),
            Some(block) => {
                let all = &mut self.b.module_mut().functions[0].blocks[block].instructions;
                all.insert(all.len() - 1, instruction);
            }
        }
    }

    pub fn instruction(&mut self, op: Op, ty: Id, operands: Vec<Operand>) -> Id {
        let id = self.b.id();
        self.push(Instruction::new(op, Some(ty), Some(id), operands));
        id
    }

    /// An instruction that gives a scalar.
    pub fn op(&mut self, op: Op, class: Class, operands: &[Id]) -> Id {
        let ty = self.scalar(class);
        self.instruction(op, ty, references(operands))
    }

    /// An instruction that gives nothing.
    pub fn effect(&mut self, op: Op, operands: &[Id]) {
        self.push(Instruction::new(op, None, None, references(operands)));
    }

    /// One of GLSL's functions.
    pub fn call(&mut self, function: spirv::GlslStd450Op, class: Class, operands: &[Id]) -> Id {
        let callee =
            [Operand::IdRef(self.functions), Operand::LiteralExtInstInteger(function as u32)];
        let ty = self.scalar(class);
        self.instruction(Op::ExtInst, ty, [callee.into(), references(operands)].concat())
    }

    pub fn select(&mut self, class: Class, condition: Id, then: Id, otherwise: Id) -> Id {
        self.op(Op::Select, class, &[condition, then, otherwise])
    }

    /// The elements of a vector, or a scalar itself.
    pub fn split(&mut self, class: Class, whole: Id, count: usize) -> Vec<Id> {
        let ty = self.scalar(class);
        let element = |n: u32| {
            let operands = vec![Operand::IdRef(whole), Operand::LiteralBit32(n)];
            self.instruction(Op::CompositeExtract, ty, operands)
        };
        if count == 1 { vec![whole] } else { (0..count as u32).map(element).collect() }
    }

    /// The reverse of [`Emitter::split`].
    pub fn join(&mut self, class: Class, elements: &[Id]) -> Id {
        let ty = self.values(class, elements.len());
        match elements {
            &[only] => only,
            _ => self.instruction(Op::CompositeConstruct, ty, references(elements)),
        }
    }

    pub fn begin_block(&mut self, label: Id) {
        self.label = self.b.begin_block(Some(label)).expect(IN_A_BLOCK);
    }

    /// The position of the block that is open.
    pub fn block(&self) -> usize {
        self.b.selected_block().expect(IN_A_BLOCK)
    }

    pub fn jump(&mut self, label: Id) {
        self.b.branch(label).expect(IN_A_BLOCK);
    }

    /// Ends the block with a branch on `condition`, whose sides meet at `join`.
    pub fn fork(&mut self, condition: Id, [then, otherwise, join]: [Id; 3]) {
        self.b.selection_merge(join, spirv::SelectionControl::NONE).expect(IN_A_BLOCK);
        self.b.branch_conditional(condition, then, otherwise, []).expect(IN_A_BLOCK);
    }

    /// Does `write` only where `condition` holds. The values that it gives are zero elsewhere.
    pub fn when(
        &mut self,
        condition: Option<Id>,
        class: Class,
        write: impl FnOnce(&mut Self) -> Vec<Id>,
    ) -> Vec<Id> {
        let Some(condition) = condition else { return write(self) };
        let (before, then, join) = (self.label, self.b.id(), self.b.id());
        self.fork(condition, [then, join, join]);
        self.begin_block(then);
        let (values, after) = (write(self), self.label);
        self.jump(join);
        self.begin_block(join);
        let merged = |value: Id| {
            let zero = self.constant(class, 0);
            self.op(Op::Phi, class, &[value, after, zero, before])
        };
        values.into_iter().map(merged).collect()
    }

    /// Starts a loop that counts from `start` to below `end`.
    pub fn begin_loop(&mut self, class: Class, start: Id, end: Id) -> Loop {
        let variable = self.local(class, start);
        let [header, body, next, exit] = [(); 4].map(|()| self.b.id());
        let before = self.block();
        self.jump(header);
        self.begin_block(header);
        let counter = self.op(Op::Load, class, &[variable]);
        let goes_on = self.op(Op::SLessThan, Class::Bool, &[counter, end]);
        let control = spirv::LoopControl::NONE;
        let merge = vec![Operand::IdRef(exit), Operand::IdRef(next), control.into()];
        self.push(Instruction::new(Op::LoopMerge, None, None, merge));
        self.b.branch_conditional(goes_on, body, exit, []).expect(IN_A_BLOCK);
        self.begin_block(body);
        Loop { counter, before, class, variable, labels: [header, next, exit] }
    }

    pub fn end_loop(&mut self, open: &Loop) {
        let [header, next, exit] = open.labels;
        self.jump(next);
        self.begin_block(next);
        let one = self.constant(open.class, 1);
        let counter = self.op(Op::IAdd, open.class, &[open.counter, one]);
        self.effect(Op::Store, &[open.variable, counter]);
        self.jump(header);
        self.begin_block(exit);
    }
}

pub(crate) struct Loop {
    pub counter: Id,
    /// The position of the block that leads into it.
    pub before: usize,
    class: Class,
    variable: Id,
    labels: [Id; 3],
}

pub(crate) fn references(ids: &[Id]) -> Vec<Operand> {
    ids.iter().copied().map(Operand::IdRef).collect()
}
