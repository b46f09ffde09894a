/* The call frame: what the bindings fill in, and what every backend receives. */
#ifndef FASTKERN_H
#define FASTKERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* NumPy's limit, and few enough for a set of axes to be the bits of a uint64_t. */
enum { FK_MAX_DIMS = 64 };

typedef enum {
    FK_BOOL,
    FK_INT8,
    FK_INT16,
    FK_INT32,
    FK_INT64,
    FK_UINT8,
    FK_UINT16,
    FK_UINT32,
    FK_UINT64,
    FK_FLOAT16,
    FK_BFLOAT16,
    FK_FLOAT32,
    FK_FLOAT64,
    FK_COMPLEX64,
    FK_COMPLEX128,
    FK_TIME,  /* datetime64 and timedelta64: int64 whose least value is NaT */
    FK_BYTES, /* anything else: it can be copied, but not interpreted */
    FK_DTYPE_COUNT
} fk_dtype;

/* A view of memory. Shape and strides are borrowed. Strides count bytes and may be zero or
 * negative, and `data` may have any alignment. */
typedef struct {
    char *data;
    const ptrdiff_t *shape;
    const ptrdiff_t *strides;
    ptrdiff_t itemsize;
    int ndim;
    fk_dtype dtype;
} fk_array;

typedef enum { FK_NATURAL, FK_SEQUENCY, FK_DYADIC } fk_order;

/* The matrix to multiply by (H_m, or its transpose) for a length of m * 2^k. Each of its `order`
 * rows has a byte for every four entries. Bits 0 to 2 tell which of the last three differ from the
 * first, and bit 3 that the first is -1. */
typedef struct {
    ptrdiff_t order;
    const uint8_t *packed_signs;
} fk_base_matrix;

/* Transforms `in` into `out` along each of `axes`, from the highest down. Where `out` is longer
 * than `in` on such an axis, the input is padded with zeros; where shorter, it is cut. */
typedef struct {
    uint64_t axes;
    ptrdiff_t block;             /* the length of each transform, or 0 for the whole axis */
    const fk_base_matrix *bases; /* by axis; NULL, or NULL quads, for a power of two */
    const void *signs;           /* NULL, or a contiguous, aligned vector of the working type */
    ptrdiff_t signs_length;      /* that of the axis, or of a block */
    double factor;               /* multiplies a floating result */
    int64_t divisor;             /* floor-divides an integer result */
    fk_dtype work;               /* float32, float64, int32 or int64 */
    fk_order order;
    bool inverse;
    bool signs_are_on_gpu; /* otherwise they are on the host, as the bases always are */
    /* For int64 work: the sums may need more than 64 bits before their division. The divisor times
     * the largest sign is then below 2^31. Otherwise integer sums are modular. */
    bool has_wide_sums;
    /* For int64 work: `out` may be unable to hold some result, so a GPU is waited for, to tell
     * FK_OVERFLOW. */
    bool checks_range;
} fk_hadamard_params;

typedef enum { FK_MAX, FK_MIN, FK_ABSMAX } fk_reduce_kind;

/* One thing to look for. Its results are laid over the input's axes, with strides that are ignored
 * on the reduced ones. A result whose `data` is NULL is not wanted. */
typedef struct {
    fk_reduce_kind kind;
    fk_array values;  /* of the input's dtype */
    fk_array indices; /* bool or any integer; counts the reduced axes in C order */
} fk_extremum;

/* The reduced axes are not empty, and no result overlaps the input. Two extrema are a minimum and a
 * maximum that want the same kinds of result. Indices need one reduced axis, or all of them. */
typedef struct {
    uint64_t axes;
    bool skip_nan;
    bool sync_for_nan; /* whether a GPU is waited for, to tell FK_ALL_NAN */
    int n_extrema;
    fk_extremum extrema[2];
} fk_reduce_params;

typedef enum { FK_HADAMARD, FK_REDUCE, FK_COPY } fk_op;

enum { FK_HOST = -1 };

/* Where a call's arrays live: on the host, or on a GPU, whose work is then queued on `stream`. */
typedef struct {
    int gpu;
    void *stream;
} fk_device_stream;

/* A copy has no arguments: `in` and `out` have one shape and one item size. A reduction has no
 * `out`. Otherwise `in` and `out` may overlap, and the result is as if `in` were read first. */
typedef struct {
    fk_op op;
    fk_device_stream place;
    fk_array in, out;
    union {
        fk_hadamard_params hadamard;
        fk_reduce_params reduce;
    };
} fk_call;

typedef enum {
    FK_OK,
    FK_ALL_NAN,           /* done, but `skip_nan` left some slice with nothing */
    FK_OVERFLOW,          /* an integer result does not fit, so the output is meaningless */
    FK_NO_MEMORY,         /* nothing was written */
    FK_PENDING,           /* not run yet */
    FK_PENDING_SMALL,     /* nor this, which fk_run_many has set aside for one thread */
    FK_NEED_RATES,        /* nothing was done: set the cost model's rates, then call again */
    FK_NEED_GPU_LIBRARY,  /* nothing was done: look for the GPU library, then call again */
    FK_GPU_UNSUPPORTED,   /* the GPU was demanded and cannot take this call */
    FK_GPU_OUT_OF_MEMORY, /* it is out of memory, and the output is untouched */
    FK_GPU_FAILED,        /* the output is untouched */
    FK_GPU_PARTIAL_WRITE, /* the output is partly written */
    FK_GPU_FELL_BACK      /* done on the CPU, after the GPU failed */
} fk_status;

/* Runs a call where it is best run, and records that as this thread's route. The statuses that
 * speak of the GPU leave their explanation in the route's reason. */
fk_status fk_run(const fk_call *call);

/* Runs the calls whose status is FK_PENDING, in any order, and sets those statuses. No call's
 * result overlaps another call. Where a call needs something or fails, this returns its status and
 * `position`, and others may stay pending; a GPU's refusal is found before anything has run. */
fk_status fk_run_many(const fk_call *calls, fk_status *statuses, ptrdiff_t count,
                      ptrdiff_t *position);

#endif
