//! Hash tables that are plain tensors, so that an artifact holds them ready for use.
//!
//! A table is a vector of keys and a vector of slots, each of which is -1 or a key's position. A key
//! is in the slot that its hash names or, if that was taken, in the next free one. Artifacts store
//! slots, so the hashes never change.

use super::args::size;
use super::pace::Pace;
use super::{Args, Table, ranking};
use crate::error::invalid;
use crate::{DType, Result, Strings, Tensor, Value};

/// Keys and queries are strings, or numbers of one dtype. All NaNs are one key, as are both zeros.
///
/// An n-gram is a path in a tree, whose edges are the `i64` keys of a table. An edge's key is its
/// token plus `2^32` times its parent, which is 0 at the root and else one more than a position.
///
/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `lookup.slots` | `n` keys | whether the last of equal keys counts, or else the first | `i32[2 * n + 1]` |
/// | `lookup.find` | keys, slots, queries | | each query's position among the keys or -1, as `i64` |
/// | `lookup.ngrams` | edges, slots, for each edge's n-gram an `i64` column or -1 and an `f32` weight, tokens `i64[rows, length]` | columns, the most tokens to skip, whether to add | `f32[rows, columns]`: each occurrence adds its weight, or else stores it |
pub(super) const TABLE: Table =
    &[("lookup.slots", slots), ("lookup.find", find), ("lookup.ngrams", ngrams)];

const FREE: i32 = -1;

/// Roughly what one search costs, beside an element's arithmetic.
const STEPS_PER_SEARCH: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Key<'a> {
    Number(u64),
    Text(&'a [u8]),
}

