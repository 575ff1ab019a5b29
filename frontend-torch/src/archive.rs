//! The zip archive: its version, the program, and the storage of each weight.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tensmith_frontend::zip_file::ZipFile;
use tensmith_ir::{Builder, DType, Error, Expr, Result, Tensor, Value};

use crate::program::{Program, SymInt, TensorMeta};
use crate::step::Step;

/// The major version of the schema that is understood. Minor ones are compatible.
const SCHEMA_MAJOR: u32 = 8;
/// The most bytes of one JSON entry.
const MAX_JSON_BYTES: u64 = 1 << 29;

pub(crate) fn damaged(cause: impl Display) -> Error {
    tensmith_frontend::damaged(".pt2 file", cause)
}

fn pickled() -> Error {
    Error::unsupported("this .pt2 file has an older layout, whose weights are pickled").with_remedy(
        "load it with torch.export.load in a current PyTorch, and save it with torch.export.save",
    )
}

#[derive(Deserialize)]
struct Config {
    config: HashMap<String, Payload>,
}

#[derive(Deserialize)]
struct Payload {
    path_name: String,
    use_pickle: bool,
    tensor_meta: Option<TensorMeta>,
}

/// A weight, a buffer or a constant: a strided window into a storage that others may share.
#[derive(Clone, PartialEq)]
pub(crate) struct Stored<'a> {
    /// The archive's entry that holds the storage.
    pub entry: String,
    meta: &'a TensorMeta,
}

/// The part of a storage from a tensor's first element to its last, and how the tensor lies in it.
struct Window {
    elements: Tensor,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

pub(crate) struct Archive {
    zip: RefCell<ZipFile>,
    root: String,
    /// The folder and the payload of each stored tensor, by its name in the module.
    payloads: HashMap<String, (&'static str, Payload)>,
}

impl Archive {
    pub fn open(bytes: Bytes) -> Result<Self> {
        let zip = ZipFile::open(".pt2 file", bytes)?;
        let old_marks = ["serialized_exported_program.json", "data/weights/model.pt"];
        if zip.names().any(|name| old_marks.iter().any(|mark| name.ends_with(mark))) {
            return Err(pickled());
        }
        let roots = zip.names().filter_map(|name| name.strip_suffix("archive_format"));
        let root = roots.min_by_key(|root| root.len()).map(str::to_owned);
        let root = root.ok_or_else(|| damaged("it has no entry `archive_format`"))?;
        let mut archive = Self { zip: RefCell::new(zip), root, payloads: HashMap::new() };
        if archive.has("byteorder") && archive.read("byteorder", 16)? != "little" {
            return Err(Error::unsupported("the .pt2 file holds big-endian weights")
                .with_remedy("get one that was saved on a little-endian machine"));
        }
        if !archive.has("models/model.json") {
            return Err(Error::invalid("the .pt2 file holds no exported program called `model`")
                .with_remedy("get the file that torch.export.save writes; an AOTInductor package holds only compiled code"));
        }
        for kind in ["weights", "constants"] {
            let entry = format!("data/{kind}/model_{kind}_config.json");
            let Config { config } = parse(&entry, &archive.read(&entry, MAX_JSON_BYTES)?)?;
            archive.payloads.extend(config.into_iter().map(|(name, p)| (name, (kind, p))));
        }
        Ok(archive)
    }

    pub fn program(&self) -> Result<Program> {
        #[derive(Deserialize)]
        struct Versioned {
            schema_version: Version,
        }
        #[derive(Deserialize)]
        struct Version {
            major: u32,
        }
        let entry = "models/model.json";
        let json = self.read(entry, MAX_JSON_BYTES)?;
        let major = parse::<Versioned>(entry, &json)?.schema_version.major;
        if major != SCHEMA_MAJOR {
            let cause = format!("the .pt2 file has schema version {major}, not {SCHEMA_MAJOR}");
            return Err(Error::unsupported(cause).with_remedy(
                "load it in the PyTorch that wrote it, and convert it with torch.onnx.export",
            ));
        }
        parse(entry, &json)
    }

    /// Where the tensor that the module calls `name` is kept.
    pub fn find(&self, name: &str) -> Result<Stored<'_>> {
        let (kind, payload) =
            self.payloads.get(name).ok_or_else(|| damaged("no weight has this name"))?;
        match &payload.tensor_meta {
            Some(meta) if !payload.use_pickle => {
                Ok(Stored { entry: format!("data/{kind}/{}", payload.path_name), meta })
            }
            _ => Err(Error::unsupported("it is a pickled object, such as a tensor subclass")
                .with_remedy("in the model's source, replace it with a plain tensor")),
        }
    }

