//! Named operators: the trait that they implement, their attributes, and the registry.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use indexmap::IndexMap;
use tensmith_arith::Expr;
use tensmith_runtime::DType;

use crate::{Builder, Error, Result, Value};

/// A named operator. Declare its struct with [`op!`](crate::op), then say what it computes.
pub trait Op: Attributes {
    /// Builds the results from other operators, computations or builtins.
    ///
    /// This is the operator's whole meaning: its type rule, constant folding, interpretation and
    /// code all come from here. It must refuse inputs that it cannot take, and give the same
    /// definition when it is called again on inputs of the same types.
    fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>>;
}

/// An operator's name and attributes as plain data. [`op!`](crate::op) implements it.
pub trait Attributes: Any + Debug + Send + Sync {
    /// The name in the text form.
    fn name(&self) -> &'static str;

    /// Every attribute, in the order of declaration.
    fn attrs(&self) -> Vec<(&'static str, Attr)>;

    /// The same operator with other attributes.
    fn with_attrs(&self, attrs: &[(&str, Attr)]) -> Result<Arc<dyn Op>>;
}

impl dyn Op {
    /// The operator, if it is a `T`.
    pub fn downcast<T: Op>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

/// The inputs as an array, or an error if there are not `N` of them.
pub fn arity<const N: usize>(inputs: &[Value]) -> Result<[Value; N]> {
    inputs
        .try_into()
        .map_err(|_| Error::invalid(format!("expected {N} inputs, found {}", inputs.len())))
}

/// An attribute's value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Attr {
    /// An integer, possibly symbolic; also a truth value.
    Int(Expr),
    /// The bits of an `f64`.
    Float(u64),
    /// One of a few choices, such as a dtype or a mode.
    Word(String),
    /// Several values.
    List(Vec<Attr>),
    /// No value.
    Absent,
}

impl Attr {
    /// This attribute with every integer changed.
    #[must_use]
    pub fn map(&self, change: &mut dyn FnMut(Expr) -> Expr) -> Self {
        match self {
            Self::Int(value) => Self::Int(change(*value)),
            Self::List(items) => Self::List(items.iter().map(|item| item.map(change)).collect()),
            _ => self.clone(),
        }
    }

    /// Reads the attribute `name` of the operator `op` from `attrs`.
    #[doc(hidden)]
    pub fn read<T: AttrValue>(op: &str, name: &str, attrs: &[(&str, Self)]) -> Result<T> {
        let given = attrs.iter().find(|(key, _)| *key == name).map(|(_, value)| value);
        T::from_attr(given.unwrap_or(&Self::Absent)).ok_or_else(|| {
            let fault =
                if given.is_some() { "has a value of the wrong kind" } else { "is missing" };
            Error::invalid(format!("attribute `{name}` of `{op}` {fault}"))
        })
    }
}

/// A Rust type that an attribute can have.
pub trait AttrValue: Sized {
    /// The value as data.
    fn to_attr(&self) -> Attr;

    /// The value, if `attr` is one of this type.
    fn from_attr(attr: &Attr) -> Option<Self>;
}

macro_rules! attr_values {
    ($($ty:ty: $value:ident => $to:expr, $pattern:pat => $from:expr;)*) => {$(
        impl AttrValue for $ty {
            fn to_attr(&self) -> Attr {
                let $value = self;
                $to
            }

            fn from_attr(attr: &Attr) -> Option<Self> {
                match attr {
                    $pattern => $from,
                    _ => None,
                }
            }
        }
    )*};
}

attr_values! {
    Expr: v => Attr::Int(*v), Attr::Int(e) => Some(*e);
    i64: v => Attr::Int((*v).into()), Attr::Int(e) => e.as_const();
    usize: v => Attr::Int((*v).into()), Attr::Int(e) => e.as_const()?.try_into().ok();
    bool: v => Attr::Word(v.to_string()), Attr::Word(word) => word.parse().ok();
    DType: v => Attr::Word(v.to_string()), Attr::Word(word) => word.parse().ok();
}

impl AttrValue for f64 {
    fn to_attr(&self) -> Attr {
        Attr::Float(self.to_bits())
    }

    fn from_attr(attr: &Attr) -> Option<Self> {
        match attr {
            Attr::Float(bits) => Some(Self::from_bits(*bits)),
            Attr::Int(value) => Some(value.as_const()? as Self),
            _ => None,
        }
    }
}

impl<T: AttrValue> AttrValue for Vec<T> {
    fn to_attr(&self) -> Attr {
        Attr::List(self.iter().map(T::to_attr).collect())
    }

    fn from_attr(attr: &Attr) -> Option<Self> {
        match attr {
            Attr::List(items) => items.iter().map(T::from_attr).collect(),
            _ => None,
        }
    }
}

impl<T: AttrValue> AttrValue for Option<T> {
    fn to_attr(&self) -> Attr {
        self.as_ref().map_or(Attr::Absent, T::to_attr)
    }

