//! The names that the compiler keeps for its own symbols: one letter and a number.
//!
//! `i0` is an axis of a computation, `r0` a reduced axis, `d0` an index read from data, `u0` a size
//! found at run time; schedules use the other letters. `s0` is left to models.

use tensmith_arith::Sym;

/// The symbol of a computation's `index`-th parallel axis.
pub fn axis(index: usize) -> Sym {
    Sym::size(&format!("i{index}"))
}

/// The symbol of a computation's `index`-th reduced axis.
pub fn reduced_axis(index: usize) -> Sym {
    Sym::size(&format!("r{index}"))
}

/// The size symbol for a name that a model gave, changed only if it could clash with a kernel's.
pub fn model_size(name: &str) -> Sym {
    if is_kernel_local(name.trim_end_matches('_')) {
        Sym::size(&format!("{name}_"))
    } else {
        Sym::size(name)
    }
}

/// Whether `name` is kept for symbols inside computations and kernels.
pub fn is_kernel_local(name: &str) -> bool {
    match name.as_bytes() {
        [b's' | b'u', ..] | [_] => false,
        [letter, digits @ ..] => {
            letter.is_ascii_lowercase() && digits.iter().all(u8::is_ascii_digit)
        }
        [] => false,
    }
}

/// Whether `name` is of the kind that a builder makes up.
pub(crate) fn is_fresh(name: &str) -> bool {
    name.strip_prefix('u').is_some_and(|number| number.parse::<usize>().is_ok())
}
