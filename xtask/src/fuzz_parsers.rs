//! Runs the libFuzzer targets of `fuzz/parsers`, on seeds made from the fixtures and the tests.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::shell::{Result, ask, cargo, root, run};

const PROJECT: &str = "fuzz/parsers";
const OUTPUT: &str = "target/fuzz-parsers";

/// Each target, the ends of the names of its seeds, and the sources whose strings it may meet.
const TARGETS: &[(&str, &[&str], &[&str])] = &[
    ("tsir", &[".tsir", ".snap"], &["ir/src", "ops/src", "runtime/src"]),
    ("onnx", &[".onnx"], &["frontend-onnx/src"]),
    ("pt2", &[".pt2"], &["frontend-torch/src"]),
    ("graph_def", &[".pbtxt"], &["frontend-tf/src"]),
    ("checkpoint", &["saved_model.pb"], &["frontend-tf/src"]),
    ("gguf", &[".gguf"], &["frontend-gguf/src"]),
    ("artifact", &[".tsm"], &["runtime/src"]),
    ("tensors", &[".npy", ".npz", ".safetensors"], &["tensmith/src/tensor_files"]),
];

/// Options of `cargo xtask fuzz-parsers`.
#[derive(clap::Args)]
pub struct Options {
    /// How long each target runs
    #[arg(long, default_value_t = 600)]
    seconds: u32,
    /// The targets to run, if not all
    #[arg(value_parser = TARGETS.iter().map(|target| target.0).collect::<Vec<_>>())]
    targets: Vec<String>,
}

/// Fuzzes each chosen target in turn, and stops at the first finding.
pub fn fuzz(options: &Options) -> Result {
    if ask(&mut cargo("fuzz --version")).is_none() {
        run(&mut cargo("install --locked --debug cargo-fuzz"))?;
    }
    share_versions()?;
    let files = sample_files()?;
    let is_chosen = |name| options.targets.is_empty() || options.targets.iter().any(|t| t == name);
    for (name, endings, sources) in TARGETS.iter().filter(|target| is_chosen(target.0)) {
        let folder = root().join(OUTPUT).join(name);
        let is_seed = |path: &&PathBuf| endings.iter().any(|e| path.to_string_lossy().ends_with(e));
        for (number, path) in files.iter().filter(is_seed).enumerate() {
            write(&folder.join(format!("corpus/seed-{number}")), &seed(path, &files)?)?;
        }
        write(&folder.join("dictionary"), dictionary(&files, sources)?.as_bytes())?;
        // The readers are safe Rust, so a sanitiser would only slow them.
        let build = "--sanitizer none --debug-assertions --no-trace-compares --codegen-units 4";
        run(cargo(&format!("fuzz run {name} --fuzz-dir {PROJECT} --target-dir {OUTPUT} {build}"))
            .args([folder.join("corpus").as_os_str(), "--".as_ref()])
            .arg(format!("-dict={}/dictionary", folder.display()))
            .arg(format!("-artifact_prefix={}/", folder.display()))
            .arg(format!("-max_total_time={}", options.seconds))
            .args(["-timeout=20", "-rss_limit_mb=2048", "-max_len=65536"]))?;
    }
    Ok(())
}

/// Checks the targets with rustfmt and clippy.
pub fn lint() -> Result {
    share_versions()?;
    let project = format!("--manifest-path {PROJECT}/Cargo.toml");
    run(&mut cargo(&format!("fmt {project} --check")))?;
    run(cargo(&format!("clippy {project} --target-dir target --no-default-features"))
        .args(["--", "--deny", "warnings"]))
}

/// The libraries that are fuzzed must be the ones that are shipped.
fn share_versions() -> Result {
    write(&root().join(PROJECT).join("Cargo.lock"), &read(&root().join("Cargo.lock"))?)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))
}

fn write(path: &Path, contents: &[u8]) -> Result {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and(fs::write(path, contents));
    written.map_err(|cause| format!("cannot write {}: {cause}", path.display()))
}

/// The repository's files, the models that the importers' tests build, and some artifacts.
fn sample_files() -> Result<Vec<PathBuf>> {
    let made = root().join(OUTPUT).join("samples");
    fs::create_dir_all(&made).map_err(|cause| cause.to_string())?;
    let importers = "-p tensmith-frontend-onnx -p tensmith-frontend-tf -p tensmith-frontend-gguf";
    run(
        cargo(&format!("test --quiet --tests {importers}")).env("TENSMITH_KEEP_TEST_MODELS", &made)
    )?;
    for example in ["if_in_loop", "match_cast_tuple"] {
        run(cargo(&format!("run --quiet -p tensmith -- compile examples/{example}.tsir -o"))
            .arg(made.join(format!("{example}.tsm"))))?;
    }
    let (mut files, mut folders) = (Vec::new(), vec![root().to_owned(), made]);
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().map_err(|cause| cause.to_string())?.flatten() {
            match entry.path() {
                path if !path.is_dir() => files.push(path),
                path if path.ends_with("target") || path.ends_with(".git") => {}
                path => folders.push(path),
            }
        }
    }
    files.sort();
    Ok(files)
}

fn seed(path: &Path, files: &[PathBuf]) -> Result<Vec<u8>> {
    let bytes = read(path)?;
    if path.ends_with("saved_model.pb") {
        // The form in which the target takes a folder: the graph, the index, and then the shards.
        let mut parts = vec![bytes, read(&path.with_file_name("variables/variables.index"))?];
        let shards = files.iter().filter(|file| {
            file.starts_with(path.with_file_name("variables")) && !file.ends_with("variables.index")
        });
        for shard in shards {
            parts.push(read(shard)?);
        }
        return Ok(parts.join(&b"\n--next file--\n"[..]));
    }
    // A snapshot starts with a header.
    let snapshot = str::from_utf8(&bytes).ok().and_then(|text| text.split_once("\n---\n"));
    Ok(snapshot.map(|(_, body)| body.into()).unwrap_or_else(|| bytes.clone()))
}

/// The words that stand alone in quotes in these sources, such as operators and attributes.
fn dictionary(files: &[PathBuf], sources: &[&str]) -> Result<String> {
    let is_word = |text: &&str| {
        (1..40).contains(&text.len())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
    };
    let is_source = |path: &&PathBuf| sources.iter().any(|s| path.starts_with(root().join(s)));
    let mut lines = BTreeSet::new();
    for path in files.iter().filter(is_source) {
        let text = String::from_utf8_lossy(&read(path)?).into_owned();
        lines.extend(text.split('"').filter(is_word).map(|word| format!("\"{word}\"\n")));
    }
    Ok(lines.into_iter().collect())
}
