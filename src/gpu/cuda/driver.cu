#include "gpu/cuda/driver.cuh"

#include <dlfcn.h>

namespace {

/* The library is loaded by name, so that fastkern's own library opens on a machine without it. */
template <class... Parameters> auto find_function(const char *name) {
    static void *const driver = dlopen("libcuda.so.1", RTLD_LAZY);
    return reinterpret_cast<int (*)(Parameters...)>(driver ? dlsym(driver, name) : nullptr);
}

} // namespace

void *current_context() {
    static const auto get = find_function<void **>("cuCtxGetCurrent");
    void *context = nullptr;
    return get && get(&context) == 0 ? context : nullptr;
}

void set_current_context(void *context) {
    static const auto set = find_function<void *>("cuCtxSetCurrent");
    if (set) set(context);
}

int first_active_gpu() {
    static const auto get_state =
        find_function<int, unsigned *, int *>("cuDevicePrimaryCtxGetState");
    static const auto get_count = find_function<int *>("cuDeviceGetCount");
    unsigned flags;
    int count = 0, is_active = 0;
    if (!get_state || !get_count || get_count(&count) != 0) return 0;
    for (int gpu = 0; gpu < count; gpu++)
        if (get_state(gpu, &flags, &is_active) == 0 && is_active) return gpu;
    return 0;
}

bool record_context_event(cudaEvent_t event) {
    static const auto record = find_function<void *, cudaEvent_t>("cuCtxRecordEvent");
    return record && record(current_context(), event) == 0;
}
