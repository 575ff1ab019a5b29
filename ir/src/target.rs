//! The machine that code is made for, as plain data.

use tensmith_runtime::program::host_has_feature;

use crate::{DType, Error, Result};

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Arch {
    /// 64-bit x86.
    X86_64,
    /// 64-bit Arm.
    AArch64,
}

/// What schedules and the back end need to know of a CPU.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Target {
    /// The name that `--target` takes.
    pub name: &'static str,
    /// The instruction set.
    #[doc(hidden)]
    pub arch: Arch,
    /// The extensions that code may use, by LLVM's names.
    #[doc(hidden)]
    pub features: Vec<&'static str>,
    /// The width of a vector register.
    #[doc(hidden)]
    pub vector_bytes: usize,
    /// How many vector registers there are.
    #[doc(hidden)]
    pub vector_registers: usize,
    /// The size of a core's first-level data cache.
    #[doc(hidden)]
    pub l1_bytes: usize,
    /// The size of a core's second-level cache.
    #[doc(hidden)]
    pub l2_bytes: usize,
    /// Whether the back end optimises, and weights are prepared by compiled code. The fuzzer tries
    /// more programs without.
    #[doc(hidden)]
    pub is_optimized: bool,
}

const X86_V2: &[&str] = &["sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"];
const X86_V3: &[&str] = &["avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"];
const X86_V4: &[&str] = &["avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"];

impl Target {
    /// The names that [`Target::named`] takes. Each architecture's best target is its last.
    pub const NAMES: &'static [&'static str] = &[
        "host",
        "x86-64-v2",
        "x86-64-v3",
        "x86-64-v3+avxvnni",
        "x86-64-v4",
        "x86-64-v4+avx512vnni",
        "aarch64",
        "aarch64+dotprod",
    ];

    /// The target called `name`.
    pub fn named(name: &str) -> Result<Self> {
        if let Some(&name) = Self::NAMES.iter().find(|&&known| known == name)
            && let Some((level, extension)) = name.split_once('+')
        {
            let level = Self::named(level)?;
            return Ok(Self {
                name,
                features: [&level.features[..], &[extension]].concat(),
                ..level
            });
        }
        let target =
            |name, arch, features: &[&[&'static str]], vector_bytes, registers, l2_kib: usize| {
                Self {
                    name,
                    arch,
                    features: features.concat(),
                    vector_bytes,
                    vector_registers: registers,
                    l1_bytes: 32 << 10,
                    l2_bytes: l2_kib << 10,
                    is_optimized: true,
                }
            };
        Ok(match name {
            "host" => return Self::host(),
            "x86-64-v2" => target("x86-64-v2", Arch::X86_64, &[X86_V2], 16, 16, 256),
            "x86-64-v3" => target("x86-64-v3", Arch::X86_64, &[X86_V2, X86_V3], 32, 16, 512),
            "x86-64-v4" => {
                target("x86-64-v4", Arch::X86_64, &[X86_V2, X86_V3, X86_V4], 64, 32, 1024)
            }
            "aarch64" => target("aarch64", Arch::AArch64, &[&["neon"]], 16, 32, 512),
            _ => {
                return Err(Error::invalid(format!("there is no target `{name}`"))
                    .with_remedy(format!("choose one of {}", Self::NAMES.join(", "))));
            }
        })
    }

    /// The best target that this machine can run.
    pub fn host() -> Result<Self> {
        let best_first = Self::NAMES.iter().rev().filter(|&&name| name != "host");
        best_first.flat_map(|name| Self::named(name)).find(Self::runs_here).ok_or_else(|| {
            Error::unsupported("this CPU is neither x86-64-v2 or newer, nor AArch64")
                .with_remedy("compile and run the model on one that is")
        })
    }

    /// Whether this machine can run its code. The runtime asks the same of an artifact.
    #[doc(hidden)]
    pub fn runs_here(&self) -> bool {
        self.features.iter().all(|name| host_has_feature(name))
    }

    /// Whether code may use the extension that LLVM calls `feature`.
    #[doc(hidden)]
    pub fn has(&self, feature: &str) -> bool {
        self.features.contains(&feature)
    }

    /// The dtypes of the two factors for which a [`QuadSum`](crate::tir::Rvalue::QuadSum) is one
    /// instruction, if there are any.
    #[doc(hidden)]
    pub fn quad_sum_factors(&self) -> Option<[DType; 2]> {
        if self.has("avxvnni") || self.has("avx512vnni") {
            Some([DType::U8, DType::I8])
        } else {
            self.has("dotprod").then_some([DType::I8, DType::I8])
        }
    }

    /// Whether it multiplies and adds with one rounding.
    #[doc(hidden)]
    pub fn has_fma(&self) -> bool {
        self.arch == Arch::AArch64 || self.has("fma")
    }
}
