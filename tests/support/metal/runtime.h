/* A strict emulation of the Objective-C runtime. A message that an object's class does not have, a
 * released receiver or a missing autorelease pool ends the process. */
#ifndef EMULATOR_RUNTIME_H
#define EMULATOR_RUNTIME_H

#include <stdarg.h>
#include <stdint.h>

#include "threads.h"

typedef struct object object;

/* Returns whatever the method does, as a word. */
typedef uintptr_t method_body(object *self, va_list arguments);

typedef struct {
    const char *selector;
    method_body *body;
} method;

typedef struct {
    const char *name;
    void (*destroy)(object *self); /* or NULL */
    method methods[12];
} class_info;

/* The first member of every object. A released one is kept, so that its use is noticed. */
struct object {
    const class_info *class;
    int references;
};

/* Zeroed, with one reference. */
void *new_object(const class_info *class, size_t bytes);
void *retain(void *target);
void release(void *target);
uintptr_t autorelease(void *target);

/* The next argument, which has to be a live object of that class. */
void *take_object(va_list arguments, const class_info *class);

/* An environment variable's value, or the default. */
size_t setting(const char *name, size_t otherwise);

/* Whether EMULATOR_FAULT holds this word. */
bool has_fault(const char *name);

/* In framework.c: the classes that objc_getClass knows, up to a NULL, and whether this "system"
 * has a method. */
extern object *const named_classes[];
bool is_available(const char *selector);

#endif
