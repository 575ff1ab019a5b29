//! The system's Vulkan library. It is loaded when it is first needed, and stays.

use std::sync::OnceLock;

use ash::vk;

use super::failure::{OR_THE_CPU, device_error};
use super::validation;
use crate::Result;

pub(super) const VERSION: u32 = vk::API_VERSION_1_3;

/// How to get a device on a machine that has none.
pub(super) const INSTALL: &str = "install your GPU's driver with Vulkan (on Debian, `libvulkan1` \
                                  and `mesa-vulkan-drivers` or NVIDIA's)";

struct Library {
    _entry: ash::Entry,
    instance: ash::Instance,
    process: u32,
}

pub(super) fn instance() -> Result<&'static ash::Instance> {
    static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();
    let library = LIBRARY.get_or_init(load).as_ref().map_err(device_error)?;
    // A driver's threads and handles do not survive a fork, and calling it would hang.
    if library.process != std::process::id() {
        return Err(device_error(
            "a process that was forked after its parent used a GPU cannot use one; start it by \
             `spawn`, or load the model only after the fork",
        ));
    }
    Ok(&library.instance)
}

fn load() -> Result<Library, String> {
    // SAFETY: the system's Vulkan library is trusted like its C library.
    let entry = unsafe { ash::Entry::load() }.map_err(|cause| {
        format!("there is no Vulkan library ({cause}); {INSTALL}, {OR_THE_CPU}")
    })?;
    let application = vk::ApplicationInfo::default().engine_name(c"Tensmith").api_version(VERSION);
    let mut info = vk::InstanceCreateInfo::default().application_info(&application);

    let validates = validation::is_asked_for();
    let layers = [validation::LAYER.as_ptr()];
    let extensions = [vk::EXT_DEBUG_UTILS_NAME.as_ptr(), vk::EXT_VALIDATION_FEATURES_NAME.as_ptr()];
    let checks = [vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION];
    let mut checks = vk::ValidationFeaturesEXT::default().enabled_validation_features(&checks);
    if validates {
        info = info.enabled_layer_names(&layers).enabled_extension_names(&extensions);
        info = info.push_next(&mut checks);
    }
    // SAFETY: everything that `info` points to outlives the call.
    let instance = unsafe { entry.create_instance(&info, None) }.map_err(|cause| match cause {
        vk::Result::ERROR_LAYER_NOT_PRESENT => {
            "Vulkan's validation layer is missing; install `vulkan-validationlayers`".to_owned()
        }
        _ => format!("there is no Vulkan device ({cause:?}); {INSTALL}, {OR_THE_CPU}"),
    })?;
    if validates {
        let utilities = ash::ext::debug_utils::Instance::new(&entry, &instance);
        // SAFETY: the extension is enabled, and the listener is a function that is always there.
        unsafe { utilities.create_debug_utils_messenger(&validation::listener(), None) }
            .map_err(|cause| format!("cannot listen to Vulkan's validation layer: {cause}"))?;
    }
    Ok(Library { _entry: entry, instance, process: std::process::id() })
}
