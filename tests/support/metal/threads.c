#include "threads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { MOST_THREADS = 1024, STACK_BYTES = 32 << 10, GUARD_BYTES = 64, POISON = 0x7b };

typedef enum { READY, AT_SHUFFLE, AT_BARRIER, RETURNED } progress;

typedef struct {
    ucontext_t context;
    invocation given;
    progress state;
    unsigned offered, mask, received;
    _Alignas(16) char stack[STACK_BYTES];
} fiber;

static fiber fibers[MOST_THREADS], *running;
static ucontext_t scheduler;
static void (*current_shader)(const invocation *);

void require(bool condition, const char *rule) {
    if (condition) return;
    fprintf(stderr, "Metal emulator: broken rule: %s\n", rule);
    _Exit(70);
}

static void pause_at(progress state) {
    running->state = state;
    swapcontext(&running->context, &scheduler);
}

void wait_at_barrier(void) { pause_at(AT_BARRIER); }

unsigned exchange_in_simd_group(unsigned value, unsigned mask) {
    running->offered = value, running->mask = mask;
    pause_at(AT_SHUFFLE);
    return running->received;
}

/* A fiber serves every threadgroup of a dispatch in turn. */
static void run_fiber(void) {
    for (;;) {
        current_shader(&running->given);
        pause_at(RETURNED);
    }
}

static unsigned count_at(const fiber *first, unsigned count, progress state) {
    unsigned found = 0;
    for (unsigned i = 0; i < count; i++) found += first[i].state == state;
    return found;
}

static void run_simd_group(fiber *lanes, unsigned width, bool in_reverse) {
    for (;;) {
        for (unsigned i = 0; i < width; i++) {
            running = &lanes[in_reverse ? width - 1 - i : i];
            swapcontext(&scheduler, &running->context);
        }
        unsigned shuffling = count_at(lanes, width, AT_SHUFFLE);
        if (shuffling == 0) return;
        require(shuffling == width, "all lanes of a SIMD-group take part in a shuffle");
        for (unsigned i = 0; i < width; i++) {
            require(lanes[i].mask == lanes[0].mask && lanes[0].mask < width,
                    "a shuffle stays inside its SIMD-group");
            lanes[i].received = lanes[i ^ lanes[0].mask].offered;
        }
    }
}

static void run_threadgroup(unsigned threads, unsigned width, bool in_reverse) {
    unsigned waiting;
    do {
        for (unsigned at = 0; at < threads; at += width)
            run_simd_group(&fibers[in_reverse ? threads - width - at : at], width, in_reverse);
        waiting = count_at(fibers, threads, AT_BARRIER);
        require(waiting == 0 || waiting == threads, "all threads of a threadgroup reach a barrier");
    } while (waiting);
}

static void start_fiber(fiber *made) {
    getcontext(&made->context);
    made->context.uc_stack = (stack_t){.ss_sp = made->stack, .ss_size = STACK_BYTES};
    makecontext(&made->context, run_fiber, 0);
}

void run_threadgroups(void (*shader)(const invocation *), invocation given, size_t groups,
                      size_t shared_bytes, bool in_reverse) {
    const unsigned threads = given.threads_per_threadgroup;
    const unsigned width =
        threads < given.threads_per_simdgroup ? threads : given.threads_per_simdgroup;
    require(threads <= MOST_THREADS && threads % width == 0, "a threadgroup is whole SIMD-groups");
    unsigned char *memory = malloc(shared_bytes + GUARD_BYTES);
    given.threadgroup_memory = (unsigned long)memory;
    current_shader = shader;
    for (unsigned i = 0; i < threads; i++) start_fiber(&fibers[i]);
    for (size_t group = 0; group < groups; group++) {
        memset(memory, POISON, shared_bytes + GUARD_BYTES);
        given.threadgroup_position_in_grid = (unsigned)(in_reverse ? groups - 1 - group : group);
        for (unsigned i = 0; i < threads; i++) {
            fibers[i].given = given;
            fibers[i].given.thread_position_in_threadgroup = i;
        }
        run_threadgroup(threads, width, in_reverse);
        for (size_t i = 0; i < GUARD_BYTES; i++)
            require(memory[shared_bytes + i] == POISON,
                    "threadgroup memory is written only within its length");
    }
    free(memory);
}
