//! The values that nodes pass around, and the Rust types that rows read them as.

use tensmith_ir::{DType, Expr, Value};
use tensmith_ops::complex::Numbers;

use crate::heap::TensorId;
use crate::layout::MemoryFormat;
use crate::number::Number;
use crate::program::{Graph, TensorMeta};
use crate::promote::Operand;

#[derive(Clone)]
pub(crate) enum Arg<'p> {
    None,
    Tensor(TensorArg<'p>),
    Number(Number),
    /// The parts of a complex number.
    Complex([f64; 2]),
    Text(&'p str),
    DType(DType),
    MemoryFormat(MemoryFormat),
    List(Vec<Arg<'p>>),
    Graph(&'p Graph),
    /// Something that cannot be computed with, and what it is.
    Opaque(&'static str),
}

#[derive(Clone, Copy)]
pub(crate) struct TensorArg<'p> {
    pub id: TensorId,
    /// Its elements when the argument was looked up.
    pub value: Value,
    pub meta: Option<&'p TensorMeta>,
}

impl TensorArg<'_> {
    /// Whether its value is pairs.
    pub fn is_complex(self) -> bool {
        self.meta.is_some_and(TensorMeta::is_complex)
    }

    pub fn numbers(self) -> Numbers {
        if self.is_complex() { Numbers::Complex(self.value) } else { Numbers::Real(self.value) }
    }
}

impl Arg<'_> {
    /// Whether it is or holds something complex.
    pub fn is_complex(&self) -> bool {
        match self {
            Self::Tensor(tensor) => tensor.is_complex(),
            Self::List(items) => items.iter().any(Self::is_complex),
            other => matches!(other, Self::Complex(_)),
        }
    }

    /// What it is, for an error.
    pub fn describe(&self) -> String {
        match self {
            Self::None => "None".to_owned(),
            Self::Tensor(_) => "a tensor".to_owned(),
            Self::Number(number) => match number.as_f64() {
                Some(value) => value.to_string(),
                None => "a number that is known only at run time".to_owned(),
            },
            Self::Complex(_) => "a complex number".to_owned(),
            Self::Text(text) => format!("{text:?}"),
            Self::DType(dtype) => dtype.to_string(),
            Self::MemoryFormat(_) => "a memory format".to_owned(),
            Self::List(items) => {
                format!(
                    "[{}]",
                    items.iter().take(8).map(Self::describe).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Graph(_) => "a graph".to_owned(),
            Self::Opaque(what) => (*what).to_owned(),
        }
    }
}

/// A Rust type that an argument can be read as.
pub(crate) trait FromArg<'p>: Sized {
    fn from_arg(arg: &Arg<'p>) -> Option<Self>;
}

macro_rules! from_arg {
    ($($ty:ty: $($pattern:pat => $value:expr),+;)*) => {$(
        impl<'p> FromArg<'p> for $ty {
            fn from_arg(arg: &Arg<'p>) -> Option<Self> {
                match *arg {
                    $($pattern => $value,)+
                    _ => None,
                }
            }
        }
    )*};
}

from_arg! {
    TensorArg<'p>: Arg::Tensor(tensor) => Some(tensor);
    Value: Arg::Tensor(tensor) => Some(tensor.value);
    Numbers: Arg::Tensor(tensor) => Some(tensor.numbers());
    Operand: Arg::Tensor(tensor) => Some(Operand::Tensor(tensor.value)),
        Arg::Number(number) => Some(Operand::Number(number));
    Number: Arg::Number(number) => Some(number);
    Expr: Arg::Number(number) => number.as_expr();
    i64: Arg::Number(number) => number.as_expr()?.as_const();
    usize: Arg::Number(number) => number.as_expr()?.as_const()?.try_into().ok();
    bool: Arg::Number(number) => Some(number.as_expr()?.as_const()? != 0);
    f64: Arg::Number(number) => number.as_f64();
    &'p str: Arg::Text(text) => Some(text);
    DType: Arg::DType(dtype) => Some(dtype);
    MemoryFormat: Arg::MemoryFormat(format) => Some(format);
    &'p Graph: Arg::Graph(graph) => Some(graph);
}

impl<'p> FromArg<'p> for Arg<'p> {
    fn from_arg(arg: &Arg<'p>) -> Option<Self> {
        Some(arg.clone())
    }
}

impl<'p, T: FromArg<'p>> FromArg<'p> for Option<T> {
    fn from_arg(arg: &Arg<'p>) -> Option<Self> {
        if matches!(arg, Arg::None) { Some(None) } else { T::from_arg(arg).map(Some) }
    }
}

/// One value reads as a list of it, since overloads often differ in just that.
impl<'p, T: FromArg<'p>> FromArg<'p> for Vec<T> {
    fn from_arg(arg: &Arg<'p>) -> Option<Self> {
        match arg {
            Arg::List(items) => items.iter().map(T::from_arg).collect(),
            _ => Some(vec![T::from_arg(arg)?]),
        }
    }
}
