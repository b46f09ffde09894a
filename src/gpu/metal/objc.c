#include "gpu/metal/objc.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "gpu/plugin.h"

/* Metal brings Foundation and the Objective-C runtime with it. The tests name an emulator. */
#ifndef FK_METAL_FRAMEWORK
#define FK_METAL_FRAMEWORK "/System/Library/Frameworks/Metal.framework/Metal"
#endif

objc_functions objc;

static bool find(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

bool open_objc(char *message) {
    void *metal = dlopen(FK_METAL_FRAMEWORK, RTLD_LAZY | RTLD_LOCAL);
    if (metal && find(metal, "objc_msgSend", &objc.send) &&
        find(metal, "sel_registerName", &objc.selector) &&
        find(metal, "objc_getClass", &objc.find_class) &&
        find(metal, "objc_autoreleasePoolPush", &objc.push_pool) &&
        find(metal, "objc_autoreleasePoolPop", &objc.pop_pool) &&
        find(metal, "MTLCreateSystemDefaultDevice", &objc.default_device) &&
        find(metal, "MTLCopyAllDevices", &objc.copy_all_devices))
        return true;
    snprintf(message, FK_MESSAGE_BYTES, "Metal did not load: %s", dlerror());
    return false;
}

id make_string(const char *text) {
    return METHOD(id, const char *)(objc.find_class("NSString"),
                                    objc.selector("stringWithUTF8String:"), text);
}

void describe_error(char *message, const char *what, id error) {
    const char *text = get_pointer(get_object(error, "localizedDescription"), "UTF8String");
    snprintf(message, FK_MESSAGE_BYTES, "Metal: %s%s%s", what, text ? ": " : "", text ? text : "");
}
