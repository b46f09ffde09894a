#include "core/thread_pool.h"

#include <fenv.h>
#include <stdatomic.h>

#include "core/compiler.h"
#include "core/intmath.h"
#include "core/system.h"

/* Waking a sleeper costs tens of microseconds, so a thread stays awake for about that long. */
enum { SPIN_NANOSECONDS = 50000 };

/* The offer is one word: how many workers may help, above how many tasks are unclaimed. A worker
 * reads the job only after it has claimed a task, which keeps the job alive. So the caller never
 * has to wait for a worker that comes late. */
enum { HELPERS_SHIFT = 48 };

typedef struct {
    _Alignas(FK_CACHE_LINE) atomic_bool asleep;
    fk_gate gate;
    char *scratch;
} sleeper;

static struct {
    _Alignas(FK_CACHE_LINE) _Atomic uint64_t offer;
    _Alignas(FK_CACHE_LINE) atomic_ptrdiff_t unfinished;
    _Alignas(FK_CACHE_LINE) atomic_bool busy;
    fk_task *task;
    void *job;
    ptrdiff_t count;
    fenv_t
        arithmetic; /* the caller's rounding and flushing, so that no result depends on threads */
    int started;
    sleeper caller, workers[FK_MAX_THREADS - 1];
} pool;

/* threadpoolctl tells a library by the symbols that it exports. */
__attribute__((visibility("default"))) const bool fastkern_has_a_pool = true;

static ptrdiff_t unclaimed(uint64_t offer) { return offer & (fk_pow2(HELPERS_SHIFT) - 1); }
static int helpers(uint64_t offer) { return (int)(offer >> HELPERS_SHIFT); }

/* The caller has rank -1, and so is always invited. */
static bool invites(uint64_t offer, int rank) { return unclaimed(offer) && rank < helpers(offer); }
static bool has_work(int rank) { return invites(atomic_load(&pool.offer), rank); }
static bool is_finished(int rank) { return (void)rank, atomic_load(&pool.unfinished) == 0; }

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void wake(sleeper *thread) {
    if (atomic_load(&thread->asleep) && atomic_exchange(&thread->asleep, false))
        fk_gate_open(&thread->gate);
}

/* Spins, then sleeps until woken. It may return before `ready` holds. */
static void wait_for(bool (*ready)(int), int rank, sleeper *self) {
    int64_t deadline = fk_nanoseconds() + SPIN_NANOSECONDS;
    do {
        if (ready(rank)) return;
        relax();
    } while (fk_nanoseconds() < deadline);
    atomic_store(&self->asleep, true);
    if (!ready(rank)) fk_gate_wait(&self->gate);
    atomic_store(&self->asleep, false);
}

/* Each thread wakes two more, so that the caller pays for two system calls and not for all. */
static void wake_followers(int rank) {
    int invited = helpers(atomic_load(&pool.offer));
    for (int next = 2 * rank + 2; next < fk_min(2 * rank + 4, invited); next++)
        wake(&pool.workers[next]);
}

static void take_tasks(int rank, char *scratch) {
    uint64_t offer = atomic_load(&pool.offer);
    while (invites(offer, rank)) {
        if (!atomic_compare_exchange_weak(&pool.offer, &offer, offer - 1)) continue;
        wake_followers(rank);
        if (rank >= 0) fesetenv(&pool.arithmetic);
        pool.task(pool.job, pool.count - unclaimed(offer), scratch);
        if (atomic_fetch_sub(&pool.unfinished, 1) == 1) wake(&pool.caller);
        offer = atomic_load(&pool.offer);
    }
}

static void *work(void *argument) {
    sleeper *self = argument;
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
        sleeper *worker = &pool.workers[pool.started];
        if (!worker->scratch) worker->scratch = fk_allocate(FK_SCRATCH_BYTES);
        atomic_store(&worker->asleep, false);
        fk_gate_init(&worker->gate);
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
    int invited = start_workers(wanted);
    pool.task = task;
    pool.job = job;
    pool.count = count;
    fegetenv(&pool.arithmetic);
    atomic_store(&pool.unfinished, count);
    atomic_store(&pool.offer, (uint64_t)invited << HELPERS_SHIFT | (uint64_t)count);
    take_tasks(-1, scratch);
    while (!is_finished(-1)) wait_for(is_finished, -1, &pool.caller);
    atomic_store(&pool.busy, false);
    return invited + 1;
}

char *fk_new_thread_scratch(void) {
    char *block = fk_allocate(FK_SCRATCH_BYTES);
    if (block && fk_free_at_thread_exit(block)) return block;
    fk_free(block);
    return NULL;
}

/* A forked child has none of the workers, and may have been forked in the middle of a job. */
static void forget_workers(void) {
    atomic_store(&pool.offer, 0);
    atomic_store(&pool.busy, false);
    atomic_store(&pool.caller.asleep, false);
    fk_gate_init(&pool.caller.gate);
    pool.started = 0;
}

void fk_pool_init(void) {
    forget_workers();
    fk_on_fork(forget_workers);
}
