//! The `.tsm` file, which `docs/artifact.md` specifies.
//!
//! `file` has what every version shares: the header, the checksums and the mapping. The body is read
//! by `version1` or `version2`. Each has types of its own, so that no type in memory is the format.

#[allow(unsafe_code)]
mod file;
mod version1;
mod version2;
mod weights;

use std::collections::BTreeMap;
use std::path::Path;

pub use file::{FORMAT_VERSION, HEADER_SIZE, is_artifact, verify_artifact};
pub use weights::Weight;

use super::Program;
use crate::error::invalid;
use crate::{Model, Result};

/// The name of a program that is saved alone.
const ONLY_ENTRY: &str = "main";

/// Programs under names, and the weights that they share: all that a `.tsm` file holds.
///
/// A compiler writes one entry, `main`. [`Model::load`] takes an artifact's first entry.
///
/// ```no_run
/// use tensmith_runtime::program::{Artifact, Program};
///
/// let mut artifact = Artifact::new("prompt", Program::load("prompt.tsm")?);
/// artifact.add("step", Program::load("step.tsm")?)?;
/// artifact.save("both.tsm")?;
///
/// let artifact = Artifact::load("both.tsm")?;
/// let (prompt, step) = (artifact.model("prompt")?, artifact.model("step")?);
/// # Ok::<(), tensmith_runtime::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Artifact {
    /// There is at least one.
    entries: Vec<Entry>,
    weights: Vec<Weight>,
    metadata: BTreeMap<String, Vec<u8>>,
}

/// One of an artifact's programs.
#[derive(Clone, Debug)]
pub struct Entry {
    name: String,
    program: Program,
    weights: Vec<usize>,
}

impl Entry {
    /// An entry that was read. Its program gets the weights at these `positions` as its constants.
    fn with_weights(
        name: &str,
        mut program: Program,
        positions: Vec<usize>,
        all: &[Weight],
    ) -> Result<Self, Problem> {
        for &position in &positions {
            let weight = all.get(position).ok_or_else(|| malformed("a weight is missing"))?;
            program.constant_names.push(weight.name.clone());
            program.constants.push(weight.tensor.clone());
        }
        Ok(Self { name: name.to_owned(), program, weights: positions })
    }

    /// A name that no other entry of the artifact has.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it runs.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// For each of the program's constants, its position in [`Artifact::weights`].
    pub fn weights(&self) -> &[usize] {
        &self.weights
    }
}

impl Artifact {
    /// An artifact with one entry.
    pub fn new(name: &str, program: Program) -> Self {
        let mut artifact =
            Self { entries: Vec::new(), weights: Vec::new(), metadata: BTreeMap::new() };
        artifact.push(name, program);
        artifact
    }

    /// Adds an entry. Each of its constants that equals a weight of an earlier entry, in dtype, shape
    /// and every byte, becomes that weight: it is then stored once, and is in memory once.
    pub fn add(&mut self, name: &str, program: Program) -> Result<()> {
        if self.entry(name).is_ok() {
            return Err(invalid!(
                "the artifact already has an entry `{name}`; choose another name"
            ));
        }
        self.push(name, program);
        Ok(())
    }

    fn push(&mut self, name: &str, mut program: Program) {
        let weights = weights::adopt(&mut self.weights, &mut program);
        self.entries.push(Entry { name: name.to_owned(), program, weights });
    }

    /// Maps a file of any version, whichever processor it is for. The weights are windows into it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        file::load(path.as_ref())
    }

    /// As [`Artifact::load`], but checks the weights too.
    pub fn load_verified(path: impl AsRef<Path>) -> Result<Self> {
        file::load_verified(path.as_ref())
    }

    /// As [`Artifact::load_verified`], but the weights are windows into a copy of the file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        file::read(path.as_ref())
    }

    /// Writes a file beside `path` and renames it into place, so that a failure or a process that
    /// has the old one loaded sees no change.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        file::save(self, path.as_ref())
    }

    /// The entries, in the order in which they were added. There is at least one.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The entry of that name.
    pub fn entry(&self, name: &str) -> Result<&Entry> {
        self.entries.iter().find(|entry| entry.name == name).ok_or_else(|| {
            let names: Vec<_> = self.entries.iter().map(Entry::name).collect();
            invalid!("the artifact has no entry `{name}`; it has {names:?}")
        })
    }

    /// The weights of all the entries.
    pub fn weights(&self) -> &[Weight] {
        &self.weights
    }

    /// The bytes that are kept under `name`, such as a language model's tokeniser. No run reads them.
    pub fn metadata(&self, name: &str) -> Option<&[u8]> {
        self.metadata.get(name).map(Vec::as_slice)
    }

    /// Keeps `bytes` under `name`, in place of any that were there.
    pub fn set_metadata(&mut self, name: &str, bytes: Vec<u8>) {
        self.metadata.insert(name.to_owned(), bytes);
    }

    /// Makes an entry runnable. No weight is copied, and the model may outlive the artifact. Saving
    /// the model writes that entry alone.
    pub fn model(&self, entry: &str) -> Result<Model> {
        Model::from_program(self.entry(entry)?.program.clone())
    }

    fn into_first(mut self) -> Program {
        self.entries.swap_remove(0).program
    }
}

impl Program {
    /// The first entry of what [`Artifact::load`] gives.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Artifact::load(path).map(Artifact::into_first)
    }

    /// The first entry of what [`Artifact::load_verified`] gives.
    pub fn load_verified(path: impl AsRef<Path>) -> Result<Self> {
        Artifact::load_verified(path).map(Artifact::into_first)
    }

    /// The first entry of what [`Artifact::read`] gives.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Artifact::read(path).map(Artifact::into_first)
    }

    /// [Saves](Artifact::save) an artifact with this as its one entry.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Artifact::new(ONLY_ENTRY, self.clone()).save(path)
    }
}

/// Why a file cannot be read: the rest of a sentence that starts with its path.
type Problem = String;

fn malformed(cause: impl std::fmt::Display) -> Problem {
    format!("is malformed: {cause}")
}

/// For the name of something that a later release may have added.
fn unknown(what: &str, name: &str) -> Problem {
    let name = name.escape_debug();
    format!("has the {what} `{name}`, which needs an upgrade: this runtime does not know it")
}
