#include "core/system.h"

#ifdef _WIN32
#include <malloc.h>
#include <process.h>
#include <stdlib.h>
#include <windows.h>

#include "core/compiler.h"

void fk_event_init(fk_event *event) { *event = (fk_event){0}; }

void fk_event_wait(fk_event *event) {
    AcquireSRWLockExclusive((SRWLOCK *)&event->lock);
    while (!event->is_set)
        SleepConditionVariableSRW((CONDITION_VARIABLE *)&event->changed, (SRWLOCK *)&event->lock,
                                  INFINITE, 0);
    event->is_set = false;
    ReleaseSRWLockExclusive((SRWLOCK *)&event->lock);
}

void fk_event_set(fk_event *event) {
    AcquireSRWLockExclusive((SRWLOCK *)&event->lock);
    event->is_set = true;
    ReleaseSRWLockExclusive((SRWLOCK *)&event->lock);
    WakeConditionVariable((CONDITION_VARIABLE *)&event->changed);
}

typedef struct {
    void *(*body)(void *);
    void *argument;
} thread_start;

static void run_thread(void *block) {
    thread_start start = *(thread_start *)block;
    free(block);
    start.body(start.argument);
}

bool fk_start_thread(void *(*body)(void *), void *argument) {
    thread_start *start = malloc(sizeof *start);
    if (!start) return false;
    *start = (thread_start){body, argument};
    if (_beginthread(run_thread, 0, start) != (uintptr_t)-1) return true;
    free(start);
    return false;
}

/* Windows cannot fork. */
void fk_on_fork(void (*handler)(void)) { (void)handler; }

static DWORD exit_slot;

static void WINAPI free_slot(void *block) { fk_free(block); }

static BOOL CALLBACK create_exit_slot(INIT_ONCE *once, void *argument, void **context) {
    (void)once, (void)argument, (void)context;
    return (exit_slot = FlsAlloc(free_slot)) != FLS_OUT_OF_INDEXES;
}

bool fk_free_at_thread_exit(void *block) {
    static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
    return InitOnceExecuteOnce(&once, create_exit_slot, NULL, NULL) &&
           FlsSetValue(exit_slot, block);
}

void *fk_allocate(ptrdiff_t bytes) { return _aligned_malloc((size_t)bytes, FK_PAGE_BYTES); }
void fk_free(void *block) { _aligned_free(block); }

/* Large pages need a privilege here, and have to be asked for when the memory is allocated. */
void fk_prefer_huge_pages(void *start, ptrdiff_t bytes) { (void)start, (void)bytes; }

bool fk_page_is_mapped(const void *address) { return (void)address, false; }

int64_t fk_nanoseconds(void) {
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return (int64_t)((double)ticks.QuadPart * 1e9 / (double)per_second.QuadPart);
}
#endif
