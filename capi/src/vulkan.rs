//! Choosing a GPU.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use tensmith_runtime::{StringsWriter, vulkan};

use crate::arguments::{Slot, create, required, text};
use crate::error::{Code, Status, attempt};
use crate::model::Model;
use crate::value::Value;

#[unsafe(no_mangle)]
extern "C" fn tensmith_device_names(names: Option<&Slot<Value>>) -> Status {
    let list = || {
        let (devices, mut writer) = (vulkan::devices()?, StringsWriter::default());
        devices.iter().try_for_each(|device| writer.push(device.name.as_bytes()))?;
        writer.finish(&[devices.len()])
    };
    create(names, "names", || list().map(Value::Strings).map_err(Code::Device.by_default()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tensmith_model_set_device(
    model: Option<&Model>,
    device: *const c_char,
) -> Status {
    attempt(|| {
        // SAFETY: the header asks for a C string.
        let device = unsafe { text(device, "device") }?.to_string_lossy();
        required(model, "model")?.inner.set_device(&device).map_err(Code::Argument.by_default())
    })
}

#[unsafe(no_mangle)]
extern "C" fn tensmith_model_device(
    model: Option<&Model>,
    number: Option<&mut MaybeUninit<i64>>,
) -> Status {
    attempt(|| {
        let number = required(number, "number")?.write(-1);
        let device = required(model, "model")?.inner.device().map_err(Code::Device.by_default())?;
        *number = device.map_or(-1, |device| device.number as i64);
        Ok(())
    })
}
