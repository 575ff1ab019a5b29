//! Checks that programs written against the last release still work.

mod c;
mod python;
mod rust;
mod rustdoc;

use crate::revision;
use crate::shell::{Result, root};

/// The commit of the last release.
const LAST_RELEASE: &str = "59e5700";

/// Holds the release's files, and all that the checks build.
const FOLDER: &str = "target/compat";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Interface {
    Rust,
    Python,
    C,
}

/// What to check.
#[derive(clap::Args)]
pub struct Options {
    /// The interfaces to check
    #[arg(default_values = ["rust", "python", "c"])]
    interfaces: Vec<Interface>,
}

/// Checks each interface, even after one has failed.
pub fn check(options: &Options) -> Result {
    let release = root().join(FOLDER).join(LAST_RELEASE);
    if !release.exists() {
        revision::export(LAST_RELEASE, &release)?;
    }
    all_of(options.interfaces.iter().map(|interface| match interface {
        Interface::Rust => rust::check(&release),
        Interface::Python => python::check(&release),
        Interface::C => c::check(&release),
    }))?;
    println!("Compatible with the release {LAST_RELEASE}.");
    Ok(())
}

/// Fails with every message among `results`, if there is any.
fn all_of(results: impl Iterator<Item = Result>) -> Result {
    let problems: Vec<_> = results.filter_map(Result::err).collect();
    if problems.is_empty() { Ok(()) } else { Err(problems.join("\nerror: ")) }
}
