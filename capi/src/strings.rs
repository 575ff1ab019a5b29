//! Strings and maps.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr::null;

use tensmith_runtime::{Strings, StringsWriter};

use crate::arguments::{Slot, array, create, required, text};
use crate::error::{Code, Failure, Status};
use crate::value::{Loans, Value};

fn as_strings(value: Option<&Value>) -> Option<&Strings> {
    if let Value::Strings(strings) = value? { Some(strings) } else { None }
}

fn as_maps(value: Option<&Value>) -> Option<&[Value; 2]> {
    if let Value::Maps(parts) = value? { Some(parts) } else { None }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tensmith_strings_new(
    shape: *const i64,
    rank: usize,
    items: *const *const c_char,
    lengths: *const usize,
    count: usize,
    strings: Option<&Slot<Value>>,
) -> Status {
    create(strings, "strings", || {
        // SAFETY: the header asks for `rank` sizes and `count` items.
        let (sizes, items) =
            unsafe { (array(shape, rank, "shape")?, array(items, count, "items")?) };
        if sizes.iter().any(|&size| size < 0) {
            return Err(Failure::argument(format!("string{sizes:?} has a negative size")));
        }
        let mut writer = StringsWriter::default();
        for (index, &item) in items.iter().enumerate() {
            // SAFETY: the header asks for a length for each item, or else for a zero after each.
            let bytes = unsafe {
                match lengths.is_null() {
                    true => text(item, "items[i]")?.to_bytes(),
                    false => {
                        array(item.cast(), array(lengths, count, "lengths")?[index], "items[i]")?
                    }
                }
            };
            writer.push(bytes).map_err(Code::Argument.by_default())?;
        }
        let shape: Vec<_> = sizes.iter().map(|&size| size as usize).collect();
        writer.finish(&shape).map(Value::Strings).map_err(Code::Argument.by_default())
    })
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_strings_rank(strings: Option<&Value>) -> usize {
    as_strings(strings).map_or(0, |strings| strings.shape().len())
}

/// A size is stored in 64 bits, and is far too small for its sign to matter.
#[unsafe(no_mangle)]
extern "C" fn tensmith_strings_shape(strings: Option<&Value>) -> *const i64 {
    const { assert!(size_of::<usize>() == size_of::<i64>()) };
    as_strings(strings).map_or(null(), |strings| strings.shape().as_ptr().cast())
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_strings_count(strings: Option<&Value>) -> usize {
    as_strings(strings).map_or(0, Strings::len)
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_strings_at(
    strings: Option<&Value>,
    index: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> *const c_char {
    let item = as_strings(strings).filter(|all| index < all.len()).map(|all| all.get(index));
    if let Some(length) = length {
        length.write(item.map_or(0, <[u8]>::len));
    }
    item.map_or(null(), |item| if item.is_empty() { c"".as_ptr() } else { item.as_ptr().cast() })
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_maps_new(
    keys: Option<&Value>,
    values: Option<&Value>,
    maps: Option<&Slot<Value>>,
) -> Status {
    create(maps, "maps", || {
        let parts = [required(keys, "keys")?.clone(), required(values, "values")?.clone()];
        let maps = Value::Maps(Box::new(parts));
        // The runtime knows what makes maps.
        Loans::default().lend(&maps).map_err(Code::Argument.by_default())?;
        Ok(maps)
    })
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_maps_keys(maps: Option<&Value>) -> Option<&Value> {
    as_maps(maps).map(|[keys, _]| keys)
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_maps_values(maps: Option<&Value>) -> Option<&Value> {
    as_maps(maps).map(|[_, values]| values)
}
