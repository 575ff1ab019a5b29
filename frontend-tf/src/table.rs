//! Reads the sorted table, in LevelDB's format, that is a checkpoint's index.

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};
use prost::encoding::decode_varint;

const FOOTER_BYTES: usize = 48;
const MAGIC: u64 = 0xdb47_7524_8b80_fb57;

/// Keys share their starts, so long ones could take far more memory than the file.
const MAX_KEY_BYTES: usize = 4096;

/// Snappy makes at most 64 bytes from 3.
const MAX_SNAPPY_RATIO: usize = 22;

/// Why a table cannot be read.
type Fault = &'static str;

const SHORT: Fault = "a block is out of bounds";

/// CRC-32C in the disguised form in which tables and checkpoints store it.
pub(crate) fn masked_checksum(bytes: &[u8]) -> u32 {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8)
}

/// Every key with its value.
pub(crate) fn read(file: &Bytes) -> Result<BTreeMap<Vec<u8>, Bytes>, Fault> {
    let mut footer = file.slice(file.len().saturating_sub(FOOTER_BYTES)..);
    if footer.len() < FOOTER_BYTES || !footer.ends_with(&MAGIC.to_le_bytes()) {
        return Err("it does not end as a table does");
    }
    let [_, _, offset, size] = numbers(&mut footer)?;
    let (mut all, mut end) = (BTreeMap::new(), 0);
    for (_, mut handle) in entries(block(file, offset, size)?)? {
        let [offset, size] = numbers(&mut handle)?;
        if offset < end {
            return Err("its blocks overlap");
        }
        all.extend(entries(block(file, offset, size)?)?);
        end = offset + size;
    }
    Ok(all)
}

fn numbers<const N: usize>(bytes: &mut Bytes) -> Result<[usize; N], Fault> {
    let mut numbers = [0; N];
    for number in &mut numbers {
        *number = decode_varint(bytes).ok().and_then(|n| n.try_into().ok()).ok_or(SHORT)?;
    }
    Ok(numbers)
}

fn take(bytes: &mut Bytes, count: usize) -> Result<Bytes, Fault> {
    (count <= bytes.len()).then(|| bytes.split_to(count)).ok_or(SHORT)
}

/// A block's contents. After them come a byte for the compression, and a checksum of both.
fn block(file: &Bytes, offset: usize, size: usize) -> Result<Bytes, Fault> {
    let mut rest = file.clone();
    take(&mut rest, offset)?;
    let stored = take(&mut rest, size.saturating_add(1))?;
    if take(&mut rest, 4)?.get_u32_le() != masked_checksum(&stored) {
        return Err("a block's checksum is wrong");
    }
    let contents = stored.slice(..size);
    let is_plausible = |length| length <= size * MAX_SNAPPY_RATIO;
    match stored[size] {
        0 => Ok(contents),
        1 if snap::raw::decompress_len(&contents).is_ok_and(is_plausible) => {
            let plain = snap::raw::Decoder::new().decompress_vec(&contents);
            plain.map(Bytes::from).map_err(|_| "a block cannot be decompressed")
        }
        _ => Err("a block cannot be decompressed"),
    }
}

/// A block's entries, which are followed by offsets for seeking and then their number.
fn entries(mut block: Bytes) -> Result<Vec<(Vec<u8>, Bytes)>, Fault> {
    let restarts = u32::from_le_bytes(*block.last_chunk().ok_or(SHORT)?) as usize;
    block.truncate(block.len().checked_sub((restarts + 1) * 4).ok_or(SHORT)?);
    let (mut entries, mut key) = (Vec::new(), Vec::new());
    while !block.is_empty() {
        let [shared, own, value] = numbers(&mut block)?;
        if shared > key.len() || own > MAX_KEY_BYTES - shared {
            return Err("a key is too long");
        }
        key.truncate(shared);
        key.extend_from_slice(&take(&mut block, own)?);
        entries.push((key.clone(), take(&mut block, value)?));
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds a block to `file`, and gives its offset and size, which are below 128.
    fn add_block(file: &mut Vec<u8>, contents: &[u8], compression: u8) -> [u8; 2] {
        let start = file.len();
        file.extend(contents.iter().chain([&compression]));
        file.extend(masked_checksum(&file[start..]).to_le_bytes());
        [start as u8, contents.len() as u8]
    }

    fn table_of_snappy(stored: &[u8]) -> Bytes {
        let mut file = Vec::new();
        let [offset, size] = add_block(&mut file, stored, 1);
        let [offset, size] = add_block(&mut file, &[0, 0, 2, offset, size, 0, 0, 0, 0], 0);
        file.extend([0, 0, offset, size].into_iter().chain([0; 36]).chain(MAGIC.to_le_bytes()));
        file.into()
    }

    #[test]
    fn a_snappy_block_is_read_unless_it_claims_too_much() {
        let block = [&b"\0\x02\x50ab"[..], &[7; 0x50], b"\x01\x01\x01c!\0\0\0\0"].concat();
        let stored = snap::raw::Encoder::new().compress_vec(&block).unwrap();
        assert!(stored.len() < block.len());
        let expected = [(b"ab".into(), vec![7; 0x50].into()), (b"ac".into(), "!".into())];
        assert_eq!(read(&table_of_snappy(&stored)), Ok(expected.into()));

        let of_4_gigabytes = table_of_snappy(b"\xff\xff\xff\xff\x0f\0a");
        assert_eq!(read(&of_4_gigabytes), Err("a block cannot be decompressed"));
    }
}
