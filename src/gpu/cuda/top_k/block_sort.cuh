/* A list of entries in shared memory, which the threads of a block sort with a bitonic network. */
#pragma once

#include "gpu/cuda/top_k/entries.cuh"

/* A thread takes this many entries through three steps of the network at a time. */
constexpr int SORTED_PER_THREAD = 8;

/* A gap after each thread's entries spreads them over the banks. */
__host__ __device__ constexpr int list_slots(int count) {
    return count + count / SORTED_PER_THREAD;
}

template <class Entry> struct SharedList {
    Entry *slots;

    __device__ Entry &operator[](uint32_t i) const { return slots[i + i / SORTED_PER_THREAD]; }

    /* Sorts the first `count` entries, from the greatest down. The network is that of the next
     * power of two, whose missing entries would never move. The block is synchronised before and
     * after. */
    __device__ void sort(int count) const {
        run_steps(count, 0, false,
                  [](auto &entries) { sort_in_registers<SORTED_PER_THREAD>(entries); });
        for (int run_bits = 4; 1 << (run_bits - 1) < count; run_bits++) {
            run_steps(count, run_bits - 3, true,
                      [](auto &entries) { merge_runs_in_registers<SORTED_PER_THREAD>(entries); });
            /* The last three steps may repeat some that are done, which changes nothing. */
            for (int low_bit = run_bits - 6; low_bit > -3; low_bit -= 3)
                run_steps(count, max(low_bit, 0), false, [](auto &entries) {
                    merge_in_registers<SORTED_PER_THREAD / 2>(entries);
                });
        }
    }

  private:
    /* Each thread's entries differ in the three bits of their indices from `low_bit` on. The first
     * step of a merge pairs mirror images, so there the upper four also invert the bits below. */
    template <class Steps>
    __device__ __forceinline__ void run_steps(int count, int low_bit, bool mirrors,
                                              Steps steps) const {
        const int below = (1 << low_bit) - 1;
        for (int task = threadIdx.x;; task += blockDim.x) {
            const int first = (task & ~below) * SORTED_PER_THREAD + (task & below);
            if (first >= count) break;
            auto index_of = [&](int i) {
                return (mirrors && i >= SORTED_PER_THREAD / 2 ? first ^ below : first) +
                       (i << low_bit);
            };
            Entry entries[SORTED_PER_THREAD];
#pragma unroll
            for (int i = 0; i < SORTED_PER_THREAD; i++)
                entries[i] = index_of(i) < count ? (*this)[index_of(i)] : 0;
            steps(entries);
#pragma unroll
            for (int i = 0; i < SORTED_PER_THREAD; i++)
                if (index_of(i) < count) (*this)[index_of(i)] = entries[i];
        }
        __syncthreads();
    }
};
