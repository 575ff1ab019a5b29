//! Operations on two arrays of strings, pair by pair.

use crate::builtins::{Args, Table};
use crate::error::invalid;
use crate::memory::reserve;
use crate::tensor::{Shape, byte_size};
use crate::{DType, Result, StringsWriter, Tensor, Value};

/// The integers are the result's shape. An input has as many strings, or one for all pairs.
///
/// | Name | Inputs | Result |
/// |---|---|---|
/// | `strings.equal` | left, right | `bool`: whether their bytes are equal |
/// | `strings.append` | left, right | one after the other |
pub(in crate::builtins) const TABLE: Table =
    &[("strings.equal", equal), ("strings.append", append)];

type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<()>;

/// Visits each pair, and gives the shape.
fn for_pairs(args: &mut Args<'_>, visit: Visit<'_>) -> Result<Shape> {
    let (sides, shape) = ([args.strings()?, args.strings()?], args.shape()?);
    let count = byte_size(DType::U8, &shape)?;
    if let Some(odd) = sides.iter().find(|side| ![1, count].contains(&side.len())) {
        return Err(invalid!("expected 1 or {count} strings, got {}", odd.len()));
    }
    for index in 0..count {
        let [left, right] = sides.each_ref().map(|side| side.get(index.min(side.len() - 1)));
        args.advance(1 + left.len() + right.len())?;
        visit(left, right)?;
    }
    Ok(shape)
}

fn equal(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let mut flags = Vec::new();
    let shape = for_pairs(args, &mut |left, right| {
        reserve(&mut flags, 1)?;
        flags.push(left == right);
        Ok(())
    })?;
    Ok(vec![Tensor::from_vec(&shape, flags)?.into()])
}

fn append(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let mut joined = StringsWriter::default();
    let shape = for_pairs(args, &mut |left, right| {
        joined.extend(left)?;
        joined.push(right)
    })?;
    Ok(vec![joined.finish(&shape)?.into()])
}
