//! Arithmetic on one lane. SPIR-V leaves undefined much that the loop IR defines, such as a long
//! shift, a zero divisor and a NaN's minimum, so those cases are picked out.

use rspirv::spirv::{Decoration, GlslStd450Op as Glsl, Op};
use tensmith_ir::DType;
use tensmith_ir::scalar::{BinaryOp, UnaryOp, compute_type};

use crate::Result;
use crate::emitter::{Class, Emitter, Id};

pub(crate) fn is_signed(dtype: DType) -> bool {
    matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64)
}

fn no_instruction<T>(name: &str, dtype: DType) -> Result<T> {
    Err(format!("a GPU has no `{name}` of {dtype}"))
}

impl Emitter {
    /// Forbids the driver to reorder a float's arithmetic, on which the maths functions rely.
    fn exact(&mut self, result: Id) -> Id {
        self.b.decorate(result, Decoration::NoContraction, []);
        result
    }

    pub fn test(&mut self, op: Op, a: Id, b: Id) -> Id {
        self.op(op, Class::Bool, &[a, b])
    }

    pub fn is_nan(&mut self, a: Id) -> Id {
        self.op(Op::IsNan, Class::Bool, &[a])
    }

    pub fn float(&mut self, dtype: DType, value: f64) -> Id {
        self.constant(Class::of(dtype), dtype.encode(value))
    }

    /// The register for a `dtype` whose bits are the low ones of `a`.
    pub fn wrapped(&mut self, dtype: DType, a: Id) -> Id {
        let (zero, bits) = (self.word(0), self.word(8 * dtype.size() as u32));
        match dtype {
            _ if dtype.size() >= 4 => a,
            _ if is_signed(dtype) => self.op(Op::BitFieldSExtract, Class::U32, &[a, zero, bits]),
            _ => self.op(Op::BitFieldUExtract, Class::U32, &[a, zero, bits]),
        }
    }

    pub fn unary(&mut self, op: UnaryOp, dtype: DType, a: Id) -> Result<Id> {
        let class = Class::of(dtype);
        let result = match (op, class) {
            _ if compute_type(dtype) != dtype => return no_instruction(op.word(), dtype),
            (UnaryOp::Not, Class::Bool) => return Ok(self.op(Op::LogicalNot, class, &[a])),
            (_, Class::Bool) => return Ok(a),
            (_, Class::F32 | Class::F64) => return self.float_unary(op, dtype, a),
            (UnaryOp::Not, _) => self.op(Op::Not, class, &[a]),
            (UnaryOp::Neg, _) => self.op(Op::SNegate, class, &[a]),
            (UnaryOp::Abs, _) if is_signed(dtype) => self.call(Glsl::SAbs, class, &[a]),
            (UnaryOp::Abs, _) => a,
            _ => return no_instruction(op.word(), dtype),
        };
        Ok(self.wrapped(dtype, result))
    }

    fn float_unary(&mut self, op: UnaryOp, dtype: DType, a: Id) -> Result<Id> {
        let class = Class::of(dtype);
        let function = match op {
            UnaryOp::Neg => {
                let negated = self.op(Op::FNegate, class, &[a]);
                return Ok(self.exact(negated));
            }
            UnaryOp::Abs => Glsl::FAbs,
            UnaryOp::Sqrt => Glsl::Sqrt,
            UnaryOp::Floor => Glsl::Floor,
            UnaryOp::Ceil => Glsl::Ceil,
            UnaryOp::Trunc => Glsl::Trunc,
            UnaryOp::Round => Glsl::RoundEven,
            _ => return no_instruction(op.word(), dtype),
        };
        let result = self.call(function, class, &[a]);
        let result = self.exact(result);
        if op != UnaryOp::Sqrt {
            return Ok(result);
        }
        let (zero, nan) = (self.float(dtype, 0.0), self.float(dtype, f64::NAN));
        let is_negative = self.test(Op::FOrdLessThan, a, zero);
        Ok(self.select(class, is_negative, nan, result))
    }

    /// `dtype` is that of the operands.
    pub fn binary(&mut self, op: BinaryOp, dtype: DType, a: Id, b: Id) -> Result<Id> {
        match Class::of(dtype) {
            _ if compute_type(dtype) != dtype => no_instruction(op.word(), dtype),
            Class::Bool => self.logic(op, a, b),
            Class::F32 | Class::F64 => self.float_binary(op, dtype, a, b),
            _ => self.int_binary(op, dtype, a, b),
        }
    }

    fn logic(&mut self, op: BinaryOp, a: Id, b: Id) -> Result<Id> {
        let (opcode, a) = match op {
            BinaryOp::And | BinaryOp::Min => (Op::LogicalAnd, a),
            BinaryOp::Or | BinaryOp::Max => (Op::LogicalOr, a),
            BinaryOp::Xor | BinaryOp::Ne => (Op::LogicalNotEqual, a),
            BinaryOp::Eq => (Op::LogicalEqual, a),
            BinaryOp::Lt => (Op::LogicalAnd, self.op(Op::LogicalNot, Class::Bool, &[a])),
            BinaryOp::Le => (Op::LogicalOr, self.op(Op::LogicalNot, Class::Bool, &[a])),
            _ => return no_instruction(op.word(), DType::Bool),
        };
        Ok(self.test(opcode, a, b))
    }

