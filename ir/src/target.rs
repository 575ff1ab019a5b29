//! The machine that code is made for, as plain data.

use tensmith_runtime::program::{Cpu, host_has_feature};

use crate::{DType, Error, Result};

/// **Unstable.** An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arch {
    /// 64-bit x86.
    X86_64,
    /// 64-bit Arm.
    AArch64,
}

/// What schedules and the back end need to know of a CPU, and whether a GPU works beside it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Target {
    /// The name that `--target` takes.
    pub name: &'static str,
    /// **Unstable.** Whether kernels are for a GPU. The other fields are then those of the CPU, which
    /// keeps a few small ones.
    pub is_gpu: bool,
    /// **Unstable.** The instruction set.
    pub arch: Arch,
    /// **Unstable.** The extensions that code may use, by LLVM's names.
    pub features: Vec<&'static str>,
    /// **Unstable.** The width of a vector register.
    pub vector_bytes: usize,
    /// **Unstable.** How many vector registers there are.
    pub vector_registers: usize,
    /// **Unstable.** How many vector multiplications a core starts in a cycle.
    pub vector_units: usize,
    /// **Unstable.** The size of a line of its caches.
    pub cache_line_bytes: usize,
    /// **Unstable.** The size of a core's first-level data cache.
    pub l1_bytes: usize,
    /// **Unstable.** The size of a core's second-level cache.
    pub l2_bytes: usize,
    /// **Unstable.** What a core reads from memory in 1,000 cycles, while all cores are reading.
    pub memory_bytes_per_kilocycle: usize,
    /// **Unstable.** Its ways to multiply narrow integers, the fastest first.
    pub dot_products: Vec<DotProduct>,
    /// Whether the back end optimises, and weights are prepared by compiled code. The fuzzer tries
    /// more programs without.
    #[doc(hidden)]
    pub is_optimized: bool,
}

/// **Unstable.** A way to add several products of narrow integers to each `i32` lane of a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DotProduct {
    /// What the loop IR has for it.
    pub instruction: DotInstruction,
    /// The dtypes that it takes for the left and the right factor.
    pub factors: [DType; 2],
    /// How many consecutive terms it adds to each lane.
    pub terms: i64,
    /// If it could saturate: the largest magnitude in the right factor with which it cannot.
    pub largest_weight: Option<i8>,
}

/// **Unstable.** The loop IR of a [`DotProduct`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DotInstruction {
    /// One [`QuadSum`](crate::tir::Rvalue::QuadSum): VNNI's `vpdpbusd`, or Arm's `sdot`.
    QuadSum,
    /// A [`PairSum`](crate::tir::Rvalue::PairSum) of bytes, and one with ones: `pmaddubsw` and
    /// `pmaddwd`.
    PairSumTwice,
    /// One [`PairSum`](crate::tir::Rvalue::PairSum) of `i16`s: `pmaddwd`.
    PairSum,
}

const X86_V2: &[&str] = &["sse3", "ssse3", "sse4.1", "sse4.2", "popcnt"];
const X86_V3: &[&str] = &["avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"];
const X86_V4: &[&str] = &["avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"];

/// The sizes of cache that are believed. A virtual machine may tell any, and a larger second level
/// is shared by several cores.
#[cfg(target_arch = "x86_64")]
const L1_BYTES: std::ops::RangeInclusive<usize> = 16 << 10..=64 << 10;
#[cfg(target_arch = "x86_64")]
const L2_BYTES: std::ops::RangeInclusive<usize> = 256 << 10..=2 << 20;
#[cfg(target_arch = "x86_64")]
const ZEN_4_FAMILY: u8 = 25;

/// The dot products that every target has, if not always as one instruction.
const PAIR_SUMS: [DotProduct; 2] = [
    DotProduct {
        instruction: DotInstruction::PairSumTwice,
        factors: [DType::U8, DType::I8],
        terms: 4,
        // Two products of 255 and 64 still fit in an `i16`.
        largest_weight: Some(64),
    },
    DotProduct {
        instruction: DotInstruction::PairSum,
        factors: [DType::I16, DType::I16],
        terms: 2,
        largest_weight: None,
    },
];

/// The extensions that bring a [`DotInstruction::QuadSum`], with its factors.
const QUAD_SUMS: [(&str, [DType; 2]); 3] = [
    ("avxvnni", [DType::U8, DType::I8]),
    ("avx512vnni", [DType::U8, DType::I8]),
    ("dotprod", [DType::I8, DType::I8]),
];

impl Target {
    /// The names of CPUs that [`Target::named`] takes. Each architecture's best target is its last.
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

