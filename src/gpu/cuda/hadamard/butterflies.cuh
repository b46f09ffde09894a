/* What the kernels for contiguous rows share: the description of a pass, and runs of items. */
#pragma once

#include "gpu/cuda/convert.cuh"
#include "gpu/cuda/hadamard/plan.cuh"
#include "gpu/cuda/hadamard/stages.cuh"

/* A pass that writes a dense array of `count` items. Signs repeat every `signs_length` items. */
struct FastPass {
    void *dst;
    const void *src;
    fk_dtype dst_dtype, src_dtype;
    int64_t count;
    int stages;
    float factor;
    const float *signs_before, *signs_after;
    unsigned signs_length;
    /* A source that is not dense has rows of `src_length` items, `src_stride` apart, which are
     * padded with zeros to `length`. Its last item lies before `src_end`. */
    bool is_dense;
    int length, src_length;
    int64_t src_stride;
    const char *src_end;
};

/* Stages along contiguous items. */
void launch_row_pass(const StreamGuard &stream, const FastPass &pass);
int max_row_stages(const StreamGuard &stream);

/* A thread loads runs of 2^RUN_BITS items, which are 16 bytes or more. */
constexpr int RUN_BITS = 3, RUN = 1 << RUN_BITS;

template <class Item, int COUNT>
struct alignas(COUNT * sizeof(Item) < 16 ? COUNT * sizeof(Item) : 16) Run {
    Item items[COUNT];
};

/* The words of a run, which the compiler keeps in registers as they are. */
template <class Item> using RunWords = Packed<uint32_t, RUN * sizeof(Item) / 4>;

/* Calls `body` with the data as a pointer to its real type, so that the choice is made once. */
template <class Body> __device__ void with_type(const void *data, fk_dtype dtype, Body body) {
    if (dtype == FK_FLOAT32)
        body(static_cast<float *>(const_cast<void *>(data)));
    else if (dtype == FK_FLOAT16)
        body(static_cast<__half *>(const_cast<void *>(data)));
    else
        body(static_cast<__nv_bfloat16 *>(const_cast<void *>(data)));
}

template <class Pointer> using ItemOf = std::remove_pointer_t<Pointer>;
