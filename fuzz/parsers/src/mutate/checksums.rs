//! Changes files that have checksums of their own, and makes those right again.

use fastrand::Rng;
use prost::encoding::{decode_varint, encode_varint};

use super::{number, plain, protobuf};
use crate::{SEPARATOR, split_files};

/// Changes bytes, often by putting a number in the place of a small one.
fn change(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let Some(at) = rng.choice(0..bytes.len()).filter(|_| rng.bool()) else { return plain(bytes) };
    let mut changed = bytes[..at].to_vec();
    encode_varint(number(rng) as u64, &mut changed);
    changed.extend(&bytes[at + 1..]);
    changed
}

/// An artifact with another body. The offsets are those of the header's fields.
pub fn artifact(file: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let weights_start = usize::from_le_bytes(*file.get(16..)?.first_chunk()?);
    let (body, weights) = (file.get(36..weights_start)?, &file[weights_start..]);
    let body = match file[8] {
        // Without its padding, which would grow with each change.
        1 => change(&body[..=body.iter().rposition(|&byte| byte != 0)?], rng),
        _ => sections(body, rng)?,
    };
    let mut file = [&file[..36], &body, &[0; 8]].concat();
    let weights_start = file.len().next_multiple_of(64);
    file.resize(weights_start, 0);
    file[16..24].copy_from_slice(&weights_start.to_le_bytes());
    file[24..32].copy_from_slice(&(weights_start + weights.len()).to_le_bytes());
    let checksum = crc32fast::hash(&file[16..]);
    file[12..16].copy_from_slice(&checksum.to_le_bytes());
    Some([&file, weights].concat())
}

/// A list of an artifact's sections, of which one is changed, with its length put right.
fn sections(list: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    fn counted<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
        let length = decode_varint(bytes).ok()? as usize;
        bytes.split_off(..length)
    }
    let mut rest = list;
    let count = decode_varint(&mut rest).ok()?;
    let chosen = (count > 0).then(|| rng.u64(..count))?;
    let mut changed = list[..list.len() - rest.len()].to_vec();
    for position in 0..count {
        let (name, is_required) = (counted(&mut rest)?, *rest.split_off_first()?);
        let (mut name, mut contents) = (name.to_vec(), counted(&mut rest)?.to_vec());
        match position == chosen {
            true if rng.u8(..32) == 0 => name = plain(&name),
            true if name == b"entry" => contents = sections(&contents, rng)?,
            true => contents = change(&contents, rng),
            false => {}
        }
        encode_varint(name.len() as u64, &mut changed);
        changed.extend(name.iter().chain([&is_required]));
        encode_varint(contents.len() as u64, &mut changed);
        changed.extend(contents);
    }
    Some(changed)
}

/// A SavedModel with another graph, or another index of its checkpoint.
pub fn saved_model(input: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let mut files = split_files(input);
    let chosen = rng.usize(..2);
    let changed = [protobuf, table][chosen](files.get(chosen)?, rng)?;
    files[chosen] = &changed;
    Some(files.join(SEPARATOR))
}

const FOOTER_BYTES: usize = 48;
const TRAILER_BYTES: usize = 5;

/// A table of one block of entries, which is changed, in LevelDB's format.
fn table(file: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let (blocks, footer) = file.split_last_chunk::<FOOTER_BYTES>()?;
    let end = decode_varint(&mut &footer[..]).ok()? as usize;
    let entries = change(blocks.get(..end.checked_sub(TRAILER_BYTES)?)?, rng);
    let mut file = Vec::new();
    let mut add_block = |contents: &[u8], is_compressed: bool| {
        let (start, mut handle) = (file.len(), Vec::new());
        file.extend(contents.iter().chain([&u8::from(is_compressed)]));
        let checksum = crc32c::crc32c(&file[start..]).rotate_right(15).wrapping_add(0xa282_ead8);
        file.extend(checksum.to_le_bytes());
        encode_varint(start as u64, &mut handle);
        encode_varint(contents.len() as u64, &mut handle);
        handle
    };
    let handle = add_block(&entries, rng.u8(..32) == 0);
    let mut handles = add_block(&[0; 4], false);
    let mut index = [&[0, 0, handle.len() as u8], &handle[..], &[0; 4]].concat();
    if rng.u8(..16) == 0 {
        index = change(&index, rng);
    }
    handles.extend(add_block(&index, false));
    handles.resize(FOOTER_BYTES - 8, 0);
    Some([&file, &handles, &footer[FOOTER_BYTES - 8..]].concat())
}
