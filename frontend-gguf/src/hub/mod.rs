//! Hugging Face folders: settings in JSON files, and weights in safetensors.

mod json;
mod settings;
mod shards;
mod text;

use std::path::Path;

use tensmith_frontend::Files;
use tensmith_ir::{Error, Result};

use crate::config::Config;
use crate::tensors::Tensors;
use json::Folder;
pub(crate) use text::describe;

/// The file that says what model a folder holds.
pub const CONFIG_FILE: &str = "config.json";

const ADAPTER_FILE: &str = "adapter_config.json";

pub(crate) fn open(path: &Path, files: &Files) -> Result<(Config, Tensors)> {
    let folder = Folder { path, files };
    if is_there(&path.join(ADAPTER_FILE)) {
        return Err(Error::unsupported(format!("the folder holds an adapter ({ADAPTER_FILE})"))
            .with_remedy(
                "merge it with PEFT's `merge_and_unload`, and save that to a new folder",
            ));
    }
    let settings = folder.object(CONFIG_FILE)?.ok_or_else(|| {
        Error::invalid(format!("{} has no {CONFIG_FILE}", path.display()))
            .with_remedy("give the folder that `save_pretrained` wrote, or a .gguf file")
    })?;
    let config = settings::config(&settings).map_err(|error| error.at(CONFIG_FILE))?;
    Ok((config, shards::tensors(folder)?))
}

/// Whether a folder has weights in the files that are read.
pub fn has_safetensors(folder: &Path) -> bool {
    [shards::SINGLE_FILE, shards::INDEX_FILE].iter().any(|name| is_there(&folder.join(name)))
}

/// Which are there, of the files that are preferred to others or refused.
pub(crate) fn choice_of_files(folder: &Path) -> String {
    format!("{:?}", [shards::SINGLE_FILE, ADAPTER_FILE].map(|name| is_there(&folder.join(name))))
}

/// A link to nothing counts, so that it is reported and not passed over.
fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
