/* Every call into the operating system, so that a port adds one file. */
#ifndef FK_CORE_SYSTEM_H
#define FK_CORE_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef _WIN32
#include <pthread.h>
#endif

/* An auto-reset event: one thread waits until another sets it, and each set ends one wait. */
typedef struct {
#ifdef _WIN32
    void *lock, *changed; /* an SRWLOCK and a CONDITION_VARIABLE */
#else
    pthread_mutex_t lock;
    pthread_cond_t changed;
#endif
    bool is_set;
} fk_event;

void fk_event_init(fk_event *event);
void fk_event_wait(fk_event *event);
void fk_event_set(fk_event *event);

/* Starts a detached thread that receives no asynchronous signals. False if the system refuses. */
bool fk_start_thread(void *(*body)(void *), void *argument);

/* Registers `handler` to run in the child of every later fork. */
void fk_on_fork(void (*handler)(void));

/* Registers a block from fk_allocate to be freed when the calling thread ends. A thread may
 * register one block. */
bool fk_free_at_thread_exit(void *block);

/* A block aligned to a page, and backed by huge pages if it is large. NULL if there is no room. */
void *fk_allocate(ptrdiff_t bytes);
void fk_free(void *block);

/* Asks for huge pages under a large range that has not been written yet. */
void fk_prefer_huge_pages(void *start, ptrdiff_t bytes);

/* Whether a write to this address would find its page in memory. False where that is not known. */
bool fk_page_is_mapped(const void *address);

int64_t fk_nanoseconds(void);

#endif
