/* What the runtime knows of an operation. Each operation defines its entry in its own op.c. */
#ifndef FK_OPS_OP_H
#define FK_OPS_OP_H

#include "core/parallel.h"
#include "fastkern.h"

/* The kinds of work whose speed the cost model knows. A long transform needs more than one pass
 * through memory. */
typedef enum {
    FK_SHORT_TRANSFORM,
    FK_LONG_TRANSFORM,
    FK_REDUCTION,
    FK_COPYING,
    FK_WORKLOAD_COUNT
} fk_workload;

/* The plain C kernels that compute take about this many times as long as the vector kernels. */
enum { FK_SCALAR_EFFORT = 4 };

typedef struct {
    fk_workload workload;
    ptrdiff_t bytes; /* the size that the CPU's time grows with */
    double effort;   /* the time on one thread, relative to that of the workload's rate */
} fk_cost;

typedef struct {
    /* Fills the kernel table of an ISA that this processor has. */
    void (*init)(fk_isa isa);

    /* Every allocation is made before anything is written. */
    fk_status (*run_cpu)(fk_cpu_context *cpu, const fk_call *call);

    fk_cost (*cost)(const fk_call *call);

    /* Returns the number of equal, independent calls that the call can be cut into along `axis`, or
     * 1. Each takes an equal share of every operand that is longer than 1 on that axis. */
    ptrdiff_t (*count_pieces)(const fk_call *call, int axis);

    /* Whether a GPU may write the first output over the first input, if their layouts agree. */
    bool works_in_place;
} fk_op_info;

#define FK_OP(id, name) extern const fk_op_info fk_##name##_op;
#include "ops/ops.def"

extern const fk_op_info *const fk_ops[FK_OP_COUNT];

/* Fills the kernel tables of the conversions and of every operation, for one ISA. */
void fk_init_kernels(fk_isa isa);

#endif
