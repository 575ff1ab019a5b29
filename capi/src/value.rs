//! Tensors and sequences, and who owns their elements.

use std::ffi::{CString, c_char, c_void};
use std::ops::Range;
use std::ptr::null;
use std::sync::{Arc, LazyLock};

use tensmith_runtime::address_space::check_room;
use tensmith_runtime::{self as runtime, DType};

use crate::arguments::{Slot, array, c_string, check_array, create, required};
use crate::error::{Failure, Status, free};

/// The handles of a shorter sequence fit in the memory that the runtime always leaves.
const MAX_UNCHECKED_TENSORS: usize = 1024;

/// A `tensmith_kind`.
#[derive(Clone, Copy)]
#[repr(i32)]
pub(crate) enum Kind {
    None = 0,
    Tensor = 1,
    Sequence = 2,
    Strings = 3,
    Maps = 4,
}

/// A `tensmith_value`.
#[derive(Clone)]
pub(crate) enum Value {
    None,
    Tensor(Tensor),
    Sequence(Vec<Value>),
    Strings(runtime::Strings),
    /// The keys and the values.
    Maps(Box<[Value; 2]>),
}

#[derive(Clone)]
pub(crate) struct Tensor {
    dtype: DType,
    shape: Vec<i64>,
    elements: Elements,
}

#[derive(Clone)]
enum Elements {
    Borrowed(Borrowed),
    Owned(runtime::Tensor),
}

/// The caller's bytes. They may change between runs, so the runtime sees them only during one.
#[derive(Clone, Copy)]
struct Borrowed {
    start: *const u8,
    len: usize,
}

// SAFETY: the bytes are only read, and the header forbids changing them during a run.
unsafe impl Send for Borrowed {}
// SAFETY: as above.
unsafe impl Sync for Borrowed {}

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the header has the caller keep the bytes alive for as long as their value.
        unsafe { array(self.start, self.len, "data") }.unwrap_or_default()
    }
}

/// The caller's memory that one run has been lent, and that none of its outputs may keep.
#[derive(Default)]
pub(crate) struct Loans(Vec<Range<*const u8>>);

impl Loans {
    /// The value as an input of the run.
    pub(crate) fn lend(&mut self, value: &Value) -> runtime::Result<runtime::Value> {
        Ok(match value {
            Value::None => runtime::Value::None,
            Value::Tensor(Tensor { elements: Elements::Owned(tensor), .. }) => {
                tensor.clone().into()
            }
            Value::Tensor(Tensor { dtype, shape, elements: Elements::Borrowed(bytes) }) => {
                self.0.push(bytes.as_ref().as_ptr_range());
                let shape: Vec<_> = shape.iter().map(|&size| size as usize).collect();
                runtime::Tensor::from_shared(*dtype, &shape, Arc::new(*bytes), 0..bytes.len)?.into()
            }
            Value::Sequence(tensors) => {
                let tensors = tensors.iter().map(|tensor| self.lend(tensor)?.into_tensor());
                tensors.collect::<runtime::Result<Vec<_>>>()?.into()
            }
            Value::Strings(strings) => strings.clone().into(),
            Value::Maps(parts) => {
                runtime::Maps::new(self.lend(&parts[0])?, self.lend(&parts[1])?)?.into()
            }
        })
    }

    /// An output of the run. It is copied if the model passed an input through.
    pub(crate) fn detach(&self, output: runtime::Value) -> runtime::Result<Value> {
        Ok(match output {
            runtime::Value::Tensor(tensor) => {
                let (dtype, tensor) = (tensor.dtype(), self.own(&tensor)?);
                let shape = tensor.shape().iter().map(|&size| size as i64).collect();
                Value::Tensor(Tensor { dtype, shape, elements: Elements::Owned(tensor) })
            }
            runtime::Value::Sequence(tensors) => {
                // A handle, and a small allocation for its shape. The vector may be copied as it grows.
                if tensors.len() > MAX_UNCHECKED_TENSORS {
                    check_room(tensors.len() * 4 * size_of::<Value>())?;
                }
                let tensors = tensors.iter().map(|tensor| self.detach(tensor.clone().into()));
                Value::Sequence(tensors.collect::<runtime::Result<_>>()?)
            }
            runtime::Value::Strings(strings) => {
                let (bytes, ends) = strings.parts();
                Value::Strings(runtime::Strings::from_parts(self.own(bytes)?, self.own(ends)?)?)
            }
            runtime::Value::Maps(maps) => {
                let keys = self.detach(maps.keys().clone())?;
                Value::Maps(Box::new([keys, self.detach(maps.values().clone())?]))
            }
            _ => Value::None,
        })
    }

    fn own(&self, tensor: &runtime::Tensor) -> runtime::Result<runtime::Tensor> {
        match self.0.iter().any(|loan| loan.contains(&tensor.bytes().as_ptr())) {
            true => runtime::Tensor::from_bytes(tensor.dtype(), tensor.shape(), tensor.bytes()),
            false => Ok(tensor.clone()),
        }
    }
}

/// Codes are the runtime's numbers plus 1.
pub(crate) fn dtype_code(dtype: DType) -> i32 {
    dtype as i32 + 1
}

fn dtype_of(code: i32) -> Option<DType> {
    DType::ALL.iter().copied().find(|&dtype| dtype_code(dtype) == code)
}

