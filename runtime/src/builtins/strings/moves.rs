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
pub(in crate::builtins) const TABLE: Table = &[
    ("strings.from_parts", |args| {
        Ok(vec![Strings::from_parts(args.tensor()?, args.tensor()?)?.into()])
    }),
    ("strings.reshape", |args| Ok(vec![args.strings()?.reshaped(&args.shape()?)?.into()])),
    ("strings.take", take),
    ("strings.ranks", ranks),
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
