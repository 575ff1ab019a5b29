//! Vulkan's failures as errors that name a remedy.

use ash::vk;

use crate::Error;

/// What a user can always do instead.
pub(super) const OR_THE_CPU: &str = "or compile the model for the CPU";

pub(super) fn device_error(problem: impl Into<String>) -> Error {
    Error::Device { problem: problem.into() }
}

pub(super) fn out_of_memory(what: impl std::fmt::Display) -> Error {
    device_error(format!(
        "the GPU has too little memory {what}; use smaller inputs, narrower weights or a larger \
         device, {OR_THE_CPU}"
    ))
}

/// Converts the result of the call that was to do `action`.
pub(super) fn failed_to(action: &'static str) -> impl Fn(vk::Result) -> Error {
    move |result| match result {
        vk::Result::ERROR_OUT_OF_DEVICE_MEMORY | vk::Result::ERROR_OUT_OF_HOST_MEMORY => {
            out_of_memory(format_args!("to {action}"))
        }
        vk::Result::ERROR_DEVICE_LOST => device_error(
            "the GPU was lost: its driver reset it, perhaps because the work took too long; load \
             the model again, and use smaller inputs if that recurs",
        ),
        other => device_error(format!(
            "the GPU's driver failed to {action} ({other:?}); update the driver, choose another \
             device, {OR_THE_CPU}"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_failure_has_its_own_remedy() {
        for (result, remedy) in [
            (vk::Result::ERROR_DEVICE_LOST, "load the model again"),
            (vk::Result::ERROR_OUT_OF_DEVICE_MEMORY, "too little memory to work; use smaller"),
            (vk::Result::ERROR_UNKNOWN, "failed to work (ERROR_UNKNOWN); update the driver"),
        ] {
            let message = failed_to("work")(result).to_string();
            assert!(message.contains(remedy), "{message}");
        }
    }
}