fn as_tensor(value: Option<&Value>) -> Option<&Tensor> {
    if let Value::Tensor(tensor) = value? { Some(tensor) } else { None }
}

fn as_sequence(value: Option<&Value>) -> &[Value] {
    if let Some(Value::Sequence(tensors)) = value { tensors } else { &[] }
}

impl Tensor {
    fn bytes(&self) -> Borrowed {
        match &self.elements {
            Elements::Borrowed(bytes) => *bytes,
            Elements::Owned(tensor) => {
                Borrowed { start: tensor.bytes().as_ptr(), len: tensor.bytes().len() }
            }
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_dtype_size(code: i32) -> usize {
    dtype_of(code).map_or(0, DType::size)
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_dtype_name(code: i32) -> *const c_char {
    static NAMES: LazyLock<Vec<CString>> =
        LazyLock::new(|| DType::ALL.iter().map(|dtype| c_string(dtype.name())).collect());
    dtype_of(code).map_or(null(), |dtype| NAMES[dtype as usize].as_ptr())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tensmith_tensor_new(
    dtype: i32,
    shape: *const i64,
    rank: usize,
    data: *const c_void,
    bytes: usize,
    tensor: Option<&Slot<Value>>,
) -> Status {
    create(tensor, "tensor", || {
        let unknown = || Failure::argument(format!("there is no dtype {dtype}"));
        let dtype = dtype_of(dtype).ok_or_else(unknown)?;
        // SAFETY: the header asks for `rank` sizes.
        let shape = unsafe { array(shape, rank, "shape") }?.to_vec();
        let wrong = |problem: String| Failure::argument(format!("{dtype}{shape:?} {problem}"));
        if shape.iter().any(|&size| size < 0) {
            return Err(wrong("has a negative size; give each dynamic dim its own".into()));
        }
        let needed =
            shape.iter().fold(dtype.size(), |bytes, &size| bytes.saturating_mul(size as usize));
        if needed != bytes {
            return Err(wrong(format!("needs {needed} bytes, got {bytes}")));
        }
        check_array(data.cast::<u8>(), bytes, "data")?;
        let elements = Elements::Borrowed(Borrowed { start: data.cast(), len: bytes });
        Ok(Value::Tensor(Tensor { dtype, shape, elements }))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tensmith_sequence_new(
    tensors: *const Option<&Value>,
    length: usize,
    sequence: Option<&Slot<Value>>,
) -> Status {
    create(sequence, "sequence", || {
        // SAFETY: the header asks for `length` handles.
        let tensors = unsafe { array(tensors, length, "tensors") }?;
        let shared = |(index, &value)| match required(value, &format!("tensors[{index}]"))? {
            tensor @ &Value::Tensor(_) => Ok(tensor.clone()),
            _ => Err(Failure::argument(format!("`tensors[{index}]` is not a tensor"))),
        };
        tensors.iter().enumerate().map(shared).collect::<Result<_, _>>().map(Value::Sequence)
    })
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_value_free(value: Option<Box<Value>>) {
    free(value);
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_value_kind(value: Option<&Value>) -> Kind {
    match value {
        None | Some(Value::None) => Kind::None,
        Some(Value::Tensor(_)) => Kind::Tensor,
        Some(Value::Sequence(_)) => Kind::Sequence,
        Some(Value::Strings(_)) => Kind::Strings,
        Some(Value::Maps(_)) => Kind::Maps,
    }
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_tensor_dtype(tensor: Option<&Value>) -> i32 {
    as_tensor(tensor).map_or(0, |tensor| dtype_code(tensor.dtype))
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_tensor_rank(tensor: Option<&Value>) -> usize {
    as_tensor(tensor).map_or(0, |tensor| tensor.shape.len())
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_tensor_shape(tensor: Option<&Value>) -> *const i64 {
    as_tensor(tensor).map_or(null(), |tensor| tensor.shape.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_tensor_data(tensor: Option<&Value>) -> *const c_void {
    as_tensor(tensor).map_or(null(), |tensor| tensor.bytes().start.cast())
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_tensor_bytes(tensor: Option<&Value>) -> usize {
    as_tensor(tensor).map_or(0, |tensor| tensor.bytes().len)
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_sequence_length(sequence: Option<&Value>) -> usize {
    as_sequence(sequence).len()
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_sequence_at(sequence: Option<&Value>, index: usize) -> Option<&Value> {
    as_sequence(sequence).get(index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_output_that_is_an_input_is_copied() {
        let data = [1.0f32, 2.0];
        let elements = Elements::Borrowed(Borrowed { start: data.as_ptr().cast(), len: 8 });
        let input = Value::Tensor(Tensor { dtype: DType::F32, shape: vec![2], elements });
        let mut loans = Loans::default();
        let lent = loans.lend(&input).unwrap().into_tensor().unwrap();
        assert_eq!(lent.bytes().as_ptr(), data.as_ptr().cast());

        let fresh = runtime::Tensor::from_slice(&[2], &data).unwrap();
        for (output, is_copied) in [(lent, true), (fresh, false)] {
            let detached = loans.detach(output.clone().into()).unwrap();
            let start = tensmith_tensor_data(Some(&detached));
            assert_eq!(start != output.bytes().as_ptr().cast(), is_copied);
        }
    }
}