impl Key<'_> {
    #[inline]
    fn hash(self) -> u64 {
        match self {
            Self::Text(text) => farmhash2::fingerprint64(text),
            Self::Number(bits) => {
                const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
                let spread = (bits ^ bits >> 32).wrapping_mul(ODD);
                (spread ^ spread >> 32).wrapping_mul(ODD)
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Keys<'a> {
    /// The usual numbers, which need no decoding.
    Integers(&'a [i64]),
    Numbers(&'a Tensor),
    Strings(&'a Strings),
}

impl<'a> Keys<'a> {
    /// The elements of `value`, and its shape.
    fn of(value: &'a Value) -> Result<(Self, &'a [usize])> {
        if let Value::Strings(strings) = value {
            return Ok((Self::Strings(strings), strings.shape()));
        }
        let tensor = value.as_tensor()?;
        let is_usual = tensor.dtype() == DType::I64;
        let keys =
            if is_usual { Self::Integers(tensor.as_slice()?) } else { Self::Numbers(tensor) };
        Ok((keys, tensor.shape()))
    }

    #[inline]
    fn get(self, position: usize) -> Key<'a> {
        match self {
            Self::Integers(all) => Key::Number(all[position] as u64),
            Self::Numbers(all) => Key::Number(ranking::key(all, position)),
            Self::Strings(all) => Key::Text(all.get(position)),
        }
    }

    fn len(self) -> usize {
        match self {
            Self::Integers(all) => all.len(),
            Self::Numbers(all) => all.len(),
            Self::Strings(all) => all.len(),
        }
    }
}

/// The slot that has `key`, or else the free one where it belongs.
#[inline]
fn search(keys: Keys<'_>, slots: &[i32], key: Key<'_>, pace: &mut Pace<'_>) -> Result<usize> {
    let mut slot = ((u128::from(key.hash()) * slots.len() as u128) >> 64) as usize;
    for _ in 0..slots.len() {
        pace.advance(STEPS_PER_SEARCH)?;
        match slots[slot] {
            FREE => return Ok(slot),
            position if position as usize >= keys.len() => break,
            position if keys.get(position as usize) == key => return Ok(slot),
            _ => slot = if slot + 1 == slots.len() { 0 } else { slot + 1 },
        }
    }
    Err(invalid!("the slots of a lookup table are not those of its keys"))
}

fn slots(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (keys, last_counts) = (args.value()?, args.int()? != 0);
    let (keys, _) = Keys::of(&keys)?;
    let count = i32::try_from(keys.len())
        .map_err(|_| invalid!("a lookup table cannot have {} keys", keys.len()))?;
    let mut table = args.fresh(DType::I32, &[2 * keys.len() + 1])?;
    let slots = table.elements_mut::<i32>()?;
    slots.fill(FREE);
    for position in 0..count {
        let slot = search(keys, slots, keys.get(position as usize), &mut args.pace)?;
        if last_counts || slots[slot] == FREE {
            slots[slot] = position;
        }
    }
    Ok(vec![table.into()])
}

fn find(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (keys, slots, queries) = (args.value()?, args.tensor()?, args.value()?);
    let dtype = |value: &Value| value.as_tensor().ok().map(Tensor::dtype);
    if dtype(&keys) != dtype(&queries) {
        return Err(invalid!("cannot look up {} in {}", queries.describe(), keys.describe()));
    }
    let ((keys, _), (queries, shape)) = (Keys::of(&keys)?, Keys::of(&queries)?);
    let (slots, mut found) = (slots.as_slice::<i32>()?, args.fresh(DType::I64, shape)?);
    let target = found.elements_mut::<i64>()?;
    args.for_rows(target, 1, STEPS_PER_SEARCH, |first, positions, pace| {
        for (query, position) in (first..).zip(positions) {
            *position = slots[search(keys, slots, queries.get(query), pace)?].into();
        }
        Ok(())
    })?;
    Ok(vec![found.into()])
}

fn ngrams(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (edges, slots) = (args.tensor()?, args.tensor()?);
    let (columns, weights, tokens) = (args.tensor()?, args.tensor()?, args.tensor()?);
    let (width, skips, adds) = (size(args.int()?)?, size(args.int()?)?, args.int()? != 0);
    let fit = columns.len() == edges.len() && weights.len() == edges.len();
    let (&[rows, length], true) = (tokens.shape(), fit) else {
        return Err(invalid!("expected a matrix of tokens, and a column and weight for each edge"));
    };
    let (edges, slots) = (Keys::Integers(edges.as_slice()?), slots.as_slice::<i32>()?);
    let (columns, weights) = (columns.as_slice::<i64>()?, weights.as_slice::<f32>()?);
    let tokens = tokens.as_slice::<i64>()?;
    let mut counts = args.fresh(DType::F32, &[rows, width])?;
    let strides = 1..=length.min(skips.saturating_add(1));
    let steps = [STEPS_PER_SEARCH, *strides.end()].into_iter().fold(length, usize::saturating_mul);

    let count_row = |tokens: &[i64], counts: &mut [f32], pace: &mut Pace<'_>| {
        counts.fill(0.0);
        for stride in strides.clone() {
            for start in 0..length {
                let mut parent = 0;
                for &token in tokens[start..].iter().step_by(stride) {
                    let Ok(token) = u32::try_from(token) else { break };
                    let key = Key::Number(parent << 32 | u64::from(token));
                    let Ok(edge) = usize::try_from(slots[search(edges, slots, key, pace)?]) else {
                        break;
                    };
                    // A single token is the same at every stride.
                    if let Some(count) = counts.get_mut(columns[edge] as usize)
                        && (parent != 0 || stride == 1)
                    {
                        *count = weights[edge] + if adds { *count } else { 0.0 };
                    }
                    parent = edge as u64 + 1;
                }
            }
            pace.advance(length)?;
        }
        pace.advance(width)
    };
    let target = counts.elements_mut::<f32>()?;
    args.for_rows(target, width, steps.saturating_add(width), |first, counts, pace| {
        let mut rows = (first..).zip(counts.chunks_exact_mut(width));
        rows.try_for_each(|(row, counts)| {
            count_row(&tokens[row * length..][..length], counts, pace)
        })
    })?;
    Ok(vec![counts.into()])
}
