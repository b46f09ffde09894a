/* The thread pool. It is our own because libgomp hangs in a forked child and clashes with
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

/* Runs task(job, i, scratch) for each i below `count`, claimed in rising order by up to `threads`
 * threads. The caller is one of them, with `scratch`, and works alone when the pool is busy.
 * Returns the number of threads that were offered the work. */
int fk_pool_run(int threads, fk_task *task, void *job, ptrdiff_t count, char *scratch);

/* Call once, before any other thread can use the pool. */
void fk_pool_init(void);

#endif
