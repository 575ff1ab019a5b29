//! The `.tsm` file.
//!
//! | Part | Contents |
//! |---|---|
//! | header | [`Header`], little-endian |
//! | body | [`Index`] and [`Program`] in postcard's encoding, the ELF objects, zeros up to a multiple of 64 |
//! | weights | each constant, with zeros up to a multiple of 64; then 64 zeros, for wide loads |

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;
use serde::{Deserialize, Serialize};

use super::Program;
use crate::memory::ALIGNMENT;
use crate::replace::Replacement;
use crate::tensor::{SharedBytes, byte_size};
use crate::{DType, Error, Result, Tensor};

/// The version of the file's layout, the bytecode and the kernels' calling convention.
pub const FORMAT_VERSION: u32 = 1;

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

/// How to cut up the bytes that follow the program.
#[derive(Serialize, Deserialize)]
struct Index {
    object_sizes: Vec<usize>,
    constants: Vec<(DType, Vec<usize>)>,
}

/// Whether a file that starts with these bytes is an artifact, of any version. Eight are enough.
pub fn is_artifact(start: &[u8]) -> bool {
    start.starts_with(&MAGIC)
}

/// Checks an artifact in full. Loading skips the weights' checksum, so as not to read them.
pub fn verify_artifact(path: impl AsRef<Path>) -> Result<()> {
    map_verified(path.as_ref()).map(drop)
}

fn refusal(path: &Path) -> impl Fn(String) -> Error {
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
    fn check_weights(&self, checksum: u32) -> Result<(), String> {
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
fn check_header(file: &[u8]) -> Result<(Header, usize), String> {
    if !is_artifact(file) {
        return Err("is not a Tensmith artifact".into());
    }
    let header: Header =
        postcard::from_bytes(file).map_err(|_| "is cut short within its header")?;
    let version = u32::from_le_bytes(header.version);
    if version != FORMAT_VERSION {
        return Err(format!(
            "has format version {version}, which needs an upgrade: this runtime reads {FORMAT_VERSION}"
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

fn decode(owner: &SharedBytes) -> Result<Program, String> {
    let file = (**owner).as_ref();
    let malformed = |cause: &dyn std::fmt::Display| format!("is malformed: {cause}");
    let (_, mut offset) = check_header(file)?;
    if !offset.is_multiple_of(ALIGNMENT) {
        return Err(malformed(&"its weights are not aligned"));
    }
    let ((index, mut program), mut rest): ((Index, Program), _) =
        postcard::take_from_bytes(&file[HEADER_SIZE..offset]).map_err(|cause| malformed(&cause))?;
    for size in index.object_sizes {
        let object = rest.split_off(..size).ok_or_else(|| malformed(&"an object is cut short"))?;
        program.object_code.push(object.to_vec());
    }
    for (dtype, shape) in index.constants {
        let constant = byte_size(dtype, &shape)
            .and_then(|size| Tensor::window(dtype, &shape, owner.clone(), offset..offset + size))
            .map_err(|cause| malformed(&cause))?;
        offset += constant.bytes().len().next_multiple_of(ALIGNMENT);
        program.constants.push(constant);
    }
    if !program.is_closed() {
        return Err(malformed(&"its bytecode refers to something that it does not have"));
    }
    Ok(program)
}

impl Program {
    /// Maps an artifact, whichever processor it is for. The constants are windows into the file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mapped = open(path).and_then(|file| map(&file)).map_err(unreadable(path))?;
        decode(&(Arc::new(mapped) as _)).map_err(refusal(path))
    }

    /// As [`Program::load`], but checks the weights too.
    pub fn load_verified(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        decode(&(Arc::new(map_verified(path)?) as _)).map_err(refusal(path))
    }

    /// As [`Program::load_verified`], but the constants are windows into a copy of the file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut file = open(path).map_err(unreadable(path))?;
        let size = file.metadata().map_err(unreadable(path))?.len();
        let mut copy = Tensor::zeros(DType::U8, &[size as usize])?;
        file.read_exact(copy.bytes_mut()?).map_err(unreadable(path))?;
        let (header, weights_start) = check_header(copy.bytes()).map_err(refusal(path))?;
        header
            .check_weights(crc32fast::hash(&copy.bytes()[weights_start..]))
            .map_err(refusal(path))?;
        decode(&(Arc::new(Copied(copy)) as _)).map_err(refusal(path))
    }

    /// Writes an artifact beside `path` and renames it into place, so that a failure or a process
    /// that has the old one loaded sees no change.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.write_atomically(path).map_err(|cause| Error::Io {
            action: "write",
            path: path.to_owned(),
            cause,
        })
    }

    fn write_atomically(&self, path: &Path) -> io::Result<()> {
        let body = self.header_and_body().map_err(io::Error::other)?;
        Replacement::stage(path, std::iter::once(&body[..]).chain(self.weight_pieces()))?.commit()
    }

    fn weight_pieces(&self) -> impl Iterator<Item = &[u8]> {
        let padding = |size: usize| &ZEROS[..size.next_multiple_of(ALIGNMENT) - size];
        let constants = self.constants.iter().map(Tensor::bytes);
        constants.flat_map(move |bytes| [bytes, padding(bytes.len())]).chain([&ZEROS[..]])
    }

    fn header_and_body(&self) -> postcard::Result<Vec<u8>> {
        let index = Index {
            object_sizes: self.object_code.iter().map(Vec::len).collect(),
            constants: self.constants.iter().map(|c| (c.dtype(), c.shape().to_vec())).collect(),
        };
        let mut bytes = postcard::to_extend(&(index, self), vec![0; HEADER_SIZE])?;
        self.object_code.iter().for_each(|object| bytes.extend_from_slice(object));
        bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);

        let mut weights = crc32fast::Hasher::new();
        self.weight_pieces().for_each(|piece| weights.update(piece));
        let file_size = bytes.len() + self.weight_pieces().map(<[u8]>::len).sum::<usize>();
        let mut header = Header {
            magic: MAGIC,
            version: FORMAT_VERSION.to_le_bytes(),
            body_checksum: [0; 4],
            weights_start: (bytes.len() as u64).to_le_bytes(),
            file_size: (file_size as u64).to_le_bytes(),
            weights_checksum: weights.finalize().to_le_bytes(),
        };
        // The body's checksum covers the later fields of the header, so those are written first.
        postcard::to_slice(&header, &mut bytes[..HEADER_SIZE])?;
        header.body_checksum = crc32fast::hash(&bytes[CHECKED_FROM..]).to_le_bytes();
        postcard::to_slice(&header, &mut bytes[..HEADER_SIZE])?;
        Ok(bytes)
    }
}
