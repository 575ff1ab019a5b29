//! The fixtures, and running a decoder in the interpreter.

use std::path::{Path, PathBuf};

use safetensors::{Dtype, SafeTensors};
use serde_json::Value as Json;
use tensmith_frontend_gguf::{Error, Options, import};
use tensmith_ir::runtime::Value;
use tensmith_ir::{DType, Function, Tensor, interpret};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn expected(name: &str) -> Tensor {
    let bytes = std::fs::read(fixture("expected.safetensors")).unwrap();
    let view = SafeTensors::deserialize(&bytes).unwrap().tensor(name).unwrap();
    let dtype = match view.dtype() {
        Dtype::I64 => DType::I64,
        Dtype::U8 => DType::U8,
        _ => DType::F32,
    };
    Tensor::from_bytes(dtype, view.shape(), view.data()).unwrap()
}

pub fn imported(path: impl AsRef<Path>) -> Result<Function, Error> {
    import(path.as_ref(), &Options::default())
}

/// The logits of each row of `tokens`, which are fed in `pieces` that each go on from the last.
pub fn logits(function: &Function, tokens: &Tensor, pieces: &[usize]) -> Vec<f64> {
    let rows: Vec<&[i64]> = tokens.as_slice().unwrap().chunks(tokens.shape()[1]).collect();
    let empty = |(_, value): (&str, _)| {
        let dims = function.ty(value).as_tensor().unwrap().dims();
        let [heads, width] = [dims[1], dims[3]].map(|dim| dim.as_const().unwrap() as usize);
        Value::from(Tensor::zeros(DType::F32, &[rows.len(), heads, 0, width]).unwrap())
    };
    let mut cache: Vec<Value> = function.outputs().skip(1).map(empty).collect();
    let (mut results, mut start) = (vec![Vec::new(); rows.len()], 0);
    for &count in pieces {
        let ids = rows.iter().flat_map(|row| &row[start..start + count]).copied().collect();
        cache.insert(0, Tensor::from_vec(&[rows.len(), count], ids).unwrap().into());
        cache = interpret(function, &cache).unwrap();
        let logits = cache.remove(0).into_tensor().unwrap().to_f64s();
        let by_row = logits.chunks(logits.len() / rows.len());
        results.iter_mut().zip(by_row).for_each(|(all, new)| all.extend(new));
        start += count;
    }
    results.concat()
}

/// The largest difference, as a share of the largest expected value.
pub fn error(found: &[f64], expected: &[f64]) -> f64 {
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().all(|x| x.is_finite()));
    let differences = found.iter().zip(expected).map(|(x, y)| (x - y).abs());
    differences.fold(0.0, f64::max) / expected.iter().map(|x| x.abs()).fold(0.0, f64::max)
}

/// How far the model at `path` is from transformers' logits for the fixture `name`.
pub fn error_of(path: impl AsRef<Path>, name: &str) -> f64 {
    let function = imported(path).unwrap();
    tensmith_ir::verify(&function).unwrap();
    error(&logits(&function, &expected("tokens"), &[5, 1, 3, 1]), &expected(name).to_f64s())
}

#[track_caller]
pub fn assert_refused<T>(outcome: Result<T, Error>, cause: &str) {
    let Err(error) = outcome else { panic!("wanted an error with `{cause}`") };
    assert!(error.to_string().contains(cause), "wanted `{cause}` in: {error}");
}

/// A folder that a test may change.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn copy_of(name: &str) -> Self {
        let folder = Self::empty();
        for entry in fixture(name).read_dir().unwrap().map(Result::unwrap) {
            std::fs::copy(entry.path(), folder.0.path().join(entry.file_name())).unwrap();
        }
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn remove(&self, name: &str) {
        std::fs::remove_file(self.path(name)).unwrap();
    }

    /// Sets these fields of its `config.json`.
    pub fn with(self, settings: Json) -> Self {
        let mut config: Json = serde_json::from_slice(&self.read("config.json")).unwrap();
        config.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        self.put("config.json", config.to_string());
        self
    }
}

impl AsRef<Path> for Folder {
    fn as_ref(&self) -> &Path {
        self.0.path()
    }
}
