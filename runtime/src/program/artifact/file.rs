//! What every version of the file has in common.
//!
//! | Part | Contents |
//! |---|---|
//! | header | [`Header`], little-endian |
//! | body | whatever the version says, then zeros up to a multiple of 64 |
//! | weights | each weight, with zeros up to a multiple of 64; then 64 zeros, for wide loads |

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;
use serde::{Deserialize, Serialize};

use super::{Artifact, Problem, Weight, malformed, version1, version2};
use crate::memory::ALIGNMENT;
use crate::replace::Replacement;
use crate::tensor::{SharedBytes, byte_size};
use crate::{DType, Error, Result, Tensor};

/// The version that is written. Every earlier one is read.
pub const FORMAT_VERSION: u32 = 2;

/// The high bit and the line ending show a transfer in text mode.
const MAGIC: [u8; 8] = *b"\x89TSM\r\n\x1a\n";
/// The header holds the checksums of all the rest, so it tells one artifact from another.
pub const HEADER_SIZE: usize = 36;
/// The body's checksum covers everything from here to the weights.
const CHECKED_FROM: usize = 16;
/// Weights are checked in parts that stay in the processor's cache.
const CHECKED_AT_ONCE: usize = 128 << 10;
const ZEROS: [u8; ALIGNMENT] = [0; ALIGNMENT];

/// Arrays of bytes have a fixed size in postcard's encoding, where integers do not.
#[derive(Serialize, Deserialize)]
struct Header {
    magic: [u8; 8],
    version: [u8; 4],
    body_checksum: [u8; 4],
    weights_start: [u8; 8],
    file_size: [u8; 8],
    weights_checksum: [u8; 4],
}

/// Whether a file that starts with these bytes is an artifact, of any version. Eight are enough.
pub fn is_artifact(start: &[u8]) -> bool {
    start.starts_with(&MAGIC)
}

/// Checks an artifact in full. Loading skips the weights' checksum, so as not to read them.
pub fn verify_artifact(path: impl AsRef<Path>) -> Result<()> {
    map_verified(path.as_ref()).map(drop)
}

fn refusal(path: &Path) -> impl Fn(Problem) -> Error {
    move |problem| Error::Artifact { path: path.to_owned(), problem }
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::Io { action: "read", path: path.to_owned(), cause }
}

fn open(path: &Path) -> io::Result<File> {
    // Opening a pipe would wait for a writer.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}

fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: artifacts are replaced by renaming, so a mapped one does not change.
    unsafe { Mmap::map(file) }
}

/// The weights are read beside the mapping, so that those which no run uses take no memory.
fn map_verified(path: &Path) -> Result<Mmap> {
    let file = open(path).map_err(unreadable(path))?;
    let mapped = map(&file).map_err(unreadable(path))?;
    let (header, weights_start) = check_header(&mapped).map_err(refusal(path))?;
    let checksum = checksum_from(&file, weights_start).map_err(unreadable(path))?;
    header.check_weights(checksum).map_err(refusal(path))?;
    Ok(mapped)
}

fn checksum_from(mut file: &File, start: usize) -> io::Result<u32> {
    file.seek(SeekFrom::Start(start as u64))?;
    let (mut reader, mut checksum) =
        (BufReader::with_capacity(CHECKED_AT_ONCE, file), crc32fast::Hasher::new());
    while !reader.fill_buf()?.is_empty() {
        checksum.update(reader.buffer());
        reader.consume(reader.buffer().len());
    }
    Ok(checksum.finalize())
}

impl Header {
    fn check_weights(&self, checksum: u32) -> Result<(), Problem> {
        match checksum.to_le_bytes() == self.weights_checksum {
            true => Ok(()),
            false => Err("is damaged: its weights do not match their checksum".into()),
        }
    }
}

/// A file in memory that is aligned and counted as a tensor's is.
struct Copied(Tensor);

impl AsRef<[u8]> for Copied {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

/// Verifies all but the weights, and says where they start.
fn check_header(file: &[u8]) -> Result<(Header, usize), Problem> {
    if !is_artifact(file) {
        return Err("is not a Tensmith artifact".into());
    }
    let header: Header =
        postcard::from_bytes(file).map_err(|_| "is cut short within its header")?;
    let version = u32::from_le_bytes(header.version);
    if !(1..=FORMAT_VERSION).contains(&version) {
        return Err(format!(
            "has format version {version}, which needs an upgrade: this runtime reads up to \
             {FORMAT_VERSION}"
        ));
    }
    let (size, expected) = (file.len() as u64, u64::from_le_bytes(header.file_size));
    if size != expected {
        return Err(format!("is cut short or damaged: it has {size} bytes, not {expected}"));
    }
    let weights_start = u64::from_le_bytes(header.weights_start) as usize;
    let checksum = file.get(CHECKED_FROM..weights_start).map(crc32fast::hash);
    if weights_start < HEADER_SIZE || checksum != Some(u32::from_le_bytes(header.body_checksum)) {
        return Err("is damaged: its code does not match its checksum".into());
    }
    Ok((header, weights_start))
}

/// The part of a file that holds the weights.
pub(super) struct WeightBytes<'a> {
    file: &'a SharedBytes,
    start: usize,
}

