/* Loads a tile of an array of any alignment into shared memory, in aligned 16-byte vectors.
 *
 * The tile consists of segments, which are ranges of the array's memory with at most small gaps. A
 * segment keeps its misalignment in shared memory, because each loop's stride there equals its
 * stride in the array modulo 16. An item's place in shared memory is therefore a sum of strides. */
#pragma once

#include "gpu/cuda/convert.cuh"
#include "gpu/cuda/digits.cuh"

constexpr int VECTOR_BYTES = 16;
/* The banks of shared memory repeat after this many bytes. */
constexpr int BANK_BYTES = 128;

/* The bytes of an array, from its lowest item to its highest. */
struct Span {
    const char *start, *end;
};

__device__ inline bool is_inside(const char *vector, Span span) {
    return vector >= span.start && vector + VECTOR_BYTES <= span.end;
}

/* Reads only those bytes of an aligned vector that belong to the array. */
static __device__ __noinline__ uint4 load_near_edge(const char *vector, Span span) {
    if (is_inside(vector, span)) return *reinterpret_cast<const uint4 *>(vector);
    uint32_t words[4] = {};
#pragma unroll
    for (int i = 0; i < VECTOR_BYTES; i++)
        if (vector + i >= span.start && vector + i < span.end)
            words[i / 4] |= uint32_t{uint8_t(vector[i])} << i % 4 * 8;
    return {words[0], words[1], words[2], words[3]};
}

/* Moves vectors to other banks of shared memory, by flipping low bits of their offsets where higher
 * bits are set. */
struct Swizzle {
    uint32_t shift = 0, mask = 0;

    __host__ __device__ uint32_t operator()(uint32_t offset) const {
        return offset ^ (offset >> shift & mask);
    }
};

/* Waits for the thread's asynchronous copies to shared memory. */
__device__ inline void wait_for_own_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

struct TileLoad {
    /* LEFT is the number of a segment's bytes from here on. */
    enum { GLOBAL, SHARED, LEFT };
    Span span;
    int64_t tile_start, tile_end; /* relative to the tile's first item */
    int segment_start;            /* relative to its first item; it is negative if a stride is */
    int segment_bytes;
    Swizzle swizzle;
    Walk<3> vectors;

    /* Returns the offset in shared memory of the first item of the tile at `origin`. */
    __host__ __device__ int first_item(const char *origin) const {
        return int(uintptr_t(origin + segment_start) % VECTOR_BYTES) - segment_start;
    }

    __device__ __forceinline__ void start(const char *origin) const {
        if (!is_inside(vector_at(intptr_t(origin + tile_start)), span) ||
            !is_inside(vector_at(intptr_t(origin + tile_end - 1)), span))
            return start_near_edge(origin);
        for_each_vector(origin,
                        [](uint32_t shared, const char *vector) { start_vector(shared, vector); });
    }

    /* Waits until the whole block can read the tile. */
    __device__ static void wait() {
        wait_for_own_copies();
        __syncthreads();
    }

  private:
    __device__ static const char *vector_at(int64_t address) {
        return reinterpret_cast<const char *>(address & -VECTOR_BYTES);
    }

    template <class Body>
    __device__ __forceinline__ void for_each_vector(const char *origin, Body body) const {
        const intptr_t first = intptr_t(origin + segment_start);
        vectors.run(
            {{first, dynamic_shared_address() + uint32_t(first) % VECTOR_BYTES, segment_bytes}},
            [&](const Offsets<3> &at) {
                const uint32_t shared = uint32_t(at.of[SHARED]);
                if (int(at.of[LEFT]) + int(shared % VECTOR_BYTES) > 0)
                    body(swizzle(shared - shared % VECTOR_BYTES), vector_at(at.of[GLOBAL]));
            });
    }

    __device__ static void start_vector(uint32_t shared, const char *vector) {
#if __CUDA_ARCH__ >= 800
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared), "l"(vector));
#else
        shared_at<uint4>(shared) = *reinterpret_cast<const uint4 *>(vector);
#endif
    }

    __device__ __noinline__ void start_near_edge(const char *origin) const {
        for_each_vector(origin, [&](uint32_t shared, const char *vector) {
            if (is_inside(vector, span))
                start_vector(shared, vector);
            else
                shared_at<uint4>(shared) = load_near_edge(vector, span);
        });
    }
};