    fn float_binary(&mut self, op: BinaryOp, dtype: DType, a: Id, b: Id) -> Result<Id> {
        let class = Class::of(dtype);
        let opcode = match op {
            BinaryOp::Add => Op::FAdd,
            BinaryOp::Sub => Op::FSub,
            BinaryOp::Mul => Op::FMul,
            BinaryOp::Div => Op::FDiv,
            BinaryOp::Eq => return Ok(self.test(Op::FOrdEqual, a, b)),
            BinaryOp::Ne => return Ok(self.test(Op::FUnordNotEqual, a, b)),
            BinaryOp::Lt => return Ok(self.test(Op::FOrdLessThan, a, b)),
            BinaryOp::Le => return Ok(self.test(Op::FOrdLessThanEqual, a, b)),
            BinaryOp::Min | BinaryOp::Max => {
                let (low, high) = if op == BinaryOp::Min { (b, a) } else { (a, b) };
                let (wins, is_nan) = (self.test(Op::FOrdLessThan, low, high), self.is_nan(b));
                let is_second = self.test(Op::LogicalOr, wins, is_nan);
                return Ok(self.select(class, is_second, b, a));
            }
            _ => return no_instruction(op.word(), dtype),
        };
        let result = self.op(opcode, class, &[a, b]);
        Ok(self.exact(result))
    }

    pub fn mul_add(&mut self, dtype: DType, operands: [Id; 3]) -> Result<Id> {
        if compute_type(dtype) != dtype {
            return no_instruction("mul_add", dtype);
        }
        let result = self.call(Glsl::Fma, Class::of(dtype), &operands);
        Ok(self.exact(result))
    }

    fn int_binary(&mut self, op: BinaryOp, dtype: DType, a: Id, b: Id) -> Result<Id> {
        let (class, signed) = (Class::of(dtype), is_signed(dtype));
        let by_sign = |with, without| if signed { with } else { without };
        let opcode = match op {
            BinaryOp::Add => Op::IAdd,
            BinaryOp::Sub => Op::ISub,
            BinaryOp::Mul => Op::IMul,
            BinaryOp::And => Op::BitwiseAnd,
            BinaryOp::Or => Op::BitwiseOr,
            BinaryOp::Xor => Op::BitwiseXor,
            BinaryOp::Eq => return Ok(self.test(Op::IEqual, a, b)),
            BinaryOp::Ne => return Ok(self.test(Op::INotEqual, a, b)),
            BinaryOp::Lt => return Ok(self.test(by_sign(Op::SLessThan, Op::ULessThan), a, b)),
            BinaryOp::Le => {
                return Ok(self.test(by_sign(Op::SLessThanEqual, Op::ULessThanEqual), a, b));
            }
            BinaryOp::Min if signed => return Ok(self.call(Glsl::SMin, class, &[a, b])),
            BinaryOp::Min => return Ok(self.call(Glsl::UMin, class, &[a, b])),
            BinaryOp::Max if signed => return Ok(self.call(Glsl::SMax, class, &[a, b])),
            BinaryOp::Max => return Ok(self.call(Glsl::UMax, class, &[a, b])),
            BinaryOp::Shl | BinaryOp::Shr => return Ok(self.shift(op, dtype, a, b)),
            BinaryOp::Div | BinaryOp::Rem => return Ok(self.division(op, dtype, a, b)),
            _ => return no_instruction(op.word(), dtype),
        };
        let result = self.op(opcode, class, &[a, b]);
        Ok(self.wrapped(dtype, result))
    }

    fn shift(&mut self, op: BinaryOp, dtype: DType, a: Id, amount: Id) -> Id {
        let class = Class::of(dtype);
        let (zero, last) =
            (self.constant(class, 0), self.constant(class, (dtype.bits() - 1).into()));
        let limited = self.call(Glsl::UMin, class, &[amount, last]);
        let opcode = match op {
            BinaryOp::Shl => Op::ShiftLeftLogical,
            _ if is_signed(dtype) => {
                return self.op(Op::ShiftRightArithmetic, class, &[a, limited]);
            }
            _ => Op::ShiftRightLogical,
        };
        let (shifted, fits) =
            (self.op(opcode, class, &[a, limited]), self.test(Op::ULessThanEqual, amount, last));
        let result = self.select(class, fits, shifted, zero);
        self.wrapped(dtype, result)
    }

    fn division(&mut self, op: BinaryOp, dtype: DType, a: Id, b: Id) -> Id {
        let class = Class::of(dtype);
        let (zero, quotient) =
            (self.constant(class, 0), self.quotient(class, is_signed(dtype), a, b));
        let result = match op {
            BinaryOp::Div => quotient,
            _ => {
                let (rest, by_zero) =
                    (self.rest(class, a, b, quotient), self.test(Op::IEqual, b, zero));
                self.select(class, by_zero, zero, rest)
            }
        };
        self.wrapped(dtype, result)
    }

    /// `a / b` rounded toward zero, and 0 if `b` is.
    pub fn quotient(&mut self, class: Class, signed: bool, a: Id, b: Id) -> Id {
        let [zero, one, minus_one] = [0, 1, u64::MAX].map(|bits| self.constant(class, bits));
        let mut is_special = self.test(Op::IEqual, b, zero);
        if signed {
            let may_overflow = self.test(Op::IEqual, b, minus_one);
            is_special = self.test(Op::LogicalOr, is_special, may_overflow);
        }
        let divisor = self.select(class, is_special, one, b);
        let quotient = self.op(if signed { Op::SDiv } else { Op::UDiv }, class, &[a, divisor]);
        // For a divisor of 0 or -1, the product is the quotient.
        let product = self.op(Op::IMul, class, &[a, b]);
        self.select(class, is_special, product, quotient)
    }

    /// `a - b * quotient`. Vulkan's own remainder is undefined for negative operands.
    pub fn rest(&mut self, class: Class, a: Id, b: Id, quotient: Id) -> Id {
        let whole = self.op(Op::IMul, class, &[b, quotient]);
        self.op(Op::ISub, class, &[a, whole])
    }
}
