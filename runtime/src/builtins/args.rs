//! Checked access to a builtin's arguments, in order.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::pace::Pace;
use crate::error::invalid;
use crate::memory::reuse::User;
use crate::tensor::Shape;
use crate::threads::Threads;
use crate::{DType, Result, RunOptions, Tensor, Value};

/// What a builtin is called with: a list of inputs and a list of integers, each taken in order.
/// Taking one that is missing, or of another kind, is an error.
pub struct Args<'a> {
    pub(super) inputs: std::vec::IntoIter<Value>,
    pub(super) ints: &'a [i64],
    pub(super) pace: Pace<'a>,
    /// The model that the results' memory is kept for.
    pub(super) user: Option<&'a User>,
    pub(super) turns: &'a AtomicU64,
    pub(super) options: &'a RunOptions,
    /// `None` outside a run, where the caller works alone.
    pub(super) threads: Option<&'a Threads>,
    /// The most rows that it has had for threads to share.
    pub(super) tasks: usize,
}

impl<'a> Args<'a> {
    /// A tensor with arbitrary contents.
    pub(super) fn fresh(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        Tensor::pooled(dtype, shape, self.user, false)
    }

    /// How many threads may share its rows.
    pub(super) fn thread_count(&self) -> usize {
        self.threads.map_or(1, Threads::count)
    }

    /// Whether an input is left.
    pub fn has_input(&self) -> bool {
        self.inputs.len() > 0
    }

    /// The next input.
    pub fn value(&mut self) -> Result<Value> {
        self.inputs.next().ok_or_else(|| invalid!("a builtin was given too few inputs"))
    }

    /// The next input, which must be a tensor.
    pub fn tensor(&mut self) -> Result<Tensor> {
        self.value()?.into_tensor()
    }

    /// The next input, which must be a sequence.
    pub fn sequence(&mut self) -> Result<Arc<Vec<Tensor>>> {
        match self.value()? {
            Value::Sequence(elements) => Ok(elements),
            other => Err(invalid!("expected a sequence, got {}", other.describe())),
        }
    }

    /// The next input, which must be strings.
    pub fn strings(&mut self) -> Result<crate::Strings> {
        self.value()?.as_strings().cloned()
    }

    /// Whether an integer is left.
    pub fn has_int(&self) -> bool {
        !self.ints.is_empty()
    }

    /// The next integer.
    pub fn int(&mut self) -> Result<i64> {
        let next = self.ints.split_off_first().copied();
        next.ok_or_else(|| invalid!("a builtin was given too few integers"))
    }

    /// The next integer or, when there is none left, the next input's only element.
    pub(super) fn int_or_scalar(&mut self) -> Result<i64> {
        if self.has_int() {
            return self.int();
        }
        let tensor = self.tensor()?;
        let mut all = integers(&tensor)?;
        match (all.next(), all.len()) {
            (Some(only), 0) => Ok(only),
            _ => Err(invalid!("expected one integer, got a tensor of shape {:?}", tensor.shape())),
        }
    }

    /// The next integer, which must be a [`dtype_code`](super::dtype_code).
    pub fn dtype(&mut self) -> Result<DType> {
        let code = self.int()?;
        let known = DType::ALL.iter().find(|&&dtype| super::dtype_code(dtype) == code);
        known.copied().ok_or_else(|| invalid!("{code} is not the code of an element type"))
    }

    /// Counts work, in steps of about one element each, and fails once the run is to stop. A long
    /// builtin calls this as it goes, so that it can be cancelled.
    pub fn advance(&mut self, steps: usize) -> Result<()> {
        self.pace.advance(steps)
    }

    /// All the integers that are left, as sizes.
    pub(super) fn shape(&mut self) -> Result<Shape> {
        std::mem::take(&mut self.ints).iter().map(|&int| size(int)).collect()
    }
}

pub(super) fn size(int: i64) -> Result<usize> {
    usize::try_from(int).map_err(|_| invalid!("a size must not be negative, got {int}"))
}

/// The elements of an integer tensor, saturated to `i64`.
pub(super) fn integers(tensor: &Tensor) -> Result<impl ExactSizeIterator<Item = i64>> {
    let dtype = tensor.dtype();
    if !dtype.is_int() {
        return Err(invalid!("expected a tensor of integers, got one of {dtype}"));
    }
    let element = move |index| dtype.decode_int(tensor.bits(index)).min(i64::MAX.into()) as i64;
    Ok((0..tensor.len()).map(element))
}

/// An index below `len`, counted from the end if negative. `what` names it in the error.
pub(super) fn index(what: &str, index: i64, len: usize) -> Result<usize> {
    let len = len as i64;
    if !(-len..len).contains(&index) {
        return Err(invalid!("{what} {index} is out of range for a length of {len}"));
    }
    Ok(if index < 0 { index + len } else { index } as usize)
}
