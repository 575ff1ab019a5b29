//! Links LLVM statically, for the wheel.
//!
//! `llvm-sys` cannot do it here: its static and dynamic features exclude each other, and the
//! workspace wants the quick dynamic link. It would also ask for Polly and every back end.

mod link;

use std::env;
use std::process::ExitCode;

const ADVICE: &str = "
Building Tensmith from source needs LLVM 22 with its static libraries, and a C++ compiler.
On Debian or Ubuntu (with https://apt.llvm.org where the release lacks the package), run

    sudo apt-get install llvm-22-dev g++ libzstd-dev zlib1g-dev

Elsewhere, set LLVM_SYS_221_PREFIX to the folder that holds bin/llvm-config.
A built wheel needs none of this.";

fn main() -> ExitCode {
    println!("cargo::rerun-if-env-changed={}", link::PREFIX);
    if env::var_os("CARGO_FEATURE_STATIC_LLVM").is_none() {
        return ExitCode::SUCCESS;
    }
    match link::arguments() {
        Ok(arguments) => {
            arguments.iter().for_each(|argument| println!("cargo::rustc-link-arg={argument}"));
            ExitCode::SUCCESS
        }
        Err(problem) => {
            eprintln!("error: {problem}\n{ADVICE}");
            ExitCode::FAILURE
        }
    }
}
