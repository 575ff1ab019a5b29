//! The machine's devices, what each can do, and which of them a model takes.

use std::ffi::CStr;
use std::fmt;

use ash::vk;

use super::failure::{OR_THE_CPU, device_error, failed_to};
use super::instance::{INSTALL, VERSION, instance};
use crate::Result;
use crate::program::Shader;

/// Names the device for models that are given none.
const VARIABLE: &str = "TENSMITH_DEVICE";

/// Something that runs Vulkan's kernels.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Device {
    /// Its position among [`devices`].
    pub number: usize,
    /// What its driver calls it.
    pub name: String,
    /// What it is.
    pub kind: DeviceKind,
    /// Its driver's name and version.
    pub driver: String,
    /// The size of its own memory.
    pub memory_bytes: u64,
    /// What every model needs and it lacks. It is usable if there is nothing.
    pub lacks: Vec<String>,
    /// Those of the optional features that it has.
    pub(super) features: Vec<&'static str>,
    pub(super) handle: vk::PhysicalDevice,
}

/// The kinds of device, the usually fastest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A GPU with memory of its own.
    Discrete,
    /// A GPU that shares the CPU's memory.
    Integrated,
    /// A virtual machine's GPU, or one of no known kind.
    Other,
    /// A driver that runs kernels on the CPU, such as lavapipe. It is for tests, and very slow.
    Software,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "device {} ({})", self.number, self.name)
    }
}

/// Every device that the system's Vulkan library knows. It is an error if there is none.
pub fn devices() -> Result<Vec<Device>> {
    let instance = instance()?;
    // SAFETY: the instance is never destroyed.
    match unsafe { instance.enumerate_physical_devices() } {
        Ok(all) if !all.is_empty() => {
            Ok(all.into_iter().enumerate().map(|(n, own)| describe(instance, n, own)).collect())
        }
        Ok(_) | Err(vk::Result::ERROR_INITIALIZATION_FAILED) => {
            Err(device_error(format!("there is no Vulkan device; {INSTALL}, {OR_THE_CPU}")))
        }
        Err(other) => Err(failed_to("list its devices")(other)),
    }
}

/// The device for a model that needs these optional features. `wish` is a number or a part of a name.
pub(super) fn choose(wish: Option<&str>, needed: &[&str]) -> Result<Device> {
    let set = std::env::var(VARIABLE).ok().filter(|wish| !wish.is_empty());
    pick(devices()?, wish.or(set.as_deref()), needed)
}

fn pick(all: Vec<Device>, wish: Option<&str>, needed: &[&str]) -> Result<Device> {
    let is_wished = |device: &&Device| match wish.map(|wish| (wish, wish.trim().parse::<usize>())) {
        None => true,
        Some((_, Ok(number))) if number < all.len() => device.number == number,
        // A short number would be found in the name of some other device.
        Some((_, Ok(..100))) => false,
        Some((part, _)) => device.name.to_lowercase().contains(&part.to_lowercase()),
    };
    let missing = |device: &Device| -> Vec<String> {
        let features = needed.iter().filter(|name| !device.features.contains(name));
        device.lacks.iter().cloned().chain(features.map(|&name| name.to_owned())).collect()
    };
    // Software is no stand-in for a GPU that lacks something: that would be the CPU in silence.
    let is_software = |device: &&Device| device.kind == DeviceKind::Software;
    let best = all.iter().filter(is_wished).min_by_key(|device| {
        (is_software(device), !missing(device).is_empty(), device.kind, device.number)
    });
    let Some(best) = best else {
        let known: Vec<String> = all.iter().map(Device::to_string).collect();
        return Err(device_error(format!(
            "no device is or has the name `{}`; choose from {}",
            wish.unwrap_or_default().escape_debug(),
            known.join(", ")
        )));
    };
    match missing(best).join(", ") {
        nothing if nothing.is_empty() => Ok(best.clone()),
        missing => Err(device_error(format!(
            "{best} lacks what the model needs ({missing}); update its driver, choose another from \
             `tensmith devices`, {OR_THE_CPU}"
        ))),
    }
}

/// The features that are asked about, and later turned on.
#[derive(Default)]
pub(super) struct Features {
    pub base: vk::PhysicalDeviceFeatures,
    pub of_1_1: vk::PhysicalDeviceVulkan11Features<'static>,
    pub of_1_2: vk::PhysicalDeviceVulkan12Features<'static>,
}

