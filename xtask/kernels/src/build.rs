//! One build of the compiler, and the results that are remembered of it.
//!
//! A result is the artifact with a hole in place of its weights, and a digest of each weight. That
//! is small, and it stays readable for as long as the runtime reads that version of artifact.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use tensmith_runtime::program::Program;

use crate::Result;
use crate::models::{Model, digest, failed};

const ARTIFACT: &str = "model.tsm";
const WEIGHT_DIGESTS: &str = "weights.txt";

/// A `tensmith` binary.
pub struct Build {
    binary: PathBuf,
    /// The folder of its results, which is named by the binary's digest.
    results: PathBuf,
}

pub enum Outcome {
    Compiled(Box<Compiled>),
    /// With the first line of the compiler's message.
    Failed(String),
}

pub struct Compiled {
    /// Its constants have their dtypes and shapes, but not their values.
    pub program: Program,
    /// A digest of each constant's values.
    pub weight_digests: Vec<String>,
}

impl Build {
    pub fn new(binary: &Path, all_results: &Path) -> Result<Self> {
        let results = all_results.join(digest(binary)?.to_string());
        fs::create_dir_all(&results).map_err(failed(&results))?;
        Ok(Self { binary: std::path::absolute(binary)?, results })
    }

    /// Compiles the model, unless the result is remembered. A failure never is, since its cause may
    /// be a full disk.
    pub fn compile(&self, model: &Model, target: &str) -> Result<Outcome> {
        let key = format!("{} {target} {:?}", model.digest, model.fetch);
        let result = self.results.join(blake3::hash(key.as_bytes()).to_string());
        if !result.exists() {
            let staged = tempfile::tempdir_in(&self.results).map_err(failed(&self.results))?;
            if let Some(message) = self.run_compiler(model, target, staged.path())? {
                return Ok(Outcome::Failed(message));
            }
            replace_weights_by_digests(staged.path())?;
            fs::rename(staged.path(), &result).map_err(failed(&result))?;
        }
        let digests = fs::read_to_string(result.join(WEIGHT_DIGESTS)).map_err(failed(&result))?;
        Ok(Outcome::Compiled(Box::new(Compiled {
            program: Program::load(result.join(ARTIFACT))?,
            weight_digests: digests.lines().map(str::to_owned).collect(),
        })))
    }

    /// Writes the artifact into `folder`, or gives the reason why not.
    fn run_compiler(&self, model: &Model, target: &str, folder: &Path) -> Result<Option<String>> {
        let mut command = Command::new(&self.binary);
        command.arg("compile").arg(&model.path).arg("--output").arg(folder.join(ARTIFACT));
        command.args(["--target", target]);
        if !model.fetch.is_empty() {
            command.arg("--fetch").arg(model.fetch.join(","));
        }
        let output = command.output().map_err(failed(&self.binary))?;
        let message = String::from_utf8_lossy(&output.stderr);
        let first_line = message.trim().lines().next().unwrap_or_default();
        Ok((!output.status.success()).then(|| format!("{first_line} ({})", output.status)))
    }
}

fn replace_weights_by_digests(folder: &Path) -> Result {
    let artifact = folder.join(ARTIFACT);
    let (mut digests, mut weight_bytes) = (String::new(), 0);
    for constant in Program::load(&artifact)?.constants() {
        digests += &format!("{}\n", blake3::hash(constant.bytes()));
        weight_bytes += constant.bytes().len() as u64;
    }
    fs::write(folder.join(WEIGHT_DIGESTS), digests).map_err(failed(folder))?;
    // The weights end the file. Loading checks its size but not them, and a hole takes no space.
    let file = File::options().write(true).open(&artifact).map_err(failed(&artifact))?;
    let size = file.metadata()?.len();
    file.set_len(size - weight_bytes).and_then(|()| file.set_len(size)).map_err(failed(folder))?;
    Ok(())
}
