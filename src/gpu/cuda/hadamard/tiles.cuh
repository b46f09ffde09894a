/* A pass through tiles, for any dtype, strides, padding and order.
 *
 * An index into a tile has these fields, from its lowest bits up:
 *   - the stages of the axis, and the two lowest bits of a row of the base matrix;
 *   - the stages of the second axis;
 *   - steps along one loop of the batch, the strided loop;
 *   - steps of a flat index over all other loops of the batch.
 * The tile is repeated for each group of four rows of the base matrix.
 *
 * The pass is a few rounds. In each, some bits of the index choose a thread, and the others choose
 * one of its registers. A thread does the stages that lie among its registers. The first round
 * reads the source, the last writes the destination, and shared memory holds the tile between
 * rounds. Bits of the flat index have no constant stride, so in those two rounds they always choose
 * a thread.
 *
 * A tile may be spread over a cluster of blocks by its last stages. The last round does those, and
 * is the only one that reads other blocks' shared memory. */
#pragma once

#include "gpu/cuda/hadamard/plan.cuh"

constexpr int MAX_REGISTER_BITS = 5, MAX_THREAD_BITS = 10, MAX_CLUSTER_BITS = 3, MAX_ROUNDS = 9;

/* The base matrix needs more registers, and so leaves room for fewer threads. */
constexpr int max_tile_threads(bool has_base) { return has_base ? 768 : 1 << MAX_THREAD_BITS; }

/* A vector's items that are not a round's own stages take at most this many of its register bits.
 */
constexpr int MAX_PASSIVE_VECTOR_BITS = 2;

/* A thread holds 128 bytes. */
constexpr int register_bits_for(int work_bytes) {
    return work_bytes == 4 ? 5 : work_bytes == 8 ? 4 : 3;
}

/* The batch also steps along the axis, through the signs, and along the strided loop. */
enum { POSITION = 2, SIGN, STRIDED, BATCH_OPERANDS };

/* Returns the place in `order` of the coefficient whose natural index is `position`. */
__host__ __device__ inline int64_t place_in_order(int64_t position, int bits, fk_order order) {
    if (order == FK_NATURAL || bits == 0) return position;
#ifdef __CUDA_ARCH__
    const uint64_t dyadic = __brevll(position) >> (64 - bits);
#else
    uint64_t dyadic = 0;
    for (uint64_t rest = position & ((int64_t{1} << bits) - 1); rest; rest &= rest - 1)
        dyadic |= uint64_t{1} << (bits - 1 - __builtin_ctzll(rest));
#endif
    return position >> bits << bits |
           (order == FK_SEQUENCY ? fk_sequency_of_dyadic(dyadic, bits) : dyadic);
}

/* What one register bit changes in the source or the destination. */
struct RegisterStep {
    int64_t bytes, sign;
    int64_t places[2]; /* the bits that it flips on each axis; no two register bits share any */
    uint32_t strided;
};

struct TileSide {
    char *data;
    fk_dtype dtype; /* Complex items are two real ones. */
    fk_order order;
    const void *signs;
    int64_t axis_strides[2];
    int64_t lengths[2]; /* The axes are padded with zeros from here on. */
    bool is_padded;
    /* The lowest register bits choose an item of an aligned vector, and maybe of a vector of signs.
     */
    int vector_bits, sign_vector_bits;
    const char *last_safe; /* A thread that starts after this address may not read whole vectors. */
    RegisterStep steps[MAX_REGISTER_BITS];
};

/* Each bit of a thread's or register's number flips some bits of its place in shared memory. A
 * thread bit's mask has its bit of the tile's index above those. A register bit's mask is in bytes,
 * and has the block of the cluster above those. A block's rank continues the number of its threads.
 */
constexpr int SHARED_MASK_BITS = 15, RANK_SHIFT = 24;
struct Round {
    int first_stage, stages; /* among the register bits */
    uint32_t thread_masks[MAX_THREAD_BITS + MAX_CLUSTER_BITS], register_masks[MAX_REGISTER_BITS];
};

struct TilePass {
    TileSide sides[2];
    int done, length_bits;
    int axis_bits, second_bits, strided_bits, flat_bits, tile_bits;
    int cluster_bits;
    int row_bits, groups; /* The base matrix has groups << row_bits rows. */
    const void *matrix;   /* NULL, or square blocks of 2^row_bits rows, each column by column */
    double factor;
    int64_t divisor;
    int divisor_bits; /* its logarithm, or -1 if it is no power of two */
    int *overflow;
    int round_count;
    uint32_t zero = 0; /* The kernel uses it to hide from the compiler that two values are equal. */
    Round rounds[MAX_ROUNDS]; /* The last round is also in the last place. */
    Loop<BATCH_OPERANDS> strided;
    int64_t flat_count;
    Loops<BATCH_OPERANDS> flat;
};

/* Only the kernels for these dtypes use vectors and clusters. */
inline bool has_usual_dtypes(fk_dtype work, const View &dst, const View &src) {
    auto is_usual = [&](fk_dtype part) {
        return part == work || (work == FK_FLOAT32 && (part == FK_FLOAT16 || part == FK_BFLOAT16));
    };
    return work != WIDE_WORK && is_usual(fk_part_dtype(dst.dtype)) &&
           is_usual(fk_part_dtype(src.dtype));
}

struct TilePlan {
    TilePass pass; /* without its matrix */
    int64_t blocks;
    int threads, shared_bytes;
    bool has_base, has_usual_dtypes;
    int64_t run_bytes[2]; /* the contiguous bytes of a tile in each array */
};

TilePlan plan_tile_pass(const DeviceProps &props, const AxisTransform &job, const Pass &pass,
                        const View &dst, const View &src);

/* Returns the base matrix in the layout of TilePass. */
const void *upload_matrix_blocks(const StreamGuard &stream, DeviceBuffer &scratch,
                                 fk_base_matrix base, fk_dtype work);

void launch_tile_pass(const StreamGuard &stream, const TilePlan &plan, fk_dtype work);
