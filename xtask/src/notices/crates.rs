//! The notices of the Rust crates. cargo-bundle-licenses finds the licences that each one names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

use super::{read, section};
use crate::shell::{Result, ask, cargo, failed, root, run};

const BUNDLER: &str = "cargo-bundle-licenses@5.0.0";
const BUNDLE: &str = "target/licences.json";
const FEATURES: &str = "--features static-llvm";

/// What the bundler gives as the text of a licence that it finds no file of.
const NOT_FOUND: &str = "NOT FOUND";

/// How the names of notices begin.
const NOTICE_FILES: [&str; 5] = ["AUTHORS", "COPYING", "COPYRIGHT", "LICEN", "NOTICE"];

/// Each text once, under the crates that have it. `standard` is a folder of texts by SPDX name.
pub fn notices(standard: &Path) -> Result<String> {
    let (bundle, linked) = (bundle()?, linked()?);
    let metadata = parse(&answer(&format!("metadata --locked --format-version 1 {FEATURES}"))?)?;
    let mut crates_by_text = BTreeMap::<String, BTreeSet<String>>::new();
    for package in items(&metadata, "packages").filter(|package| !package["source"].is_null()) {
        let (name, version) = (field(package, "name"), field(package, "version"));
        if !linked.contains(&format!("{name} v{version}")) {
            continue;
        }
        let is_it = |x: &&Value| x["package_name"] == name && x["package_version"] == version;
        let bundled = items(&bundle, "third_party_libraries").filter(is_it);
        let licences = bundled.flat_map(|library| items(library, "licenses"));
        let mut texts: Vec<_> = licences.filter_map(|x| text(x, package, standard)).collect();
        add_notice_files(
            &Path::new(field(package, "manifest_path")).with_file_name(""),
            &mut texts,
        )?;
        if texts.is_empty() {
            return Err(format!("no licence of the crate {name} {version} was found"));
        }
        let line = format!("{name} {version} ({})", field(package, "license"));
        for text in texts {
            crates_by_text.entry(text).or_default().insert(line.clone());
        }
    }
    let titled = crates_by_text.into_iter().map(|(text, crates)| (Vec::from_iter(crates), text));
    let sections = BTreeSet::from_iter(titled);
    Ok(sections.iter().map(|(crates, text)| section(&crates.join("\n"), text)).collect())
}

/// The licences of the extension's dependencies, on any system.
fn bundle() -> Result<Value> {
    if ask(&mut cargo("bundle-licenses --version")).is_none() {
        run(cargo("install --locked --debug").arg(BUNDLER))?;
    }
    let file = root().join(BUNDLE);
    let mut bundler = cargo(&format!("bundle-licenses {FEATURES} --format json --output"));
    // It warns of each text that differs from its template.
    run(bundler.arg(&file).current_dir(root().join("python")).env("RUST_LOG", "error"))?;
    parse(&read(&file)?)
}

/// The crates that are in the extension on this system, each as `name vVERSION`.
fn linked() -> Result<BTreeSet<String>> {
    let tree = answer(&format!("tree --locked {FEATURES} -e normal,no-proc-macro --prefix none"))?;
    Ok(tree.lines().map(|line| line.split(" (").next().unwrap_or(line).to_owned()).collect())
}

/// The crate's own text of a licence, or else the standard one.
fn text(licence: &Value, package: &Value, standard: &Path) -> Option<String> {
    if licence["text"] != NOT_FOUND {
        return Some(field(licence, "text").to_owned());
    }
    let text = read(&standard.join(format!("{}.txt", field(licence, "license")))).ok()?;
    let authors = items(package, "authors").filter_map(Value::as_str);
    let origin: Vec<_> = authors.chain(package["repository"].as_str()).collect();
    Some(format!("{}\n\n{text}", origin.join("\n")))
}

/// The bundler passes over the notices of what a crate has from others, such as Unicode's tables.
fn add_notice_files(folder: &Path, texts: &mut Vec<String>) -> Result {
    for entry in folder.read_dir().map_err(failed(folder))?.flatten() {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().to_uppercase());
        if path.is_dir() {
            add_notice_files(&path, texts)?;
        } else if NOTICE_FILES.iter().any(|start| name.starts_with(start)) && !name.ends_with(".RS")
        {
            texts.push(read(&path)?);
        }
    }
    Ok(())
}

/// What Cargo says of the extension.
fn answer(words: &str) -> Result<String> {
    let answer = ask(cargo(words).current_dir(root().join("python")));
    answer.ok_or_else(|| format!("`cargo {words}` failed in the folder python"))
}

fn parse(json: &str) -> Result<Value> {
    serde_json::from_str(json).map_err(|cause| format!("Cargo's answer is not JSON: {cause}"))
}

fn items<'a>(object: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    object[key].as_array().into_iter().flatten()
}

fn field<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}
