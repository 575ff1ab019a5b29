//! The only functions that a kernel may call.
//!
//! Mathematics comes from the `libm` crate, so that results do not depend on the system's C library.

use std::sync::atomic::AtomicBool;

use crate::program::{Context, STOP_FLAG_FUNCTION};

/// The address of a C function that forwards to the `libm` function of the name, if it is listed.
macro_rules! maths {
    ($name:expr, $($arguments:tt: $($double:ident $single:ident),*;)*) => {
        match $name {
            $($(
                stringify!($double) => maths!(@forward $double, f64, $arguments),
                stringify!($single) => maths!(@forward $single, f32, $arguments),
            )*)*
            _ => return None,
        }
    };
    (@forward $function:ident, $float:ty, ($($argument:ident),*)) => {{
        extern "C" fn forward($($argument: $float),*) -> $float {
            libm::$function($($argument),*)
        }
        forward as *const ()
    }};
}

// LLVM merges the sine and the cosine of one value into these.
extern "C" fn sincos(x: f64, sine: &mut f64, cosine: &mut f64) {
    (*sine, *cosine) = libm::sincos(x);
}

extern "C" fn sincosf(x: f32, sine: &mut f32, cosine: &mut f32) {
    (*sine, *cosine) = libm::sincosf(x);
}

// The library gives a number for some negative arguments.
extern "C" fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

extern "C" fn acoshf(x: f32) -> f32 {
    if x < 1.0 { f32::NAN } else { libm::acoshf(x) }
}

/// Divisions of 128 bits, which LLVM calls for indices that come from data. No divisor is 0.
macro_rules! wide {
    ($int:ty, $method:ident) => {{
        extern "C" fn divide(a: $int, b: $int) -> $int {
            a.$method(b).unwrap_or(0)
        }
        divide as *const ()
    }};
}

extern "C" fn stop_flag(context: &Context) -> *const AtomicBool {
    context.stop
}

pub(super) fn address(name: &[u8]) -> Option<u64> {
    let function = match str::from_utf8(name).ok()? {
        STOP_FLAG_FUNCTION => stop_flag as *const (),
        "memcpy" => libc::memcpy as *const (),
        "memmove" => libc::memmove as *const (),
        "memset" => libc::memset as *const (),
        "__divti3" => wide!(i128, checked_div),
        "__modti3" => wide!(i128, checked_rem),
        "__udivti3" => wide!(u128, checked_div),
        "__umodti3" => wide!(u128, checked_rem),
        "acosh" => acosh as *const (),
        "acoshf" => acoshf as *const (),
        "sincos" => sincos as *const (),
        "sincosf" => sincosf as *const (),
        name => maths!(
            name,
            (x): exp expf, exp2 exp2f, exp10 exp10f, expm1 expm1f, log logf, log2 log2f,
                log10 log10f, log1p log1pf, sqrt sqrtf, sin sinf, cos cosf, tan tanf, asin asinf,
                acos acosf, atan atanf, sinh sinhf, cosh coshf, tanh tanhf, asinh asinhf,
                atanh atanhf, erf erff, erfc erfcf, lgamma lgammaf, floor floorf,
                ceil ceilf, trunc truncf, rint rintf, round roundf, roundeven roundevenf;
            (x, y): atan2 atan2f, pow powf, fmod fmodf;
            (x, y, z): fma fmaf;
        ),
    };
    Some(function as u64)
}
