//! Changes one field of a protocol buffer, at any depth, with no schema.

use fastrand::Rng;
use prost::encoding::{decode_varint, encode_varint};

use super::{number, plain, rearrange, word};

const VARINT: u64 = 0;
const DELIMITED: u64 = 2;

/// A field's key, and its contents without their length.
type Field = (u64, Vec<u8>);

fn varint(value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_varint(value, &mut bytes);
    bytes
}

fn fields(mut message: &[u8]) -> Option<Vec<Field>> {
    let mut fields = Vec::new();
    while !message.is_empty() {
        let key = decode_varint(&mut message).ok().filter(|key| key >> 3 > 0)?;
        let length = match key & 7 {
            VARINT => message.iter().position(|byte| byte & 0x80 == 0)? + 1,
            DELIMITED => decode_varint(&mut message).ok()? as usize,
            1 => 8,
            5 => 4,
            _ => return None,
        };
        fields.push((key, message.split_off(..length)?.to_vec()));
    }
    Some(fields)
}

/// A message of which one field is changed, added, dropped or moved.
pub fn protobuf(message: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let mut fields = fields(message)?;
    // Large fields have more to change.
    let index = (0..fields.len()).max_by_key(|&index| rng.usize(..fields[index].1.len() + 8))?;
    let (key, contents) = fields[index].clone();
    match (rng.u8(..32), key & 7) {
        (0..3, _) => rearrange(&mut fields, index, rng),
        (3, _) => fields.push((rng.u64(1..12) << 3, varint(number(rng) as u64))),
        (_, VARINT) => fields[index].1 = varint(number(rng) as u64),
        (_, DELIMITED) => {
            fields[index].1 = protobuf(&contents, rng).unwrap_or_else(|| leaf(contents, rng));
        }
        _ => {
            let floats = [0.0, -1.0, 1e-30, 0.5, 1e9, 1e30, f32::INFINITY, f32::NAN];
            fields[index].1[..4].copy_from_slice(&rng.choice(floats)?.to_le_bytes());
        }
    }
    let encode = |(key, contents): Field| match key & 7 {
        DELIMITED => [varint(key), varint(contents.len() as u64), contents].concat(),
        _ => [varint(key), contents].concat(),
    };
    Some(fields.into_iter().flat_map(encode).collect())
}

/// A string, or raw or packed numbers.
fn leaf(mut bytes: Vec<u8>, rng: &mut Rng) -> Vec<u8> {
    let is_text = bytes.iter().all(u8::is_ascii_graphic) && !bytes.is_empty();
    let width = 4 << rng.usize(..2);
    match rng.u8(..4) {
        0 => return plain(&bytes),
        _ if is_text => return word(rng).into(),
        1.. if bytes.len() >= width && bytes.len().is_multiple_of(width) => {
            let start = rng.usize(..bytes.len() / width) * width;
            bytes[start..][..width].copy_from_slice(&number(rng).to_le_bytes()[..width]);
        }
        _ => {
            let start = rng.usize(..=bytes.len());
            let end = bytes.len().min(start + rng.usize(..3) / 2 + rng.usize(..2));
            bytes.splice(start..end, varint(number(rng) as u64));
        }
    }
    bytes
}
