#include "runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { POOL_CAPACITY = 64 };

/* For the tests to read. */
_Atomic int64_t emulator_live_objects;

static _Thread_local object *autoreleased[POOL_CAPACITY];
static _Thread_local intptr_t autoreleased_count, pool_depth;

size_t setting(const char *name, size_t otherwise) {
    return getenv(name) ? strtoull(getenv(name), NULL, 10) : otherwise;
}
bool has_fault(const char *name) {
    return getenv("EMULATOR_FAULT") && strstr(getenv("EMULATOR_FAULT"), name);
}

void *new_object(const class_info *class, size_t bytes) {
    object *made = calloc(1, bytes);
    *made = (object){class, 1};
    emulator_live_objects++;
    return made;
}

void *retain(void *target) { return ((object *)target)->references++, target; }

void release(void *target) {
    object *self = target;
    if (--self->references > 0) return;
    if (self->class->destroy) self->class->destroy(self);
    emulator_live_objects--;
}

uintptr_t autorelease(void *target) {
    require(pool_depth > 0 && autoreleased_count < POOL_CAPACITY,
            "each call has an autorelease pool");
    autoreleased[autoreleased_count++] = target;
    return (uintptr_t)target;
}

void *take_object(va_list arguments, const class_info *class) {
    object *given = va_arg(arguments, object *);
    require(given && given->references > 0 && given->class == class,
            "an argument is a live object of the right class");
    return given;
}

void *objc_autoreleasePoolPush(void) { return pool_depth++, (void *)(autoreleased_count + 1); }

void objc_autoreleasePoolPop(void *pool) {
    while (autoreleased_count >= (intptr_t)pool) release(autoreleased[--autoreleased_count]);
    pool_depth--;
}

const char *sel_registerName(const char *name) { return name; }

object *objc_getClass(const char *name) {
    object *const *found = named_classes;
    while (*found && strcmp((*found)->class->name, name) != 0) found++;
    return *found;
}

static method_body *find_method(const object *self, const char *selector) {
    for (const method *m = self->class->methods; m->selector; m++)
        if (strcmp(m->selector, selector) == 0 && is_available(selector)) return m->body;
    return NULL;
}

/* On Linux, a variadic function finds its arguments where a typed call has put them. */
uintptr_t objc_msgSend(object *self, const char *selector, ...) {
    if (!self) return 0;
    require(self->references > 0, "a released object gets no message");
    if (strcmp(selector, "retain") == 0) return (uintptr_t)retain(self);
    if (strcmp(selector, "release") == 0) return release(self), 0;
    const bool asks = strcmp(selector, "respondsToSelector:") == 0;
    method_body *body = find_method(self, selector);
    if (!body && !asks) fprintf(stderr, "%s has no method %s\n", self->class->name, selector);
    require(body || asks, "only known selectors are sent");
    va_list arguments;
    va_start(arguments, selector);
    uintptr_t result =
        asks ? find_method(self, va_arg(arguments, const char *)) != NULL : body(self, arguments);
    va_end(arguments);
    return result;
}
