/* A libFuzzer target for the planners: any shapes, strides and overlap inside one buffer. The best
 * ISA on several threads has to agree with the plain C kernels on one, given a dense input. */
#include <stdlib.h>
#include <string.h>

#include "core/dtypes.h"
#include "core/layout.h"
#include "core/temporary.h"
#include "runtime/dispatch.h"

enum { MEMORY_BYTES = 256 << 10, MAX_DIMS = 6, MAX_ITEMS = 20000 };

static const uint8_t *unread, *end;

static int take(int below) { return unread < end ? *unread++ % below : 0; }

typedef struct {
    fk_array array;
    ptrdiff_t shape[MAX_DIMS], strides[MAX_DIMS], offset, low, high;
} view;

/* Axes in any order, stepped, padded, reversed or repeated. False if it does not fit the buffer. */
static bool lay_out(view *v, int ndim, const ptrdiff_t *shape, fk_dtype dtype, ptrdiff_t size) {
    int order[MAX_DIMS] = {5, 4, 3, 2, 1, 0};
    ptrdiff_t step = size;
    v->low = 0, v->high = size;
    for (int i = 0; i < MAX_DIMS; i++) {
        int other = i + take(MAX_DIMS - i), axis = order[other], how = take(16);
        order[other] = order[i];
        if (axis >= ndim) continue;
        if (step > 4 * MEMORY_BYTES) return false;
        step = how == 1   ? 2 * step
               : how == 2 ? 3 * step
               : how == 3 ? step + take(256)
               : how == 4 ? fk_round_up(step, 1024)
                          : step;
        v->shape[axis] = shape[axis];
        v->strides[axis] = how == 5 ? 0 : how == 6 ? take(256) - 128 : how > 12 ? -step : step;
        *(v->strides[axis] < 0 ? &v->low : &v->high) +=
            fk_max(shape[axis] - 1, 0) * v->strides[axis];
        step *= fk_max(shape[axis], 1);
    }
    const ptrdiff_t spare = MEMORY_BYTES - (v->high - v->low), shift = take(256);
    v->offset = (take(2) ? shift : spare - shift) - v->low;
    v->array = (fk_array){NULL, v->shape, v->strides, size, ndim, dtype};
    return shift <= spare && fk_array_size(&v->array) <= MAX_ITEMS;
}

static void copy_items(const fk_array *dst, const fk_array *src, int axis, char *dst_item,
                       const char *src_item) {
    if (axis == dst->ndim) memcpy(dst_item, src_item, dst->itemsize);
    for (ptrdiff_t i = 0; axis < dst->ndim && i < dst->shape[axis] && fk_array_size(dst); i++)
        copy_items(dst, src, axis + 1, dst_item + i * dst->strides[axis],
                   src_item + i * src->strides[axis]);
}

static fk_status run_on(fk_call call, char *in, char *out, fk_isa isa, int threads) {
    call.config = (fk_config){threads, FK_DEVICE_CPU, isa};
    call.in->data = in, call.out->data = out;
    return fk_run(&call);
}

