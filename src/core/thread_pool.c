#include "core/thread_pool.h"

#include <fenv.h>
#include <stdatomic.h>

#include "core/compiler.h"
#include "core/intmath.h"
#include "core/system.h"

/* Waking a sleeping thread costs tens of microseconds, so a thread spins for about that long. */
enum { SPIN_NANOSECONDS = 50000 };

/* The work state is one atomic word. Its high bits hold the number of workers that may take part,
 * and its low bits hold the number of unclaimed tasks. A worker reads the job only after it has
 * claimed a task, which keeps the job alive. The caller therefore never waits for a worker that
 * wakes late. */
enum { WORKERS_SHIFT = 48 };

typedef struct {
    _Alignas(FK_CACHE_LINE) atomic_bool asleep;
    fk_event event;
    char *scratch;
} thread_slot;

static struct {
    _Alignas(FK_CACHE_LINE) _Atomic uint64_t work_state;
    _Alignas(FK_CACHE_LINE) atomic_ptrdiff_t unfinished;
    _Alignas(FK_CACHE_LINE) atomic_bool busy;
    fk_task *task;
    void *job;
    ptrdiff_t count;
    fenv_t float_environment; /* the caller's rounding and flushing, so that no result depends on
                                 threads */
    int started;
    thread_slot caller, workers[FK_MAX_THREADS - 1];
} pool;

/* threadpoolctl identifies a library by the symbols that it exports. */
#ifdef _WIN32
__declspec(dllexport)
#else
__attribute__((visibility("default")))
#endif
const bool fastkern_has_a_pool = true;

static ptrdiff_t unclaimed(uint64_t work_state) {
    return work_state & (fk_pow2(WORKERS_SHIFT) - 1);
}
static int n_workers(uint64_t work_state) { return (int)(work_state >> WORKERS_SHIFT); }

/* The caller has rank -1, so it may always claim a task. */
static bool may_claim(uint64_t work_state, int rank) {
    return unclaimed(work_state) && rank < n_workers(work_state);
}
static bool has_work(int rank) { return may_claim(atomic_load(&pool.work_state), rank); }
static bool is_finished(int rank) { return (void)rank, atomic_load(&pool.unfinished) == 0; }

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void wake(thread_slot *thread) {
    if (atomic_load(&thread->asleep) && atomic_exchange(&thread->asleep, false))
        fk_event_set(&thread->event);
}

/* Spins, then sleeps until woken. It may return before `ready` holds. */
static void wait_for(bool (*ready)(int), int rank, thread_slot *self) {
    int64_t deadline = fk_nanoseconds() + SPIN_NANOSECONDS;
    do {
        if (ready(rank)) return;
        relax();
    } while (fk_nanoseconds() < deadline);
    atomic_store(&self->asleep, true);
    if (!ready(rank)) fk_event_wait(&self->event);
    atomic_store(&self->asleep, false);
}

/* Each thread wakes two more, so that the caller pays for two system calls and not for all. */
static void wake_next_workers(int rank) {
    int n_allowed = n_workers(atomic_load(&pool.work_state));
    for (int next = 2 * rank + 2; next < fk_min(2 * rank + 4, n_allowed); next++)
        wake(&pool.workers[next]);
}

static void take_tasks(int rank, char *scratch) {
    uint64_t work_state = atomic_load(&pool.work_state);
    while (may_claim(work_state, rank)) {
        if (!atomic_compare_exchange_weak(&pool.work_state, &work_state, work_state - 1)) continue;
        wake_next_workers(rank);
        if (rank >= 0) fesetenv(&pool.float_environment);
        pool.task(pool.job, pool.count - unclaimed(work_state), scratch);
        if (atomic_fetch_sub(&pool.unfinished, 1) == 1) wake(&pool.caller);
        work_state = atomic_load(&pool.work_state);
    }
}

static void *work(void *argument) {
    thread_slot *self = argument;
    int rank = (int)(self - pool.workers);
    for (;;) {
        take_tasks(rank, self->scratch);
        wait_for(has_work, rank, self);
    }
    return NULL;
}

/* Returns how many of the wanted workers exist: fewer when the system refuses more. */
static int start_workers(int wanted) {
    for (; pool.started < wanted; pool.started++) {
        thread_slot *worker = &pool.workers[pool.started];
        if (!worker->scratch) worker->scratch = fk_allocate(FK_SCRATCH_BYTES);
        atomic_store(&worker->asleep, false);
        fk_event_init(&worker->event);
        if (!worker->scratch || !fk_start_thread(work, worker)) return pool.started;
    }
    return wanted;
}

int fk_pool_run(int threads, fk_task *task, void *job, ptrdiff_t count, char *scratch) {
    int wanted = (int)fk_min(fk_min(threads, FK_MAX_THREADS), count) - 1;
    if (wanted < 1 || atomic_exchange(&pool.busy, true)) {
        for (ptrdiff_t index = 0; index < count; index++) task(job, index, scratch);
        return 1;
    }
    int n_allowed = start_workers(wanted);
    pool.task = task;
    pool.job = job;
    pool.count = count;
    fegetenv(&pool.float_environment);
    atomic_store(&pool.unfinished, count);
    atomic_store(&pool.work_state, (uint64_t)n_allowed << WORKERS_SHIFT | (uint64_t)count);
    take_tasks(-1, scratch);
    while (!is_finished(-1)) wait_for(is_finished, -1, &pool.caller);
    atomic_store(&pool.busy, false);
    return n_allowed + 1;
}

char *fk_new_thread_scratch(void) {
    char *block = fk_allocate(FK_SCRATCH_BYTES);
    if (block && fk_free_at_thread_exit(block)) return block;
    fk_free(block);
    return NULL;
}

/* A forked child has none of the workers, and may have been forked in the middle of a job. */
static void reset_pool(void) {
    atomic_store(&pool.work_state, 0);
    atomic_store(&pool.busy, false);
    atomic_store(&pool.caller.asleep, false);
    fk_event_init(&pool.caller.event);
    pool.started = 0;
}

void fk_pool_init(void) {
    reset_pool();
    fk_on_fork(reset_pool);
}
