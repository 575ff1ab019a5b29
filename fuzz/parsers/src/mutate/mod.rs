//! Changes that keep a file's lengths and checksums right, so that the code behind those is
//! reached. Each target also gets plain changes of bytes.

mod checksums;
mod gguf;
mod json;
mod protobuf;
mod text;

use std::io::{Cursor, Read, Write};
use std::sync::LazyLock;

use fastrand::Rng;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

pub use checksums::{artifact, saved_model};
pub use gguf::gguf;
pub use protobuf::protobuf;
pub use text::text;

/// Gives a changed copy of a file, or nothing if it does not have the expected form.
type Mutator = fn(&[u8], &mut Rng) -> Option<Vec<u8>>;

/// The words of libFuzzer's dictionary, which its own mutations put only into the midst of others.
static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let path = std::env::args().find_map(|flag| Some(flag.strip_prefix("-dict=")?.to_owned()));
    let dictionary = path.map(|path| std::fs::read_to_string(path).unwrap()).unwrap_or_default();
    dictionary.lines().map(|line| line.trim_matches('"').to_owned()).collect()
});

/// Changes the first `size` bytes of libFuzzer's buffer, and says how many there are then.
pub fn in_buffer(buffer: &mut [u8], size: usize, room: usize, seed: u32, mutate: Mutator) -> usize {
    let mut rng = Rng::with_seed(seed.into());
    let changed = (rng.u8(..8) > 0).then(|| mutate(&buffer[..size], &mut rng)).flatten();
    match changed.filter(|changed| changed.len() <= room) {
        Some(changed) => {
            buffer[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(buffer, size, room),
    }
}

/// libFuzzer's own mutation.
fn plain(bytes: &[u8]) -> Vec<u8> {
    let (mut buffer, room) = (bytes.to_vec(), bytes.len() + 32);
    buffer.resize(room, 0);
    let size = libfuzzer_sys::fuzzer_mutate(&mut buffer, bytes.len(), room);
    buffer.truncate(size);
    buffer
}

/// A small number, or one next to a power of two.
fn number(rng: &mut Rng) -> i64 {
    let power = 1_i64 << [8, 16, 20, 24, 31, 32, 40, 48, 62, 63][rng.usize(..10)];
    match rng.u8(..4) {
        0 => power.wrapping_add(rng.i64(-1..=0)),
        1 => power.wrapping_add(rng.i64(-1..=0)).wrapping_mul(rng.i64(-1..=1)),
        2 => rng.i64(-3..30),
        _ => rng.i64(-1..4),
    }
}

fn word(rng: &mut Rng) -> &'static str {
    rng.choice(WORDS.iter()).map_or("", String::as_str)
}

/// Drops, repeats or moves an item.
fn rearrange<T: Clone>(items: &mut Vec<T>, index: usize, rng: &mut Rng) {
    let other = rng.usize(..items.len());
    match rng.u8(..3) {
        0 => drop(items.remove(index)),
        1 => items.insert(index, items[index].clone()),
        _ => items.swap(index, other),
    }
}

/// A GraphDef in either form.
pub fn graph_def(file: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    if file.starts_with(b"node") { text(file, rng) } else { protobuf(file, rng) }
}

/// A `.npz`, `.npy`, `.safetensors` or `.pb` file.
pub fn tensor_file(file: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    // How many bytes come before the header's length, and how many that has.
    let (start, width) = match file {
        [b'P', b'K', ..] => return archive(file, rng),
        [0x93, _, _, _, _, _, 1, ..] => (8, 2),
        [0x93, ..] => (8, 4),
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => (0, 8),
        _ => return protobuf(file, rng),
    };
    let (length, rest) = file.get(start..)?.split_at_checked(width)?;
    let length = length.iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte));
    let (header, data) = rest.split_at_checked(length)?;
    let header = json::json(header, rng).or_else(|| text(header, rng))?;
    Some([&file[..start], &header.len().to_le_bytes()[..width], &header, data].concat())
}

/// A zip archive, of which one member is changed. Large ones are chosen more often.
pub fn archive(file: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    const MAX_MEMBER_BYTES: u64 = 1 << 20;
    let mut archive = ZipArchive::new(Cursor::new(file)).ok()?;
    let mut members = Vec::new();
    for index in 0..archive.len() {
        let (member, mut bytes) = (archive.by_index(index).ok()?, Vec::new());
        let name = member.name().to_owned();
        member.take(MAX_MEMBER_BYTES).read_to_end(&mut bytes).ok()?;
        members.push((name, bytes));
    }
    // Nothing reads these.
    members.retain(|(name, _)| !name.contains("sample_inputs"));
    let (name, bytes) = members.iter_mut().max_by_key(|(_, bytes)| rng.usize(..=bytes.len()))?;
    let changed = match name.ends_with(".npy") {
        true => tensor_file(bytes, rng),
        false => json::json(bytes, rng),
    };
    *bytes = changed.filter(|_| rng.u8(..16) > 0).unwrap_or_else(|| plain(bytes));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(name, stored).ok()?;
        archive.write_all(&bytes).ok()?;
    }
    Some(archive.finish().ok()?.into_inner())
}
