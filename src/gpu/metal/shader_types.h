/* The parameters that the host passes to the shaders. This file is compiled both as C and as Metal.
 * Offsets and strides count bytes, and an origin is the offset of an array's first item. */
#ifndef FK_GPU_METAL_SHADER_TYPES_H
#define FK_GPU_METAL_SHADER_TYPES_H

enum { MAX_LOOPS = 12, OPERANDS = 3 };

typedef struct {
    int64_t strides[OPERANDS];
    uint32_t extent, padding;
} Loop;

/* The innermost loop comes first. All together have fewer than 2^32 steps. */
typedef struct {
    Loop at[MAX_LOOPS];
    uint32_t count, size;
} Loops;

/* The parameters of every shader start with this, which the encoder fills in. */
typedef struct {
    /* A long dispatch runs in several parts, and this part's threadgroups count from here. */
    uint32_t first_group;
    /* Metal forbids one buffer behind two arguments. For each of the buffers 1 to 3, this is the
     * index at which it is really bound. Any later index holds a placeholder. */
    uint32_t bound_at[3];
} Part;

/* ---- Copies ---- */

enum { DST, SRC };

typedef struct {
    Part part;
    Loops words;
    int64_t origins[2];
    uint32_t word_bytes, padding;
} Copy;

/* ---- Transforms ---- */

enum { POSITION = 2 };
enum { TYPE_FLOAT32, TYPE_FLOAT16, TYPE_BFLOAT16 };

/* A thread of `base_matmul` forms this many rows of the product. */
enum { MATMUL_ROWS = 4 };

/* An array along the transformed axis. */
typedef struct {
    int64_t origin, step;
    uint32_t type, order, has_signs, padding;
} AxisView;

/* One digit of the position, above `done` bits, for a batch of all the other indices. A threadgroup
 * takes 2^batch_bits steps of the batch's inner loop. */
typedef struct {
    Part part;
    AxisView dst, src;
    Loop inner;
    Loops outer;
    uint32_t available, signs_length, length_bits;
    uint32_t done, stages, batch_bits, batch_is_inner, base_order;
    float factor;
    uint32_t padding;
} Pass;

/* ---- Reductions ---- */

enum { INPUT = 0, FLAT = 1, VALUES = 1, INDICES = 2 };

typedef struct {
    int64_t key;
    uint32_t position, padding;
} Partial;

/* A threadgroup reduces several slices, with 2^rank_bits threads for each. A thread's rank among
 * those is the `rank_bits` bits of its index from `first_rank_bit` on. The scratch buffer holds a
 * flag for slices of only NaN, and then the partial results by part and slice. */
typedef struct {
    Part part;
    Loops kept, reduced;
    int64_t origins[OPERANDS];
    uint64_t keep, flip, bias, max_non_nan; /* these and the next four are an fk_key_rule */
    uint32_t is_bool, is_magnitude, skips_nan, nan_ties_infinity;
    uint32_t item_bytes, wants_values, index_bytes, index_is_bool;
    uint32_t first_rank_bit, rank_bits, parts, merges_parts;
} Reduction;

#endif
