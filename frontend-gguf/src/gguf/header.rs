//! The header of one file, and the tensors that it places.

use bytes::Bytes;
use tensmith_ir::{Error, Result};

use super::cursor::{Cursor, damaged};
use super::metadata::Metadata;
use super::types;
use crate::refusals::quoted;
use crate::tensors::{Stored, Tensors};

/// Of settings, of tensors, and of a model's files.
const MAX_COUNT: usize = 1 << 16;
const MAX_RANK: u32 = 4;
const DEFAULT_ALIGNMENT: usize = 32;

pub(super) struct Header<'a> {
    pub metadata: Metadata<'a>,
    places: Vec<Place<'a>>,
    end: usize,
}

struct Place<'a> {
    name: &'a str,
    /// Innermost first.
    dims: Vec<u64>,
    ty: u32,
    /// From the start of the data.
    offset: u64,
}

impl<'a> Header<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        if !bytes.starts_with(b"GGUF") {
            return Err(Error::invalid("the file does not start as a GGUF file does"));
        }
        let mut cursor = Cursor::new(bytes);
        cursor.u32()?;
        check_version(cursor.u32()?)?;
        let (tensors, settings) = (count(&mut cursor, "tensors")?, count(&mut cursor, "settings")?);
        let metadata = Metadata::read(&mut cursor, settings)?;
        let places = (0..tensors).map(|_| Place::read(&mut cursor)).collect::<Result<_>>()?;
        Ok(Self { metadata, places, end: cursor.position() })
    }

    /// Which of a model's files this is, from 0, and how many there are.
    pub fn part(&self) -> Result<(usize, usize)> {
        let part = self.metadata.get("split.no")?.unwrap_or(0);
        // Files that were merged again have a count of 0.
        let parts = self.metadata.get("split.count")?.unwrap_or(1_usize).max(1);
        if part >= parts || parts > MAX_COUNT {
            return Err(damaged(format!("it is number {part} of {parts} parts")));
        }
        Ok((part, parts))
    }

    /// Adds the tensors of `file`, whose header this is.
    pub fn add_tensors(&self, file: &Bytes, tensors: &mut Tensors) -> Result<()> {
        let alignment = self.metadata.get("general.alignment")?.unwrap_or(DEFAULT_ALIGNMENT);
        let data = self.end.checked_next_multiple_of(alignment);
        let data = data.filter(|_| alignment.is_power_of_two());
        let data = data.ok_or_else(|| damaged(format!("its alignment is {alignment}")))?;
        let mut places: Vec<&Place<'_>> = self.places.iter().collect();
        places.sort_by_key(|place| place.offset);
        let mut taken = data;
        for place in places {
            let fault = |what: &str| damaged(format!("the tensor {} {what}", quoted(place.name)));
            let ty = types::by_id(place.ty, place.name)?;
            let dims: Vec<usize> = place.dims.iter().rev().map(|&dim| saturated(dim)).collect();
            if !dims.last().unwrap_or(&1).is_multiple_of(ty.block_elements) {
                return Err(fault(&format!("has rows that are no whole blocks of {}", ty.name)));
            }
            let elements = dims.iter().try_fold(1_usize, |count, &dim| count.checked_mul(dim));
            let length = elements.and_then(|n| (n / ty.block_elements).checked_mul(ty.block_bytes));
            let start = data.saturating_add(saturated(place.offset));
            let end = length.and_then(|length| start.checked_add(length));
            let end = end.filter(|&end| end <= file.len());
            let end = end.ok_or_else(|| fault("runs past its end"))?;
            if start < taken || !start.is_multiple_of(alignment) {
                return Err(fault("overlaps another, or is not aligned"));
            }
            taken = end;
            let bytes = file.slice(start..end);
            tensors.insert(place.name, Stored { encoding: ty.encoding, dims, bytes })?;
        }
        Ok(())
    }
}

impl<'a> Place<'a> {
    fn read(cursor: &mut Cursor<'a>) -> Result<Self> {
        let (name, rank) = (cursor.name()?, cursor.u32()?);
        if rank > MAX_RANK {
            return Err(damaged(format!("the tensor {} has {rank} dims", quoted(name))));
        }
        let dims = (0..rank).map(|_| cursor.u64()).collect::<Result<_>>()?;
        Ok(Self { name, dims, ty: cursor.u32()?, offset: cursor.u64()? })
    }
}

fn saturated(size: u64) -> usize {
    size.try_into().unwrap_or(usize::MAX)
}

fn check_version(version: u32) -> Result<()> {
    match version {
        2 | 3 => Ok(()),
        _ if (1..=3).contains(&version.swap_bytes()) => {
            Err(Error::unsupported("the GGUF file is big-endian")
                .with_remedy("use a little-endian one, or convert it with gguf-convert-endian"))
        }
        _ => Err(Error::unsupported(format!(
            "the GGUF file has version {version}, and only 2 and 3 are supported"
        ))
        .with_remedy("convert the model again, or give its Hugging Face folder")),
    }
}

fn count(cursor: &mut Cursor<'_>, what: &str) -> Result<usize> {
    match saturated(cursor.u64()?) {
        count @ ..=MAX_COUNT => Ok(count),
        count => {
            Err(Error::limit(format!("the GGUF file has {count} {what}, more than {MAX_COUNT}"))
                .with_remedy("it may be damaged; download or copy it again"))
        }
    }
}