    /// The names that [`Target::named`] takes for a GPU. `vulkan` is for a computer of this one's
    /// architecture, and the others name the architecture.
    pub const GPU_NAMES: &'static [&'static str] =
        &["vulkan", "vulkan+x86-64-v2", "vulkan+aarch64"];

    /// The target called `name`.
    pub fn named(name: &str) -> Result<Self> {
        let names = [Self::NAMES, Self::GPU_NAMES].concat();
        let Some(&name) = names.iter().find(|&&known| known == name) else {
            return Err(Error::invalid(format!("there is no target `{name}`"))
                .with_remedy(format!("choose one of {}", names.join(", "))));
        };
        if Self::GPU_NAMES.contains(&name) {
            let own = if cfg!(target_arch = "aarch64") { "aarch64" } else { "x86-64-v2" };
            let cpu = name.split_once('+').map_or(own, |(_, cpu)| cpu);
            return Ok(Self { name, is_gpu: true, ..Self::named(cpu)? });
        }
        if let Some((level, extension)) = name.split_once('+') {
            return Ok(Self { name, ..Self::named(level)?.with_extension(extension) });
        }
        // A name stands for many CPUs, so these figures are those of a common one.
        let base = Self {
            name,
            is_gpu: false,
            arch: Arch::X86_64,
            features: X86_V2.to_vec(),
            vector_bytes: 16,
            vector_registers: 16,
            vector_units: 2,
            cache_line_bytes: 64,
            l1_bytes: 32 << 10,
            l2_bytes: 512 << 10,
            memory_bytes_per_kilocycle: 5500,
            dot_products: PAIR_SUMS.to_vec(),
            is_optimized: true,
        };
        Ok(match name {
            "x86-64-v2" => Self { l2_bytes: 256 << 10, ..base },
            "x86-64-v3" => Self { features: [X86_V2, X86_V3].concat(), vector_bytes: 32, ..base },
            "x86-64-v4" => Self {
                features: [X86_V2, X86_V3, X86_V4].concat(),
                vector_bytes: 64,
                vector_registers: 32,
                l2_bytes: 1024 << 10,
                ..base
            },
            "aarch64" => {
                Self { arch: Arch::AArch64, features: vec!["neon"], vector_registers: 32, ..base }
            }
            _ => return Self::host(),
        })
    }

    fn with_extension(mut self, extension: &'static str) -> Self {
        self.features.push(extension);
        if let Some(&(_, factors)) = QUAD_SUMS.iter().find(|(known, _)| *known == extension) {
            let instruction = DotInstruction::QuadSum;
            let quad_sum = DotProduct { instruction, factors, terms: 4, largest_weight: None };
            self.dot_products.insert(0, quad_sum);
        }
        self
    }

    /// The best target that this machine can run, with this machine's own caches.
    pub fn host() -> Result<Self> {
        let best_first = Self::NAMES.iter().rev().filter(|&&name| name != "host");
        let best = best_first.flat_map(|name| Self::named(name)).find(Self::runs_here);
        best.map(Self::with_this_cpu).ok_or_else(|| {
            Error::unsupported("this CPU is neither x86-64-v2 or newer, nor AArch64")
                .with_remedy("compile and run the model on one that is")
        })
    }

    /// Replaces a common CPU's figures with those that this one tells.
    #[cfg(target_arch = "x86_64")]
    fn with_this_cpu(mut self) -> Self {
        let cpu = raw_cpuid::CpuId::new();
        for cache in cpu.get_cache_parameters().into_iter().flatten() {
            let line_bytes = cache.coherency_line_size() * cache.physical_line_partitions();
            let bytes = cache.associativity() * cache.sets() * line_bytes;
            match (cache.level(), cache.cache_type()) {
                (1, raw_cpuid::CacheType::Data) if L1_BYTES.contains(&bytes) => {
                    self.l1_bytes = bytes
                }
                (2, _) if L2_BYTES.contains(&bytes) => self.l2_bytes = bytes,
                _ => {}
            }
        }
        // Zen 4 does the two halves of a 512-bit vector one after the other.
        let is_amd = cpu.get_vendor_info().is_some_and(|vendor| vendor.as_str() == "AuthenticAMD");
        let family = cpu.get_feature_info().map(|features| features.family_id());
        if is_amd && family == Some(ZEN_4_FAMILY) && self.vector_bytes == 64 {
            self.vector_units = 1;
        }
        self
    }

    /// An Arm core does not tell a program its caches.
    #[cfg(not(target_arch = "x86_64"))]
    fn with_this_cpu(self) -> Self {
        self
    }

    /// **Unstable.** Its CPU alone.
    #[must_use]
    pub fn without_gpu(&self) -> Self {
        let name = match self.arch {
            _ if !self.is_gpu => self.name,
            Arch::AArch64 => "aarch64",
            _ => "x86-64-v2",
        };
        Self { name, is_gpu: false, ..self.clone() }
    }

    /// **Unstable.** Whether this machine's CPU can run its code. The runtime asks the same of an
    /// artifact.
    pub fn runs_here(&self) -> bool {
        self.features.iter().all(|name| host_has_feature(name))
    }

    /// **Unstable.** What a program for it needs of the machine that runs it.
    pub fn needs(&self) -> Cpu {
        let architecture = match self.arch {
            Arch::X86_64 => "x86_64",
            Arch::AArch64 => "aarch64",
        };
        let features = self.features.iter().map(|&feature| feature.to_owned()).collect();
        Cpu { architecture: architecture.to_owned(), features }
    }

    /// **Unstable.** Whether code may use the extension that LLVM calls `feature`.
    pub fn has(&self, feature: &str) -> bool {
        self.features.contains(&feature)
    }

    /// **Unstable.** Whether it multiplies and adds in one instruction. A CPU then rounds once.
    pub fn has_fma(&self) -> bool {
        self.is_gpu || self.arch == Arch::AArch64 || self.has("fma")
    }

    /// **Unstable.** How many elements of `dtype` a vector holds. Narrow ones count as 4 bytes,
    /// since they are mostly widened.
    pub fn lanes(&self, dtype: DType) -> i64 {
        (self.vector_bytes / dtype.size().max(4)) as i64
    }

    /// **Unstable.** The dtypes of the two factors for which a
    /// [`QuadSum`](crate::tir::Rvalue::QuadSum) is one instruction, if there are any.
    pub fn quad_sum_factors(&self) -> Option<[DType; 2]> {
        let is_quad_sum = |dot: &&DotProduct| dot.instruction == DotInstruction::QuadSum;
        self.dot_products.iter().find(is_quad_sum).map(|dot| dot.factors)
    }
}