    /// The default dtype at the time of export, if the file states it.
    pub fn default_dtype(&self) -> Result<Option<DType>> {
        let entry = "extra/default_dtype";
        let name = self.has(entry).then(|| self.read(entry, 64)).transpose()?;
        let known = [
            ("torch.float16", DType::F16),
            ("torch.bfloat16", DType::BF16),
            ("torch.float32", DType::F32),
            ("torch.float64", DType::F64),
        ];
        Ok(name.and_then(|name| known.into_iter().find(|(own, _)| name == own).map(|(_, d)| d)))
    }

    /// The tensor as a constant, which stays in the file.
    pub fn load(&self, b: &mut Builder, stored: &Stored<'_>) -> Result<Value> {
        let Window { elements, shape, strides } = self.window(stored)?;
        if is_contiguous(&shape, &strides) {
            return b.constant(elements.reshaped(&shape)?);
        }
        let exprs = |list: &[usize]| list.iter().map(|&n| Expr::from(n)).collect::<Vec<_>>();
        let elements = b.constant(elements)?;
        Step::strided(exprs(&shape), &exprs(&strides), 0.into()).read(b, elements)
    }

    /// The tensor in row-major order, which may take a copy.
    pub fn dense(&self, stored: &Stored<'_>) -> Result<Tensor> {
        let Window { elements, shape, strides } = self.window(stored)?;
        if is_contiguous(&shape, &strides) {
            return Ok(elements.reshaped(&shape)?);
        }
        let element = |mut position: usize| {
            let mut offset = 0;
            for (size, stride) in shape.iter().zip(&strides).rev() {
                offset += position % size * stride;
                position /= size;
            }
            elements.bits(offset)
        };
        let count = shape.iter().fold(1_usize, |count, &size| count.saturating_mul(size));
        Ok(Tensor::from_bits(elements.dtype(), &shape, (0..count).map(element))?)
    }

    fn window(&self, stored: &Stored<'_>) -> Result<Window> {
        let number = |size: &SymInt| match *size {
            SymInt::Int(size) => usize::try_from(size).map_err(|_| damaged("a size is negative")),
            SymInt::Expr { .. } => Err(damaged("a weight has a symbolic size")),
        };
        let numbers = |list: &[SymInt]| list.iter().map(number).collect::<Result<Vec<_>>>();
        let (meta, dtype) = (stored.meta, stored.meta.dtype()?);
        let (mut shape, mut strides) = (numbers(&meta.sizes)?, numbers(&meta.strides)?);
        let parts = 1 + usize::from(meta.is_complex());
        if meta.is_complex() {
            strides =
                strides.iter().map(|stride| stride.saturating_mul(parts)).chain([1]).collect();
            shape.push(parts);
        }
        if shape.contains(&0) {
            return Ok(Window { elements: Tensor::zeros(dtype, &[0])?, shape, strides });
        }
        let storage = self.read(&stored.entry, u64::MAX)?;
        // PyTorch writes no bytes for such a tensor.
        if storage.is_empty() {
            return Err(Error::invalid(
                "it has no values: it was a fake tensor, or on the meta device",
            )
            .with_remedy("get a program that was exported from a model with its weights loaded"));
        }
        let first = number(&meta.storage_offset)?.saturating_mul(parts);
        let reach = |span: usize, (size, stride): (&usize, &usize)| {
            span.saturating_add((size - 1).saturating_mul(*stride))
        };
        let span = shape.iter().zip(&strides).fold(1, reach);
        let end = first.saturating_add(span).saturating_mul(dtype.size());
        if strides.len() != shape.len() || end > storage.len() {
            return Err(damaged(format!("the tensor does not lie within `{}`", stored.entry)));
        }
        let bytes = first * dtype.size()..end;
        let elements = Tensor::from_shared(dtype, &[span], Arc::new(storage), bytes)?;
        Ok(Window { elements, shape, strides })
    }

    fn has(&self, entry: &str) -> bool {
        self.zip.borrow().has(&format!("{}{entry}", self.root))
    }

    fn read(&self, entry: &str, limit: u64) -> Result<Bytes> {
        self.zip.borrow_mut().read(&format!("{}{entry}", self.root), limit)
    }
}

fn parse<T: DeserializeOwned>(entry: &str, json: &[u8]) -> Result<T> {
    let what = format!(".pt2 file's `{entry}`");
    serde_json::from_slice(json).map_err(|cause| tensmith_frontend::undecodable(&what, cause))
}

/// Whether the elements lie in row-major order, with no gaps.
fn is_contiguous(shape: &[usize], strides: &[usize]) -> bool {
    let mut axes = shape.iter().zip(strides).rev().filter(|(size, _)| **size != 1);
    let nested = axes.try_fold(1_usize, |inner, (&size, &stride)| {
        inner.checked_mul(size).filter(|_| stride == inner)
    });
    nested.is_some() || shape.contains(&0)
}
