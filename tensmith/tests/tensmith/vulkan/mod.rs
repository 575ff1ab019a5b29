//! The back end for GPUs, on whatever device is here, under the validation layer.

mod commands;
mod kernels;
mod runs;

use std::io::Write;
use std::process::{Command, Stdio};

use tensmith::ir::Target;
use tensmith::runtime::vulkan;
use tensmith::{Compiler, Model};
use tensmith_passes::Tuning;

use crate::programs::{Compiled, compiled_by, program};

pub fn compiler() -> Compiler {
    vulkan::validate();
    Compiler::new().target("vulkan")
}

/// With every access checked.
fn checked(text: &str) -> Compiled {
    let compiled = compiled_by(compiler(), text);
    assert_shaders_are_valid(&compiled.model);
    compiled
}

/// As users compile, or with the random plan of a seed.
fn planned(text: &str, seed: Option<u64>) -> Compiled {
    let (function, tuning) = (program(text), seed.map(Tuning::random).unwrap_or_default());
    let target = Target::named("vulkan").unwrap();
    let model = compiler().compile_for_test(function.clone(), tuning, target).unwrap();
    assert_shaders_are_valid(&model);
    Compiled { function, model, kernels: Vec::new() }
}

/// The validation layer sees only those that are launched.
fn assert_shaders_are_valid(model: &Model) {
    let shaders = model.program().shaders().unwrap();
    assert!(!shaders.is_empty());
    for shader in shaders {
        let mut command = Command::new("spirv-val");
        command.args(["--target-env", "vulkan1.3", "-"]).stdin(Stdio::piped());
        let mut validator = command.spawn().expect("`cargo xtask test` installs spirv-val");
        let bytes: Vec<u8> = shader.words.iter().flat_map(|word| word.to_le_bytes()).collect();
        validator.stdin.take().unwrap().write_all(&bytes).unwrap();
        assert!(validator.wait().unwrap().success(), "kernel {}", shader.kernel);
    }
}
