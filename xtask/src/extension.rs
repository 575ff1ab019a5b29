//! Tests and lints `examples/extension`, the crate that extends Tensmith from outside.
//!
//! Cargo shares no compiled crate of ours with another workspace, and would build them all again.
//! So the quick tasks give the compiler the workspace's own libraries: only those that the crate's
//! manifest names. `cargo xtask test --all` builds it as its reader would.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::shell::{Result, ask, built, cargo, command, failed, root, run, spell};

const FOLDER: &str = "examples/extension";

/// Runs its tests, with the libraries that the workspace's tests use.
pub fn test(filter: Option<&str>) -> Result {
    let tests = built("debug/extension-tests")?;
    let mut rustc = compiler("rustc", "build --workspace --lib --example digits")?;
    run(rustc.arg("-o").arg(&tests))?;
    run(command(&tests, "").args(filter).current_dir(root().join(FOLDER)))
}

/// Runs its tests through its own manifest.
pub fn test_alone(filter: Option<&str>) -> Result {
    let lock = root().join(FOLDER).join("Cargo.lock");
    fs::copy(root().join("Cargo.lock"), &lock).map_err(failed(&lock))?;
    run(cargo(&format!("test --manifest-path {FOLDER}/Cargo.toml --target-dir target"))
        .args(filter))
}

/// Checks it with rustfmt and clippy, given the Cargo command that checks the workspace.
pub fn lint(workspace_clippy: &str) -> Result {
    run(&mut cargo(&format!("fmt --manifest-path {FOLDER}/Cargo.toml --check")))?;
    let mut clippy = compiler("clippy-driver", workspace_clippy)?;
    run(clippy.args(["--deny", "warnings", "--emit=metadata", "--out-dir"]).arg(built("debug")?))
}

/// A command that compiles the crate with its tests, against the libraries that the Cargo
/// command `build` makes.
fn compiler(program: &str, build: &str) -> Result<Command> {
    let metadata =
        format!("metadata --format-version 1 --no-deps --manifest-path {FOLDER}/Cargo.toml");
    let metadata = json_lines(&mut cargo(&metadata))?;
    let package = &metadata[0]["packages"][0];
    let build = build.replacen(' ', " --quiet --message-format=json-render-diagnostics ", 1);
    let messages = json_lines(&mut cargo(&build))?;

    let mut compiler =
        command(program, &format!("{FOLDER}/src/lib.rs --test --crate-name extension"));
    compiler.env("CARGO_MANIFEST_DIR", root().join(FOLDER));
    compiler.arg("--edition").args(package["edition"].as_str());
    compiler.arg(format!("-Ldependency={}", built("debug/deps")?.display()));
    // Build scripts say where LLVM and other native libraries lie.
    for folder in messages.iter().flat_map(|message| items(&message["linked_paths"])) {
        compiler.arg("-L").args(folder.as_str());
    }
    for dependency in items(&package["dependencies"]) {
        let name = dependency["name"].as_str().unwrap_or_default().replace('-', "_");
        let file = library(&name, &messages)
            .ok_or(format!("{FOLDER} depends on `{name}`, which the workspace does not build"))?;
        compiler.arg(format!("--extern={name}={file}"));
    }
    Ok(compiler)
}

/// The file in which Cargo says that it left a library.
fn library<'a>(name: &str, messages: &'a [Value]) -> Option<&'a str> {
    let is_wanted = |message: &&Value| {
        let target = &message["target"];
        target["name"] == name && target["kind"][0] == "lib" && message["profile"]["test"] == false
    };
    messages.iter().find(is_wanted)?["filenames"][0].as_str()
}

fn json_lines(command: &mut Command) -> Result<Vec<Value>> {
    let problem = format!("`{}` failed", spell(command));
    let text = ask(command.stderr(Stdio::inherit())).filter(|text| !text.is_empty());
    let lines = text.as_deref().ok_or(&problem)?.lines();
    lines.map(|line| serde_json::from_str(line).map_err(|e| format!("{problem}: {e}"))).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
