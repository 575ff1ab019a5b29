//! Moving strings about, by letting the operators of tensors move their positions.

use tensmith_ir::runtime::{self, builtins};
use tensmith_ir::{Builder, DType, Expr, Result, Type, Value, arity};

use super::{are_strings, constant, dims};
use crate::check::{Takes, call};
use crate::lists::flat_offset;
use crate::{Unique, UniqueOrder, cast, gather};

/// The most bytes that taking from constants may make of them, beyond what they have.
const MAX_ADDED_BYTES: usize = 1 << 16;

/// The strings at these row-major `positions`, in the shape of `positions`. One that is out of
/// range is a run-time error.
pub fn take(b: &mut Builder, strings: Value, positions: Value) -> Result<Value> {
    dims(b, strings)?;
    Takes::Integers.check(b, &[positions])?;
    let positions = cast(b, positions, DType::I64)?;
    take_from(b, &[strings], positions)
}

/// `positions` count through all the `sources` in turn.
fn take_from(b: &mut Builder, sources: &[Value], positions: Value) -> Result<Value> {
    if let Some(taken) = taken_now(b, sources, positions) {
        return b.constant_strings(taken.as_strings()?);
    }
    let ty = Type::Strings(b.dims(positions)?);
    call(b, "strings.take", &[&[positions], sources].concat(), &[], ty)
}

/// What [`take_from`] gives, if everything is known and the result is small.
fn taken_now(b: &Builder, sources: &[Value], positions: Value) -> Option<runtime::Value> {
    let positions = b.as_constant(positions)?;
    let sources = sources.iter().map(|&source| b.as_constant_strings(source));
    let sources = sources.collect::<Option<Vec<_>>>()?;
    let lengths = || sources.iter().flat_map(|source| source.iter()).map(<[u8]>::len);
    let most = positions.len().saturating_mul(lengths().max().unwrap_or(0));
    if most > lengths().sum::<usize>() + MAX_ADDED_BYTES {
        return None;
    }
    let sources = sources.iter().map(|&source| source.clone().into());
    let inputs = [positions.clone().into()].into_iter().chain(sources).collect();
    builtins::call("strings.take", inputs, &[]).ok()?.pop()
}

/// [`moved_all`] for an operator with one result.
pub fn moved<const N: usize>(
    b: &mut Builder,
    inputs: [Value; N],
    build: impl FnOnce(&mut Builder, [Value; N]) -> Result<Value>,
) -> Result<Value> {
    Ok(moved_all(b, &inputs, |b, positions| Ok(vec![build(b, arity(positions)?)?]))?[0])
}

/// Lifts to strings any operator that only moves elements.
///
/// `build` gets `inputs` with an `i64` tensor of positions in place of each that is strings, and
/// each tensor that it gives is read back as strings. Position 0, which pads, is the empty string.
/// If no input is strings, this is `build` alone.
pub fn moved_all(
    b: &mut Builder,
    inputs: &[Value],
    build: impl FnOnce(&mut Builder, &[Value]) -> Result<Vec<Value>>,
) -> Result<Vec<Value>> {
    if !inputs.iter().any(|&input| are_strings(b, input)) {
        return build(b, inputs);
    }
    let (mut sources, mut start) = (vec![constant(b, &[], [""])?], Expr::from(1));
    let mut replaced = inputs.to_vec();
    for input in &mut replaced {
        if are_strings(b, *input) {
            let dims = b.dims(*input)?;
            sources.push(*input);
            *input = b.compute_unchecked(&dims, |k, i| k.index(start + flat_offset(i, &dims)))?;
            start += dims.iter().product::<Expr>();
        }
    }
    let results = build(b, &replaced)?;
    let read_back = |positions| match replaced.iter().position(|&input| input == positions) {
        Some(unchanged) if inputs[unchanged] != positions => Ok(inputs[unchanged]),
        _ => take_from(b, &sources, positions),
    };
    results.into_iter().map(read_back).collect()
}

/// `x`, a tensor or strings, in another shape. Nothing is copied.
pub fn reshape(b: &mut Builder, x: Value, dims: &[Expr]) -> Result<Value> {
    if !are_strings(b, x) {
        return b.reshape(x, dims);
    }
    let own = b.dims(x)?;
    if own == dims {
        return Ok(x);
    }
    let counts = [own.iter().product::<Expr>(), dims.iter().product()];
    b.require(
        counts[0].equals(counts[1]),
        "cannot reshape {} strings into a shape of {}",
        &counts,
    )?;
    call(b, "strings.reshape", &[x], dims, Type::Strings(dims.to_vec()))
}

/// [`unique`](crate::unique) of a tensor, or of strings, which compare by their bytes.
pub fn unique(b: &mut Builder, x: Value, axis: usize, order: UniqueOrder) -> Result<Unique> {
    if !are_strings(b, x) {
        return crate::unique(b, x, axis, order);
    }
    let keys = ranks(b, x)?;
    let found = crate::unique(b, keys, axis, order)?;
    Ok(Unique { values: moved(b, [x], |b, [x]| gather(b, x, found.first, axis))?, ..found })
}

/// An `i64` for each string, such that the integers compare as the strings' bytes do.
fn ranks(b: &mut Builder, strings: Value) -> Result<Value> {
    let ty = Type::tensor(DType::I64, dims(b, strings)?);
    call(b, "strings.ranks", &[strings], &[], ty)
}

/// `strings` as one tensor, so that a sequence can collect them for [`stack`].
pub fn pack(b: &mut Builder, strings: Value) -> Result<Value> {
    dims(b, strings)?;
    let ty = Type::tensor(DType::U8, [Expr::from(b.fresh_size())]);
    call(b, "strings.pack", &[strings], &[], ty)
}

/// The `count` arrays of a sequence from [`pack`], along a new first axis. They must have one shape,
/// which is `when_empty` if there is none.
pub fn stack(b: &mut Builder, packs: Value, count: Expr, when_empty: &[Expr]) -> Result<Value> {
    let mut shape = vec![count];
    shape.extend(when_empty.iter().map(|_| Expr::from(b.fresh_size())));
    call(b, "strings.stack", &[packs], when_empty, Type::Strings(shape))
}
