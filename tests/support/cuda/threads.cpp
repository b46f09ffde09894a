/* Runs a grid one block at a time. Each thread of the block is a coroutine, which runs until it has
 * to wait for others. Blocks and threads take turns in opposite orders in alternate launches, so
 * that a missing barrier gives a wrong result. */
#undef _FORTIFY_SOURCE /* It forbids a jump to another stack. */
#include <setjmp.h>
#include <ucontext.h>

#include <cstdio>
#include <vector>

thread_local uint3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int SHARED_BYTES = 228 << 10, GUARD_BYTES = 4096, WARP = 32, MAX_THREADS = 1024;
alignas(128) thread_local char dynamic_shared_bytes[SHARED_BYTES + GUARD_BYTES];

namespace {

struct Barrier {
    int members, waiting = 0, generation = 0;

    void release_if_complete() {
        if (waiting == members) waiting = 0, generation++;
    }
};

struct Coroutine {
    jmp_buf state;
    bool is_done;
    uint64_t offered;
    std::unique_ptr<char[]> stack;
};

thread_local struct {
    jmp_buf scheduler;
    std::vector<Coroutine> threads{MAX_THREADS};
    Barrier all, warps[MAX_THREADS / WARP];
    const std::function<void()> *kernel;
} block;

void fail(const char *cause) {
    fprintf(stderr, "CUDA emulator: %s\n", cause);
    abort();
}

void yield() {
    if (!_setjmp(block.threads[threadIdx.x].state)) _longjmp(block.scheduler, 1);
}

void wait_at(Barrier &barrier) {
    constexpr int MOST_TURNS = 100000;
    const int generation = barrier.generation;
    barrier.waiting++, barrier.release_if_complete();
    int turns = 0;
    do {
        if (++turns > MOST_TURNS) fail("threads wait at different barriers");
        yield();
    } while (barrier.generation == generation);
}

void run_kernels() {
    for (;;) {
        yield();
        (*block.kernel)();
        block.threads[threadIdx.x].is_done = true;
        for (Barrier *barrier : {&block.all, &block.warps[threadIdx.x / WARP]})
            barrier->members--, barrier->release_if_complete();
    }
}

void start_thread() {
    constexpr size_t STACK_BYTES = 64 << 10;
    ucontext_t context;
    block.threads[threadIdx.x].stack.reset(new char[STACK_BYTES]);
    getcontext(&context);
    context.uc_stack = {block.threads[threadIdx.x].stack.get(), 0, STACK_BYTES};
    makecontext(&context, run_kernels, 0);
    if (!_setjmp(block.scheduler)) setcontext(&context);
}

__noinline__ void resume_thread() {
    if (!_setjmp(block.scheduler)) _longjmp(block.threads[threadIdx.x].state, 1);
}

void run_block(int count, bool is_reversed) {
    block.all = {count};
    for (threadIdx.x = 0; int(threadIdx.x) < count; threadIdx.x++) {
        if (!block.threads[threadIdx.x].stack) start_thread();
        block.threads[threadIdx.x].is_done = false;
        block.warps[threadIdx.x / WARP] = {min<int>(WARP, count - threadIdx.x / WARP * WARP)};
    }
    while (block.all.members) {
        for (int i = 0; i < count; i++) {
            threadIdx.x = is_reversed ? count - 1 - i : i;
            if (!block.threads[threadIdx.x].is_done) resume_thread();
        }
    }
}

} // namespace

void __syncthreads() { wait_at(block.all); }
void __syncwarp() { wait_at(block.warps[threadIdx.x / WARP]); }

void gather_from_warp(uint64_t bits, uint64_t (&all)[WARP]) {
    block.threads[threadIdx.x].offered = bits;
    __syncwarp();
    for (int lane = 0; lane < WARP; lane++)
        all[lane] = block.threads[threadIdx.x / WARP * WARP + lane].offered;
    __syncwarp();
}

cudaError_t run_grid(const cudaLaunchConfig_t &config, const std::function<void()> &thread) {
    constexpr char UNWRITTEN = 0x7b;
    static thread_local bool is_reversed;
    int most_shared;
    cudaDeviceGetAttribute(&most_shared, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
    const int shared = int(config.dynamicSmemBytes), threads = config.blockDim.x;
    if (!config.gridDim.x || !threads || threads > MAX_THREADS || shared > most_shared)
        return cudaErrorInvalidConfiguration;
    gridDim = config.gridDim, blockDim = config.blockDim, block.kernel = &thread;
    is_reversed = !is_reversed;
    for (unsigned i = 0; i < gridDim.x; i++) {
        blockIdx.x = is_reversed ? gridDim.x - 1 - i : i;
        memset(dynamic_shared_bytes, UNWRITTEN, shared + GUARD_BYTES);
        run_block(threads, is_reversed);
        const char *guard = dynamic_shared_bytes + shared;
        if (guard[0] != UNWRITTEN || memcmp(guard, guard + 1, GUARD_BYTES - 1))
            fail("a kernel wrote past its shared memory");
    }
    return cudaSuccess;
}
