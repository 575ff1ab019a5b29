//! Compiles models with two builds of `tensmith`, and lists the kernels that differ.
//!
//! `cargo xtask kernels` makes the builds and runs this. It is a crate of its own because it reads
//! artifacts with the runtime, which every other task would otherwise have to wait for.

#![forbid(unsafe_code)]

mod build;
mod compare;
mod listing;
mod machine_code;
mod models;

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use build::{Build, Outcome};
use compare::Comparison;
use listing::Listing;
use models::Model;

/// An error is a message for the person at the terminal.
type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// `cargo xtask kernels --help` describes these.
#[derive(Parser)]
struct Options {
    #[arg(required = true)]
    models: Vec<PathBuf>,
    #[arg(long)]
    old: PathBuf,
    #[arg(long)]
    new: PathBuf,
    #[arg(long)]
    results: PathBuf,
    #[arg(long, default_value = "host")]
    target: Vec<String>,
    #[arg(long)]
    filter: Option<String>,
    #[arg(long)]
    diff: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Same,
    Different,
    NeitherCompiles,
}

/// Compares one model for one target, and prints what it finds.
fn compare(builds: &[Build; 2], model: &Model, target: &str, show_diff: bool) -> Result<Verdict> {
    let title = format!("{} for {target}", model.path.display());
    let (old, new) = match (builds[0].compile(model, target)?, builds[1].compile(model, target)?) {
        (Outcome::Compiled(old), Outcome::Compiled(new)) => (old, new),
        (Outcome::Failed(_), Outcome::Failed(message)) => {
            writeln!(stdout(), "skipped  {title}: neither build compiles it: {message}")?;
            return Ok(Verdict::NeitherCompiles);
        }
        (Outcome::Failed(message), _) => {
            writeln!(stdout(), "DIFFERS  {title}: only the new build compiles it: {message}")?;
            return Ok(Verdict::Different);
        }
        (_, Outcome::Failed(message)) => {
            writeln!(stdout(), "DIFFERS  {title}: only the old build compiles it: {message}")?;
            return Ok(Verdict::Different);
        }
    };
    let (old, new) = (Listing::of(&old)?, Listing::of(&new)?);
    let comparison = Comparison::new(&old, &new);
    if comparison.is_same() {
        writeln!(stdout(), "same     {title}: {} launches", new.launches.len())?;
        return Ok(Verdict::Same);
    }
    write!(stdout(), "DIFFERS  {title}\n{comparison}")?;
    if show_diff {
        write!(stdout(), "{}", comparison.diff()?)?;
    }
    Ok(Verdict::Different)
}

/// Whether the two builds agree on every model.
fn compare_all(options: &Options) -> Result<bool> {
    let build = |binary| Build::new(binary, &options.results);
    let builds = [build(&options.old)?, build(&options.new)?];
    let models = models::find(&options.models, options.filter.as_deref().unwrap_or_default())?;
    let mut verdicts = Vec::new();
    for model in &models {
        for target in &options.target {
            verdicts.push(compare(&builds, model, target, options.diff)?);
        }
    }
    let [same, different, skipped] = [Verdict::Same, Verdict::Different, Verdict::NeitherCompiles]
        .map(|wanted| verdicts.iter().filter(|&&verdict| verdict == wanted).count());
    writeln!(stdout(), "{same} the same, {different} different, {skipped} skipped")?;
    if same + different == 0 {
        return Err("no model was compared; check the paths, the filter and the targets".into());
    }
    Ok(different == 0)
}

fn main() -> ExitCode {
    match compare_all(&Options::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::from(2)
        }
    }
}
