//! Keeps LLVM 22 from a wrong translation for AVX-512.
//!
//! It makes one `vpternlog` of `(a & mask) | (b & !mask)`, as in a copied sign. If a select then
//! chooses between that and `a`, it folds the select in too, and may give the instruction the wrong
//! truth table (LLVM's issue 157929). A fence, which is no instruction, keeps the two apart.

use inkwell::values::{
    AnyValue, BasicValue, BasicValueEnum, CallSiteValue, FunctionValue, InstructionOpcode,
    InstructionValue, VectorValue,
};
use tensmith_ir::DType;

use crate::emitter::Emitter;

/// Puts a fence after whatever may become a `vpternlog`. It must follow the passes, which make more.
pub(crate) fn fence<'c>(emitter: &Emitter<'_, 'c>, function: FunctionValue<'c>) {
    let instructions = function.get_basic_block_iter().flat_map(|block| block.get_instructions());
    for instruction in instructions.filter(|&it| may_mix_bits(it)).collect::<Vec<_>>() {
        let Ok(mixed) = VectorValue::try_from(instruction.as_any_value_enum()) else { continue };
        let (ty, next) = (mixed.get_type(), instruction.get_next_instruction());
        // Only lanes of these widths have a masked form, and only floats have a fence.
        let lanes = ty.get_size();
        let floats = [(DType::I32, DType::F32), (DType::I64, DType::F64)]
            .map(|(int, float)| [int, float].map(|dtype| emitter.ty(dtype, lanes as _)))
            .into_iter()
            .find_map(|[int, float]| [int, float].contains(&ty.into()).then_some(float));
        let (Some(floats), Some(next)) = (floats, next) else { continue };

        // The copy is the one that is fenced, so that every use of the original can be replaced.
        let copy = instruction.explicit_clone();
        emitter.builder.position_before(&next);
        emitter.builder.insert_instruction(&copy, None);
        let copy = BasicValueEnum::try_from(copy.as_any_value_enum()).expect("it is a vector");
        let fenced = emitter.intrinsic("llvm.arithmetic.fence", &[emitter.bitcast(copy, floats)]);
        mixed.replace_all_uses_with(emitter.bitcast(fenced, ty.into()).into_vector_value());
        instruction.erase_from_basic_block();
    }
}

fn may_mix_bits(instruction: InstructionValue<'_>) -> bool {
    let is_computed = |operand: Option<BasicValueEnum<'_>>| {
        operand.is_some_and(|it| it.as_instruction_value().is_some())
    };
    match instruction.get_opcode() {
        InstructionOpcode::Or => {
            instruction.get_operands().all(|operand| is_computed(operand.and_then(|it| it.value())))
        }
        _ => CallSiteValue::try_from(instruction)
            .ok()
            .and_then(CallSiteValue::get_called_fn_value)
            .is_some_and(|callee| callee.get_name().to_bytes().starts_with(b"llvm.copysign")),
    }
}