impl Features {
    /// Each feature that is used, with whether every model needs it.
    fn rows(&mut self) -> [(&'static str, bool, &mut vk::Bool32); 7] {
        let Self { base, of_1_1, of_1_2 } = self;
        [
            ("shaderInt64", true, &mut base.shader_int64),
            ("bufferDeviceAddress", true, &mut of_1_2.buffer_device_address),
            ("vulkanMemoryModel", true, &mut of_1_2.vulkan_memory_model),
            ("shaderSubgroupExtendedTypes", true, &mut of_1_2.shader_subgroup_extended_types),
            ("shaderFloat64", false, &mut base.shader_float64),
            ("storageBuffer16BitAccess", false, &mut of_1_1.storage_buffer16_bit_access),
            ("storageBuffer8BitAccess", false, &mut of_1_2.storage_buffer8_bit_access),
        ]
    }

    /// All that are used of those that `device` has.
    pub fn of(device: &Device) -> Self {
        let mut features = Self::default();
        for (name, is_required, flag) in features.rows() {
            *flag = (is_required || device.features.contains(&name)).into();
        }
        features
    }
}

fn text(name: Result<&CStr, impl Sized>) -> String {
    name.map(|name| name.to_string_lossy().into_owned()).unwrap_or_default()
}

fn describe(instance: &ash::Instance, number: usize, handle: vk::PhysicalDevice) -> Device {
    // SAFETY: the handle is this instance's.
    let (properties, memory) = unsafe {
        let memory = instance.get_physical_device_memory_properties(handle);
        (instance.get_physical_device_properties(handle), memory)
    };
    let heaps = memory.memory_heaps_as_slice().iter();
    let own_heaps = heaps.filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    let mut device = Device {
        number,
        name: text(properties.device_name_as_c_str()),
        kind: match properties.device_type {
            vk::PhysicalDeviceType::DISCRETE_GPU => DeviceKind::Discrete,
            vk::PhysicalDeviceType::INTEGRATED_GPU => DeviceKind::Integrated,
            vk::PhysicalDeviceType::CPU => DeviceKind::Software,
            _ => DeviceKind::Other,
        },
        driver: String::new(),
        memory_bytes: own_heaps.map(|heap| heap.size).max().unwrap_or(0),
        lacks: Vec::new(),
        features: Vec::new(),
        handle,
    };
    match properties.api_version >= VERSION {
        true => add_abilities(instance, &mut device, &properties.limits),
        false => device.lacks.push("Vulkan 1.3".to_owned()),
    }
    device
}

fn add_abilities(instance: &ash::Instance, device: &mut Device, limits: &vk::PhysicalDeviceLimits) {
    let mut features = Features::default();
    let mut of_1_1 = vk::PhysicalDeviceVulkan11Properties::default();
    let mut of_1_2 = vk::PhysicalDeviceVulkan12Properties::default();
    let mut all_features = vk::PhysicalDeviceFeatures2::default()
        .push_next(&mut features.of_1_1)
        .push_next(&mut features.of_1_2);
    let mut all_properties =
        vk::PhysicalDeviceProperties2::default().push_next(&mut of_1_1).push_next(&mut of_1_2);
    // SAFETY: the handle is this instance's, and its version has these structures.
    unsafe {
        instance.get_physical_device_features2(device.handle, &mut all_features);
        instance.get_physical_device_properties2(device.handle, &mut all_properties);
    }
    features.base = all_features.features;
    let driver = [text(of_1_2.driver_name_as_c_str()), text(of_1_2.driver_info_as_c_str())];
    device.driver = driver.join(" ");

    let in_subgroups = vk::SubgroupFeatureFlags::ARITHMETIC | vk::SubgroupFeatureFlags::VOTE;
    let invocations =
        limits.max_compute_work_group_invocations.min(limits.max_compute_work_group_size[0]);
    let shared_bytes = limits.max_compute_shared_memory_size as usize;
    let others = [
        ("subgroup arithmetic", true, of_1_1.subgroup_supported_operations.contains(in_subgroups)),
        ("workgroups of 256", true, invocations as usize >= Shader::MAX_INVOCATIONS),
        ("32 KB of shared memory", true, shared_bytes >= Shader::MAX_SHARED_BYTES),
        (
            "shaderSignedZeroInfNanPreserveFloat32",
            true,
            of_1_2.shader_signed_zero_inf_nan_preserve_float32 != 0,
        ),
        (
            "shaderSignedZeroInfNanPreserveFloat64",
            false,
            of_1_2.shader_signed_zero_inf_nan_preserve_float64 != 0,
        ),
    ];
    let rows = features.rows().map(|(name, is_required, flag)| (name, is_required, *flag != 0));
    for (name, is_required, has_it) in rows.into_iter().chain(others) {
        match (is_required, has_it) {
            (true, false) => device.lacks.push(name.to_owned()),
            (false, true) => device.features.push(name),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine() -> Vec<Device> {
        let rows = [
            ("llvmpipe (LLVM 15)", DeviceKind::Software, vec!["shaderFloat64", "rare"]),
            ("Intel Xe", DeviceKind::Integrated, vec!["shaderFloat64"]),
            ("GeForce RTX 4090", DeviceKind::Discrete, vec![]),
        ];
        let device = |(number, (name, kind, features)): (usize, (&str, _, _))| Device {
            number,
            name: name.to_owned(),
            kind,
            driver: String::new(),
            memory_bytes: 0,
            lacks: Vec::new(),
            features,
            handle: vk::PhysicalDevice::null(),
        };
        rows.into_iter().enumerate().map(device).collect()
    }

    fn picked(wish: Option<&str>, needed: &[&str]) -> Result<usize, String> {
        pick(machine(), wish, needed).map(|device| device.number).map_err(|e| e.to_string())
    }

    #[test]
    fn the_best_gpu_that_can_run_the_model_is_taken_and_never_software_in_its_place() {
        assert_eq!(picked(None, &[]), Ok(2));
        assert_eq!(picked(None, &["shaderFloat64"]), Ok(1));
        let refusal = picked(None, &["rare"]).unwrap_err();
        assert!(refusal.contains("(GeForce RTX 4090) lacks what the model needs (rare)"));
        assert_eq!(picked(Some("llvm"), &["rare"]), Ok(0));
    }

    #[test]
    fn a_wish_is_a_number_or_a_part_of_a_name() {
        for (wish, number) in [("1", 1), ("geforce", 2), ("4090", 2)] {
            assert_eq!(picked(Some(wish), &[]), Ok(number));
        }
        for wish in ["4", "radeon"] {
            assert!(
                picked(Some(wish), &[]).unwrap_err().contains("choose from device 0 (llvmpipe")
            );
        }
        assert!(picked(Some("2"), &["shaderFloat64"]).unwrap_err().contains("(shaderFloat64)"));
    }
}
