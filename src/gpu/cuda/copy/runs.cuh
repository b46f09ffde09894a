/* A copy or cast without shared memory, which takes vectors of any size in the destination's order.
 */
#pragma once

#include "gpu/cuda/layout.cuh"

/* With so many loads in flight for each thread, memory is at full speed. */
constexpr int RUN_THREADS = 256, RUN_PARTS = 4;

/* The outermost loop is cut into parts, and a thread takes the same vector of each. So it finds one
 * address by division, and the others by the parts' strides. */
class Runs {
  public:
    /* Each step of the loops is one vector. */
    Runs(char *dst, const char *src, const Loops<2> &vectors)
        : dst(dst), src(src), count(vectors.size()), loops(vectors) {
        const Loop<2> outermost = loops.take(loops.count - 1);
        const int64_t steps = ceil_div(outermost.extent, RUN_PARTS);
        loops.add({steps, {outermost.strides[DST], outermost.strides[SRC]}});
        parts = {loops.size(), {steps * outermost.strides[DST], steps * outermost.strides[SRC]}};
    }

    int64_t blocks() const { return ceil_div(parts.extent, RUN_THREADS); }

    /* Calls load(part, address) for each of the thread's vectors, and then store(part, address). */
    template <class Load, class Store>
    __device__ __forceinline__ void run(Load load, Store store) const {
        const int64_t index = int64_t{blockIdx.x} * RUN_THREADS + threadIdx.x;
        if (index >= parts.extent) return;
        const Offsets<2> at = loops.offsets(index);
#pragma unroll
        for (int part = 0; part < RUN_PARTS; part++)
            if (index + part * parts.extent < count)
                load(part, src + at.of[SRC] + part * parts.strides[SRC]);
#pragma unroll
        for (int part = 0; part < RUN_PARTS; part++)
            if (index + part * parts.extent < count)
                store(part, dst + at.of[DST] + part * parts.strides[DST]);
    }

  private:
    char *dst;
    const char *src;
    int64_t count;
    Loop<2> parts; /* Its extent is the number of vectors in one part. */
    Loops<2> loops;
};
