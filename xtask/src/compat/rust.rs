//! The stable interface of each library crate, against the release's, by cargo-semver-checks.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::rustdoc::Crate;
use super::{FOLDER, all_of};
use crate::shell::{Result, ask, cargo, failed, root, run};

/// It must know the format of the JSON that this toolchain's rustdoc writes.
const SEMVER_CHECKS: &str = "cargo-semver-checks@0.51.0";

/// What cargo-semver-checks itself gives rustdoc.
const RUSTDOC_FLAGS: &str = "-Z unstable-options --output-format json --document-private-items \
                             --document-hidden-items --cap-lints allow";

pub fn check(release: &Path) -> Result {
    if ask(&mut cargo("semver-checks --version")).is_none() {
        run(cargo("install --locked --debug").arg(SEMVER_CHECKS))?;
    }
    let libraries = libraries(release)?;
    // In one folder, Cargo would take the files of one tree for those of the other.
    let old = document(release, &libraries, &release.join("target"))?;
    let new = document(root(), &libraries, &root().join(FOLDER).join("target"))?;
    all_of(libraries.iter().map(|library| {
        let file = library.replace('-', "_") + ".json";
        check_library(library, &old.join(&file), &new.join(&file))
    }))
}

/// The packages of a workspace that are for others to use.
fn libraries(workspace: &Path) -> Result<Vec<String>> {
    let metadata = ask(cargo("metadata --format-version 1 --no-deps").current_dir(workspace));
    let metadata: Option<Value> = metadata.and_then(|text| serde_json::from_str(&text).ok());
    let packages = metadata.as_ref().and_then(|metadata| metadata["packages"].as_array());
    let packages = packages.ok_or(format!("Cargo cannot read {}", workspace.display()))?;
    let published = packages.iter().filter(|package| package["publish"].is_null());
    Ok(published.filter_map(|package| package["name"].as_str()).map(str::to_owned).collect())
}

/// Has rustdoc describe the libraries in JSON, and gives the folder of its files.
fn document(workspace: &Path, libraries: &[String], target: &Path) -> Result<PathBuf> {
    let mut doc = cargo("doc --locked --no-deps --lib --target-dir");
    doc.arg(target).args(libraries.iter().map(|library| format!("--package={library}")));
    // Only with this does a stable toolchain write JSON.
    doc.env("RUSTC_BOOTSTRAP", "1").env("RUSTDOCFLAGS", RUSTDOC_FLAGS);
    run(doc.env("CARGO_INCREMENTAL", "0").current_dir(workspace))?;
    Ok(target.join("doc"))
}

fn check_library(library: &str, old_file: &Path, new_file: &Path) -> Result {
    let ((old, old_file), (new, new_file)) = (stable_part(old_file)?, stable_part(new_file)?);
    // The version is 0.x and may be unchanged, so the tool is told that nothing may break.
    let mut semver_checks = cargo("semver-checks --release-type minor --baseline-rustdoc");
    let own_items = run(semver_checks.arg(old_file).arg("--current-rustdoc").arg(new_file));

    // The tool does not see what a crate re-exports from another.
    let names = new.public_paths();
    let mut lost = old.public_paths();
    lost.retain(|path, &mut is_foreign| is_foreign && !names.contains_key(path));
    let lost = lost.keys().map(|path| Err(format!("`{path}` is no longer a stable re-export")));
    all_of(lost.chain([
        own_items.map_err(|_| format!("cargo-semver-checks fails on {library}; see above")),
    ]))
}

/// Reads a crate's description, and writes a copy beside it in which unstable items are hidden.
fn stable_part(file: &Path) -> Result<(Crate, PathBuf)> {
    let text = fs::read(file).map_err(failed(file))?;
    let json = serde_json::from_slice(&text).map_err(|e| format!("{}: {e}", file.display()))?;
    let mut description = Crate(json);
    description.hide_unstable_items();
    let copy = file.with_extension("stable.json");
    fs::write(&copy, description.0.to_string()).map_err(failed(&copy))?;
    Ok((description, copy))
}
