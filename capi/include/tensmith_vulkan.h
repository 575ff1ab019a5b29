/* Choosing a GPU. These functions are in the libraries from `cargo xtask capi --vulkan`.
 *
 * Those libraries load and run an artifact for the target `vulkan` with the functions of
 * tensmith.h, whose rules hold here too. Inputs and outputs are in the CPU's memory. A model takes
 * the device that TENSMITH_DEVICE names, or else the best one that can run it.
 */
#ifndef TENSMITH_VULKAN_H
#define TENSMITH_VULKAN_H

#include "tensmith.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Makes a vector of strings with the name of each device, whose position there is its number.
 * It is an error if there is none. */
tensmith_error *tensmith_device_names(tensmith_value **names);

/* Chooses the device for later runs, by its number, as in "1", or by a part of its name. */
tensmith_error *tensmith_model_set_device(tensmith_model *model, const char *device);
/* Gives the number of the model's device, or -1 if the model is for a CPU or this fails. */
tensmith_error *tensmith_model_device(const tensmith_model *model, int64_t *number);

#ifdef __cplusplus
}
#endif

#endif
