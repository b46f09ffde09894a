/* The thread pool. OpenMP is not used, because libgomp hangs in a forked child and conflicts with
 * PyTorch's runtime. */
#ifndef FK_CORE_THREAD_POOL_H
#define FK_CORE_THREAD_POOL_H

#include <stddef.h>

enum { FK_MAX_THREADS = 256 };

/* Every thread has this much page-aligned scratch memory, which a task may use as it likes. */
enum { FK_SCRATCH_BYTES = 1000 << 10 };

typedef void fk_task(void *job, ptrdiff_t index, char *scratch);

/* Scratch for the calling thread, which may ask once; it is freed when that thread ends. NULL if
 * there is no room. */
char *fk_new_thread_scratch(void);

/* Runs task(job, i, scratch) for each i below `count`. Up to `threads` threads claim the tasks in
 * rising order. The caller is one of those threads, and uses `scratch`. If the pool is busy, the
 * caller runs every task. Returns the number of threads that could take part. */
int fk_pool_run(int threads, fk_task *task, void *job, ptrdiff_t count, char *scratch);

/* Call once, before any other thread can use the pool. */
void fk_pool_init(void);

#endif
