/* Loops over fewer than 2^31 steps, which a kernel walks from a flat index without dividing. */
#pragma once

#include "gpu/cuda/layout.cuh"

/* The most loops that a tile can span: six axes, the parts of an item, and one to spare. */
constexpr int MAX_TILE_LOOPS = 8;

/* Divides numbers below 2^31 with one multiplication, by Granlund and Montgomery's method. */
struct Divisor {
    uint32_t value, multiplier, shift;

    Divisor() = default;
    Divisor(int64_t divisor) : value(uint32_t(divisor)), shift(ceil_log2(divisor)) {
        multiplier = uint32_t((((uint64_t{1} << shift) - value) << 32) / value + 1);
    }

    /* Returns the remainder, and leaves the quotient in `number`. */
    __host__ __device__ uint32_t take_digit(uint32_t &number) const {
        const uint32_t whole = number;
        number = (uint32_t(uint64_t{whole} * multiplier >> 32) + whole) >> shift;
        return whole - number * value;
    }
};

/* The first digit is the least significant. */
template <int OPERANDS> struct Digits {
    int count = 0;
    struct {
        Divisor extent;
        int64_t strides[OPERANDS];
    } at[MAX_TILE_LOOPS];

    void add(const Loop<OPERANDS> &loop) {
        if (loop.extent == 1) return;
        at[count].extent = loop.extent;
        std::copy_n(loop.strides, OPERANDS, at[count++].strides);
    }

    __host__ __device__ __forceinline__ Offsets<OPERANDS> offsets(uint32_t index) const {
        Offsets<OPERANDS> offsets = {};
        UNROLL()
        for (int i = 0; i < MAX_TILE_LOOPS; i++) {
            if (i == count) break;
            const uint32_t digit = at[i].extent.take_digit(index);
            for (int k = 0; k < OPERANDS; k++) offsets.of[k] += digit * at[i].strides[k];
        }
        return offsets;
    }
};

/* Shares the steps of some loops among the threads of a block. A task is one step of each loop but
 * one, along which it then advances by additions alone. Neighbouring threads take neighbouring
 * steps of the first loops. */
template <int OPERANDS> struct Walk {
    Digits<OPERANDS + 1> starts; /* The last operand counts steps along the walked loop. */
    int tasks;
    int extent, stride; /* of the walked loop, in steps */
    int64_t strides[OPERANDS];

    Walk() = default;

    /* `step_cost` is the number of instructions that a step takes. There is at least one loop. */
    Walk(const Loop<OPERANDS> *loops, int count, int threads, int step_cost) {
        constexpr int TASK_COST = 50;
        int64_t size = 1, before = 1, least_cost = INT64_MAX;
        int walked = 0;
        stride = 1;
        for (int i = 0; i < count; i++) size *= loops[i].extent;
        for (int i = 0; i < count; before *= loops[i++].extent) {
            const int64_t length = loops[i].extent, others = size / length;
            for (const int64_t room : {threads, 2 * threads, 3 * threads}) {
                const int64_t apart =
                    std::min(length, std::max(room / others, ceil_div(WARP, before)));
                const int64_t cost = ceil_div(others * apart, threads) *
                                     (TASK_COST + step_cost * ceil_div(length, apart));
                if (cost < least_cost) least_cost = cost, walked = i, stride = int(apart);
            }
        }
        extent = int(loops[walked].extent), tasks = int(size / extent * stride);
        for (int k = 0; k < OPERANDS; k++) strides[k] = loops[walked].strides[k] * stride;
        for (int i = 0; i < count; i++) {
            Loop<OPERANDS + 1> digit = {i == walked ? stride : loops[i].extent, {}};
            std::copy_n(loops[i].strides, OPERANDS, digit.strides);
            digit.strides[OPERANDS] = i == walked;
            starts.add(digit);
        }
    }

    /* Calls `body` with the offsets of each of this thread's steps, added to `origin`. */
    template <int UNROLLED = 1, class Body>
    __device__ __forceinline__ void run(Offsets<OPERANDS> origin, Body body) const {
#pragma unroll 1
        for (int task = threadIdx.x; task < tasks; task += blockDim.x) {
            const Offsets<OPERANDS + 1> start = starts.offsets(task);
            Offsets<OPERANDS> at;
            for (int k = 0; k < OPERANDS; k++) at.of[k] = origin.of[k] + start.of[k];
#pragma unroll UNROLLED
            for (int step = int(start.of[OPERANDS]); step < extent; step += stride) {
                body(at);
                for (int k = 0; k < OPERANDS; k++) at.of[k] += strides[k];
            }
        }
    }
};

/* Loops that are cut into pieces of equal length, so that no access needs a bounds check. Where the
 * length does not divide the loop, the last piece moves back and overlaps the one before it. */
template <int OPERANDS> struct Pieces {
    int count = 0;
    int64_t size = 1;
    struct {
        Divisor pieces;
        uint32_t length;
        int64_t last_start, strides[OPERANDS];
    } at[MAX_TILE_LOOPS];

    void add(const Loop<OPERANDS> &loop, int64_t length) {
        if (loop.extent == length) return;
        const int64_t pieces = ceil_div(loop.extent, length);
        if ((size *= pieces) > INT32_MAX) throw CudaError{cudaErrorInvalidConfiguration};
        at[count] = {pieces, uint32_t(length), loop.extent - length, {}};
        std::copy_n(loop.strides, OPERANDS, at[count++].strides);
    }

    /* The bits that are set in one operand's offset of any piece. */
    int64_t offset_bits(int operand) const {
        int64_t bits = 0;
        for (int i = 0; i < count; i++)
            bits |= (at[i].length | at[i].last_start) * at[i].strides[operand];
        return bits;
    }

    __host__ __device__ Offsets<OPERANDS> offsets(uint32_t index) const {
        Offsets<OPERANDS> offsets = {};
        UNROLL(1)
        for (int i = 0; i < count; i++) {
            int64_t start = int64_t(uint64_t{at[i].pieces.take_digit(index)} * at[i].length);
            start = start < at[i].last_start ? start : at[i].last_start;
            for (int k = 0; k < OPERANDS; k++) offsets.of[k] += start * at[i].strides[k];
        }
        return offsets;
    }
};
