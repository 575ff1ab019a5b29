//! NumPy's `.npz` format: a zip archive of `.npy` files.

use std::fmt::Display;
use std::io::{Cursor, Read, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Named, npy};

pub(super) fn decode(bytes: &[u8]) -> Result<Named, String> {
    let damaged = |cause: &dyn Display| format!("is a truncated or damaged .npz file ({cause})");
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(|cause| damaged(&cause))?;
    let mut tensors = Vec::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(|cause| damaged(&cause))?;
        let Some(name) = entry.name().strip_suffix(".npy").map(str::to_owned) else {
            return Err(format!("is not a .npz file: it holds {}; use numpy.savez", entry.name()));
        };
        let mut array = Vec::new();
        entry.read_to_end(&mut array).map_err(|cause| damaged(&cause))?;
        let tensor =
            npy::decode(&array).map_err(|problem| format!("has `{name}`, which {problem}"));
        tensors.push((name, tensor?));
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
