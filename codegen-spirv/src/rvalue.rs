//! The value of each lane of a new variable.

use tensmith_ir::DType;
use tensmith_ir::scalar::BinaryOp;
use tensmith_ir::tir::{Rvalue, VarType};

use crate::Result;
use crate::arithmetic::is_signed;
use crate::emitter::{Class, Id};
use crate::kernel::Kernel;

/// Gives one lane of the operand at a position.
type OperandAt<'a> = &'a dyn Fn(usize) -> Id;

impl Kernel<'_> {
    pub fn rvalue(&mut self, value: &Rvalue, ty: VarType) -> Result<Vec<Id>> {
        let VarType { dtype, lanes } = ty;
        let class = Class::of(dtype);
        let from = value.vars().first().map_or(ty, |var| self.code.vars[var.0]);
        let operands: Vec<Vec<Id>> = value.vars().into_iter().map(|var| self.var(var)).collect();
        let (index_dtype, emit) = (self.index_dtype(), &mut self.emit);
        let each_lane = |compute: &mut dyn FnMut(OperandAt<'_>) -> Result<Id>| {
            (0..lanes).map(|lane| compute(&|operand| operands[operand][lane])).collect()
        };
        let in_every_lane = match *value {
            Rvalue::Const(0) if matches!(class, Class::F32 | Class::F64) => {
                self.lavapipe.float_zero(emit, class)
            }
            Rvalue::Const(bits) if is_signed(dtype) => {
                emit.constant(class, dtype.decode_int(bits) as u64)
            }
            Rvalue::Const(bits) => {
                emit.constant(class, bits & (u64::MAX >> (64 - 8 * dtype.size())))
            }
            Rvalue::Index(expr) if dtype == DType::Bool => self.indices.condition(emit, expr)?,
            Rvalue::Index(expr) => {
                let index = self.indices.integer(emit, expr)?;
                emit.cast(index_dtype, dtype, index)?
            }
            Rvalue::Splat(_) => operands[0][0],
            Rvalue::Reduce(kind, _) => {
                let (first, rest) = (operands[0][0], &operands[0][1..]);
                rest.iter()
                    .try_fold(first, |total, &lane| emit.binary(kind.op(), dtype, total, lane))?
            }
            Rvalue::Subgroup(fact) => self.subgroup_fact(fact)?,
            Rvalue::Iota => {
                let lane = |number: u32| {
                    let number = emit.word(number);
                    emit.cast(DType::U32, dtype, number)
                };
                return (0..lanes as u32).map(lane).collect();
            }
            Rvalue::Copy(_) => return each_lane(&mut |own| Ok(own(0))),
            Rvalue::Unary(op, _) => return each_lane(&mut |own| emit.unary(op, dtype, own(0))),
            Rvalue::Binary(BinaryOp::Or, ..) if class != Class::Bool => {
                return each_lane(&mut |own| {
                    let mixed = emit.binary(BinaryOp::Or, dtype, own(0), own(1))?;
                    Ok(self.lavapipe.fenced(emit, class, mixed))
                });
            }
            Rvalue::Binary(op, ..) => {
                return each_lane(&mut |own| emit.binary(op, from.dtype, own(0), own(1)));
            }
            Rvalue::MulAdd(..) => {
                return each_lane(&mut |own| emit.mul_add(dtype, [0, 1, 2].map(own)));
            }
            Rvalue::Select(..) => {
                return each_lane(&mut |own| Ok(emit.select(class, own(0), own(1), own(2))));
            }
            Rvalue::Cast(_) => return each_lane(&mut |own| emit.cast(from.dtype, dtype, own(0))),
            Rvalue::Bitcast(_) if from.lanes == lanes => {
                return each_lane(&mut |own| emit.bitcast(from.dtype, dtype, own(0)));
            }
            Rvalue::SubgroupReduce(kind, _) => {
                return each_lane(&mut |own| emit.subgroup_reduce(kind, dtype, own(0)));
            }
            Rvalue::Shuffle(_, _, ref chosen) => {
                let all = operands.concat();
                return Ok(chosen.iter().map(|&lane| all[lane]).collect());
            }
            Rvalue::Load(address, mask) => return self.load(address, ty, None, mask),
            Rvalue::Gather(address, _, mask) => {
                return self.load(address, ty, Some(&operands[0]), mask);
            }
            _ => return Err(format!("{value:?} has no translation")),
        };
        Ok(vec![in_every_lane; lanes])
    }
}
