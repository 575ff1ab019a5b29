//! Finding the models under a folder, and digests of their files.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use blake3::{Hash, Hasher};

use crate::Result;

const MODEL_EXTENSIONS: [&str; 5] = ["onnx", "pt2", "pb", "pbtxt", "tsir"];

/// ONNX's test cases keep tensors in such folders, as `.pb` files that are no GraphDefs.
const ONNX_TEST_DATA: &str = "test_data_set_";

/// A file or a SavedModel's folder.
pub struct Model {
    pub path: PathBuf,
    /// The outputs of a GraphDef, if a `case.json` beside it names them.
    pub fetch: Vec<String>,
    /// Of every file that compiling it may read.
    pub digest: Hash,
}

#[derive(serde::Deserialize)]
struct Case {
    #[serde(default)]
    outputs: Vec<String>,
}

/// The models at or under `roots` whose paths contain `filter`.
pub fn find(roots: &[PathBuf], filter: &str) -> Result<Vec<Model>> {
    let mut paths = Vec::new();
    for root in roots {
        collect(root, &mut paths)?;
    }
    paths.retain(|path| path.to_string_lossy().contains(filter));

    let mut data_digests = HashMap::new();
    let mut models = Vec::new();
    for path in paths {
        let folder = std::path::absolute(&path)?.with_file_name("");
        let mut hasher = Hasher::new();
        hasher.update(digest(&path)?.as_bytes());
        // An ONNX file may keep its weights beside it, under any name.
        if path.extension().is_some_and(|extension| extension == "onnx") {
            if !data_digests.contains_key(&folder) {
                data_digests.insert(folder.clone(), digest_of_data_in(&folder)?);
            }
            hasher.update(data_digests[&folder].as_bytes());
        }
        models.push(Model { path, fetch: outputs_named_in(&folder)?, digest: hasher.finalize() });
    }
    Ok(models)
}

fn collect(path: &Path, models: &mut Vec<PathBuf>) -> Result {
    if is_model(path) {
        models.push(path.to_owned());
    } else if path.metadata().map_err(failed(path))?.is_dir() && !is_onnx_test_data(path) {
        for entry in entries(path)? {
            collect(&entry, models)?;
        }
    }
    Ok(())
}

fn is_model(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    (path.is_file() && MODEL_EXTENSIONS.iter().any(|known| extension == *known))
        || path.join("saved_model.pb").exists()
        || path.join("saved_model.pbtxt").exists()
}

fn is_onnx_test_data(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(ONNX_TEST_DATA))
}

fn outputs_named_in(folder: &Path) -> Result<Vec<String>> {
    let file = folder.join("case.json");
    if !file.exists() {
        return Ok(Vec::new());
    }
    let text = fs::read(&file).map_err(failed(&file))?;
    Ok(serde_json::from_slice::<Case>(&text).map_err(failed(&file))?.outputs)
}

/// A digest of a file's bytes, or of the names and contents of all that a folder holds.
pub fn digest(path: &Path) -> Result<Hash> {
    if path.is_dir() {
        return digest_of_entries(&entries(path)?);
    }
    let mut hasher = Hasher::new();
    // Opening a pipe would wait for a writer.
    if path.metadata().map_err(failed(path))?.is_file() {
        File::open(path).and_then(|file| hasher.update_reader(file)).map_err(failed(path))?;
    }
    Ok(hasher.finalize())
}

fn digest_of_data_in(folder: &Path) -> Result<Hash> {
    let mut data = entries(folder)?;
    data.retain(|entry| !is_model(entry));
    digest_of_entries(&data)
}

fn digest_of_entries(entries: &[PathBuf]) -> Result<Hash> {
    let mut hasher = Hasher::new();
    for entry in entries {
        hasher.update(entry.file_name().unwrap_or_default().as_encoded_bytes());
        hasher.update(digest(entry)?.as_bytes());
    }
    Ok(hasher.finalize())
}

/// What a folder holds, in the order of the names.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).map_err(failed(folder))? {
        paths.push(entry.map_err(failed(folder))?.path());
    }
    paths.sort();
    Ok(paths)
}

/// Puts a file's name before an error.
pub fn failed<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> String {
    move |cause| format!("{}: {cause}", path.display())
}
