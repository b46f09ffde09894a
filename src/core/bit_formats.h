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

/* Each row of a base matrix is packed into one byte for every four entries. Bit 3 is set if the
 * first of the four is -1. Bits 0 to 2 tell which of the other three differ from the first. */
FK_SHARED uint32_t fk_packed_row_bytes(uint32_t order) { return (order + 3) / 4; }

/* `byte` is the byte of the row that holds `column`. */
FK_SHARED bool fk_packed_entry_is_negative(uint32_t byte, uint32_t column) {
    return ((byte << 1 >> column % 4) ^ (byte >> 3)) & 1;
}

#endif
