//! Formatting and lints.

use std::collections::BTreeMap;
use std::path::Path;

use crate::setup;
use crate::shell::{Result, ask, cargo, command, root, run};

const ENVIRONMENT: &str = "target/lint-venv";

/// Checks every crate with rustfmt and clippy.
pub fn rust() -> Result {
    run(&mut cargo("fmt --all --check"))?;
    run(&mut cargo("clippy --workspace --all-targets -- --deny warnings"))
}

/// Checks every Python file with ruff and mypy, which go in an environment of their own.
pub fn python() -> Result {
    let tool =
        |name: &str, words: &str| command(root().join(ENVIRONMENT).join("bin").join(name), words);
    if ask(&mut tool("pip", "--version")).is_none() {
        setup::python()?;
        run(command("python3", "-m venv --clear").arg(ENVIRONMENT))?;
    }
    run(&mut tool("pip", "install --quiet --disable-pip-version-check -r .ci/requirements.txt"))?;
    run(&mut tool("ruff", "check --no-cache"))?;
    run(&mut tool("ruff", "format --no-cache --check"))?;

    let listed = ask(&mut tool("ruff", "check --show-files")).ok_or("ruff lists no files")?;
    // Scripts in different folders may share a name, which one run of mypy would refuse.
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for file in listed.lines().filter(|file| file.ends_with(".py")).map(Path::new) {
        let file = file.strip_prefix(root()).unwrap_or(file);
        folders.entry(file.parent()).or_default().push(file);
    }
    folders.values().try_for_each(|files| run(tool("mypy", "").args(files)))
}
