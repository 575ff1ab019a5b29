//! Random programs, compared with the interpreter or with a framework.

use std::process::Command;

use crate::python::{Environment, link_extension};
use crate::shell::{Result, built, cargo, run};

/// Which generator to run, and what to pass to it.
#[derive(clap::Args)]
pub struct Options {
    /// Compare random ONNX models with onnxruntime instead
    #[arg(long, group = "framework")]
    onnx: bool,
    /// Compare random PyTorch programs with eager PyTorch instead
    #[arg(long, group = "framework")]
    torch: bool,
    /// Compare random TensorFlow programs with TensorFlow instead
    #[arg(long, group = "framework")]
    tensorflow: bool,
    #[arg(allow_hyphen_values = true)]
    options: Vec<String>,
}

/// Runs a generator on a release build.
pub fn fuzz(options: &Options) -> Result {
    let mut generator = match options {
        Options { onnx: true, .. } => on_the_command("onnx", "fuzz/onnx")?,
        Options { torch: true, .. } => on_the_package("torch", "fuzz/frameworks/pytorch")?,
        Options { tensorflow: true, .. } => on_the_package("tf", "fuzz/frameworks/tf")?,
        _ => cargo("run --release --package tensmith-fuzz --"),
    };
    run(generator.args(&options.options))
}

fn on_the_command(name: &str, folder: &str) -> Result<Command> {
    run(&mut cargo("build --release --package tensmith"))?;
    let mut generator = script(name, folder)?;
    generator.arg("--tensmith").arg(built("release/tensmith")?);
    Ok(generator)
}

fn on_the_package(name: &str, folder: &str) -> Result<Command> {
    run(&mut cargo("build --release --package tensmith-python"))?;
    link_extension("release")?;
    script(name, folder)
}

/// The folder's `main.py`, in an environment of its own that has the folder's requirements.
fn script(name: &str, folder: &str) -> Result<Command> {
    let requirements = format!("{folder}/requirements.txt");
    let environment = Environment::prepare(&format!("target/fuzz-{name}-venv"), &[&requirements])?;
    let mut script = environment.python(&format!("{folder}/main.py"));
    script.env("PYTHONPATH", "fuzz/frameworks:python");
    Ok(script)
}
