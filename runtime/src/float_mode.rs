//! The processor's floating-point mode, which belongs to a thread and is inherited by those that it
//! starts. Libraries change it, most often to flush tiny numbers to zero.

use std::arch::asm;
use std::marker::PhantomData;

/// While this lives, its thread rounds to nearest, keeps subnormal numbers and traps on nothing.
#[must_use]
pub struct StandardFloatMode {
    /// The mode to go back to, unless it was the standard one.
    previous: Option<u64>,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl StandardFloatMode {
    /// Sets the standard mode.
    pub fn enter() -> Self {
        let previous = Some(register::read()).filter(|&bits| !register::is_standard(bits));
        if previous.is_some() {
            register::write(register::STANDARD);
        }
        Self { previous, _stays_on_its_thread: PhantomData }
    }
}

impl Drop for StandardFloatMode {
    fn drop(&mut self) {
        if let Some(previous) = self.previous {
            register::write(previous);
        }
    }
}

/// MXCSR.
#[cfg(target_arch = "x86_64")]
mod register {
    use super::asm;

    pub const STANDARD: u64 = 0x1f80;
    /// These only record which exceptions have happened.
    const STATUS_BITS: u64 = 0x3f;

    pub fn is_standard(bits: u64) -> bool {
        bits & !STATUS_BITS == STANDARD
    }

    pub fn read() -> u64 {
        let mut bits = 0u32;
        // SAFETY: the instruction writes four bytes, to `bits`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        bits.into()
    }

    pub fn write(bits: u64) {
        let bits = bits as u32;
        // SAFETY: the mode is the one that Rust assumes, or the one that the caller came with.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack)) };
    }
}

/// FPCR.
#[cfg(target_arch = "aarch64")]
mod register {
    use super::asm;

    pub const STANDARD: u64 = 0;

    pub fn is_standard(bits: u64) -> bool {
        bits == STANDARD
    }

    pub fn read() -> u64 {
        let bits: u64;
        // SAFETY: any thread may read this register.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nostack, preserves_flags)) };
        bits
    }

    pub fn write(bits: u64) {
        // SAFETY: the mode is the one that Rust assumes, or the one that the caller came with.
        unsafe { asm!("msr fpcr, {}", in(reg) bits, options(nostack)) };
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::hint::black_box;

    use super::*;

    /// Does `work` while the thread flushes subnormal numbers and rounds towards zero.
    pub(crate) fn in_odd_mode(work: impl FnOnce()) {
        let _restores = StandardFloatMode {
            previous: Some(register::read()),
            _stays_on_its_thread: PhantomData,
        };
        register::write(if cfg!(target_arch = "x86_64") { 0xffc0 } else { 0x01c0_0000 });
        work();
    }

    /// Whether a subnormal sum is kept, and whether a third is rounded up, as it is to nearest.
    #[inline(never)]
    pub(crate) fn behaviour() -> [bool; 2] {
        let tiny = black_box(f32::from_bits(1));
        [(tiny + tiny).to_bits() == 2, (black_box(1f32) / 3.0).to_bits() == 0x3eaa_aaab]
    }

    #[test]
    fn the_mode_is_standard_inside_and_the_caller_s_after() {
        in_odd_mode(|| {
            let standard = StandardFloatMode::enter();
            assert_eq!(behaviour(), [true; 2]);
            drop(standard);
            assert_eq!(behaviour(), [false; 2]);
        });
    }
}
