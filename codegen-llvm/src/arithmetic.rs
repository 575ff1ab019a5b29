//! Lane-wise arithmetic that means what [`tensmith_ir::scalar::eval`] does, with no poison or trap.

use inkwell::values::InstructionOpcode as Op;
use inkwell::{FloatPredicate as Float, IntPredicate as Int};
use tensmith_ir::scalar::{BinaryOp, UnaryOp, compute_type};
use tensmith_ir::tir::VarType;
use tensmith_ir::{Arch, DType};

use crate::Result;
use crate::emitter::{Emitter, Value, built, lanes_of, result_of, shaped};

fn no_instruction<T>(name: &str, dtype: DType) -> Result<T> {
    Err(format!("`{name}` on {dtype} has no instruction"))
}

fn is_constant(value: Value<'_>) -> bool {
    match value {
        Value::VectorValue(vector) => vector.is_const(),
        Value::FloatValue(float) => float.is_const(),
        _ => false,
    }
}

impl<'c> Emitter<'_, 'c> {
    /// The integer `value` with as many lanes as `like`.
    fn int_like(&self, like: Value<'c>, dtype: DType, value: i128) -> Value<'c> {
        self.constant(VarType { dtype, lanes: lanes_of(like) }, dtype.encode_int(value))
    }

    pub(crate) fn unary(&self, op: UnaryOp, dtype: DType, a: Value<'c>) -> Result<Value<'c>> {
        if compute_type(dtype) != dtype {
            return no_instruction(op.word(), dtype);
        }
        if !dtype.is_float() {
            return Ok(match op {
                UnaryOp::Not => self.op(Op::Xor, a, self.int_like(a, dtype, -1)),
                UnaryOp::Neg => self.op(Op::Sub, a.get_type().const_zero(), a),
                UnaryOp::Abs if dtype.is_signed() => {
                    self.intrinsic("llvm.abs", &[a, self.int(DType::Bool, 0)])
                }
                UnaryOp::Abs => a,
                _ => return no_instruction(op.word(), dtype),
            });
        }
        let intrinsic = match (op, a) {
            (UnaryOp::Neg, Value::VectorValue(vector)) => {
                return Ok(built(self.builder.build_float_neg(vector, "")).into());
            }
            (UnaryOp::Neg, _) => {
                return Ok(built(self.builder.build_float_neg(a.into_float_value(), "")).into());
            }
            (UnaryOp::Not, _) => return no_instruction(op.word(), dtype),
            (UnaryOp::Abs, _) => "llvm.fabs",
            (UnaryOp::Sqrt, _) => "llvm.sqrt",
            (UnaryOp::Floor, _) => "llvm.floor",
            (UnaryOp::Ceil, _) => "llvm.ceil",
            (UnaryOp::Trunc, _) => "llvm.trunc",
            (UnaryOp::Round, _) => "llvm.roundeven",
            // The other functions are spelled as in C.
            _ => return Ok(self.libm(op.word(), dtype, &[a])),
        };
        Ok(self.intrinsic(intrinsic, &[a]))
    }

    pub(crate) fn binary(
        &self,
        op: BinaryOp,
        dtype: DType,
        a: Value<'c>,
        b: Value<'c>,
    ) -> Result<Value<'c>> {
        let result = match dtype {
            DType::F32 | DType::F64 => self.float_binary(op, dtype, a, b),
            _ if compute_type(dtype) == dtype => self.int_binary(op, dtype, a, b),
            _ => None,
        };
        result.map_or_else(|| no_instruction(op.word(), dtype), Ok)
    }

    fn float_binary(
        &self,
        op: BinaryOp,
        dtype: DType,
        a: Value<'c>,
        b: Value<'c>,
    ) -> Option<Value<'c>> {
        Some(match op {
            BinaryOp::Add => self.op(Op::FAdd, a, b),
            BinaryOp::Sub => self.op(Op::FSub, a, b),
            BinaryOp::Mul => self.op(Op::FMul, a, b),
            BinaryOp::Div => self.op(Op::FDiv, a, b),
            BinaryOp::Rem => self.libm("fmod", dtype, &[a, b]),
            BinaryOp::Pow | BinaryOp::Atan2 => self.libm(op.word(), dtype, &[a, b]),
            BinaryOp::Min => self.float_extreme([Float::OLT, Float::ULT], a, b),
            BinaryOp::Max => self.float_extreme([Float::OGT, Float::UGT], a, b),
            BinaryOp::Eq => self.compare_floats(Float::OEQ, a, b),
            BinaryOp::Ne => self.compare_floats(Float::UNE, a, b),
            BinaryOp::Lt => self.compare_floats(Float::OLT, a, b),
            BinaryOp::Le => self.compare_floats(Float::OLE, a, b),
            _ => return None,
        })
    }

    /// `b` if it beats `a` or is NaN. Where either is a constant, one comparison is left, and x86
    /// has that with its selection as one instruction.
    fn float_extreme(
        &self,
        [beats, beats_or_nan]: [Float; 2],
        a: Value<'c>,
        b: Value<'c>,
    ) -> Value<'c> {
        let is_nan = |value| self.compare_floats(Float::UNO, value, value);
        if is_constant(a) {
            return self.select(
                is_nan(a),
                a,
                self.select(self.compare_floats(beats_or_nan, b, a), b, a),
            );
        }
        self.select(is_nan(b), b, self.select(self.compare_floats(beats, b, a), b, a))
    }

    fn int_binary(
        &self,
        op: BinaryOp,
        dtype: DType,
        a: Value<'c>,
        b: Value<'c>,
    ) -> Option<Value<'c>> {
        let signed = dtype.is_signed();
        let int = |value: i128| self.int_like(a, dtype, value);
        Some(match op {
            BinaryOp::Add => self.op(Op::Add, a, b),
            BinaryOp::Sub => self.op(Op::Sub, a, b),
            BinaryOp::Mul => self.op(Op::Mul, a, b),
            BinaryOp::And => self.op(Op::And, a, b),
            BinaryOp::Or => self.op(Op::Or, a, b),
            BinaryOp::Xor => self.op(Op::Xor, a, b),
            BinaryOp::Min => {
                self.intrinsic(if signed { "llvm.smin" } else { "llvm.umin" }, &[a, b])
            }
            BinaryOp::Max => {
                self.intrinsic(if signed { "llvm.smax" } else { "llvm.umax" }, &[a, b])
            }
            BinaryOp::Div | BinaryOp::Rem => {
                let [quotient, remainder] = self.divide(signed, a, b, int(1));
                if op == BinaryOp::Div { quotient } else { remainder }
            }
            BinaryOp::Shr if signed => {
                let most = int((dtype.bits() - 1).into());
                self.op(Op::AShr, a, self.intrinsic("llvm.umin", &[b, most]))
            }
            BinaryOp::Shl | BinaryOp::Shr => {
                let shifted = self.op(if op == BinaryOp::Shl { Op::Shl } else { Op::LShr }, a, b);
                self.select(self.compare(Int::ULT, b, int(dtype.bits().into())), shifted, int(0))
            }
            BinaryOp::Eq => self.compare(Int::EQ, a, b),
            BinaryOp::Ne => self.compare(Int::NE, a, b),
            BinaryOp::Lt => self.compare(if signed { Int::SLT } else { Int::ULT }, a, b),
            BinaryOp::Le => self.compare(if signed { Int::SLE } else { Int::ULE }, a, b),
            _ => return None,
        })
    }

    /// The truncated quotient and its remainder, both 0 where `b` is. `one` has the operands' type.
    pub(crate) fn divide(
        &self,
        signed: bool,
        a: Value<'c>,
        b: Value<'c>,
        one: Value<'c>,
    ) -> [Value<'c>; 2] {
        // The divisors that could trap are 0 and -1. Dividing by them is multiplying by them.
        let (could_trap, [div, rem]) = if signed {
            (self.compare(Int::ULE, self.op(Op::Add, b, one), one), [Op::SDiv, Op::SRem])
        } else {
            (self.compare_zero(Int::EQ, b), [Op::UDiv, Op::URem])
        };
        let divisor = self.select(could_trap, one, b);
        let quotient = self.select(could_trap, self.op(Op::Mul, a, b), self.op(div, a, divisor));
        [quotient, self.op(rem, a, divisor)]
    }

    pub(crate) fn mul_add(&self, dtype: DType, [a, b, c]: [Value<'c>; 3]) -> Result<Value<'c>> {
        if matches!(dtype, DType::F32 | DType::F64) && self.target.has_fma() {
            return Ok(self.intrinsic("llvm.fma", &[a, b, c]));
        }
        self.binary(BinaryOp::Add, dtype, self.binary(BinaryOp::Mul, dtype, a, b)?, c)
    }

    pub(crate) fn cast(&self, from: DType, to: DType, a: Value<'c>) -> Result<Value<'c>> {
        let result = self.ty(to, lanes_of(a));
        let half = shaped(self.context.f16_type().into(), lanes_of(a));
        let has_half = self.target.has("f16c") || self.target.arch == Arch::AArch64;
        // Without it LLVM narrows the arithmetic nearby to halves, and then goes lane by lane.
        let fence = |value| self.intrinsic("llvm.arithmetic.fence", &[value]);
        let convert = |opcode| self.convert(opcode, a, result);
        Ok(match (from, to) {
            _ if from == to => a,
            (DType::F16, DType::F32) if has_half => {
                fence(self.convert(Op::FPExt, self.bitcast(a, half), result))
            }
            (DType::F32, DType::F16) if has_half => {
                self.bitcast(self.convert(Op::FPTrunc, fence(a), half), result)
            }
            _ if compute_type(from) != from || compute_type(to) != to => {
                return no_instruction(&format!("cast to {to}"), from);
            }
            (DType::F32, DType::F64) => convert(Op::FPExt),
            (DType::F64, DType::F32) => convert(Op::FPTrunc),
            (DType::F32 | DType::F64, DType::Bool) => {
                self.compare_floats(Float::UNE, a, a.get_type().const_zero())
            }
            (DType::F32 | DType::F64, _) if to.size() < 4 => {
                self.convert(Op::Trunc, self.saturate(from, DType::I32, a), result)
            }
            (DType::F32 | DType::F64, _) => {
                let is_number = self.compare_floats(Float::ORD, a, a);
                self.select(is_number, self.saturate(from, to, a), result.const_zero())
            }
            (_, DType::Bool) => self.compare_zero(Int::NE, a),
            _ if to.is_float() => convert(if from.is_signed() { Op::SIToFP } else { Op::UIToFP }),
            _ if to.bits() < from.bits() => convert(Op::Trunc),
            _ => convert(if from.is_signed() { Op::SExt } else { Op::ZExt }),
        })
    }

    /// Truncates a float to the nearest integer that `to` holds. NaN gives 0 or the least integer,
    /// whose low bits are 0 too.
    fn saturate(&self, from: DType, to: DType, a: Value<'c>) -> Value<'c> {
        let lanes = lanes_of(a);
        let result = self.ty(to, lanes);
        let (intrinsic, opcode, least) = if to.is_signed() {
            ("llvm.fptosi.sat", Op::FPToSI, -(1 << (to.bits() - 1)))
        } else {
            ("llvm.fptoui.sat", Op::FPToUI, 0)
        };
        if self.target.arch != Arch::X86_64 {
            return result_of(self.call_intrinsic(intrinsic, &[result, a.get_type()], &[a]));
        }
        // On x86 the intrinsics would go lane by lane.
        let past_greatest: i128 = least + (1 << to.bits());
        let [low, high] = [least, past_greatest].map(|limit| self.int_like(a, from, limit));
        let raised = self.select(self.compare_floats(Float::OGT, a, low), a, low);
        let overflows = self.compare_floats(Float::OGE, a, high);
        let greatest = self.int_like(a, to, past_greatest - 1);
        self.select(overflows, greatest, self.convert(opcode, raised, result))
    }
}
