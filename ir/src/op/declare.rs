//! The macro that declares an operator.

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
///
/// # Operators that may grow
///
/// A struct as above can never gain an attribute, since programs write out all its fields. Follow the
/// required attributes with a block of `optional` ones, even an empty block, and it can. The struct
/// is then non-exhaustive: `new` takes the required attributes in order, and each optional one has a
/// default and a setter of its name. The text form may leave it out, and does so at its default.
///
/// ```
/// # use tensmith_ir::{Builder, Op, Result, Value, arity, op};
/// op! {
///     /// Multiplies by a number, and adds another.
///     pub struct Affine = "affine" {
///         /// What it multiplies by.
///         factor: f64,
///     }
///     optional {
///         /// What it adds.
///         offset: f64 = 0.0,
///     }
/// }
/// # impl Op for Affine {
/// #     fn define(&self, b: &mut Builder, inputs: &[Value]) -> Result<Vec<Value>> {
/// #         let [x] = arity(inputs)?;
/// #         Ok(vec![b.compute(&b.dims(x)?, |k, i| k.load(x, i) * self.factor + self.offset)?])
/// #     }
/// # }
///
/// assert_eq!(Affine::new(2.0).offset, 0.0);
/// assert_eq!(Affine::new(2.0).offset(0.5).offset, 0.5);
/// ```
#[macro_export]
macro_rules! op {
    ($(#[$($meta:tt)*])* $vis:vis struct $op:ident = $name:literal $(;)?) => {
        $(#[$($meta)*])*
        #[derive(Clone, Copy, Debug)]
        $vis struct $op;

        $crate::op!(@implement $(#[$($meta)*])* $op = $name {});
    };
    ($(#[$($meta:tt)*])* $vis:vis struct $op:ident = $name:literal
        { $($(#[$($field_meta:tt)*])* $field:ident: $ty:ty),* $(,)? } $(;)?) => {
        $(#[$($meta)*])*
        #[derive(Clone, Debug)]
        $vis struct $op {
            $($(#[$($field_meta)*])* pub $field: $ty),*
        }

        $crate::op!(@implement $(#[$($meta)*])* $op = $name {
            $($(#[$($field_meta)*])* $field: $ty = None,)*
        });
    };
    ($(#[$($meta:tt)*])* $vis:vis struct $op:ident = $name:literal
        { $($(#[$($field_meta:tt)*])* $field:ident: $ty:ty),* $(,)? }
        optional {
            $($(#[$($extra_meta:tt)*])* $extra:ident: $extra_ty:ty = $default:expr),* $(,)?
        } $(;)?) => {
        $(#[$($meta)*])*
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        $vis struct $op {
            $($(#[$($field_meta)*])* pub $field: $ty,)*
            $($(#[$($extra_meta)*])* pub $extra: $extra_ty,)*
        }

        #[allow(dead_code, clippy::new_without_default, clippy::too_many_arguments)]
        impl $op {
            /// The operator with these attributes, and the others at their defaults.
            pub fn new($($field: $ty),*) -> Self {
                Self { $($field,)* $($extra: $default,)* }
            }

            $(
                #[doc = concat!("Sets `", stringify!($extra), "`, which is otherwise `", stringify!($default), "`.")]
                #[must_use]
                pub fn $extra(mut self, $extra: $extra_ty) -> Self {
                    self.$extra = $extra;
                    self
                }
            )*
        }

        $crate::op!(@implement $(#[$($meta)*])* $op = $name {
            $($(#[$($field_meta)*])* $field: $ty = None,)*
            $($(#[$($extra_meta)*])* $extra: $extra_ty = Some($default),)*
        });
    };

    // What every form has. Each attribute comes with its default, as an `Option`.
    (@implement $(#[$($meta:tt)*])* $op:ident = $name:literal
        { $($(#[$($field_meta:tt)*])* $field:ident: $ty:ty = $default:expr,)* }) => {
        impl $op {
            /// The name in the text form.
            pub const NAME: &'static str = $name;

            /// The operator with these attributes.
            pub fn from_attrs(
                attrs: &[(&str, $crate::Attr)],
            ) -> $crate::Result<::std::sync::Arc<dyn $crate::Op>> {
                let schema = <Self as $crate::schema::Declared>::SCHEMA;
                schema.check_names(attrs)?;
                Ok(::std::sync::Arc::new(Self {
                    $($field: schema.read(stringify!($field), attrs)?),*
                }))
            }
        }

        impl $crate::schema::Declared for $op {
            const SCHEMA: &'static $crate::schema::OpSchema = &$crate::schema::OpSchema {
                name: $name,
                doc: concat!($($crate::op!(@doc $($meta)*)),*),
                build: Self::from_attrs,
                attrs: &[$($crate::schema::AttrSchema {
                    name: stringify!($field),
                    doc: concat!($($crate::op!(@doc $($field_meta)*)),*),
                    kind: <$ty as $crate::AttrValue>::kind,
                    default: || {
                        let default: ::std::option::Option<$ty> = $default;
                        default.as_ref().map($crate::AttrValue::to_attr)
                    },
                }),*],
            };
        }

        impl $crate::Attributes for $op {
            fn name(&self) -> &'static str {
                $name
            }

            fn attrs(&self) -> Vec<(&'static str, $crate::Attr)> {
                vec![$((stringify!($field), $crate::AttrValue::to_attr(&self.$field))),*]
            }

            fn with_attrs(
                &self,
                attrs: &[(&str, $crate::Attr)],
            ) -> $crate::Result<::std::sync::Arc<dyn $crate::Op>> {
                Self::from_attrs(attrs)
            }

            fn implied_attr(&self, name: &str) -> $crate::Attr {
                <Self as $crate::schema::Declared>::SCHEMA.implied(name)
            }
        }
    };

    // One line of a doc comment; nothing for any other attribute of Rust's.
    (@doc doc = $line:expr) => { concat!($line, "\n") };
    (@doc $($other:tt)*) => { "" };
}
