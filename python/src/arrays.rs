//! NumPy arrays as tensors and back, without copies.
//!
//! Only dense arrays are read here. `tensmith/_arrays.py` makes one of anything else.

use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use numpy::npyffi::{self, NpyTypes, PY_ARRAY_API, npy_intp};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyList;
use tensmith::runtime::Result;
use tensmith::{DType, Maps, Strings, Tensor, Value};

use crate::errors::exception;
use crate::text;

/// `tensmith._arrays`. It imports NumPy, which the command does without.
pub fn helpers(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("tensmith._arrays").map(Bound::unbind))?.bind(py))
}

/// NumPy's dtype for one of ours.
pub fn descriptor(py: Python<'_>, dtype: DType) -> PyResult<&Bound<'_, PyArrayDescr>> {
    static KNOWN: [PyOnceLock<Py<PyArrayDescr>>; DType::ALL.len()] =
        [const { PyOnceLock::new() }; DType::ALL.len()];
    let look_up = || {
        let found = helpers(py)?.call_method1("dtype_named", (dtype.name(),))?;
        PyResult::Ok(found.cast_into::<PyArrayDescr>()?.unbind())
    };
    Ok(KNOWN[dtype as usize].get_or_try_init(py, look_up)?.bind(py))
}

/// The elements of a dense array, which is kept alive.
struct Borrowed {
    bytes: NonNull<[u8]>,
    _array: Py<PyUntypedArray>,
}

// SAFETY: the bytes are only read, and the array that owns them may be held by any thread.
unsafe impl Send for Borrowed {}
// SAFETY: as above.
unsafe impl Sync for Borrowed {}

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: NumPy neither frees nor moves the elements of an array that is referred to. As
        // for NumPy's own functions, the caller must not write them during the call.
        unsafe { self.bytes.as_ref() }
    }
}

/// The tensor that shares `value`'s elements, if that is a dense array of `dtype`.
pub fn borrow(value: &Bound<'_, PyAny>, dtype: DType) -> PyResult<Option<Tensor>> {
    // This comes first, since it reports a missing NumPy as an `ImportError`.
    let expected = descriptor(value.py(), dtype)?;
    let Ok(array) = value.cast::<PyUntypedArray>() else { return Ok(None) };
    if !array.is_c_contiguous() || !array.dtype().is_equiv_to(expected) {
        return Ok(None);
    }
    // SAFETY: the pointer is to a live array.
    let start = unsafe { (*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data };
    let start = NonNull::new(start.cast::<u8>());
    let length = array.len() * dtype.size();
    let bytes = NonNull::slice_from_raw_parts(start.unwrap_or(NonNull::dangling()), length);
    let owner = Arc::new(Borrowed { bytes, _array: array.clone().unbind() });
    Tensor::from_shared(dtype, array.shape(), owner, 0..length).map(Some).map_err(exception)
}

/// An output whose elements nothing else refers to, so that Python may write them.
pub enum Owned {
    Tensor(Elements),
    Sequence(Vec<Elements>),
    Strings(Strings),
    Maps(Maps),
    None,
}

impl Owned {
    /// Copies only what is still shared: a weight, an input, or another output.
    pub fn new(value: Value) -> Result<Self> {
        Ok(match value {
            Value::None => Self::None,
            Value::Strings(strings) => Self::Strings(strings),
            Value::Maps(maps) => Self::Maps(maps),
            Value::Sequence(tensors) => {
                let tensors = Arc::unwrap_or_clone(tensors).into_iter();
                Self::Sequence(tensors.map(Elements::new).collect::<Result<_>>()?)
            }
            other => Self::Tensor(Elements::new(other.into_tensor()?)?),
        })
    }

    pub fn into_python(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        match self {
            Self::Tensor(elements) => elements.into_array(py),
            Self::Sequence(all) => {
                let arrays = all.into_iter().map(|elements| elements.into_array(py));
                Ok(PyList::new(py, arrays.collect::<PyResult<Vec<_>>>()?)?.into_any())
            }
            Self::Strings(strings) => text::object_array(py, &strings),
            Self::Maps(maps) => text::dicts(py, &maps),
            Self::None => Ok(py.None().into_bound(py)),
        }
    }
}

/// The `base` of an output array: it owns the memory.
#[pyclass(frozen, module = "tensmith._native")]
pub struct Elements {
    tensor: Tensor,
    address: usize,
}

impl Elements {
    fn new(mut tensor: Tensor) -> Result<Self> {
        let dtype = tensor.dtype();
        let bytes = tensor.bytes_mut()?;
        if dtype.is_signed() && dtype.bits() < 8 {
            // We extend the sign through the byte, and ml_dtypes does not.
            bytes.iter_mut().for_each(|byte| *byte &= (1 << dtype.bits()) - 1);
        }
        let address = bytes.as_mut_ptr().expose_provenance();
        Ok(Self { tensor, address })
    }

    fn into_array(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        let dtype = descriptor(py, self.tensor.dtype())?.clone();
        let base = Bound::new(py, self)?;
        let Self { tensor, address } = base.get();
        // SAFETY: the dims are only read, and each fits `npy_intp`. They describe the dense elements
        // at `address`, which `base` alone owns and never moves. NumPy takes over the references to
        // `dtype` and `base`, and the array is checked before it is used.
        unsafe {
            let array = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                npyffi::get_type_object(py, NpyTypes::PyArray_Type),
                dtype.into_dtype_ptr(),
                tensor.shape().len() as c_int,
                tensor.shape().as_ptr().cast::<npy_intp>().cast_mut(),
                ptr::null_mut(),
                ptr::with_exposed_provenance_mut(*address),
                npyffi::NPY_ARRAY_WRITEABLE,
                ptr::null_mut(),
            );
            let array = Bound::from_owned_ptr_or_err(py, array)?;
            match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), base.into_ptr()) {
                0 => Ok(array),
                _ => Err(PyErr::fetch(py)),
            }
        }
    }
}
