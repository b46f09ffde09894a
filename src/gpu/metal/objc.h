/* Objective-C from plain C. The runtime is opened when it is first needed, so the library builds
 * without Apple's SDK. A message always goes through a cast to its exact type, as arm64 requires.
 */
#ifndef FK_GPU_METAL_OBJC_H
#define FK_GPU_METAL_OBJC_H

#include <stdbool.h>
#include <stddef.h>

typedef struct objc_object *id;
typedef struct objc_selector *SEL;

typedef struct {
    size_t width, height, depth;
} MTLSize;

typedef struct {
    void (*send)(void);
    SEL (*selector)(const char *name);
    id (*find_class)(const char *name);
    void *(*push_pool)(void);
    void (*pop_pool)(void *pool);
    id (*default_device)(void);
    id (*copy_all_devices)(void);
} objc_functions;

extern objc_functions objc;

/* False, with a message, if a library or a function is missing. */
bool open_objc(char *message);

/* objc_msgSend, for a method that returns `result` and has the given parameters after its name. */
#define METHOD(result, ...) ((result (*)(id, SEL, __VA_ARGS__))objc.send)

static inline id get_object(id receiver, const char *name) {
    return ((id (*)(id, SEL))objc.send)(receiver, objc.selector(name));
}
static inline void *get_pointer(id receiver, const char *name) {
    return ((void *(*)(id, SEL))objc.send)(receiver, objc.selector(name));
}
static inline size_t get_size(id receiver, const char *name) {
    return ((size_t (*)(id, SEL))objc.send)(receiver, objc.selector(name));
}
static inline bool get_bool(id receiver, const char *name) {
    return ((bool (*)(id, SEL))objc.send)(receiver, objc.selector(name));
}
static inline void send(id receiver, const char *name) {
    ((void (*)(id, SEL))objc.send)(receiver, objc.selector(name));
}

static inline bool responds(id receiver, const char *name) {
    return METHOD(bool, SEL)(receiver, objc.selector("respondsToSelector:"), objc.selector(name));
}

/* It lasts as long as the current autorelease pool. */
id make_string(const char *text);

/* Writes "Metal: what: Apple's text". `error` may be nil. */
void describe_error(char *message, const char *what, id error);

#endif
