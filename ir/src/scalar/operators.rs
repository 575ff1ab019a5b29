//! The handle with which formulas are written.

use std::ops;

use tensmith_runtime::DType;

use super::{BinaryOp, Fault, Inst, InstId, Scope, UnaryOp, compute_type};

/// A number in a body that is being built.
#[derive(Clone, Copy)]
pub struct Scalar<'s> {
    scope: &'s Scope<'s>,
    id: InstId,
    dtype: DType,
}

/// A [`Scalar`], or a literal that takes the dtype of the other operand.
pub trait Operand<'s> {
    /// The operand, beside `other`.
    fn beside(self, other: Scalar<'s>) -> Scalar<'s>;
}

impl<'s> Operand<'s> for Scalar<'s> {
    fn beside(self, _: Scalar<'s>) -> Scalar<'s> {
        self
    }
}

impl<'s> Operand<'s> for f64 {
    fn beside(self, other: Scalar<'s>) -> Scalar<'s> {
        other.scope.constant(other.dtype, self)
    }
}

impl<'s> Operand<'s> for i64 {
    fn beside(self, other: Scalar<'s>) -> Scalar<'s> {
        other.scope.int(other.dtype, self.into())
    }
}

macro_rules! unary_methods {
    ($($name:ident $op:ident),*) => {$(
        #[doc = concat!("[`UnaryOp::", stringify!($op), "`].")]
        pub fn $name(self) -> Self {
            self.unary(UnaryOp::$op)
        }
    )*};
}

macro_rules! binary_methods {
    ($($name:ident $op:ident),*) => {$(
        #[doc = concat!("[`BinaryOp::", stringify!($op), "`].")]
        pub fn $name(self, other: impl Operand<'s>) -> Self {
            self.binary(BinaryOp::$op, other)
        }
    )*};
}

impl<'s> Scalar<'s> {
    pub(super) fn new(scope: &'s Scope<'s>, id: InstId, dtype: DType) -> Self {
        Self { scope, id, dtype }
    }

    /// The scope that it lives in.
    pub fn scope(self) -> &'s Scope<'s> {
        self.scope
    }

    /// **Unstable.** The instruction that gives it.
    pub fn id(self) -> InstId {
        self.id
    }

    /// Its dtype.
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// Its bits, if it is a constant.
    #[doc(hidden)]
    pub fn const_bits(self) -> Option<u64> {
        match self.scope.inst(self.id).0 {
            Inst::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// A literal of the same dtype.
    pub fn like(self, literal: impl Operand<'s>) -> Self {
        literal.beside(self)
    }

    /// Converted to `dtype`.
    ///
    /// To a boolean, it is whether the number differs from 0. To a float, it rounds to nearest even;
    /// to one narrower than `f32` it goes through `f32`, as the frameworks do. From an integer to an
    /// integer it wraps. From a float to an integer it truncates and saturates, with NaN as 0; to
    /// one narrower than 32 bits it goes through `i32`, and wraps from there.
    pub fn cast(self, dtype: DType) -> Self {
        self.scope.add(Inst::Cast(self.id), dtype)
    }

    /// Converted to the dtype in which its arithmetic is done.
    pub fn widen(self) -> Self {
        self.cast(compute_type(self.dtype))
    }

    /// The same bits as a `dtype` of the same size.
    pub fn bitcast(self, dtype: DType) -> Self {
        self.scope.add(Inst::Bitcast(self.id), dtype)
    }

    /// Applies `op`.
    pub fn unary(self, op: UnaryOp) -> Self {
        let wide = self.widen();
        self.scope.add(Inst::Unary(op, wide.id), wide.dtype).cast(self.dtype)
    }

    /// Applies `op`. An integer division or remainder by zero makes the computation fail.
    pub fn binary(self, op: BinaryOp, other: impl Operand<'s>) -> Self {
        let mut other = other.beside(self);
        if other.dtype != self.dtype {
            let (a, b) = (self.dtype, other.dtype);
            return self
                .scope
                .fail(format!("the operands are {a} and {b}, but must have one dtype"));
        }
        if matches!(op, BinaryOp::Div | BinaryOp::Rem) && self.dtype.is_int() {
            other = other.checked(other.ne(0), Fault::DivisionByZero);
        }
        let wide = self.widen();
        let inst = Inst::Binary(op, wide.id, other.widen().id);
        if op.is_comparison() {
            self.scope.add(inst, DType::Bool)
        } else {
            self.scope.add(inst, wide.dtype).cast(self.dtype)
        }
    }

    /// `self * factor + addend`, on `f32` or `f64`, fused where the target can.
    pub fn mul_add(self, factor: impl Operand<'s>, addend: impl Operand<'s>) -> Self {
        let inst = Inst::MulAdd(self.id, factor.beside(self).id, addend.beside(self).id);
        self.scope.add(inst, self.dtype)
    }

    /// `then` if this boolean is true, else `otherwise`.
    pub fn select(self, then: Self, otherwise: impl Operand<'s>) -> Self {
        self.scope.add(Inst::Select(self.id, then.id, otherwise.beside(then).id), then.dtype)
    }

    /// The same number; the computation fails unless `ok` is true.
    pub fn checked(self, ok: Self, fault: Fault) -> Self {
        self.scope.add(Inst::Checked(self.id, ok.id, fault), self.dtype)
    }

    /// Whether it is greater.
    pub fn gt(self, other: impl Operand<'s>) -> Self {
        other.beside(self).lt(self)
    }

    /// Whether it is greater or equal.
    pub fn ge(self, other: impl Operand<'s>) -> Self {
        other.beside(self).le(self)
    }

    /// Whether it is NaN.
    pub fn is_nan(self) -> Self {
        if self.dtype.is_float() { self.ne(self) } else { self.scope.condition(false.into()) }
    }

    unary_methods!(abs Abs, sqrt Sqrt, floor Floor, ceil Ceil, trunc Trunc, round Round, exp Exp,
        expm1 Expm1, log Log, log1p Log1p, sin Sin, cos Cos, tanh Tanh, erf Erf);
    binary_methods!(min Min, max Max, pow Pow, eq Eq, ne Ne, lt Lt, le Le);
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<'s, T: Operand<'s>> ops::$trait<T> for Scalar<'s> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(BinaryOp::$op, other)
            }
        }

        impl<'s> ops::$trait<Scalar<'s>> for f64 {
            type Output = Scalar<'s>;

            fn $method(self, other: Scalar<'s>) -> Scalar<'s> {
                other.like(self).binary(BinaryOp::$op, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem, BitAnd bitand And,
    BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr);

impl ops::Neg for Scalar<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(UnaryOp::Neg)
    }
}

impl ops::Not for Scalar<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(UnaryOp::Not)
    }
}
