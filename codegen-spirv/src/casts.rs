//! Conversions of one lane, as [`Scalar::cast`](tensmith_ir::Scalar::cast) describes them.

use rspirv::spirv::Op;
use tensmith_ir::DType;
use tensmith_ir::scalar::compute_type;

use crate::Result;
use crate::arithmetic::is_signed;
use crate::emitter::{Class, Emitter, Id};

impl Emitter {
    pub fn cast(&mut self, from: DType, to: DType, a: Id) -> Result<Id> {
        let (source, class) = (Class::of(from), Class::of(to));
        let by_sign = |with, without| if is_signed(from) { with } else { without };
        Ok(match (from, to) {
            _ if from == to => a,
            _ if compute_type(from) != from || compute_type(to) != to => {
                return Err(format!("a GPU has no cast from {from} to {to}"));
            }
            (DType::Bool, _) => {
                let [one, zero] = [1.0, 0.0].map(|number| self.constant(class, to.encode(number)));
                self.select(class, a, one, zero)
            }
            (_, DType::Bool) => {
                let zero = self.constant(source, 0);
                self.test(if from.is_float() { Op::FUnordNotEqual } else { Op::INotEqual }, a, zero)
            }
            _ if from.is_float() && to.is_float() => self.op(Op::FConvert, class, &[a]),
            _ if to.is_float() => self.op(by_sign(Op::ConvertSToF, Op::ConvertUToF), class, &[a]),
            _ if from.is_float() => {
                let whole = self.saturated(from, if to.size() < 4 { DType::I32 } else { to }, a);
                self.wrapped(to, whole)
            }
            _ if source == class => self.wrapped(to, a),
            // Mesa 22.3 takes any result of `SConvert` to be no less than a constant.
            _ if class == Class::U64 && is_signed(from) => {
                let last_bit = self.word(31);
                let high = self.op(Op::ShiftRightArithmetic, source, &[a, last_bit]);
                let halves = self.join(source, &[a, high]);
                self.op(Op::Bitcast, class, &[halves])
            }
            _ => {
                let resized = self.op(Op::UConvert, class, &[a]);
                self.wrapped(to, resized)
            }
        })
    }

    /// A float as an integer of 32 or 64 bits. The instruction is undefined outside that range.
    fn saturated(&mut self, from: DType, to: DType, a: Id) -> Id {
        let (class, (least, greatest)) = (Class::of(to), to.int_range().unwrap_or_default());
        let op = if is_signed(to) { Op::ConvertFToS } else { Op::ConvertFToU };
        let (low, high) = (self.float(from, least as f64), self.float(from, (greatest + 1) as f64));
        let cases = [
            (self.test(Op::FOrdLessThanEqual, a, low), least),
            (self.test(Op::FOrdLessThanEqual, high, a), greatest),
            (self.is_nan(a), 0),
        ];
        let inside = self.op(op, class, &[a]);
        cases.into_iter().fold(inside, |otherwise, (applies, number)| {
            let number = self.constant(class, number as u64);
            self.select(class, applies, number, otherwise)
        })
    }

    /// For two dtypes of one size.
    pub fn bitcast(&mut self, from: DType, to: DType, a: Id) -> Result<Id> {
        Ok(match (Class::of(from), Class::of(to)) {
            (Class::Bool, Class::Bool) => a,
            (Class::Bool, _) => self.cast(DType::Bool, DType::U8, a)?,
            (_, Class::Bool) => self.cast(DType::U8, DType::Bool, a)?,
            (source, class) if source == class => self.wrapped(to, a),
            (_, class) => self.op(Op::Bitcast, class, &[a]),
        })
    }
}
