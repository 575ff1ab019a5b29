//! Gives an input to Tensmith as a file. A refusal is fine; a panic is a finding.

use std::path::PathBuf;
use std::sync::LazyLock;

use tempfile::TempDir;
use tensmith::{Compiler, Error, Model, tensor_files};
use tensmith_frontend_onnx::{ValueKind, decode_value};
use tensmith_ir::ErrorKind;
use tensmith_runtime::program::Program;

use crate::split_files;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("variables")).unwrap();
    folder
});

fn write(name: &str, contents: &[u8]) -> PathBuf {
    let path = FOLDER.path().join(name);
    // Truncating would make some file systems flush.
    _ = std::fs::remove_file(&path);
    std::fs::write(&path, contents).unwrap();
    path
}

fn import(path: PathBuf) {
    match Compiler::new().import(path) {
        Ok(function) => tensmith_ir::verify(&function).expect("what is imported is well formed"),
        Err(Error::Compile(error)) => assert!(error.kind() != ErrorKind::Internal, "{error}"),
        Err(_) => {}
    }
}

/// A model of any format that has one file.
pub fn model(input: &[u8]) {
    import(write("model", input));
}

/// A GGUF file: its model, and its tokeniser.
pub fn gguf(input: &[u8]) {
    model(input);
    if let Err(error) = tensmith_frontend_gguf::describe_bytes(input) {
        assert!(error.kind() != ErrorKind::Internal, "{error}");
    }
}

/// A SavedModel with its checkpoint.
pub fn saved_model(input: &[u8]) {
    let files = split_files(input);
    let count = files.len().saturating_sub(2);
    let shards = (0..count).map(|n| format!("variables/variables.data-{n:05}-of-{count:05}"));
    let names = ["saved_model.pb", "variables/variables.index"].map(String::from);
    let paths: Vec<_> =
        names.into_iter().chain(shards).zip(files).map(|(name, file)| write(&name, file)).collect();
    import(FOLDER.path().to_owned());
    paths.iter().for_each(|path| std::fs::remove_file(path).unwrap());
}

/// An artifact, which is listed and linked, and never run.
pub fn artifact(input: &[u8]) {
    if let Ok(program) = Program::load(write("model.tsm", input)) {
        _ = program.to_string();
        _ = Model::from_program(program);
    }
}

/// A file of tensors, as each of the formats.
pub fn tensor_file(input: &[u8]) {
    let path = write("tensors", input);
    _ = tensor_files::read(&path);
    _ = tensor_files::read_npy(&path);
    for kind in [ValueKind::Tensor, ValueKind::Sequence, ValueKind::Optional] {
        _ = decode_value(input, kind);
    }
}
