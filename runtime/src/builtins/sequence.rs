//! Sequences as lists of tensors.

use std::sync::Arc;

use super::args::index;
use super::{Args, Table};
use crate::error::invalid;
use crate::memory::{reserve, vector_for};
use crate::{Result, Tensor, Value};

/// A position is the one integer or, with no integer, a last input holding one. It counts from the
/// end if negative, and is checked.
///
/// | Name | Inputs | Integers | Result |
/// |---|---|---|---|
/// | `sequence.empty` | | | a sequence of nothing |
/// | `sequence.construct` | tensors | | a sequence of them |
/// | `sequence.insert` | sequence, tensor | position, up to the length; none appends | sequence |
/// | `sequence.erase` | sequence | position; none erases the last | sequence |
/// | `sequence.set` | sequence, tensor | position | sequence |
/// | `sequence.at` | sequence | position | tensor |
/// | `sequence.length` | sequence | | `i64[]` |
pub(super) const TABLE: Table = &[
    ("sequence.empty", |_| Ok(vec![Vec::new().into()])),
    ("sequence.construct", construct),
    ("sequence.insert", insert),
    ("sequence.erase", erase),
    ("sequence.set", set),
    ("sequence.at", at),
    ("sequence.length", length),
];

const POSITION: &str = "sequence position";

fn position_or(args: &mut Args<'_>, default: i64) -> Result<i64> {
    if args.has_int() || args.has_input() { args.int_or_scalar() } else { Ok(default) }
}

fn check_dtype(elements: &[Tensor], tensor: &Tensor) -> Result<()> {
    match elements.first() {
        Some(first) if first.dtype() != tensor.dtype() => {
            Err(invalid!("a sequence of {} cannot hold {}", first.dtype(), tensor.dtype()))
        }
        _ => Ok(()),
    }
}

/// The elements, to be changed. They are first copied if anything shares them.
fn owned(sequence: &mut Arc<Vec<Tensor>>) -> Result<&mut Vec<Tensor>> {
    if Arc::get_mut(sequence).is_none() {
        let mut copy = vector_for(sequence.len() + 1)?;
        copy.extend_from_slice(sequence);
        *sequence = Arc::new(copy);
    }
    Ok(Arc::make_mut(sequence))
}

fn construct(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let mut elements = Vec::new();
    while args.has_input() {
        let tensor = args.tensor()?;
        check_dtype(&elements, &tensor)?;
        elements.push(tensor);
    }
    Ok(vec![elements.into()])
}

fn insert(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (mut sequence, tensor) = (args.sequence()?, args.tensor()?);
    check_dtype(&sequence, &tensor)?;
    let len = sequence.len();
    let position = match position_or(args, len as i64)? {
        end if end == len as i64 => len,
        position => index(POSITION, position, len)?,
    };
    let elements = owned(&mut sequence)?;
    reserve(elements, 1)?;
    elements.insert(position, tensor);
    Ok(vec![Value::Sequence(sequence)])
}

fn erase(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let mut sequence = args.sequence()?;
    let position = index(POSITION, position_or(args, -1)?, sequence.len())?;
    owned(&mut sequence)?.remove(position);
    Ok(vec![Value::Sequence(sequence)])
}

fn set(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let (mut sequence, tensor) = (args.sequence()?, args.tensor()?);
    check_dtype(&sequence, &tensor)?;
    let position = index(POSITION, args.int_or_scalar()?, sequence.len())?;
    owned(&mut sequence)?[position] = tensor;
    Ok(vec![Value::Sequence(sequence)])
}

fn at(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let sequence = args.sequence()?;
    let position = index(POSITION, args.int_or_scalar()?, sequence.len())?;
    Ok(vec![sequence[position].clone().into()])
}

fn length(args: &mut Args<'_>) -> Result<Vec<Value>> {
    Ok(vec![Tensor::from_slice(&[], &[args.sequence()?.len() as i64])?.into()])
}
