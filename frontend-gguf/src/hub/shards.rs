//! A folder's tensors, from one safetensors file or from those that an index lists.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};

use safetensors::{Dtype, SafeTensors};
use tensmith_frontend::damaged;
use tensmith_ir::{DType, Error, Result};

use super::is_there;
use super::json::Folder;
use crate::refusals::{quoted, shortened};
use crate::tensors::{Encoding, Naming, Stored, Tensors};

pub(super) const SINGLE_FILE: &str = "model.safetensors";
pub(super) const INDEX_FILE: &str = "model.safetensors.index.json";

const PICKLED_FILES: [&str; 2] = ["pytorch_model.bin", "pytorch_model.bin.index.json"];

/// The header's length is a `u64`.
const HEADER_START: usize = 8;

/// Old checkpoints hold the rotary frequencies, which transformers computes again too.
const DERIVED: &str = "rotary_emb.inv_freq";

pub(super) fn tensors(folder: Folder<'_>) -> Result<Tensors> {
    let mut tensors = Tensors::new(Naming::Hub);
    for name in file_names(folder)? {
        add_tensors(folder, &name, &mut tensors)?;
    }
    Ok(tensors)
}

fn file_names(folder: Folder<'_>) -> Result<BTreeSet<String>> {
    if is_there(&folder.path.join(SINGLE_FILE)) {
        return Ok([SINGLE_FILE.to_owned()].into());
    }
    let Some(index) = folder.object(INDEX_FILE)? else {
        let pickled = PICKLED_FILES.iter().find(|name| is_there(&folder.path.join(name)));
        return Err(match pickled {
            Some(name) => Error::unsupported(format!("the folder's weights are pickled ({name})"))
                .with_remedy(
                    "load the model in transformers and call `save_pretrained`, which writes safetensors",
                ),
            None => Error::invalid(format!("the folder has no {SINGLE_FILE} or {INDEX_FILE}"))
                .with_remedy("download the model's weights too"),
        });
    };
    let places: BTreeMap<String, String> =
        index.require("weight_map").map_err(|error| error.at(INDEX_FILE))?;
    let names: BTreeSet<String> = places.into_values().collect();
    let stays_inside =
        |part: Component<'_>| matches!(part, Component::Normal(_) | Component::CurDir);
    match names.iter().find(|name| !Path::new(name).components().all(stays_inside)) {
        None => Ok(names),
        Some(name) => Err(Error::invalid(format!(
            "{INDEX_FILE} names the file {}, which is outside the folder",
            quoted(name)
        ))),
    }
}

fn add_tensors(folder: Folder<'_>, file: &str, tensors: &mut Tensors) -> Result<()> {
    let bytes = folder.map(file)?;
    // This checks that the tensors fill the file, each with the bytes that its dims call for.
    let (header, metadata) = SafeTensors::read_metadata(&bytes)
        .map_err(|cause| damaged(&format!("file {file}"), shortened(&cause.to_string())))?;
    let data = bytes.slice(HEADER_START + header..);
    for (name, info) in metadata.tensors().into_iter().collect::<BTreeMap<_, _>>() {
        if name.ends_with(DERIVED) {
            continue;
        }
        let dtype = match info.dtype {
            Dtype::F32 => DType::F32,
            Dtype::F16 => DType::F16,
            Dtype::BF16 => DType::BF16,
            other => {
                let name = quoted(&name);
                return Err(Error::unsupported(format!(
                    "the tensor {name} is {other}, and only F32, F16 and BF16 are supported"
                ))
                .with_remedy(UNQUANTISED));
            }
        };
        let bytes = data.slice(info.data_offsets.0..info.data_offsets.1);
        let stored = Stored { encoding: Encoding::Float(dtype), dims: info.shape.clone(), bytes };
        tensors.insert(name.strip_prefix("model.").unwrap_or(&name), stored)?;
    }
    Ok(())
}

/// The remedy for weights that another tool has quantised.
pub(super) const UNQUANTISED: &str =
    "use the original model with `--weights q4` or `q8`, or a GGUF file of it";