impl WeightBytes<'_> {
    /// The tensor whose elements are `offset` bytes from the start. None of them is read.
    pub(super) fn window(
        &self,
        dtype: DType,
        shape: &[usize],
        offset: usize,
    ) -> Result<Tensor, Problem> {
        let start = self.start.saturating_add(offset);
        if !start.is_multiple_of(ALIGNMENT) {
            return Err(malformed("its weights are not aligned"));
        }
        let end = start.saturating_add(byte_size(dtype, shape).map_err(malformed)?);
        Tensor::window(dtype, shape, self.file.clone(), start..end).map_err(malformed)
    }
}

/// The distance from a weight to the next.
pub(super) fn padded_size(tensor: &Tensor) -> usize {
    tensor.bytes().len().next_multiple_of(ALIGNMENT)
}

fn decode(file: &SharedBytes) -> Result<Artifact, Problem> {
    let bytes = (**file).as_ref();
    let (header, start) = check_header(bytes)?;
    let (body, weights) = (&bytes[HEADER_SIZE..start], WeightBytes { file, start });
    let artifact = match u32::from_le_bytes(header.version) {
        1 => version1::read(body, &weights),
        _ => version2::read(body, &weights),
    }?;
    match artifact.entries.iter().all(|entry| entry.program.is_closed()) {
        true => Ok(artifact),
        false => Err(malformed("its bytecode refers to something that it does not have")),
    }
}

pub(super) fn load(path: &Path) -> Result<Artifact> {
    let mapped = open(path).and_then(|file| map(&file)).map_err(unreadable(path))?;
    decode(&(Arc::new(mapped) as _)).map_err(refusal(path))
}

pub(super) fn load_verified(path: &Path) -> Result<Artifact> {
    decode(&(Arc::new(map_verified(path)?) as _)).map_err(refusal(path))
}

pub(super) fn read(path: &Path) -> Result<Artifact> {
    let mut file = open(path).map_err(unreadable(path))?;
    let size = file.metadata().map_err(unreadable(path))?.len();
    let mut copy = Tensor::zeros(DType::U8, &[size as usize])?;
    file.read_exact(copy.bytes_mut()?).map_err(unreadable(path))?;
    let (header, weights_start) = check_header(copy.bytes()).map_err(refusal(path))?;
    header.check_weights(crc32fast::hash(&copy.bytes()[weights_start..])).map_err(refusal(path))?;
    decode(&(Arc::new(Copied(copy)) as _)).map_err(refusal(path))
}

pub(super) fn save(artifact: &Artifact, path: &Path) -> Result<()> {
    let write = || {
        let weights = artifact.weights();
        let start = with_header(&version2::write(artifact), weights).map_err(io::Error::other)?;
        Replacement::stage(path, std::iter::once(&start[..]).chain(pieces_of(weights)))?.commit()
    };
    write().map_err(|cause| Error::Io { action: "write", path: path.to_owned(), cause })
}

/// All the bytes after the body.
fn pieces_of(weights: &[Weight]) -> impl Iterator<Item = &[u8]> {
    let padding = |tensor: &Tensor| &ZEROS[..padded_size(tensor) - tensor.bytes().len()];
    let tensors = weights.iter().map(Weight::tensor);
    tensors.flat_map(move |tensor| [tensor.bytes(), padding(tensor)]).chain([&ZEROS[..]])
}

/// All the bytes before the weights.
fn with_header(body: &[u8], weights: &[Weight]) -> postcard::Result<Vec<u8>> {
    let mut bytes = [&[0; HEADER_SIZE], body].concat();
    bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);

    let mut checksum = crc32fast::Hasher::new();
    pieces_of(weights).for_each(|piece| checksum.update(piece));
    let file_size = bytes.len() + pieces_of(weights).map(<[u8]>::len).sum::<usize>();
    let mut header = Header {
        magic: MAGIC,
        version: FORMAT_VERSION.to_le_bytes(),
        body_checksum: [0; 4],
        weights_start: (bytes.len() as u64).to_le_bytes(),
        file_size: (file_size as u64).to_le_bytes(),
        weights_checksum: checksum.finalize().to_le_bytes(),
    };
    // The body's checksum covers the later fields of the header, so those are written first.
    postcard::to_slice(&header, &mut bytes[..HEADER_SIZE])?;
    header.body_checksum = crc32fast::hash(&bytes[CHECKED_FROM..]).to_le_bytes();
    postcard::to_slice(&header, &mut bytes[..HEADER_SIZE])?;
    Ok(bytes)
}
