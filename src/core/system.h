/* Every call into the operating system, so that a port adds one file. */
#ifndef FK_CORE_SYSTEM_H
#define FK_CORE_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef _WIN32
#include <pthread.h>
#endif

/* One thread sleeps at a gate until another opens it. Each opening lets it through once. */
typedef struct {
#ifdef _WIN32
    void *lock, *opened; /* an SRWLOCK and a CONDITION_VARIABLE */
#else
    pthread_mutex_t lock;
    pthread_cond_t opened;
#endif
    bool open;
} fk_gate;

void fk_gate_init(fk_gate *gate);
void fk_gate_wait(fk_gate *gate);
void fk_gate_open(fk_gate *gate);

/* Starts a detached thread that receives no asynchronous signals. False if the system refuses. */
bool fk_start_thread(void *(*body)(void *), void *argument);

/* Has `handler` run in the child of every later fork. */
void fk_on_fork(void (*handler)(void));

/* Has a block from fk_allocate freed when the calling thread ends; one block per thread. */
bool fk_free_at_thread_exit(void *block);

/* A block aligned to a page, and backed by huge pages if it is large. NULL if there is no room. */
void *fk_allocate(ptrdiff_t bytes);
void fk_free(void *block);

/* Asks for huge pages under a large range that has not been written yet. */
void fk_prefer_huge_pages(void *start, ptrdiff_t bytes);

/* Whether a write to this address would find its page in memory. False where that is not known. */
bool fk_is_resident(const void *address);

int64_t fk_nanoseconds(void);

#endif