/* Fills in the operation's arguments and the result's shape, and returns the result's dtype. */
static fk_dtype choose_call(fk_call *call, fk_dtype dtype, int ndim, ptrdiff_t *shape,
                            fk_base_matrix *bases) {
    static const uint8_t packed_signs[] = {0, 10, 6, 13}; /* of order 4, and not symmetric */
    static const int64_t signs[] = {1, -1, -1, 1, -1, 1, 1, 1};
    const int axis = take(ndim);
    if (call->op == FK_COPY) {
        if (dtype == FK_BYTES) return dtype;
        call->params.copy = (fk_copy_params){.is_cast = true, .saturates = take(2)};
        return take(FK_COMPLEX64);
    }
    if (call->op == FK_REDUCE) {
        fk_reduce_params *reduce = &call->params.reduce;
        *reduce = (fk_reduce_params){take(3) ? 1u << axis : (uint64_t)~take(64),
                                     .has_indices = true, .n_extrema = 1, .extrema = {take(3)}};
        reduce->nan = fk_nan_policy_for(dtype, reduce->extrema[0] != FK_ABSMAX && take(2), take(2));
        reduce->marks_all_nan = reduce->nan == FK_NAN_LOSES;
        reduce->is_swapped = fk_dtype_size(dtype) > 1 && take(2);
        for (int i = 0; i < ndim; i++) shape[i] = reduce->axes >> i & 1 ? 1 : shape[i];
        return FK_INT8 + take(4);
    }
    if (call->op == FK_TOP_K) {
        const bool is_flat = !take(4);
        call->params.top_k =
            (fk_top_k_params){axis, is_flat, fk_dtype_size(dtype) > 1 && take(2), take(2)};
        ptrdiff_t length = 1;
        for (int i = 0; i < ndim; i++)
            if (is_flat || i == axis) length *= shape[i], shape[i] = 1;
        shape[axis] = 1 + take(256) * (take(8) ? 1 : 37) % length;
        return dtype;
    }
    fk_hadamard_params *params = &call->params.hadamard;
    *params = (fk_hadamard_params){
        1u << axis,       .factor = 1,       .divisor = 1 + take(3), .work = FK_INT32 + take(2),
        .order = take(3), .inverse = take(2)};
    shape[axis] = fk_pow2(take(15));
    const int variant = take(5), other = take(ndim);
    if (variant == 1) params->block = shape[axis], shape[axis] *= 1 + take(5);
    if (variant == 2) params->axes |= 1u << other, shape[other] = fk_pow2(take(8));
    if (variant == 3 && shape[axis] >= 4)
        bases[axis] = (fk_base_matrix){4, packed_signs, NULL}, params->bases = bases,
        params->order = FK_NATURAL;
    static const fk_base_matrix outer = {4, packed_signs, NULL};
    if (params->bases && shape[axis] >= 16 && take(2)) bases[axis].outer = &outer;
    if (variant == 4)
        params->work = FK_INT64, params->signs = signs, params->block = params->signs_length = 8,
        shape[axis] *= 8;
    if (params->work == FK_INT32) return FK_INT32;
    params->has_wide_sums = take(2), params->checks_range = take(2);
    return FK_INT32 + take(2);
}

/* Codes with float32 scales, whose blocks and rotations may have any lengths. Decoding takes any
 * bytes as its parts. */
static fk_call draw_quantize_call(fk_call call, const fk_array *values, view parts[2]) {
    fk_quantize_params *params = &call.params.quantize;
    const int last = values->ndim - 1;
    const ptrdiff_t length = values->shape[last];
    ptrdiff_t block = fk_min(1 + take(256), length),
              rotation = fk_min(fk_pow2(take(15)), length & -length);
    while (length % block) block++;
    *params = (fk_quantize_params){{(uint64_t)(rotation > 1) << last, rotation, .factor = 0.3f,
                                    .divisor = 1, .work = FK_FLOAT32,
                                    .inverse = call.op == FK_DEQUANTIZE},
                                   block,
                                   1,
                                   block % 2 || take(2) ? FK_INT8_CODES : FK_INT4_CODES,
                                   .scale_type = FK_FLOAT32_SCALES};
    for (int i = FK_CODES; i <= FK_SCALES; i++) {
        view *v = &parts[i];
        memcpy(v->shape, values->shape, sizeof v->shape);
        v->shape[last] =
            i == FK_CODES ? length * fk_code_bits(params->code_type) / 8 : length / block;
        v->array = (fk_array){NULL,         v->shape,
                              v->strides,   i == FK_CODES ? 1 : 4,
                              values->ndim, i == FK_CODES ? FK_UINT8 : FK_FLOAT32};
        for (ptrdiff_t axis = last, stride = v->array.itemsize; axis >= 0;
             stride *= v->shape[axis--])
            v->strides[axis] = stride;
    }
    return call;
}

/* The values lie in the first half of `memory`, and the parts in the second. */
static void run_quantize_call(fk_call call, view *values, view parts[2], char *memory, fk_isa isa,
                              int threads) {
    const bool decodes = call.op == FK_DEQUANTIZE;
    values->array.data = memory + values->offset;
    *(decodes ? call.out : call.in) = values->array, *(decodes ? &call.n_in : &call.n_out) = 2;
    for (int i = FK_CODES; i <= FK_SCALES; i++) {
        parts[i].array.data = memory + MEMORY_BYTES + i * MAX_ITEMS;
        (decodes ? call.in : call.out)[i] = parts[i].array;
    }
    if (run_on(call, call.in->data, call.out->data, isa, threads) != FK_OK) abort();
}

