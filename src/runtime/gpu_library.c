#define _GNU_SOURCE
#include "runtime/gpu_library.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "core/system.h"

static struct {
    const fk_gpu_plugin *_Atomic plugin;
    const char *_Atomic unavailable_reason;
    atomic_bool is_starting, has_message, is_in_child, is_faulty;
    atomic_int devices;
    char message[FK_MESSAGE_BYTES];
} gpu;

/* Several threads may find a failure at once. The first one writes the reason. */
static void set_unavailable(const char *reason) {
    if (atomic_exchange(&gpu.has_message, true)) {
        while (!atomic_load(&gpu.unavailable_reason)) continue;
        return;
    }
    snprintf(gpu.message, sizeof gpu.message, "%s", reason);
    atomic_store(&gpu.unavailable_reason, gpu.message);
}

#ifdef __linux__
/* The C library leaves the lock of dl_iterate_phdr held in a forked child, so a fork waits for this
 * one, which is held around that call. */
static pthread_mutex_t loader_lock = PTHREAD_MUTEX_INITIALIZER;
static void lock_loader(void) { pthread_mutex_lock(&loader_lock); }
static void unlock_loader(void) { pthread_mutex_unlock(&loader_lock); }
#endif

static void disable_gpu_in_child(void) {
    atomic_store(&gpu.is_in_child, true);
    /* A thread that was writing the reason does not exist in the child. */
    if (!atomic_load(&gpu.unavailable_reason)) atomic_store(&gpu.has_message, false);
    if (atomic_load(&gpu.is_starting) && !atomic_load(&gpu.unavailable_reason))
        atomic_store(&gpu.unavailable_reason,
                     "this process was forked after its parent had started the GPU");
}

void fk_gpu_init(void) {
    fk_on_fork(disable_gpu_in_child);
#ifdef __linux__
    pthread_atfork(lock_loader, unlock_loader, unlock_loader);
#endif
}

void fk_attach_gpu(const fk_gpu_plugin *plugin, const char *why_not) {
    if (plugin)
        atomic_store(&gpu.plugin, plugin);
    else
        set_unavailable(why_not);
}

const char *fk_gpu_unavailable_reason(void) {
    const char *reason = atomic_load(&gpu.unavailable_reason);
    return reason || atomic_load(&gpu.plugin) ? reason : "no GPU library is attached";
}

const fk_gpu_plugin *fk_gpu_library(void) {
    return fk_gpu_unavailable_reason() ? NULL : atomic_load(&gpu.plugin);
}

bool fk_gpu_is_started(void) { return atomic_load(&gpu.devices) > 0; }

int fk_start_gpu(void) {
    const fk_gpu_plugin *plugin = fk_gpu_library();
    if (!plugin) return 0;
    if (fk_gpu_is_started()) return atomic_load(&gpu.devices);
    char message[FK_MESSAGE_BYTES] = "the driver found no GPU";
    if (plugin->kind == FK_GPU_METAL && atomic_load(&gpu.is_in_child))
        return set_unavailable("Metal cannot be used in a forked process"), 0;
    atomic_store(&gpu.is_starting, true);
    const int devices = plugin->count_devices(message);
    if (devices > 0) return atomic_store(&gpu.devices, devices), devices;
    atomic_store(&gpu.is_faulty, devices == FK_GPU_IS_FAULTY);
    return set_unavailable(message), 0;
}

bool fk_gpu_is_faulty(void) { return atomic_load(&gpu.is_faulty); }

#ifdef __linux__
#include <dlfcn.h>
#include <link.h>

static int find_driver(struct dl_phdr_info *object, size_t size, void *path) {
    if (!strstr(object->dlpi_name, "/libcuda.so")) return 0;
    return (void)size, *(const char **)path = object->dlpi_name, 1;
}

/* Importing PyTorch loads the driver, but only work on a GPU activates that GPU's context. */
bool fk_process_uses_cuda(void) {
    const char *path = NULL;
    lock_loader();
    bool is_loaded = dl_iterate_phdr(find_driver, &path);
    unlock_loader();
    void *driver = is_loaded ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!driver) return false;
    int (*get_state)(int device, unsigned *flags, int *active) =
        dlsym(driver, "cuDevicePrimaryCtxGetState");
    unsigned flags;
    int active = 0;
    for (int device = 0; get_state && !active && get_state(device, &flags, &active) == 0;) device++;
    dlclose(driver);
    return active;
}
#else
bool fk_process_uses_cuda(void) { return false; }
#endif
