//! Makes the two builds whose kernels `xtask/kernels` compares.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::shell::{Result, build, build_workspace, built, root, run};
use crate::{revision, setup};

/// What to compile, and with which builds.
#[derive(clap::Args)]
pub struct Options {
    /// Models, or folders to search for them
    #[arg(required = true)]
    models: Vec<PathBuf>,
    /// A `tensmith` binary, or a git revision to build
    #[arg(long, value_name = "BUILD", default_value = "HEAD")]
    old: String,
    /// The same [default: the working tree]
    #[arg(long, value_name = "BUILD")]
    new: Option<String>,
    /// The kinds of CPU to compile for
    #[arg(long, value_name = "CPU,...", value_delimiter = ',', default_value = "host")]
    target: Vec<String>,
    /// Take only the models whose paths contain this
    #[arg(long)]
    filter: Option<String>,
    /// Also print how the bytecode and the assembly differ
    #[arg(long)]
    diff: bool,
    /// Where each build's results are remembered [default: target/kernels]
    #[arg(long, value_name = "FOLDER")]
    results: Option<PathBuf>,
}

/// Lists the kernels that differ, and fails if any does.
pub fn compare(options: &Options) -> Result {
    let old = compiler(&options.old)?;
    let new = options.new.as_deref().map_or_else(working_tree_compiler, compiler)?;
    build("--bin compare-kernels")?;
    let mut compare = Command::new(built("debug/compare-kernels")?);
    compare.arg("--old").arg(old).arg("--new").arg(new);
    compare
        .arg("--results")
        .arg(options.results.as_ref().unwrap_or(&root().join("target/kernels")));
    compare.args(options.target.iter().map(|target| format!("--target={target}")));
    compare.args(options.filter.iter().map(|filter| format!("--filter={filter}")));
    run(compare.args(options.diff.then_some("--diff")).arg("--").args(&options.models))
}

fn compiler(binary_or_revision: &str) -> Result<PathBuf> {
    if Path::new(binary_or_revision).is_file() {
        return Ok(binary_or_revision.into());
    }
    revision::compiler(binary_or_revision)
        .map_err(|problem| format!("there is no file `{binary_or_revision}`, and {problem}"))
}

fn working_tree_compiler() -> Result<PathBuf> {
    setup::llvm()?;
    build_workspace()?;
    built("debug/tensmith")
}
