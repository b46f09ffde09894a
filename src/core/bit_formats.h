/* Bit formats that the CPU, CUDA and Metal must agree on. This file is compiled as C, as CUDA, and
 * as the start of the Metal shaders, so its functions take and return only integers. */
#ifndef FK_CORE_BIT_FORMATS_H
#define FK_CORE_BIT_FORMATS_H

#if defined(__CUDACC__)
#define FK_SHARED __host__ __device__ inline
#elif defined(FK_METAL_SHADERS)
#define FK_SHARED inline
#else
#define FK_SHARED static inline
#endif

#ifndef FK_METAL_SHADERS
#include <stdbool.h>
#include <stdint.h>
#endif

/* Rounds the bits of a float32 to bfloat16, with ties to even. A NaN keeps only its sign. */
FK_SHARED uint32_t fk_round_to_bfloat16(uint32_t bits) {
    if ((bits & 0x7fffffffu) > 0x7f800000u) return (bits >> 16 & 0x8000u) | 0x7fc0u;
    return (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
}

/* The order of a Hadamard transform's coefficients. */
typedef enum { FK_NATURAL, FK_SEQUENCY, FK_DYADIC } fk_order;

/* A coefficient's position in dyadic order is its natural index with the bits reversed. This
 * returns its position in sequency order, by decoding that `bits`-bit position as a Gray code. */
FK_SHARED uint64_t fk_sequency_of_dyadic(uint64_t position, uint32_t bits) {
    for (uint32_t shift = 1; shift < bits; shift *= 2) position ^= position >> shift;
    return position;
}

/* Each row of a base matrix is packed into one byte for every few entries. Bit 0 is set if the
 * first of them is -1, and each further bit is set if its entry differs from the first. The CPU
 * forms every signed sum of that many points, which pays for more points where more rows share the
 * sums.
 */
FK_SHARED uint32_t fk_entries_per_byte(uint32_t order) {
    return order < 100 ? 4 : order < 250 ? 5 : 6;
}

FK_SHARED uint32_t fk_packed_row_bytes(uint32_t order) {
    return (order + fk_entries_per_byte(order) - 1) / fk_entries_per_byte(order);
}

/* The index of the byte that holds an entry. */
FK_SHARED uint32_t fk_packed_index(uint32_t order, uint32_t row, uint32_t column) {
    return row * fk_packed_row_bytes(order) + column / fk_entries_per_byte(order);
}

FK_SHARED bool fk_packed_entry_is_negative(uint32_t order, uint32_t byte, uint32_t column) {
    return (byte ^ (byte & ~1u) >> column % fk_entries_per_byte(order)) & 1;
}

#endif
