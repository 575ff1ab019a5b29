//! Telling a model's format by its content.

use std::io::{BufReader, Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use tensmith_frontend::{downloads, zip_file};
use tensmith_frontend_gguf::{CONFIG_FILE, has_safetensors};

use crate::{Error, Result, files};

/// Enough to tell text from the protocol buffers, which soon have a control character.
const SNIFFED_BYTES: u64 = 4096;

pub(crate) const SAVED_MODEL_FILE: &str = "saved_model.pb";

/// The kinds of file that Tensmith reads a model from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Onnx,
    Pt2,
    GraphDef,
    /// With the folder that holds `saved_model.pb`.
    SavedModel(PathBuf),
    Gguf,
    /// A folder with `config.json` and safetensors.
    HuggingFace,
    Tsir,
    Artifact,
}

impl Format {
    /// What `path` holds, or an error that says what else it is and what to do.
    pub fn of(path: &Path) -> Result<Self> {
        if path.is_dir() {
            return folder_format(path);
        }
        let start = files::read_start(path, SNIFFED_BYTES)?;
        Self::of_contents(path, &start, BufReader::new(files::open(path)?))
    }

    /// As [`Format::of`], for a model in memory that messages call `name`.
    pub fn of_bytes(name: &Path, bytes: &[u8]) -> Result<Self> {
        let start = bytes.get(..SNIFFED_BYTES as usize).unwrap_or(bytes);
        Self::of_contents(name, start, Cursor::new(bytes))
    }

    fn of_contents(path: &Path, start: &[u8], whole: impl Read + Seek) -> Result<Self> {
        let format = match failed_download(start) {
            Some(problem) => Err(problem.to_owned()),
            None if start.starts_with(b"PK\x03\x04") => archive_format(whole),
            None => file_format(path, start).map_err(str::to_owned),
        };
        format.map_err(|problem| Error::file(path, problem))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Onnx => "ONNX model",
            Self::Pt2 => "PyTorch exported program",
            Self::GraphDef => "TensorFlow GraphDef",
            Self::SavedModel(_) => "TensorFlow SavedModel",
            Self::Gguf => "GGUF file",
            Self::HuggingFace => "Hugging Face folder",
            Self::Tsir => "Tensmith IR file",
            Self::Artifact => "Tensmith artifact",
        }
    }
}

/// What was saved in place of the file that the user wanted, if it is one of the usual things.
pub(crate) fn failed_download(start: &[u8]) -> Option<&'static str> {
    if start.is_empty() {
        return Some("is empty; download or copy it again");
    }
    let is_markup = || as_text(start).is_some_and(|text| text.starts_with(b"<"));
    downloads::stand_in(start).or_else(|| is_markup().then_some(downloads::WEB_PAGE))
}

/// The bytes from the first visible character on, if they look like text.
fn as_text(start: &[u8]) -> Option<&[u8]> {
    let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start);
    (!text.iter().any(is_binary)).then(|| text.trim_ascii_start())
}

const CHECKPOINT: &str = "is a pickle or a torch.save checkpoint, which holds no graph; load it in \
    PyTorch, then call torch.export.save(torch.export.export(model, inputs), \"model.pt2\")";
const KERAS: &str = "is a Keras (HDF5 or .keras) file; load it in Keras, call \
    model.export(\"folder\"), and give that folder";
const WEIGHTS: &str = "holds tensors only (weights or inputs), with no graph; load the model in \
    its framework and export it as ONNX, .pt2 or a SavedModel";
const SAFETENSORS: &str = "holds tensors only (weights or inputs), with no graph; for a language \
    model give the folder that also has its config.json, or else load the model in its framework \
    and export it as ONNX, .pt2 or a SavedModel";
const TF_CHECKPOINT: &str = "is a part of a TensorFlow checkpoint; restore it in TensorFlow and \
    export a SavedModel, or give the folder of the SavedModel that it belongs to";
const PACKED: &str = "is a compressed file or an archive; unpack it and give the model inside";

/// Bytes at an offset that mark a file which is not a model of ours.
const FOREIGN_MARKS: &[(usize, &[u8], &str)] = &[
    (0, b"\x89HDF\r\n\x1a\n", KERAS),
    (4, b"TFL3", "is a TensorFlow Lite (LiteRT) model; give the SavedModel that it was made from"),
    (4, b"ORTM", "is in onnxruntime's own format; give the .onnx file that it was made from"),
    (4, b"ET12", "is an ExecuTorch program; give the .pt2 file that it was made from"),
    (0, b"\x93NUMPY", WEIGHTS),
    // Safetensors: the upper half of the header's length, and the header's first character.
    (4, b"\0\0\0\0{", SAFETENSORS),
    // The index of a checkpoint: an empty key, and the start of the header under it.
    (0, b"\0\0\x06\x08", TF_CHECKPOINT),
    (0, b"7z\xbc\xaf", PACKED),
    (0, b"Rar!\x1a\x07", PACKED),
    (4, b"1AY&SY", PACKED),
    (0, b"\x1f\x8b", PACKED),
    (0, b"\xfd7zXZ", PACKED),
    (0, b"\x28\xb5\x2f\xfd", PACKED),
    (257, b"ustar\0", PACKED),
    (257, b"ustar  \0", PACKED),
    (0, b"\xff\xfe", "is UTF-16 text; save a .tsir file as UTF-8"),
    (0, b"\xfe\xff", "is UTF-16 text; save a .tsir file as UTF-8"),
];

