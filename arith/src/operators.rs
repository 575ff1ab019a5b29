//! Conversions and overloaded operators.

use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Not, Rem, Sub, SubAssign};

use crate::node::Kind;
use crate::poly::Poly;
use crate::rules::FREE;
use crate::{Expr, Sym};

impl From<i64> for Expr {
    fn from(value: i64) -> Expr {
        Expr::new(Kind::Const(value))
    }
}

impl From<i32> for Expr {
    fn from(value: i32) -> Expr {
        i64::from(value).into()
    }
}

impl From<bool> for Expr {
    fn from(value: bool) -> Expr {
        i64::from(value).into()
    }
}

impl From<usize> for Expr {
    fn from(value: usize) -> Expr {
        i64::try_from(value).map_or_else(|_| Expr::unknown(), Expr::from)
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Expr {
        *expr
    }
}

fn add(a: Expr, b: Expr) -> Expr {
    if b.is(0) { a } else { FREE.sum(&a.poly() + &b.poly()) }
}

fn sub(a: Expr, b: Expr) -> Expr {
    if b.is(0) { a } else { FREE.sum(&a.poly() - &b.poly()) }
}

fn mul(a: Expr, b: Expr) -> Expr {
    if b.is(1) { a } else { FREE.sum(&a.poly() * &b.poly()) }
}

fn div(a: Expr, b: Expr) -> Expr {
    FREE.quotient(a, b)
}

fn rem(a: Expr, b: Expr) -> Expr {
    FREE.remainder(a, b)
}

macro_rules! binary {
    ($($operator:ident $method:ident),*) => {$(
        binary!(@one $operator $method [R: Into<Expr>] Expr, R);
        binary!(@one $operator $method [R: Into<Expr>] Sym, R);
        binary!(@one $operator $method [] i64, Expr);
        binary!(@one $operator $method [] i64, Sym);
    )*};
    (@one $operator:ident $method:ident [$($generics:tt)*] $left:ty, $right:ty) => {
        impl<$($generics)*> $operator<$right> for $left {
            type Output = Expr;

            fn $method(self, right: $right) -> Expr {
                $method(self.into(), right.into())
            }
        }
    };
}

binary!(Add add, Sub sub, Mul mul, Div div, Rem rem);

macro_rules! assigning {
    ($($operator:ident $method:ident $function:ident),*) => {$(
        impl<R: Into<Expr>> $operator<R> for Expr {
            fn $method(&mut self, right: R) {
                *self = $function(*self, right.into());
            }
        }
    )*};
}

assigning!(AddAssign add_assign add, SubAssign sub_assign sub, MulAssign mul_assign mul);

impl Neg for Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        (-&self.poly()).intern()
    }
}

impl Neg for Sym {
    type Output = Expr;

    fn neg(self) -> Expr {
        -Expr::from(self)
    }
}

impl Not for Expr {
    type Output = Expr;

    fn not(self) -> Expr {
        FREE.negation(self)
    }
}

impl<T: Into<Expr>> Sum<T> for Expr {
    fn sum<I: Iterator<Item = T>>(terms: I) -> Expr {
        FREE.sum(Poly::sum(terms.map(|term| term.into().poly())))
    }
}

impl<T: Into<Expr>> Product<T> for Expr {
    fn product<I: Iterator<Item = T>>(factors: I) -> Expr {
        FREE.sum(factors.fold(Poly::constant(1), |all, factor| &all * &factor.into().poly()))
    }
}
