//! The sources of chance. Kernels turn a key into as many random numbers as they need.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use super::{Args, Table};
use crate::{Result, Tensor, Value};

/// | Name | Result |
/// |---|---|
/// | `random.key` | `u64[]`, another on every call |
/// | `random.turn` | `u64[]`, how often this step of the model has run before |
pub(super) const TABLE: Table = &[("random.key", key), ("random.turn", turn)];

fn key(_: &mut Args<'_>) -> Result<Vec<Value>> {
    // Forked children inherit the hasher's keys.
    scalar(RandomState::new().hash_one((std::process::id(), SystemTime::now())))
}

fn turn(args: &mut Args<'_>) -> Result<Vec<Value>> {
    scalar(args.turns.fetch_add(1, Ordering::Relaxed))
}

fn scalar(value: u64) -> Result<Vec<Value>> {
    Ok(vec![Tensor::from_slice(&[], &[value])?.into()])
}