    fn from_attr(attr: &Attr) -> Option<Self> {
        match attr {
            Attr::Absent => Some(None),
            _ => T::from_attr(attr).map(Some),
        }
    }
}

/// Declares an operator's struct, with its name in the text form and its attributes.
///
/// ```
/// use tensmith_ir::{Builder, Op, Result, Value, arity, op};
///
/// op! {
///     /// Multiplies by a number.
///     pub struct Scale = "scale" {
///         /// The number.
///         factor: f64,
///     }
/// }
///
/// impl Op for Scale {
///     fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
///         let [x] = arity(inputs)?;
///         Ok(vec![b.compute(&b.dims(x)?, |k, i| k.load(x, i) * self.factor)?])
///     }
/// }
///
/// let mut registry = tensmith_ir::Registry::default();
/// registry.add(Scale::NAME, Scale::from_attrs);
/// assert!(registry.build("scale", &[]).is_err());
/// ```
#[macro_export]
macro_rules! op {
    ($(#[$meta:meta])* $vis:vis struct $op:ident = $name:literal
        $({ $($(#[$field_meta:meta])* $field:ident: $ty:ty),* $(,)? })? $(;)?) => {
        $crate::op!(@declare $(#[$meta])* $vis $op $({ $($(#[$field_meta])* $field: $ty),* })?);

        impl $op {
            /// The name in the text form.
            pub const NAME: &'static str = $name;

            /// The operator with these attributes.
            pub fn from_attrs(
                attrs: &[(&str, $crate::Attr)],
            ) -> $crate::Result<::std::sync::Arc<dyn $crate::Op>> {
                let known: &[&str] = &[$($(stringify!($field)),*)?];
                if let Some((key, _)) = attrs.iter().find(|(key, _)| !known.contains(key)) {
                    let cause = format!("`{}` has no attribute `{key}`", $name);
                    return Err($crate::Error::invalid(cause));
                }
                Ok(::std::sync::Arc::new(Self {
                    $($($field: $crate::Attr::read($name, stringify!($field), attrs)?),*)?
                }))
            }
        }

        impl $crate::Attributes for $op {
            fn name(&self) -> &'static str {
                $name
            }

            fn attrs(&self) -> Vec<(&'static str, $crate::Attr)> {
                vec![$($((stringify!($field), $crate::AttrValue::to_attr(&self.$field))),*)?]
            }

            fn with_attrs(
                &self,
                attrs: &[(&str, $crate::Attr)],
            ) -> $crate::Result<::std::sync::Arc<dyn $crate::Op>> {
                Self::from_attrs(attrs)
            }
        }
    };
    (@declare $(#[$meta:meta])* $vis:vis $op:ident) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug)]
        $vis struct $op;
    };
    (@declare $(#[$meta:meta])* $vis:vis $op:ident
        { $($(#[$field_meta:meta])* $field:ident: $ty:ty),* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug)]
        $vis struct $op {
            $($(#[$field_meta])* pub $field: $ty),*
        }
    };
}

/// Declares an enum whose variants are words of the text form, usable as an attribute.
#[macro_export]
macro_rules! word_enum {
    ($(#[$meta:meta])* $vis:vis enum $name:ident {
        $($(#[$variant_meta:meta])* $variant:ident = $word:literal),* $(,)?
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        $vis enum $name {
            $($(#[$variant_meta])* #[doc = concat!("Written `", $word, "`.")] $variant),*
        }

        impl $name {
            /// Every variant.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The word in the text form.
            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),*
                }
            }

            /// The variant that is written `word`.
            pub fn from_word(word: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.word() == word)
            }
        }

        impl $crate::AttrValue for $name {
            fn to_attr(&self) -> $crate::Attr {
                $crate::Attr::Word(self.word().to_owned())
            }

            fn from_attr(attr: &$crate::Attr) -> Option<Self> {
                match attr {
                    $crate::Attr::Word(word) => Self::from_word(word),
                    _ => None,
                }
            }
        }
    };
}

type Constructor = fn(&[(&str, Attr)]) -> Result<Arc<dyn Op>>;

/// The operators that the text form may name.
#[derive(Clone, Debug, Default)]
pub struct Registry {
    constructors: IndexMap<&'static str, Constructor>,
}

impl Registry {
    /// Makes an operator known, given its `NAME` and `from_attrs`.
    pub fn add(&mut self, name: &'static str, constructor: Constructor) {
        self.constructors.insert(name, constructor);
    }

    /// The names, in the order in which they were added.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + '_ {
        self.constructors.keys().copied()
    }

    /// The operator `name` with these attributes.
    pub fn build(&self, name: &str, attrs: &[(&str, Attr)]) -> Result<Arc<dyn Op>> {
        let unknown = || Error::invalid(format!("there is no operator `{name}`"));
        self.constructors.get(name).ok_or_else(unknown)?(attrs)
    }
}
