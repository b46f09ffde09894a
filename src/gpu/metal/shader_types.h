/* What the host hands to the shaders. It is compiled both as C and, in front of them, as Metal.
 * Offsets and strides count bytes, and an origin is the offset of an array's first item. */
#ifndef FK_GPU_METAL_SHADER_TYPES_H
#define FK_GPU_METAL_SHADER_TYPES_H

enum { MOST_LOOPS = 12, OPERANDS = 3 };

typedef struct {
    int64_t strides[OPERANDS];
    uint32_t extent, padding;
} Loop;

/* The innermost loop comes first. All together have fewer than 2^32 steps. */
typedef struct {
    Loop at[MOST_LOOPS];
    uint32_t count, size;
} Loops;

/* ---- Copies ---- */

enum { TO = 0, FROM = 1 };

typedef struct {
    Loops words;
    int64_t origins[2];
    uint32_t word_bytes, padding;
} Copy;

/* ---- Transforms ---- */

enum { POSITION = 2 };
enum { TYPE_FLOAT32, TYPE_FLOAT16, TYPE_BFLOAT16 };
enum { ORDER_NATURAL, ORDER_SEQUENCY, ORDER_DYADIC };

/* A thread of `mix_rows` forms this many rows of the product. */
enum { MIX_ROWS = 4 };

/* An array along the transformed axis. */
typedef struct {
    int64_t origin, step;
    uint32_t type, order, has_signs, padding;
} Side;

/* One digit of the position, above `done` bits, for a batch of all the other indices. A threadgroup
 * takes 2^member_bits steps of the batch's inner loop. */
typedef struct {
    Side to, from;
    Loop inner;
    Loops outer;
    uint32_t available, signs_length, length_bits;
    uint32_t done, stages, member_bits, members_are_adjacent, base_order;
    float factor;
    uint32_t padding;
} Pass;

/* ---- Reductions ---- */

enum { INPUT = 0, FLAT = 1, VALUES = 1, INDICES = 2 };

typedef struct {
    int64_t key;
    uint32_t position, padding;
} Candidate;

/* A threadgroup has slots, one for each slice, times lanes that share those slices. The lanes are
 * the `lane_bits` bits of the thread's number from `first_lane_bit` on. The scratch buffer holds a
 * flag for slices of only NaN, and then the candidates by part and slice. */
typedef struct {
    Loops kept, reduced;
    int64_t origins[OPERANDS];
    uint64_t keep, flip, bias, infinity; /* these and the next three are an fk_key_rule */
    uint32_t is_bool, is_magnitude, skips_nan;
    uint32_t item_bytes, wants_values, index_bytes, index_is_bool;
    uint32_t first_lane_bit, lane_bits, parts, merges_parts, padding;
} Reduction;

#endif
