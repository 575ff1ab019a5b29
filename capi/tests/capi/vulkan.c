/* Holds the library to what tensmith_vulkan.h says, on one model for a CPU and for a GPU. */
#include <tensmith_vulkan.h>

#include <assert.h>
#include <stdio.h>
#include <string.h>

static void fails(tensmith_error *error, tensmith_code code, const char *words) {
    assert(tensmith_error_code(error) == code && strstr(tensmith_error_message(error), words));
    tensmith_error_free(error);
}

int main(void) {
    tensmith_model *cpu, *gpu;
    tensmith_value *names, *x, *y;
    int64_t number = 7;
    assert(!tensmith_model_load("host.tsm", &cpu));
    assert(!tensmith_model_device(cpu, &number) && number == -1);
    fails(tensmith_model_set_device(cpu, "0"), TENSMITH_ERROR_ARGUMENT, "the target `vulkan`");

    tensmith_error *none = tensmith_device_names(&names);
    if (none) {
        fails(none, TENSMITH_ERROR_DEVICE, "Vulkan");
        fails(tensmith_model_load("vulkan.tsm", &gpu), TENSMITH_ERROR_DEVICE, "Vulkan");
        puts("no device");
        return 0;
    }
    size_t length;
    assert(tensmith_strings_at(names, 0, &length) && length > 0);
    assert(!tensmith_model_load("vulkan.tsm", &gpu));
    fails(tensmith_model_set_device(gpu, "no such"), TENSMITH_ERROR_DEVICE, "choose from device 0");
    fails(tensmith_model_set_device(gpu, NULL), TENSMITH_ERROR_ARGUMENT, "`device` is null");
    fails(tensmith_model_device(gpu, NULL), TENSMITH_ERROR_ARGUMENT, "`number` is null");
    assert(!tensmith_model_set_device(gpu, "0"));
    assert(!tensmith_model_device(gpu, &number) && number == 0);

    const float data[] = {1, 2, 3};
    assert(!tensmith_tensor_new(TENSMITH_DTYPE_F32, (int64_t[]){3}, 1, data, sizeof data, &x));
    assert(!tensmith_model_run(gpu, NULL, NULL, (const tensmith_value *[]){x}, 1, &y, 1));
    tensmith_model_free(gpu);
    const float *squares = tensmith_tensor_data(y);
    printf("%g %g %g\n", squares[0], squares[1], squares[2]);
    return 0;
}