fn file_format(path: &Path, start: &[u8]) -> Result<Format, &'static str> {
    if tensmith_runtime::program::is_artifact(start) {
        return Ok(Format::Artifact);
    }
    if start.starts_with(b"GGUF") {
        return Ok(Format::Gguf);
    }
    if let Some(text) = as_text(start) {
        return text_format(text);
    }
    let has = |offset: usize, mark| start.get(offset..).is_some_and(|rest| rest.starts_with(mark));
    if let Some((.., problem)) = FOREIGN_MARKS.iter().find(|(offset, mark, _)| has(*offset, mark)) {
        return Err(problem);
    }
    // Protocol buffers have no mark, but their writers put fields in order.
    match start {
        [0x80, 2..=5, ..] => Err(CHECKPOINT),
        // Schema version 1, then a meta graph. ONNX's versions start at 3.
        [0x08, 1, 0x12, ..] => Ok(Format::SavedModel(path.with_file_name("."))),
        // The IR version or, without one, the graph.
        [0x08 | 0x3a, ..] => Ok(Format::Onnx),
        [0x0a, info @ ..] if lists_ops(info) => Err(TF_CHECKPOINT),
        // A node, the function library or the versions.
        [0x0a | 0x12 | 0x22, ..] => Ok(Format::GraphDef),
        _ => {
            Err("is not a model, or is damaged at its start; Tensmith reads ONNX, .pt2, GraphDef, \
                  SavedModel, GGUF and .tsir")
        }
    }
}

/// Whether a message starts with a list of ops, as a `.meta` file's first does, and no node.
fn lists_ops(message: &[u8]) -> bool {
    fn after_length(bytes: &[u8]) -> &[u8] {
        bytes.splitn(2, |&byte| byte < 0x80).nth(1).unwrap_or_default()
    }
    matches!(after_length(message), [0x12, list @ ..] if after_length(list).starts_with(&[0x0a]))
}

fn text_format(text: &[u8]) -> Result<Format, &'static str> {
    let mut lines = text.split(|byte| b"\n\r".contains(byte)).map(<[u8]>::trim_ascii_start);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with(b"#")).unwrap_or_default();
    let graph_fields: [&[u8]; 3] = [b"node", b"library", b"versions"];
    let opens = |rest: &[u8]| matches!(rest.trim_ascii_start(), [b'{' | b':' | b'<', ..]);
    let protobuf_fields: [&[u8]; 2] = [b"ir_version:", b"saved_model_schema_version:"];
    if graph_fields.iter().any(|field| first.strip_prefix(*field).is_some_and(opens)) {
        Ok(Format::GraphDef)
    } else if protobuf_fields.iter().any(|field| text.starts_with(field)) {
        Err("is a protocol buffer in text form; save the model in binary form")
    } else if text.starts_with(b"{") {
        Err("is JSON, such as a configuration or a server's reply; give the model's own file")
    } else {
        Ok(Format::Tsir)
    }
}

fn archive_format(whole: impl Read + Seek) -> Result<Format, String> {
    let archive = zip::ZipArchive::new(whole).map_err(|cause| {
        format!("is a truncated or damaged zip archive ({cause}); download or copy it again")
    })?;
    let names: Vec<String> = archive.file_names().filter_map(zip_file::file_name).collect();
    let has = |file| names.iter().any(|name| name.rsplit('/').next() == Some(file));
    let problem = if has("archive_format") || has("serialized_exported_program.json") {
        return Ok(Format::Pt2);
    } else if has("constants.pkl") {
        "is a TorchScript archive; convert it in a PyTorch that still reads those, such as 2.9, with \
         torch.onnx.export(torch.jit.load(path), inputs, \"model.onnx\", dynamo=False)"
    } else if has("data.pkl") {
        CHECKPOINT
    } else if has("model.weights.h5") {
        KERAS
    } else if names.iter().all(|name| name.ends_with(".npy")) {
        WEIGHTS
    } else {
        PACKED
    };
    Err(problem.to_owned())
}

fn folder_format(folder: &Path) -> Result<Format> {
    let graph = folder.join(SAVED_MODEL_FILE);
    if graph.exists() {
        return match failed_download(&files::read_start(&graph, SNIFFED_BYTES)?) {
            Some(problem) => Err(Error::file(&graph, problem)),
            None => Ok(Format::SavedModel(folder.to_owned())),
        };
    }
    let has_config = folder.join(CONFIG_FILE).symlink_metadata().is_ok();
    if has_config && has_safetensors(folder) {
        return Ok(Format::HuggingFace);
    }
    let entries = folder.read_dir().map_err(Error::reading(folder))?;
    let is_model = |path: &PathBuf| {
        path.extension()
            .is_some_and(|extension| ["onnx", "pt2", "gguf"].iter().any(|own| extension == *own))
            || path.join(SAVED_MODEL_FILE).exists()
    };
    let remedy = match entries.flatten().map(|entry| entry.path()).filter(is_model).min() {
        Some(model) => format!("did you mean {}?", model.display()),
        // Its importer says what is missing.
        None if has_config || folder.join("adapter_config.json").exists() => {
            return Ok(Format::HuggingFace);
        }
        None => format!(
            "give a model's file, a SavedModel's folder, or one with {CONFIG_FILE} and safetensors"
        ),
    };
    Err(Error::file(folder, format!("is a folder with no {SAVED_MODEL_FILE}; {remedy}")))
}
