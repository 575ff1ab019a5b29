//! Checking what C passes, as far as that can be done.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;

use crate::error::{Failure, Result, Status, attempt};

/// Where C wants a new handle stored. It may be where an argument is, as in `f(&v, 1, &v)`.
pub(crate) type Slot<T> = Cell<MaybeUninit<Option<Box<T>>>>;

pub(crate) fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| Failure::argument(format!("`{name}` is null")))
}

/// Stores the handle that `make` gives, or null if it fails, once `make` has read the arguments.
pub(crate) fn create<T>(
    slot: Option<&Slot<T>>,
    name: &str,
    make: impl FnOnce() -> Result<T>,
) -> Status {
    let mut handle = None;
    let status = attempt(|| {
        required(slot, name)?;
        handle = Some(Box::new(make()?));
        Ok(())
    });
    if let Some(slot) = slot {
        slot.set(MaybeUninit::new(handle));
    }
    status
}

/// Refuses an array that cannot exist. An empty one may be null.
pub(crate) fn check_array<T>(start: *const T, count: usize, name: &str) -> Result {
    let problem = match count {
        0 => return Ok(()),
        _ if start.is_null() => "is null",
        _ if !start.is_aligned() => "is misaligned",
        _ if count > isize::MAX as usize / size_of::<T>() => "is larger than any memory",
        _ => return Ok(()),
    };
    Err(Failure::argument(format!("`{name}`, of length {count}, {problem}")))
}

/// # Safety
///
/// Unless it is null, `start` points to `count` elements that stay unchanged for `'a`.
pub(crate) unsafe fn array<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    check_array(start, count, name)?;
    // SAFETY: the caller and the check give all that a slice needs.
    Ok(if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } })
}

/// # Safety
///
/// Unless it is null, `start` points to bytes that end with a zero and stay unchanged for `'a`.
pub(crate) unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: by the caller's promise, as the pointer is not null.
    required((!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }), name)
}

/// Names come from the model, and may hold a zero byte.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}
