#define _DEFAULT_SOURCE
#define _DARWIN_C_SOURCE
#include "core/system.h"

#ifndef _WIN32
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "core/compiler.h"

/* A range of twice the size of a huge page is sure to hold a whole one. */
enum { HUGE_RANGE_BYTES = 4 << 20 };

void fk_event_init(fk_event *event) {
    *event = (fk_event){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false};
}

void fk_event_wait(fk_event *event) {
    pthread_mutex_lock(&event->lock);
    while (!event->is_set) pthread_cond_wait(&event->changed, &event->lock);
    event->is_set = false;
    pthread_mutex_unlock(&event->lock);
}

void fk_event_set(fk_event *event) {
    pthread_mutex_lock(&event->lock);
    event->is_set = true;
    pthread_mutex_unlock(&event->lock);
    pthread_cond_signal(&event->changed);
}

bool fk_start_thread(void *(*body)(void *), void *argument) {
    sigset_t blocked, previous;
    sigfillset(&blocked);
    /* A fault, such as a mapped file that shrank, must still reach Python's faulthandler. */
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, body, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (started) pthread_detach(thread);
    return started;
}

void fk_on_fork(void (*handler)(void)) { pthread_atfork(NULL, NULL, handler); }

static pthread_key_t exit_key;
static bool has_exit_key;

static void create_exit_key(void) { has_exit_key = pthread_key_create(&exit_key, fk_free) == 0; }

bool fk_free_at_thread_exit(void *block) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_exit_key);
    return has_exit_key && pthread_setspecific(exit_key, block) == 0;
}

void *fk_allocate(ptrdiff_t bytes) {
    void *block;
    if (posix_memalign(&block, FK_PAGE_BYTES, (size_t)bytes) != 0) return NULL;
    fk_prefer_huge_pages(block, bytes);
    return block;
}

void fk_free(void *block) { free(block); }

void fk_prefer_huge_pages(void *start, ptrdiff_t bytes) {
    if (bytes < HUGE_RANGE_BYTES) return;
#ifdef MADV_HUGEPAGE
    ptrdiff_t to_page = (ptrdiff_t)(-(uintptr_t)start % FK_PAGE_BYTES);
    madvise((char *)start + to_page, (size_t)(bytes - to_page), MADV_HUGEPAGE);
#else
    (void)start;
#endif
}

bool fk_page_is_mapped(const void *address) {
    uintptr_t page = (uintptr_t)address & -(uintptr_t)sysconf(_SC_PAGESIZE);
    char state; /* systems disagree on whether it is signed */
    return mincore((void *)page, 1, (void *)&state) == 0 && state & 1;
}

int64_t fk_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
#endif
