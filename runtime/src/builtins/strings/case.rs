//! Replacing characters by a table, which spares the runtime Unicode's own.

use crate::builtins::{Args, Table};
use crate::{Result, StringsWriter, Value};

/// | Name | Inputs | Result |
/// |---|---|---|
/// | `strings.map_characters` | strings, sorted pairs of `u32` code points | each first of a pair replaced by its second. Bytes that are not UTF-8 stay |
pub(in crate::builtins) const TABLE: Table = &[("strings.map_characters", map_characters)];

fn map_characters(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (strings, table) = (args.strings()?, args.tensor()?);
    let (pairs, _) = table.as_slice::<u32>()?.as_chunks::<2>();
    let replacement = |pair: &[u32; 2]| char::from_u32(pair[1]).unwrap_or_default();
    let mut ascii: [char; 128] = std::array::from_fn(|code| char::from(code as u8));
    for pair in pairs.iter().take_while(|pair| pair[0] < 128) {
        ascii[pair[0] as usize] = replacement(pair);
    }
    let look_up = |old: char| {
        let found = pairs.binary_search_by_key(&old.into(), |pair| pair[0]);
        found.map_or(old, |at| replacement(&pairs[at]))
    };
    let mut mapped = StringsWriter::for_count(strings.len())?;
    for text in strings.iter() {
        for chunk in text.utf8_chunks() {
            for old in chunk.valid().chars() {
                args.advance(1)?;
                let new = ascii.get(old as usize).copied().unwrap_or_else(|| look_up(old));
                mapped.extend(new.encode_utf8(&mut [0; 4]).as_bytes())?;
            }
            mapped.extend(chunk.invalid())?;
        }
        args.advance(1)?;
        mapped.push(&[])?;
    }
    Ok(vec![mapped.finish(strings.shape())?.into()])
}
