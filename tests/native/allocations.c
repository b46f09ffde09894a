/* Preloaded into Python on glibc, this counts the allocations of the thread that asks, and makes
 * one of them fail, or the creation of threads. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t),
    *__libc_memalign(size_t, size_t);

static _Thread_local __attribute__((tls_model("initial-exec"))) long count, doomed;
bool refuses_threads;

/* Returns the count so far, and starts anew. Allocation number `failing`, from 1 on, is to fail. */
long restart_count(long failing) {
    long before = count;
    count = 0, doomed = failing;
    return before;
}

static bool fails(void) { return ++count == doomed && (errno = ENOMEM); }

void *malloc(size_t bytes) { return fails() ? NULL : __libc_malloc(bytes); }
void *calloc(size_t items, size_t size) { return fails() ? NULL : __libc_calloc(items, size); }
void *realloc(void *block, size_t bytes) { return fails() ? NULL : __libc_realloc(block, bytes); }

int posix_memalign(void **block, size_t alignment, size_t bytes) {
    return !fails() && (*block = __libc_memalign(alignment, bytes)) ? 0 : ENOMEM;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                   void *argument) {
    __typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
    return refuses_threads ? EAGAIN : create(thread, attributes, body, argument);
}
