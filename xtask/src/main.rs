//! The repository's chores, run as `cargo xtask TASK`. It builds without LLVM, which it installs.

#![forbid(unsafe_code)]

mod capi;
mod compat;
mod extension;
mod fuzz;
mod fuzz_parsers;
mod kernels;
#[cfg(test)]
mod layers;
mod lint;
mod notices;
mod python;
mod revision;
mod setup;
mod shell;

use std::process::ExitCode;

use clap::Parser;

use shell::{Result, build, built, cargo, command, run};

/// Tensmith's chores. Each task first finds or installs what it needs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Find LLVM 22 and a C++ compiler, or install them
    Setup,
    /// Compile and run a small digit classifier
    Demo,
    /// Run the unit, snapshot, numeric, doc and Python tests
    Test {
        /// Also run the tests that need a framework, a download, the wheel or an emulator
        #[arg(long)]
        all: bool,
        /// Run only the tests whose names contain this
        filter: Option<String>,
    },
    /// Check the formatting and lints of the Rust and Python code
    Lint,
    /// Build the Python wheel, with LLVM and the licence notices inside, under target/wheels/
    Wheel {
        /// Then test it, without frameworks, on this machine's Python and on the newest one
        #[arg(long)]
        test: bool,
    },
    /// Only write the wheel's licence notices, as LICENSE-*
    Notices,
    /// Time kernels, the simplifier and the virtual machine
    Bench {
        /// Run only the benchmarks whose names match this
        filter: Option<String>,
    },
    /// Compare compiled random programs with the interpreter; `fuzz --help` lists the options
    #[command(disable_help_flag = true)]
    Fuzz(fuzz::Options),
    /// Build the C libraries and put them beside their header, under target/c/
    Capi {
        /// Build for AArch64, whatever this machine is
        #[arg(long)]
        aarch64: bool,
        /// Build libraries that also run models for a GPU, under target/vulkan/c/
        #[arg(long)]
        vulkan: bool,
    },
    /// Give damaged files to each reader, under libFuzzer
    FuzzParsers(fuzz_parsers::Options),
    /// Compile models with two builds, and list the kernels that differ
    Kernels(kernels::Options),
    /// Check that programs written against the last release still work
    Compat(compat::Options),
    /// Write the generated pages under docs/
    Docs,
}

impl Task {
    fn perform(self) -> Result {
        match self {
            Task::Capi { .. } | Task::Kernels(_) => {}
            Task::Test { all: true, .. } => setup::llvm().and_then(|()| capi::emulators())?,
            _ => setup::llvm()?,
        }
        match self {
            Task::Capi { aarch64, vulkan } => capi::build(aarch64, vulkan),
            Task::Setup => Ok(()),
            Task::Demo => {
                build("--example digits")?;
                run(&mut command(built("debug/examples/digits")?, ""))
            }
            Task::Test { all, filter } => {
                setup::vulkan()?;
                let rust = run(cargo("test --workspace --no-fail-fast --")
                    .args(&filter)
                    .args(all.then_some("--include-ignored")));
                let python = if all { python::test_all } else { python::test };
                let extension = if all { extension::test_alone } else { extension::test };
                rust.and(extension(filter.as_deref())).and(python(filter.as_deref()))
            }
            Task::Lint => lint::rust().and_then(|()| lint::python()),
            Task::Wheel { test } => {
                let wheel = python::wheel()?;
                println!("{}", wheel.display());
                if test { python::test_wheel(&wheel) } else { Ok(()) }
            }
            Task::Notices => notices::write(),
            Task::Bench { filter } => {
                run(cargo("bench --package tensmith --bench tensmith --").args(filter))
            }
            Task::Fuzz(options) => fuzz::fuzz(&options),
            Task::FuzzParsers(options) => fuzz_parsers::fuzz(&options),
            Task::Kernels(options) => kernels::compare(&options),
            Task::Compat(options) => compat::check(&options),
            // The tests that compare the pages with the code also write them, when asked.
            Task::Docs => run(cargo("test --workspace --test tensmith generated_docs")
                .env("TENSMITH_UPDATE_DOCS", "1")),
        }
    }
}

fn main() -> ExitCode {
    match Task::parse().perform() {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::FAILURE
        }
    }
}
