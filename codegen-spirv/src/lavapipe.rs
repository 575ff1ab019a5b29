//! Steers round faults of lavapipe, which runs the tests. Each way needs a number that its compiler
//! cannot see through. A real GPU is given a constant there, and so drops their code.

use rspirv::dr::Operand;
use rspirv::spirv::{Decoration, Op};

use crate::emitter::{Class, Emitter, Id};

#[derive(Clone, Copy)]
pub(crate) struct Lavapipe {
    zero: Id,
}

impl Lavapipe {
    /// `two` is the parameter of that name.
    pub fn new(emit: &mut Emitter, two: Id) -> Self {
        let truth = emit.scalar(Class::Bool);
        let is_real_gpu = emit.b.spec_constant_false(truth);
        emit.b.decorate(is_real_gpu, Decoration::SpecId, [Operand::LiteralBit32(0)]);
        let (hidden, [zero, two]) =
            (emit.op(Op::UConvert, Class::U32, &[two]), [0, 2].map(|n| emit.word(n)));
        let hidden = emit.op(Op::ISub, Class::U32, &[hidden, two]);
        Self { zero: emit.select(Class::U32, is_real_gpu, zero, hidden) }
    }

    /// The result of an `or`, kept apart from any select of it. On AVX-512, LLVM may merge the two into
    /// a wrong `vpternlog` (its issue 157929).
    pub fn fenced(self, emit: &mut Emitter, class: Class, mixed: Id) -> Id {
        let zero = if class == Class::U32 {
            self.zero
        } else {
            emit.op(Op::UConvert, class, &[self.zero])
        };
        emit.op(Op::IAdd, class, &[mixed, zero])
    }

    /// A float's zero. With a plain constant, `x * 0` and `0 / x` would be 0 for any `x`, even a NaN.
    pub fn float_zero(self, emit: &mut Emitter, class: Class) -> Id {
        emit.op(Op::ConvertUToF, class, &[self.zero])
    }

    /// Once an invocation has made 65,535 trips in all, every loop ends after its first. So a last loop
    /// of two trips shows whether any was cut short.
    pub fn has_cut_a_loop_short(self, emit: &mut Emitter) -> Id {
        let [zero, two] = [0, 2].map(|n| emit.word(n));
        let (last_trip, trips) =
            (emit.local(Class::U32, zero), emit.op(Op::IAdd, Class::U32, &[self.zero, two]));
        let open = emit.begin_loop(Class::U32, zero, trips);
        emit.effect(Op::Store, &[last_trip, open.counter]);
        emit.end_loop(&open);
        let last_trip = emit.op(Op::Load, Class::U32, &[last_trip]);
        emit.test(Op::IEqual, last_trip, zero)
    }
}
