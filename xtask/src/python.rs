//! Virtual environments, the wheel and the Python tests.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::shell::{Result, ask, build_workspace, built, command, failed, root, run, spell};
use crate::{notices, setup};

const TOOLS: &str = ".ci/requirements.txt";
const FRAMEWORKS: &str = "python/tests/full/requirements.txt";
const OLDEST: &str = "python/tests/full/requirements-oldest.txt";
const PLAIN: &str = "python/tests/full/requirements-plain.txt";
const TENSORFLOW: &str = "fuzz/frameworks/tf/requirements.txt";
const LIBRARIES: &str = "python/tests/full/libraries/requirements.txt";
const WHEELS: &str = "target/wheels";

const TENSORFLOW_TESTS: &str = "python/tests/full/tf";
/// Those of libraries that run on onnxruntime, and need an older transformers.
const LIBRARY_TESTS: &str = "python/tests/full/libraries";

/// What pytest exits with if it selected no test.
const NO_TESTS: i32 = 5;

/// A virtual environment with pinned packages.
pub struct Environment(PathBuf);

impl Environment {
    /// The lints, pytest, NumPy, ONNX and maturin.
    pub fn tools() -> Result<Self> {
        Self::prepare("target/venv", &[TOOLS])
    }

    /// Makes the environment, or brings it up to date. It needs no network while it is.
    pub fn prepare(folder: &str, requirements: &[&str]) -> Result<Self> {
        Self::prepare_from(setup::python, folder, requirements)
    }

    /// As [`prepare`](Self::prepare). A new environment gets the interpreter that `python` gives.
    fn prepare_from(
        python: impl FnOnce() -> Result<PathBuf>,
        folder: &str,
        requirements: &[&str],
    ) -> Result<Self> {
        let environment = Self(root().join(folder));
        let read = |file: &&str| fs::read_to_string(root().join(file)).map_err(failed(file));
        let wanted = requirements.iter().map(read).collect::<Result<String>>()?;
        let stamp = environment.0.join("installed.txt");
        if ask(&mut environment.module("pip", "--version")).is_none() {
            run(command(python()?, "-m venv --clear").arg(folder))?;
        }
        if !fs::read_to_string(&stamp).is_ok_and(|installed| installed == wanted) {
            run(environment.install().args(requirements.iter().flat_map(|file| ["-r", file])))?;
            fs::write(&stamp, wanted).map_err(failed(&stamp))?;
        }
        Ok(environment)
    }

    /// A command for one of the environment's modules.
    pub fn module(&self, name: &str, words: &str) -> Command {
        self.python(&format!("-m {name} {words}"))
    }

    /// A command for the environment's interpreter.
    pub fn python(&self, words: &str) -> Command {
        command(self.0.join("bin/python"), words)
    }

    fn install(&self) -> Command {
        self.module("pip", "install --quiet --disable-pip-version-check")
    }

    /// Installs the wheel as a user has it, and runs the tests that pytest's `selection` names.
    fn test(&self, wheel: &Path, selection: &str, filter: Option<&str>) -> Result {
        run(self.install().args(["--force-reinstall", "--no-deps"]).arg(wheel))?;
        let mut command = self.module("pytest", &format!("--full {selection}"));
        pytest(command.env("TENSMITH_WHEEL", wheel).env_remove("PYTHONPATH"), filter)
    }
}

/// Builds the wheel, with LLVM inside, and gives its path.
pub fn wheel() -> Result<PathBuf> {
    // This also makes sure of the libraries that are linked in.
    notices::write()?;
    let folder = root().join(WHEELS);
    if folder.exists() {
        fs::remove_dir_all(&folder).map_err(failed(&folder))?;
    }
    run(Environment::tools()?.module("maturin", "build --release --locked --out").arg(WHEELS))?;
    let built = fs::read_dir(&folder).map_err(failed(&folder))?.flatten().next();
    built.map(|entry| entry.path()).ok_or_else(|| format!("maturin left nothing in {WHEELS}"))
}

/// Gives the package in the source tree the extension that was built with this Cargo profile.
pub fn link_extension(profile: &str) -> Result {
    let link = root().join("python/tensmith/_native.abi3.so");
    if link.symlink_metadata().is_ok() {
        fs::remove_file(&link).map_err(failed(&link))?;
    }
    let extension = built(&format!("{profile}/libtensmith_python.so"))?;
    std::os::unix::fs::symlink(extension, &link).map_err(failed(&link))
}

/// Runs the quick tests on the package in the source tree, with a debug build of the extension.
pub fn test(filter: Option<&str>) -> Result {
    build_workspace()?;
    link_extension("debug")?;
    let mut command = Environment::tools()?.module("pytest", "--quiet");
    pytest(command.env("PYTHONPATH", root().join("python")), filter)
}

/// Runs every test on the wheel: beside the newest frameworks, beside TensorFlow, beside the oldest
/// versions that it allows, and on the newest Python.
pub fn test_all(filter: Option<&str>) -> Result {
    let wheel = wheel()?;
    let rest = format!("--ignore {TENSORFLOW_TESTS} --ignore {LIBRARY_TESTS}");
    let runs: [(&str, &[&str], String); 4] = [
        ("target/full-venv", &[TOOLS, FRAMEWORKS], rest),
        ("target/libraries-venv", &[TOOLS, LIBRARIES], LIBRARY_TESTS.to_owned()),
        ("target/tf-venv", &[TOOLS, TENSORFLOW], TENSORFLOW_TESTS.to_owned()),
        ("target/oldest-venv", &[OLDEST], format!("--oldest --ignore {TENSORFLOW_TESTS}")),
    ];
    for (folder, requirements, selection) in runs {
        Environment::prepare(folder, requirements)?.test(&wheel, &selection, filter)?;
    }
    test_plainly(&setup::newest_python()?, &wheel, filter)
}

/// Runs the tests that need no framework on the wheel, with the machine's Python and the newest.
pub fn test_wheel(wheel: &Path) -> Result {
    test_plainly(&setup::python()?, wheel, None)?;
    test_plainly(&setup::newest_python()?, wheel, None)
}

fn test_plainly(python: &Path, wheel: &Path, filter: Option<&str>) -> Result {
    let (major, minor) = setup::python_version(python).ok_or("Python does not start")?;
    let folder = format!("target/plain-venv-{major}.{minor}");
    let environment = Environment::prepare_from(|| Ok(python.to_owned()), &folder, &[PLAIN])?;
    environment.test(wheel, "--plain", filter)
}

fn pytest(command: &mut Command, filter: Option<&str>) -> Result {
    command.args(filter.iter().flat_map(|filter| ["-k", filter]));
    let line = spell(command);
    eprintln!("$ {line}");
    let status = command.status().map_err(failed(&line))?;
    // The filter may be meant for Rust tests.
    if status.success() || (filter.is_some() && status.code() == Some(NO_TESTS)) {
        return Ok(());
    }
    Err(format!("`{line}` failed ({status})"))
}
