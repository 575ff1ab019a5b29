//! Making strings, and moving them about.

use crate::builtins::sort::sort_positions;
use crate::builtins::{Args, Table};
use crate::error::invalid;
use crate::memory::vector_for;
use crate::{Result, Strings, StringsWriter, Tensor, Value};

/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `strings.from_parts` | bytes, ends | | see [`Strings::from_parts`] |
/// | `strings.reshape` | strings | the shape | strings |
/// | `strings.take` | `i64` positions, then any number of strings | | the string at each position, counted through all of them in turn |
/// | `strings.ranks` | strings | | for each, as `i64`, how many distinct ones come before it in the order of bytes |
/// | `strings.pack` | strings | | a `u8` vector, which a sequence can hold: the dims, then each string after its length. The numbers are little-endian `u64` |
/// | `strings.stack` | a sequence of those | the dims of each, if there is none | their strings along a new first axis |
pub(in crate::builtins) const TABLE: Table = &[
    ("strings.from_parts", |args| {
        Ok(vec![Strings::from_parts(args.tensor()?, args.tensor()?)?.into()])
    }),
    ("strings.reshape", |args| Ok(vec![args.strings()?.reshaped(&args.shape()?)?.into()])),
    ("strings.take", take),
    ("strings.ranks", ranks),
    ("strings.pack", pack),
    ("strings.stack", stack),
];

fn take(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let tensor = args.tensor()?;
    let (shape, positions) = (tensor.shape(), tensor.as_slice::<i64>()?);
    let (mut sources, mut total) = (Vec::new(), 0);
    while args.has_input() {
        let source = args.strings()?;
        let (start, count) = (total, source.len());
        // A reshape takes all of one source in order, and so can share its bytes.
        if count == positions.len() && positions.iter().copied().eq(start..start + count as i64) {
            return Ok(vec![source.reshaped(shape)?.into()]);
        }
        total += count as i64;
        sources.push((start, source));
    }
    let mut taken = StringsWriter::for_count(positions.len())?;
    for &position in positions {
        if !(0..total).contains(&position) {
            return Err(invalid!("index {position} is out of range for {total} strings"));
        }
        let (start, source) =
            &sources[sources.partition_point(|(start, _)| *start <= position) - 1];
        let item = source.get((position - start) as usize);
        args.advance(1 + item.len())?;
        taken.push(item)?;
    }
    Ok(vec![taken.finish(shape)?.into()])
}

fn ranks(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let strings = args.strings()?;
    let (count, item) = (strings.len(), |position: i64| strings.get(position as usize));
    let (mut order, mut ranks) = (vector_for(count)?, vector_for(count)?);
    order.extend(0..count as i64);
    let cost = 8 + strings.parts().0.len() / count.max(1) / 16;
    sort_positions(&mut order, cost, &mut args.pace, &|a, b| item(a).cmp(item(b)))?;
    ranks.resize(count, 0_i64);
    for pair in order.windows(2) {
        args.advance(cost)?;
        let is_new = item(pair[0]) != item(pair[1]);
        ranks[pair[1] as usize] = ranks[pair[0] as usize] + i64::from(is_new);
    }
    Ok(vec![Tensor::from_vec(strings.shape(), ranks)?.into()])
}

fn pack(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let strings = args.strings()?;
    let size = strings.iter().map(|item| 8 + item.len()).sum::<usize>();
    let mut bytes = vector_for::<u8>(8 * strings.shape().len() + size)?;
    for &dim in strings.shape() {
        bytes.extend_from_slice(&(dim as u64).to_le_bytes());
    }
    for item in strings.iter() {
        args.advance(1 + item.len())?;
        bytes.extend_from_slice(&(item.len() as u64).to_le_bytes());
        bytes.extend_from_slice(item);
    }
    Ok(vec![Tensor::from_vec(&[bytes.len()], bytes)?.into()])
}

fn stack(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (packs, mut shape) = (args.sequence()?, args.shape()?.to_vec());
    let damaged = || invalid!("a tensor does not hold packed strings");
    let mut stacked = StringsWriter::default();
    for (position, packed) in packs.iter().enumerate() {
        args.advance(1)?;
        let mut rest = packed.bytes();
        for dim in &mut shape {
            let own = take_number(&mut rest).ok_or_else(damaged)?;
            if position > 0 && own != *dim {
                return Err(invalid!("cannot stack strings with dims of {} and {own}", *dim));
            }
            *dim = own;
        }
        while let Some(length) = take_number(&mut rest) {
            let (item, after) = rest.split_at_checked(length).ok_or_else(damaged)?;
            args.advance(1 + length)?;
            stacked.push(item)?;
            rest = after;
        }
    }
    shape.insert(0, packs.len());
    Ok(vec![stacked.finish(&shape)?.into()])
}

fn take_number(rest: &mut &[u8]) -> Option<usize> {
    let number = u64::from_le_bytes(*rest.first_chunk::<8>()?);
    *rest = &rest[8..];
    Some(number as usize)
}
