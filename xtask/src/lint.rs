//! Formatting and lints.

use std::collections::BTreeMap;
use std::path::Path;

use crate::python::Environment;
use crate::shell::{Result, ask, cargo, root, run};

const PACKAGE: &str = "python/tensmith";

/// Checks every crate with rustfmt and clippy, and the links in its documentation.
pub fn rust() -> Result {
    run(&mut cargo("fmt --all --check"))?;
    let clippy = "clippy --workspace --all-targets -- --deny warnings";
    run(&mut cargo(clippy))?;
    // The workspace turns `vulkan` on, and the C libraries are built without it.
    run(&mut cargo("clippy --package tensmith-capi -- --deny warnings"))?;
    crate::extension::lint(clippy)?;
    run(cargo("doc --workspace --lib --no-deps").env("RUSTDOCFLAGS", "--deny warnings"))?;
    crate::fuzz_parsers::lint()
}

/// Checks every Python file with ruff, and all but the tests with mypy: the package strictly.
pub fn python() -> Result {
    let tools = Environment::tools()?;
    run(&mut tools.module("ruff", "check --no-cache"))?;
    run(&mut tools.module("ruff", "format --no-cache --check"))?;
    run(tools.module("mypy", "--strict").arg(PACKAGE))?;

    let listed = ask(&mut tools.module("ruff", "check --show-files"));
    let listed = listed.ok_or("ruff lists no files")?;
    // Scripts in different folders may share a name, which one run of mypy would refuse.
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    for file in listed.lines().filter(|file| file.ends_with(".py")).map(Path::new) {
        let file = file.strip_prefix(root()).unwrap_or(file);
        if !file.starts_with(PACKAGE) && !file.iter().any(|part| part == "tests") {
            folders.entry(file.parent()).or_default().push(file);
        }
    }
    folders.values().try_for_each(|files| run(tools.module("mypy", "").args(files)))
}
