//! GGUF files: a header of settings and of tensors' places, and then the tensors.

mod cursor;
mod header;
mod metadata;
mod settings;
mod text;
mod types;

use std::path::Path;

use bytes::Bytes;
use tensmith_frontend::Files;
use tensmith_ir::{Error, Result};

use crate::config::Config;
use crate::tensors::{Naming, Tensors};
use header::Header;
pub(crate) use text::describe;

/// The model in `bytes`. If it is split, its other parts lie beside the file that they came from.
pub(crate) fn open(bytes: Bytes, file: Option<(&Path, &Files)>) -> Result<(Config, Tensors)> {
    let header = Header::read(&bytes)?;
    let (part, parts) = header.part()?;
    if part != 0 {
        return Err(Error::invalid(format!("the file is part {} of {parts} of a model", part + 1))
            .with_remedy("give the first part, with the others beside it"));
    }
    // Before the tensors, so that another architecture is refused as that, whatever their types.
    let architecture = settings::architecture(&header.metadata)?;
    let mut tensors = Tensors::new(Naming::Gguf);
    header.add_tensors(&bytes, &mut tensors)?;
    for part in 1..parts {
        let found = file.and_then(|(path, files)| Some((path, files, stem_of_parts(path)?)));
        let Some((first, files, stem)) = found else {
            return Err(Error::invalid(format!("the model is split into {parts} files"))
                .with_remedy(format!(
                    "give the path of the first, named NAME-00001-of-{parts:05}.gguf"
                )));
        };
        let path = first.with_file_name(format!("{stem}-{:05}-of-{parts:05}.gguf", part + 1));
        let bytes = files.map(&path).map_err(|error| {
            error.with_remedy(format!("put all {parts} parts of the model in one folder"))
        })?;
        add_part(&bytes, (part, parts), &mut tensors)
            .map_err(|error| error.at(&path.display().to_string()))?;
    }
    let config = settings::config(architecture, &header.metadata, &mut tensors)?;
    Ok((config, tensors))
}

fn add_part(bytes: &Bytes, expected: (usize, usize), tensors: &mut Tensors) -> Result<()> {
    let header = Header::read(bytes)?;
    match header.part()? {
        found if found == expected => header.add_tensors(bytes, tensors),
        (part, parts) => Err(Error::invalid(format!(
            "the file is part {} of {parts}, and not what its name says",
            part + 1
        ))
        .with_remedy("download the parts again")),
    }
}

/// The `NAME` of a file called `NAME-00001-of-00003.gguf`.
pub(crate) fn stem_of_parts(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?.strip_suffix(".gguf")?;
    name.rsplit_once("-00001-of-").map(|(stem, _)| stem)
}
