//! Khronos's validation layer, for tests. What it objects to fails every run from then on.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use ash::vk;

use super::failure::device_error;
use crate::Result;

pub(super) const LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";
const VARIABLE: &str = "TENSMITH_VULKAN_VALIDATE";

static IS_ASKED_FOR: AtomicBool = AtomicBool::new(false);
static FIRST_OBJECTION: OnceLock<String> = OnceLock::new();

/// Turns the layer on, with its checks of synchronisation, as `TENSMITH_VULKAN_VALIDATE=1` does. It
/// must be called before anything uses Vulkan.
pub fn validate() {
    IS_ASKED_FOR.store(true, Ordering::Relaxed);
}

pub(super) fn is_asked_for() -> bool {
    IS_ASKED_FOR.load(Ordering::Relaxed) || std::env::var_os(VARIABLE).is_some_and(|on| on == "1")
}

pub(super) fn check() -> Result<()> {
    FIRST_OBJECTION.get().map_or(Ok(()), |objection| {
        Err(device_error(format!("{objection}; this is a bug in Tensmith, please report it")))
    })
}

pub(super) fn listener() -> vk::DebugUtilsMessengerCreateInfoEXT<'static> {
    vk::DebugUtilsMessengerCreateInfoEXT::default()
        .message_severity(vk::DebugUtilsMessageSeverityFlagsEXT::ERROR)
        .message_type(vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION)
        .pfn_user_callback(Some(note))
}

unsafe extern "system" fn note(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    _: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: Vulkan passes valid data, which lasts for the call.
    let message = unsafe { (*data).message_as_c_str() }.unwrap_or_default();
    FIRST_OBJECTION.get_or_init(|| message.to_string_lossy().into_owned());
    vk::FALSE
}
