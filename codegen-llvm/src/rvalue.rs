//! The right-hand sides of declarations. Operand types are checked here, as LLVM assumes them.

use tensmith_ir::DType;
use tensmith_ir::tir::{Rvalue, VarType};

use crate::Result;
use crate::emitter::Value;
use crate::kernel::Kernel;

impl<'c> Kernel<'_, 'c> {
    pub(crate) fn rvalue(&mut self, rvalue: &Rvalue, ty: VarType) -> Result<Value<'c>> {
        let (emit, VarType { dtype, lanes }) = (self.emit, ty);
        let misfit = || Err(format!("the result cannot be {lanes} lanes of {dtype}"));
        Ok(match *rvalue {
            Rvalue::Const(bits) => emit.constant(ty, bits),
            Rvalue::Index(expr) if dtype == DType::Bool => emit.splat(self.condition(expr)?, lanes),
            Rvalue::Index(expr) => {
                emit.splat(emit.cast(DType::I64, dtype, self.index(expr)?)?, lanes)
            }
            Rvalue::Iota => emit.by_lane(lanes, |lane| {
                emit.constant(VarType { dtype, lanes: 1 }, dtype.encode_int(lane as i128))
            }),
            Rvalue::Copy(a) => self.var(a, dtype, lanes)?,
            Rvalue::Splat(a) => emit.splat(self.var(a, dtype, 1)?, lanes),
            Rvalue::Load(address, mask) => {
                emit.load(ty, self.address(address)?, self.mask(mask, lanes)?)
            }
            Rvalue::Gather(address, offsets, mask) => {
                let base = (self.address(address)?, self.code.buffers[address.buffer.0].dtype);
                let offsets = self.var(offsets, DType::I64, lanes)?;
                emit.gather(dtype, base, offsets, self.mask(mask, lanes)?)
            }
            Rvalue::Unary(op, a) => emit.unary(op, dtype, self.var(a, dtype, lanes)?)?,
            Rvalue::Binary(op, ..) if op.is_comparison() && dtype != DType::Bool => {
                return misfit();
            }
            Rvalue::Binary(op, a, b) => {
                let of = if op.is_comparison() { self.type_of(a)?.dtype } else { dtype };
                emit.binary(op, of, self.var(a, of, lanes)?, self.var(b, of, lanes)?)?
            }
            Rvalue::MulAdd(a, b, c) => {
                let [a, b, c] = [a, b, c].map(|var| self.var(var, dtype, lanes));
                emit.mul_add(dtype, [a?, b?, c?])?
            }
            Rvalue::Select(condition, a, b) => {
                let condition = self.var(condition, DType::Bool, lanes)?;
                emit.select(condition, self.var(a, dtype, lanes)?, self.var(b, dtype, lanes)?)
            }
            Rvalue::Cast(a) => {
                let from = self.type_of(a)?.dtype;
                emit.cast(from, dtype, self.var(a, from, lanes)?)?
            }
            Rvalue::Bitcast(a) => {
                let from = self.type_of(a)?;
                if from.lanes * from.dtype.size() != lanes * dtype.size() {
                    return misfit();
                }
                let bytes = emit.unpack_bools(from, self.var(a, from.dtype, from.lanes)?);
                emit.pack_bools(ty, emit.bitcast(bytes, emit.stored_type(ty)))
            }
            Rvalue::Shuffle(a, b, ref picks) => {
                let width = self.type_of(a)?.lanes;
                if picks.len() != lanes || picks.iter().any(|&pick| pick >= 2 * width) {
                    return misfit();
                }
                let (a, b) = (self.var(a, dtype, width)?, self.var(b, dtype, width)?);
                emit.shuffle(a, b, picks.iter().copied())
            }
            Rvalue::Reduce(kind, a) if lanes == 1 => {
                emit.reduce(kind, dtype, self.var(a, dtype, self.type_of(a)?.lanes)?)?
            }
            Rvalue::PairSum(a, b) => {
                let (left, right) = match dtype {
                    DType::I32 => (DType::I16, DType::I16),
                    DType::I16 => (DType::U8, DType::I8),
                    _ => return misfit(),
                };
                emit.pair_sum(ty, self.var(a, left, 2 * lanes)?, self.var(b, right, 2 * lanes)?)
            }
            Rvalue::QuadSum(total, a, b) if dtype == DType::I32 => {
                let left = if self.type_of(a)?.dtype == DType::U8 { DType::U8 } else { DType::I8 };
                let (a, b) = (self.var(a, left, 4 * lanes)?, self.var(b, DType::I8, 4 * lanes)?);
                emit.quad_sum(left, self.var(total, dtype, lanes)?, a, b)
            }
            _ => return misfit(),
        })
    }
}
