//! What the tests share: the repository's files, and a folder in which to run the command.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tensmith::{Tensor, tensor_files};

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub fn fixture(name: &str) -> PathBuf {
    repository("tensmith/tests/fixtures").join(name)
}

pub fn tensor_in(path: impl AsRef<Path>, name: &str) -> Tensor {
    let tensors = tensor_files::read(path).unwrap();
    tensors.into_iter().find(|(known, _)| known == name).expect("the file has the tensor").1
}

/// Compares with what PyTorch gave for as many of the demo's samples.
#[track_caller]
pub fn assert_digit_probabilities(found: &Tensor, samples: usize) {
    let expected = tensor_in(repository("examples/digits/expected.safetensors"), "probabilities");
    assert_eq!((found.dtype(), found.shape()), (expected.dtype(), &[samples, 10][..]));
    for (found, expected) in found.to_f64s().into_iter().zip(expected.to_f64s()) {
        assert!((found - expected).abs() <= 1e-4 * expected, "{found} is not {expected}");
    }
}

/// A temporary folder that starts with `digits.onnx`, `digits.safetensors` and `loop.tsir`.
pub struct Shell {
    folder: tempfile::TempDir,
    pub cache: tempfile::TempDir,
}

impl Shell {
    pub fn new() -> Self {
        let shell =
            Self { folder: tempfile::tempdir().unwrap(), cache: tempfile::tempdir().unwrap() };
        for (from, to) in [
            ("examples/digits/model.onnx", "digits.onnx"),
            ("examples/digits/inputs.safetensors", "digits.safetensors"),
            ("examples/if_in_loop.tsir", "loop.tsir"),
        ] {
            std::fs::copy(repository(from), shell.path(to)).unwrap();
        }
        shell
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn put_tensors(&self, name: &str, tensors: &[(&str, Tensor)]) {
        let values: Vec<_> = tensors.iter().map(|(name, t)| (*name, t.clone().into())).collect();
        tensor_files::write(self.path(name), values.iter().map(|(name, v)| (*name, v))).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// The command with the words of `line`.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tensmith"));
        command.args(line.split_whitespace()).current_dir(self.path(""));
        command.env("TENSMITH_CACHE_DIR", self.cache.path()).env_remove("TENSMITH_CACHE_MB");
        command.env("TENSMITH_VULKAN_VALIDATE", "1");
        command
    }

    /// Standard output and standard error of a command that must end with `status`.
    #[track_caller]
    pub fn exits(&self, status: i32, line: &str) -> (String, String) {
        let Output { status: found, stdout, stderr } = self.command(line).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(found.code(), Some(status), "tensmith {line}\n{stderr}");
        (stdout, stderr)
    }

    #[track_caller]
    pub fn prints(&self, line: &str) -> String {
        self.exits(0, line).0
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.prints(line)).unwrap()
    }

    /// The command must fail with `cause` in its message, and change no file.
    #[track_caller]
    pub fn refuses(&self, line: &str, cause: &str) {
        let before = self.contents();
        let (stdout, stderr) = self.exits(1, line);
        assert!(stderr.contains(cause), "tensmith {line}\nwanted `{cause}` in: {stderr}");
        assert_eq!(stdout, "");
        assert!(self.contents() == before, "tensmith {line} changed a file");
    }

    pub fn contents(&self) -> std::collections::BTreeMap<PathBuf, Option<Vec<u8>>> {
        let paths = self.path("").read_dir().unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), std::fs::read(path).ok())).collect()
    }
}
