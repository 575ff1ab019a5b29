//! The values of attributes, and the Rust types that can hold them.

use tensmith_arith::Expr;
use tensmith_runtime::DType;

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
}

/// A Rust type that an attribute can have.
pub trait AttrValue: Sized {
    /// The value as data.
    fn to_attr(&self) -> Attr;

    /// The value, if `attr` is one of this type.
    fn from_attr(attr: &Attr) -> Option<Self>;

    /// **Unstable.** The values that it takes, in a few words of Markdown for a list of operators.
    fn kind() -> String {
        "any".to_owned()
    }
}

macro_rules! attr_values {
    ($($ty:ty, $kind:literal: $value:ident => $to:expr, $pattern:pat => $from:expr;)*) => {$(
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

            fn kind() -> String {
                $kind.to_owned()
            }
        }
    )*};
}

attr_values! {
    Expr, "size expression": v => Attr::Int(*v), Attr::Int(e) => Some(*e);
    i64, "integer": v => Attr::Int((*v).into()), Attr::Int(e) => e.as_const();
    usize, "integer from 0": v => Attr::Int((*v).into()), Attr::Int(e) => e.as_const()?.try_into().ok();
    bool, "`true` or `false`": v => Attr::Word(v.to_string()), Attr::Word(word) => word.parse().ok();
    DType, "dtype": v => Attr::Word(v.to_string()), Attr::Word(word) => word.parse().ok();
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

    fn kind() -> String {
        "number".to_owned()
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

    fn kind() -> String {
        format!("list of {}", T::kind())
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

    fn kind() -> String {
        format!("{}, or absent", T::kind())
    }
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

            fn kind() -> String {
                Self::ALL.iter().map(|v| format!("`{}`", v.word())).collect::<Vec<_>>().join(" or ")
            }
        }
    };
}
