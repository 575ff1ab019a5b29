//! What object code needs of the processor, and whether this one has it.

use crate::{Error, Result};

/// The processor that a program's kernels were compiled for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cpu {
    /// `x86_64` or `aarch64`.
    pub architecture: String,
    /// Every extension that the code may use, by LLVM's name, such as `avx2`.
    pub features: Vec<String>,
}

impl Cpu {
    pub(crate) fn check_host(&self) -> Result<()> {
        let missing = if self.architecture == std::env::consts::ARCH {
            let features = self.features.iter().map(String::as_str);
            features.filter(|name| !host_has_feature(name)).collect::<Vec<_>>().join(", ")
        } else {
            format!("the {} architecture", self.architecture)
        };
        if missing.is_empty() { Ok(()) } else { Err(Error::UnsupportedCpu { missing }) }
    }
}

/// Looks `$name` up among features that LLVM and Rust name alike, then among those they do not.
macro_rules! detect {
    ($detected:ident, $name:expr, [$($same:tt)*], [$($llvm:tt => $rust:tt),*]) => {
        match $name {
            $($same => std::arch::$detected!($same),)*
            $($llvm => std::arch::$detected!($rust),)*
            _ => false,
        }
    };
}

/// Whether this processor has the feature that LLVM calls `name`. An unknown name counts as absent.
#[cfg(target_arch = "x86_64")]
pub fn host_has_feature(name: &str) -> bool {
    match name {
        "64bit" | "cmov" | "cx8" | "x87" => true,
        "sahf" => std::arch::x86_64::__cpuid(0x8000_0001).ecx & 1 != 0,
        _ => detect!(
            is_x86_feature_detected,
            name,
            ["mmx" "fxsr" "sse" "sse2" "sse3" "ssse3" "sse4.1" "sse4.2" "sse4a" "popcnt" "avx" "avx2"
             "fma" "f16c" "bmi2" "lzcnt" "movbe" "xsave" "adx" "gfni" "avxvnni" "avxvnniint8"
             "avxvnniint16" "avxifma" "avxneconvert" "avx512f" "avx512bw" "avx512cd" "avx512dq"
             "avx512vl" "avx512vnni" "avx512bf16" "avx512fp16" "avx512ifma" "avx512vbmi"
             "avx512vbmi2" "avx512bitalg" "avx512vpopcntdq"],
            ["bmi" => "bmi1", "cx16" => "cmpxchg16b", "crc32" => "sse4.2"]
        ),
    }
}

/// Whether this processor has the feature that LLVM calls `name`. An unknown name counts as absent.
#[cfg(target_arch = "aarch64")]
pub fn host_has_feature(name: &str) -> bool {
    detect!(
        is_aarch64_feature_detected,
        name,
        ["neon" "dotprod" "i8mm" "bf16" "rdm" "lse" "crc" "sve" "sve2"],
        ["fp-armv8" => "neon", "fullfp16" => "fp16", "fp16fml" => "fhm"]
    )
}

/// Whether this processor has the feature that LLVM calls `name`. No kernel is compiled for it.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub fn host_has_feature(_name: &str) -> bool {
    false
}
