//! Single LLVM instructions, on scalars and vectors alike.

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::basic_block::BasicBlock;
use inkwell::builder::{Builder, BuilderError};
use inkwell::context::Context;
use inkwell::intrinsics::Intrinsic;
use inkwell::module::Module;
use inkwell::types::{BasicType, BasicTypeEnum, VectorType};
use inkwell::values::{BasicValueEnum, CallSiteValue, FunctionValue, InstructionOpcode};
use inkwell::{AddressSpace, FloatPredicate, IntPredicate};
use tensmith_ir::tir::VarType;
use tensmith_ir::{DType, Target};

pub(crate) type Value<'c> = BasicValueEnum<'c>;
pub(crate) type Type<'c> = BasicTypeEnum<'c>;

/// Unwraps what the builder made. It refuses only when it has no block, or an alignment is wrong.
pub(crate) fn built<T>(result: Result<T, BuilderError>) -> T {
    result.expect("the builder is inside a block")
}

/// The number of lanes; 1 for a scalar.
pub(crate) fn lanes_of(value: Value<'_>) -> usize {
    match value {
        Value::VectorValue(vector) => vector.get_type().get_size() as usize,
        _ => 1,
    }
}

pub(crate) fn vector_of(element: Type<'_>, lanes: usize) -> VectorType<'_> {
    match element {
        Type::FloatType(float) => float.vec_type(lanes as u32),
        _ => element.into_int_type().vec_type(lanes as u32),
    }
}

/// `lanes` of `element`; a scalar if there is one.
pub(crate) fn shaped(element: Type<'_>, lanes: usize) -> Type<'_> {
    if lanes == 1 { element } else { vector_of(element, lanes).into() }
}

/// Appends instructions to a module.
pub(crate) struct Emitter<'a, 'c> {
    pub(crate) context: &'c Context,
    pub(crate) module: &'a Module<'c>,
    pub(crate) builder: Builder<'c>,
    pub(crate) target: &'a Target,
}

impl<'a, 'c> Emitter<'a, 'c> {
    pub(crate) fn new(context: &'c Context, module: &'a Module<'c>, target: &'a Target) -> Self {
        Self { context, module, builder: context.create_builder(), target }
    }

    /// The type in registers: a `bool` is one bit, and a storage dtype is an integer of its size.
    pub(crate) fn ty(&self, dtype: DType, lanes: usize) -> Type<'c> {
        let element = match (dtype, dtype.size()) {
            (DType::Bool, _) => self.context.bool_type().into(),
            (DType::F32, _) => self.context.f32_type().into(),
            (DType::F64, _) => self.context.f64_type().into(),
            (_, 1) => self.context.i8_type().into(),
            (_, 2) => self.context.i16_type().into(),
            (_, 4) => self.context.i32_type().into(),
            _ => self.context.i64_type().into(),
        };
        shaped(element, lanes)
    }

    pub(crate) fn pointer_type(&self) -> Type<'c> {
        self.context.ptr_type(AddressSpace::default()).into()
    }

    /// These bits in every lane.
    pub(crate) fn constant(&self, ty: VarType, bits: u64) -> Value<'c> {
        let element = self.ty(ty.dtype, 1);
        let integer = match ty.dtype {
            DType::F32 => self.context.i32_type(),
            DType::F64 => self.context.i64_type(),
            _ => element.into_int_type(),
        };
        let bits = bits & u64::MAX >> (64 - integer.get_bit_width());
        self.splat(self.bitcast(integer.const_int(bits, false).into(), element), ty.lanes)
    }

    pub(crate) fn int(&self, dtype: DType, value: i64) -> Value<'c> {
        self.constant(VarType { dtype, lanes: 1 }, value as u64)
    }

    pub(crate) fn op(&self, opcode: InstructionOpcode, a: Value<'c>, b: Value<'c>) -> Value<'c> {
        built(self.builder.build_binop(opcode, a, b, ""))
    }

    pub(crate) fn convert(
        &self,
        opcode: InstructionOpcode,
        a: Value<'c>,
        to: Type<'c>,
    ) -> Value<'c> {
        if a.get_type() == to { a } else { built(self.builder.build_cast(opcode, a, to, "")) }
    }

    pub(crate) fn bitcast(&self, a: Value<'c>, to: Type<'c>) -> Value<'c> {
        self.convert(InstructionOpcode::BitCast, a, to)
    }

    pub(crate) fn compare(&self, predicate: IntPredicate, a: Value<'c>, b: Value<'c>) -> Value<'c> {
        let builder = &self.builder;
        match (a, b) {
            (Value::VectorValue(a), Value::VectorValue(b)) => {
                built(builder.build_int_compare(predicate, a, b, "")).into()
            }
            _ => {
                let (a, b) = (a.into_int_value(), b.into_int_value());
                built(builder.build_int_compare(predicate, a, b, "")).into()
            }
        }
    }

    pub(crate) fn compare_zero(&self, predicate: IntPredicate, a: Value<'c>) -> Value<'c> {
        self.compare(predicate, a, a.get_type().const_zero())
    }

    pub(crate) fn compare_floats(
        &self,
        predicate: FloatPredicate,
        a: Value<'c>,
        b: Value<'c>,
    ) -> Value<'c> {
        let builder = &self.builder;
        match (a, b) {
            (Value::VectorValue(a), Value::VectorValue(b)) => {
                built(builder.build_float_compare(predicate, a, b, "")).into()
            }
            _ => {
                let (a, b) = (a.into_float_value(), b.into_float_value());
                built(builder.build_float_compare(predicate, a, b, "")).into()
            }
        }
    }

    pub(crate) fn select(&self, condition: Value<'c>, a: Value<'c>, b: Value<'c>) -> Value<'c> {
        built(match condition {
            Value::VectorValue(mask) => self.builder.build_select(mask, a, b, ""),
            _ => self.builder.build_select(condition.into_int_value(), a, b, ""),
        })
    }

    /// Calls an intrinsic that is overloaded on `types`.
    pub(crate) fn call_intrinsic(
        &self,
        name: &str,
        types: &[Type<'c>],
        arguments: &[Value<'c>],
    ) -> CallSiteValue<'c> {
        let function = Intrinsic::find(name).and_then(|i| i.get_declaration(self.module, types));
        self.call(function.expect("LLVM 22 has the intrinsic"), arguments)
    }

    /// The result of an intrinsic that is overloaded on the type of its first argument.
    pub(crate) fn intrinsic(&self, name: &str, arguments: &[Value<'c>]) -> Value<'c> {
        result_of(self.call_intrinsic(name, &[arguments[0].get_type()], arguments))
    }

    /// Calls, on each lane, a C function of `f64`s. Its `f32` version would be less accurate.
    pub(crate) fn libm(&self, name: &str, dtype: DType, arguments: &[Value<'c>]) -> Value<'c> {
        let double = self.ty(DType::F64, 1);
        let function = self.module.get_function(name).unwrap_or_else(|| {
            let signature = double.fn_type(&vec![double.into(); arguments.len()], false);
            let function = self.module.add_function(name, signature, None);
            // As a builtin, it could be folded by the compiling machine's C library, or be
            // replaced by a function that the loader lacks. `memory` with 0 means none.
            self.mark(function, &["nobuiltin", "nounwind", "willreturn", "memory"]);
            function
        });
        self.by_lane(lanes_of(arguments[0]), |lane| {
            let widen =
                |&value| self.convert(InstructionOpcode::FPExt, self.lane(value, lane), double);
            let result =
                result_of(self.call(function, &arguments.iter().map(widen).collect::<Vec<_>>()));
            self.convert(InstructionOpcode::FPTrunc, result, self.ty(dtype, 1))
        })
    }

    /// Calls a function of the runtime that takes a pointer and gives one.
    pub(crate) fn runtime_pointer(&self, name: &str, argument: Value<'c>) -> Value<'c> {
        let ty = self.pointer_type().fn_type(&[self.pointer_type().into()], false);
        let function = self.module.add_function(name, ty, None);
        self.mark(function, &["nounwind", "willreturn"]);
        result_of(self.call(function, &[argument]))
    }

    fn call(&self, function: FunctionValue<'c>, arguments: &[Value<'c>]) -> CallSiteValue<'c> {
        let arguments: Vec<_> = arguments.iter().map(|&argument| argument.into()).collect();
        built(self.builder.build_call(function, &arguments, ""))
    }

    pub(crate) fn mark(&self, function: FunctionValue<'c>, attributes: &[&str]) {
        for name in attributes {
            let kind = Attribute::get_named_enum_kind_id(name);
            let attribute = self.context.create_enum_attribute(kind, 0);
            function.add_attribute(AttributeLoc::Function, attribute);
        }
    }

    /// The block that instructions are going into.
    pub(crate) fn block(&self) -> BasicBlock<'c> {
        self.builder.get_insert_block().expect("the builder is inside a block")
    }

    /// Goes on at the end of `block`, or before its branch if it has one.
    pub(crate) fn resume(&self, block: BasicBlock<'c>) {
        match block.get_terminator() {
            Some(branch) => self.builder.position_before(&branch),
            None => self.builder.position_at_end(block),
        }
    }

    pub(crate) fn jump(&self, to: BasicBlock<'c>) {
        built(self.builder.build_unconditional_branch(to));
    }

    pub(crate) fn branch(
        &self,
        condition: Value<'c>,
        then: BasicBlock<'c>,
        otherwise: BasicBlock<'c>,
    ) {
        built(self.builder.build_conditional_branch(condition.into_int_value(), then, otherwise));
    }
}

pub(crate) fn result_of(call: CallSiteValue<'_>) -> Value<'_> {
    call.try_as_basic_value().expect_basic("the function returns a value")
}
