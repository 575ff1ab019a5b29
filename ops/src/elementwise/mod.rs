//! Operators that apply a formula to each element, with broadcasting.

use tensmith_ir::Registry;

/// Declares operators whose inputs have one dtype, each as `Op = "name" {attributes}: dtypes,
/// |elements| formula`. The formula sees widened elements. Its result is rounded to the inputs'
/// dtype, unless it is a boolean.
macro_rules! formulas {
    ($($(#[$($doc:tt)*])* $op:ident = $name:literal $({ $($attr:ident),* })?:
        $takes:ident, |$($element:ident),*| $formula:expr;)*) => {
        $(
            tensmith_ir::op! {
                $(#[$($doc)*])*
                pub struct $op = $name $({ $(
                    #[doc = concat!("The formula's `", stringify!($attr), "`.")]
                    $attr: f64
                ),* })?
            }

            impl tensmith_ir::Op for $op {
                fn define(
                    &self,
                    b: &mut tensmith_ir::Builder,
                    inputs: &[tensmith_ir::Value],
                ) -> tensmith_ir::Result<Vec<tensmith_ir::Value>> {
                    $($(let $attr = self.$attr;)*)?
                    let [$($element),*] = tensmith_ir::arity(inputs)?;
                    let dtype = crate::check::Takes::$takes.check(b, &[$($element),*])?;
                    Ok(vec![crate::map(b, inputs, |_, elements| {
                        let [$($element),*] = std::array::from_fn(|n| elements[n].widen());
                        let result: tensmith_ir::Scalar<'_> = $formula;
                        let is_test = result.dtype() == tensmith_ir::DType::Bool;
                        if is_test { result } else { result.cast(dtype) }
                    })?])
                }
            }
        )*

        pub(super) fn register(registry: &mut tensmith_ir::Registry) {
            $(registry.declare::<$op>();)*
        }
    };
}

mod activation;
mod arithmetic;
mod cast;
mod logic;
mod math;
mod pow;
mod select;

pub use activation::*;
pub use arithmetic::*;
pub use cast::*;
pub use logic::*;
pub use math::*;
pub use pow::*;
pub use select::*;

/// Adds the operators that are declared as formulas.
pub(crate) fn register(registry: &mut Registry) {
    arithmetic::register(registry);
    math::register(registry);
    logic::register(registry);
    activation::register(registry);
}
