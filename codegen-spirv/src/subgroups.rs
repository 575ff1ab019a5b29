//! What the invocations of a subgroup do together.

use rspirv::dr::Operand;
use rspirv::spirv::{GroupOperation, Op, Scope};
use tensmith_ir::tir::SubgroupFact;
use tensmith_ir::{DType, Reduction};

use crate::Result;
use crate::arithmetic::is_signed;
use crate::emitter::{Class, Emitter, Id};
use crate::kernel::Kernel;

impl Kernel<'_> {
    pub fn subgroup_fact(&mut self, fact: SubgroupFact) -> Result<Id> {
        let scope = self.emit.word(Scope::Subgroup as u32);
        match fact {
            SubgroupFact::Number => self.emit.cast(DType::U32, DType::I64, self.subgroups[0]),
            SubgroupFact::Count => self.emit.cast(DType::U32, DType::I64, self.subgroups[1]),
            SubgroupFact::IsLeader => {
                Ok(self.emit.op(Op::GroupNonUniformElect, Class::Bool, &[scope]))
            }
            _ => Err(format!("`{}` has no translation", fact.word())),
        }
    }
}

impl Emitter {
    pub fn subgroup_reduce(&mut self, kind: Reduction, dtype: DType, own: Id) -> Result<Id> {
        let (class, scope) = (Class::of(dtype), self.word(Scope::Subgroup as u32));
        let op = match (kind, class) {
            _ if dtype.is_float() && class == Class::U32 => {
                return Err(format!("a GPU cannot reduce {dtype}"));
            }
            (Reduction::Max, Class::Bool) => {
                return Ok(self.test(Op::GroupNonUniformAny, scope, own));
            }
            (_, Class::Bool) => return Ok(self.test(Op::GroupNonUniformAll, scope, own)),
            (Reduction::Sum, Class::F32 | Class::F64) => Op::GroupNonUniformFAdd,
            (Reduction::Product, Class::F32 | Class::F64) => Op::GroupNonUniformFMul,
            (Reduction::Max, Class::F32 | Class::F64) => Op::GroupNonUniformFMax,
            (Reduction::Min, Class::F32 | Class::F64) => Op::GroupNonUniformFMin,
            (Reduction::Sum, _) => Op::GroupNonUniformIAdd,
            (Reduction::Product, _) => Op::GroupNonUniformIMul,
            (Reduction::Max, _) if is_signed(dtype) => Op::GroupNonUniformSMax,
            (Reduction::Max, _) => Op::GroupNonUniformUMax,
            (Reduction::Min, _) if is_signed(dtype) => Op::GroupNonUniformSMin,
            (Reduction::Min, _) => Op::GroupNonUniformUMin,
            _ => return Err(format!("a GPU cannot reduce by `{}`", kind.word())),
        };
        let operands =
            vec![Operand::IdScope(scope), GroupOperation::Reduce.into(), Operand::IdRef(own)];
        let ty = self.scalar(class);
        let total = self.instruction(op, ty, operands);
        if !matches!(op, Op::GroupNonUniformFMax | Op::GroupNonUniformFMin) {
            return Ok(self.wrapped(dtype, total));
        }
        // Those two drop a NaN.
        let (is_nan, nan) = (self.is_nan(own), self.float(dtype, f64::NAN));
        let has_nan = self.test(Op::GroupNonUniformAny, scope, is_nan);
        Ok(self.select(class, has_nan, nan, total))
    }
}
