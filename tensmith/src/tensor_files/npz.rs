//! NumPy's `.npz` format: a zip archive of `.npy` files.

use std::fmt::Display;
use std::io::{Cursor, Write};

use tensmith_frontend::zip_file::ZipFile;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{Named, npy};

pub(super) fn decode(bytes: Vec<u8>) -> Result<Named, String> {
    let unreadable = |cause| format!("cannot be read: {cause}");
    let mut archive = ZipFile::open(".npz file", bytes.into()).map_err(unreadable)?;
    let mut tensors = Vec::new();
    for entry in archive.names().map(str::to_owned).collect::<Vec<_>>() {
        let Some(name) = entry.strip_suffix(".npy") else {
            return Err(format!("is not a .npz file: it holds {entry}; use numpy.savez"));
        };
        let tensor = npy::decode(&archive.read(&entry, u64::MAX).map_err(unreadable)?);
        let tensor = tensor.map_err(|problem| format!("has `{name}`, which {problem}"))?;
        tensors.push((name.to_owned(), tensor));
    }
    Ok(tensors)
}

pub(super) fn encode(tensors: &Named) -> Result<Vec<u8>, String> {
    let failed = |cause: &dyn Display| format!("cannot be written: {cause}");
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, tensor) in tensors {
        let array = npy::encode(name, tensor)?;
        let options = stored.large_file(array.len() >= u32::MAX as usize);
        archive.start_file(format!("{name}.npy"), options).map_err(|cause| failed(&cause))?;
        archive.write_all(&array).map_err(|cause| failed(&cause))?;
    }
    Ok(archive.finish().map_err(|cause| failed(&cause))?.into_inner())
}
