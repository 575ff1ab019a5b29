//! NumPy's `.npz` format: a zip archive of `.npy` files.

use std::collections::HashSet;
use std::fmt::Display;
use std::io::{Cursor, Write};

use bytes::Bytes;
use tensmith_frontend::zip_file::{ZipFile, file_name};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{ENTRY_BYTES, Named, npy};

pub(super) fn decode(bytes: Vec<u8>) -> Result<Named, String> {
    let unreadable = |cause| format!("cannot be read: {cause}");
    let bytes = Bytes::from(bytes);
    let mut archive = ZipFile::open(".npz file", bytes.clone()).map_err(unreadable)?;
    // A backslash is a part of a name, as it is for NumPy, where `ZipFile` takes it for a slash.
    let listing =
        ZipArchive::new(Cursor::new(bytes)).map_err(|e| format!("cannot be read: {e}"))?;
    let mut tensors = Vec::new();
    let mut seen = HashSet::new();
    for stored_name in (0..listing.len()).filter_map(|index| listing.name_for_index(index)) {
        let Some(entry) = file_name(stored_name) else { continue };
        if !seen.insert(entry.clone()) {
            return Err(format!("has two arrays that are named like {entry}; rename one"));
        }
        let Some(name) = stored_name.strip_suffix(".npy") else {
            return Err(format!("is not a .npz file: it holds {entry}; use numpy.savez"));
        };
        let tensor = npy::decode(&archive.read(&entry, u64::MAX).map_err(unreadable)?);
        let tensor = tensor.map_err(|problem| format!("has `{name}`, which {problem}"))?;
        tensors.push((name.to_owned(), tensor));
    }
    Ok(tensors)
}

/// Refuses a name that would not be read back, here or by NumPy.
fn check_names(tensors: &Named) -> Result<(), String> {
    let mut entries = HashSet::new();
    let names: HashSet<&str> = tensors.iter().map(|(name, _)| name.as_str()).collect();
    for (name, _) in tensors {
        let entry = format!("{name}.npy");
        let is_valid = entry.len() <= u16::MAX.into() && !name.contains('\0');
        // Asked for `a.npy`, NumPy gives the array `a` if there is one.
        let is_hidden = name.strip_suffix(".npy").is_some_and(|stem| names.contains(stem));
        if !is_valid || is_hidden || !file_name(&entry).is_some_and(|entry| entries.insert(entry)) {
            let name = name.escape_debug();
            return Err(format!("cannot hold `{name}` under that name; write .safetensors"));
        }
    }
    Ok(())
}

pub(super) fn encode(tensors: &Named) -> Result<Vec<u8>, String> {
    let failed = |cause: &dyn Display| format!("cannot be written: {cause}");
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    check_names(tensors)?;
    let numbers = tensors.iter().filter_map(|(_, array)| array.as_tensor().ok());
    let size = numbers.map(|tensor| tensor.bytes().len() + ENTRY_BYTES / 4).sum();
    let mut archive = ZipWriter::new(Cursor::new(Vec::with_capacity(size)));
    for (name, array) in tensors {
        let parts = npy::header_and_elements(name, array)?;
        let options = stored.large_file(parts[0].len() + parts[1].len() >= u32::MAX as usize);
        archive.start_file(format!("{name}.npy"), options).map_err(|cause| failed(&cause))?;
        parts
            .iter()
            .try_for_each(|part| archive.write_all(part))
            .map_err(|cause| failed(&cause))?;
    }
    Ok(archive.finish().map_err(|cause| failed(&cause))?.into_inner())
}
