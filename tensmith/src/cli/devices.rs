//! `tensmith devices`.

use indicatif::DecimalBytes;
use serde_json::json;
use tensmith_runtime::vulkan::{self, Device};

use super::args::Devices;
use super::{note, text};

/// A machine with no device is no failure. Standard error then says how to get one.
pub(super) fn devices(args: &Devices) -> String {
    let devices = vulkan::devices().inspect_err(|none| note(none)).unwrap_or_default();
    if args.json {
        return text::json(&json!({ "devices": devices_as_json(&devices) }));
    }
    let row = |device: &Device| {
        let lacks = device.lacks.join(", ");
        [
            device.number.to_string(),
            device.name.clone(),
            device.kind.to_string(),
            DecimalBytes(device.memory_bytes).to_string(),
            device.driver.clone(),
            if lacks.is_empty() { lacks } else { format!("unusable: it lacks {lacks}") },
        ]
    };
    text::table(devices.iter().map(row), 1)
}

/// The list in `tensmith devices --json`, which the Python package gives too.
pub fn devices_as_json(devices: &[Device]) -> serde_json::Value {
    let describe = |Device { number, name, kind, driver, memory_bytes, lacks, .. }: &Device| {
        json!({
            "number": number, "name": name, "kind": kind.to_string(), "driver": driver,
            "memory_bytes": memory_bytes, "lacks": lacks,
        })
    };
    devices.iter().map(describe).collect()
}