static int fuzz_quantize(fk_call call, int ndim, const char *pristine, fk_isa isa, int threads) {
    static _Alignas(4) char memory[2][2 * MEMORY_BYTES];
    const fk_dtype dtype = take(2) ? FK_FLOAT32 : FK_BFLOAT16;
    ptrdiff_t shape[MAX_DIMS];
    for (int axis = 0; axis < ndim; axis++)
        shape[axis] = (1 + take(256)) << take(axis == ndim - 1 ? 12 : 1);
    view values, parts[2];
    if (!lay_out(&values, ndim, shape, dtype, fk_dtype_size(dtype)) ||
        fk_may_overlap_itself(&values.array))
        return -1;
    call = draw_quantize_call(call, &values.array, parts);
    for (int run = 0; run < 2; run++) {
        /* Without the bits 0x40 every float is small, so no NaN, whose bits may differ, can arise.
         */
        for (int i = 0; i < 2 * MEMORY_BYTES; i++)
            memory[run][i] = pristine[i % MEMORY_BYTES] & ~0x40;
        run_quantize_call(call, &values, parts, memory[run], run ? FK_SCALAR : isa,
                          run ? 1 : threads);
    }
    if (memcmp(memory[0], memory[1], sizeof memory[0]) != 0) abort();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static char *pristine, *got, *want;
    static fk_isa best = FK_ISA_COUNT;
    if (!pristine) {
        fk_init();
        while (!fk_cpu_has(--best)) continue;
        pristine = malloc(MEMORY_BYTES), got = malloc(MEMORY_BYTES), want = malloc(MEMORY_BYTES);
        for (int i = 0; i < MEMORY_BYTES; i++)
            pristine[i] = (char)(rand() % 4 ? rand() : -(rand() % 2));
    }
    unread = data, end = data + size;
    fk_call call = {.op = take(FK_OP_COUNT), .place = {FK_HOST, NULL}, .n_in = 1, .n_out = 1};
    const int ndim = 1 + take(MAX_DIMS), threads = 1 + take(5);
    if (call.op == FK_QUANTIZE || call.op == FK_DEQUANTIZE)
        return fuzz_quantize(call, ndim, pristine, best, threads);
    const fk_dtype dtype = call.op == FK_COPY && take(2)
                               ? FK_BYTES
                               : take(call.op == FK_HADAMARD ? FK_UINT64 + 1 : FK_COMPLEX64);
    const ptrdiff_t item = dtype == FK_BYTES ? 1 + take(take(2) ? 256 : 16) : fk_dtype_size(dtype);
    const bool selects = call.op == FK_REDUCE || call.op == FK_TOP_K;
    ptrdiff_t shape[MAX_DIMS];
    fk_base_matrix bases[MAX_DIMS] = {{0}};
    for (int axis = 0; axis < ndim; axis++) shape[axis] = selects + take(256) * (take(8) ? 1 : 37);
    view in, out;
    if (!lay_out(&in, ndim, shape, dtype, item)) return -1;
    const fk_dtype result = choose_call(&call, dtype, ndim, shape, bases);
    if (!lay_out(&out, ndim, shape, result, result == FK_BYTES ? item : fk_dtype_size(result)) ||
        fk_may_overlap_itself(&out.array))
        return -1;
    in.array.data = got + in.offset, out.array.data = got + out.offset;
    if (selects && fk_may_overlap(&in.array, &out.array)) return -1;
    call.in[0] = in.array, call.out[0] = out.array;
    /* The values of top_k are its first output. Its indices are compared in arrays of their own. */
    static int64_t indices[2][MAX_ITEMS];
    ptrdiff_t index_strides[MAX_DIMS];
    fk_dense_strides(index_strides, &out.array, 8);
    call.out[1] = (fk_array){(char *)indices[0], out.shape, index_strides, 8, ndim, FK_INT64};
    call.n_out += call.op == FK_TOP_K;

    memcpy(got, pristine, MEMORY_BYTES), memcpy(want, pristine, MEMORY_BYTES);
    fk_process_thresholds.cpu =
        (fk_tuning){fk_pow2(take(20)), fk_pow2(take(24)), fk_pow2(take(24)), fk_pow2(take(24)),
                    fk_pow2(take(24)), fk_pow2(take(24)), fk_pow2(take(24)), 4096};
    const fk_status status = run_on(call, got + in.offset, got + out.offset, best, threads);
    fk_temporary packed;
    fk_temporary_like(&packed, &in.array, dtype, item);
    copy_items(&packed.array, &in.array, 0, packed.array.data, pristine + in.offset);
    call.in[0] = packed.array, call.out[1].data = (char *)indices[1];
    if (dtype == FK_BYTES)
        copy_items(&out.array, &packed.array, 0, want + out.offset, packed.array.data);
    else if (run_on(call, packed.array.data, want + out.offset, FK_SCALAR, 1) != status)
        abort();
    free(packed.array.data);
    if (status != FK_OVERFLOW && memcmp(got, want, MEMORY_BYTES) != 0) abort();
    if (call.n_out == 2 && memcmp(indices[0], indices[1], fk_array_bytes(&call.out[1])) != 0)
        abort();
    return 0;
}
