//! Loads and stores. Only the alignment of a byte is assumed, since a load may change the dtype.

use inkwell::IntPredicate;
use inkwell::module::Linkage;
use inkwell::values::{BasicValue, InstructionOpcode as Op, InstructionValue};
use tensmith_ir::DType;
use tensmith_ir::tir::VarType;

use crate::emitter::{Emitter, Type, Value, built, lanes_of, result_of};

/// Enough for a load of one element, and for the alignment of any vector.
const CACHE_LINE: u32 = 64;

fn unalign(access: Option<InstructionValue<'_>>) {
    let aligned = access.and_then(|access| access.set_alignment(1).ok());
    aligned.expect("a load or a store takes an alignment");
}

impl<'c> Emitter<'_, 'c> {
    /// The type in memory, where a `bool` is a byte.
    pub(crate) fn stored_type(&self, ty: VarType) -> Type<'c> {
        self.ty(if ty.dtype == DType::Bool { DType::U8 } else { ty.dtype }, ty.lanes)
    }

    pub(crate) fn pack_bools(&self, ty: VarType, stored: Value<'c>) -> Value<'c> {
        if ty.dtype == DType::Bool { self.compare_zero(IntPredicate::NE, stored) } else { stored }
    }

    pub(crate) fn unpack_bools(&self, ty: VarType, value: Value<'c>) -> Value<'c> {
        self.convert(Op::ZExt, value, self.stored_type(ty))
    }

    /// The address `count` elements past `pointer`. It may lie outside any buffer.
    pub(crate) fn advance(&self, pointer: Value<'c>, dtype: DType, count: Value<'c>) -> Value<'c> {
        let element = self.stored_type(VarType { dtype, lanes: 1 });
        let (pointer, count) = (pointer.into_pointer_value(), count.into_int_value());
        // SAFETY: one index into a sized type is always well formed.
        built(unsafe { self.builder.build_gep(element, pointer, &[count], "") }).into()
    }

    /// The address of at least `bytes` constant zeros.
    pub(crate) fn zeros(&self, bytes: u32) -> Value<'c> {
        let bytes = bytes.max(CACHE_LINE);
        let name = format!("zeros.{bytes}");
        let global = self.module.get_global(&name).unwrap_or_else(|| {
            let array = self.context.i8_type().array_type(bytes);
            let global = self.module.add_global(array, None, &name);
            global.set_initializer(&array.const_zero());
            global.set_constant(true);
            global.set_linkage(Linkage::Private);
            global.set_alignment(CACHE_LINE);
            global
        });
        global.as_pointer_value().into()
    }

    pub(crate) fn read(&self, ty: Type<'c>, pointer: Value<'c>) -> Value<'c> {
        let value = built(self.builder.build_load(ty, pointer.into_pointer_value(), ""));
        unalign(value.as_instruction_value());
        value
    }

    /// Whether a byte that another thread sets is other than 0. It is read anew every time.
    pub(crate) fn read_flag(&self, pointer: Value<'c>) -> Value<'c> {
        let byte = self.read(self.ty(DType::U8, 1), pointer);
        let marked = byte.as_instruction_value().and_then(|load| load.set_volatile(true).ok());
        marked.expect("a load may be volatile");
        self.compare_zero(IntPredicate::NE, byte)
    }

    pub(crate) fn write(&self, pointer: Value<'c>, value: Value<'c>) {
        unalign(Some(built(self.builder.build_store(pointer.into_pointer_value(), value))));
    }

    pub(crate) fn load(
        &self,
        ty: VarType,
        pointer: Value<'c>,
        mask: Option<Value<'c>>,
    ) -> Value<'c> {
        let stored = self.stored_type(ty);
        let value = match mask {
            None => self.read(stored, pointer),
            Some(mask) if ty.lanes == 1 => {
                self.read(stored, self.select(mask, pointer, self.zeros(0)))
            }
            Some(mask) => {
                let (types, fill) = ([stored, self.pointer_type()], stored.const_zero());
                result_of(self.call_intrinsic("llvm.masked.load", &types, &[pointer, mask, fill]))
            }
        };
        self.pack_bools(ty, value)
    }

    /// Reads lane by lane, with no branch: gather instructions are slower on many processors.
    /// `offsets` count elements of `unit`.
    pub(crate) fn gather(
        &self,
        dtype: DType,
        (base, unit): (Value<'c>, DType),
        offsets: Value<'c>,
        mask: Option<Value<'c>>,
    ) -> Value<'c> {
        self.by_lane(lanes_of(offsets), |lane| {
            let pointer = self.advance(base, unit, self.lane(offsets, lane));
            self.load(VarType { dtype, lanes: 1 }, pointer, mask.map(|mask| self.lane(mask, lane)))
        })
    }

    pub(crate) fn store(
        &self,
        ty: VarType,
        pointer: Value<'c>,
        value: Value<'c>,
        mask: Option<Value<'c>>,
    ) {
        let value = self.unpack_bools(ty, value);
        let Some(mask) = mask else { return self.write(pointer, value) };
        let (value, mask) = (self.as_vector(value), self.as_vector(mask));
        let types = [value.get_type(), self.pointer_type()];
        self.call_intrinsic("llvm.masked.store", &types, &[value, pointer, mask]);
    }

    pub(crate) fn prefetch(&self, pointer: Value<'c>, to_write: bool) {
        let [access, second_level, data] =
            [to_write.into(), 2, 1].map(|code| self.int(DType::I32, code));
        let arguments = [pointer, access, second_level, data];
        self.call_intrinsic("llvm.prefetch", &[self.pointer_type()], &arguments);
    }
}
