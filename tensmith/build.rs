//! Gives the compiler an identity for its cache. Builds from different commits share a version
//! number, and must not run each other's code.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{env, fs, io};

/// The crates that decide what a model compiles to. A published crate has none beside it, and then
/// its version is enough.
const CRATES: &[&str] = &[
    "arith",
    "runtime",
    "ir",
    "ops",
    "frontend",
    "frontend-onnx",
    "frontend-torch",
    "frontend-tf",
    "frontend-gguf",
    "passes",
    "codegen-llvm",
    "tensmith",
];

fn hash_tree(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if !path.is_dir() {
        return fs::read(path).map(|contents| contents.hash(hasher));
    }
    let mut entries = path.read_dir()?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    // Editors leave hidden files and dangling links.
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.iter().try_for_each(|entry| hash_tree(&entry.path(), hasher))
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    env::var_os("CARGO_PKG_VERSION").hash(&mut hasher);
    for sources in CRATES.iter().map(|name| Path::new("..").join(name).join("src")) {
        if sources.is_dir() {
            println!("cargo::rerun-if-changed={}", sources.display());
            hash_tree(&sources, &mut hasher)?;
        }
    }
    println!("cargo::rustc-env=TENSMITH_BUILD={:016x}", hasher.finish());
    Ok(())
}
