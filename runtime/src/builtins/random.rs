//! The one source of chance. Kernels turn a key into as many random numbers as they need.

use std::hash::{BuildHasher, RandomState};

use super::{Args, Table};
use crate::{Result, Tensor, Value};

/// | Name | Result |
/// |---|---|
/// | `random.key` | `u64[]`, another on every call |
pub(super) const TABLE: Table = &[("random.key", key)];

fn key(_: &mut Args<'_>) -> Result<Vec<Value>> {
    Ok(vec![Tensor::from_slice(&[], &[RandomState::new().hash_one(())])?.into()])
}
