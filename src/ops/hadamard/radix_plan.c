#include "ops/hadamard/radix_plan.h"

#include "core/intmath.h"

static const fk_fetch NO_FETCH = {0};

static int count_sweeps(const fk_hadamard_kernels *kernels, int stages) {
    int sweeps = 0;
    for (; stages > 0; stages -= kernels->radix_stages) sweeps++;
    return sweeps;
}

/* The next sweep's share, when the stages are spread evenly over the fewest sweeps. */
static int next_share(const fk_hadamard_kernels *kernels, int stages) {
    return stages <= kernels->radix_stages
               ? stages
               : (int)fk_ceil_div(stages, count_sweeps(kernels, stages));
}

/* Where the head stops. It takes no more than it must to save a sweep, being the dearest one. A
 * deep head takes most of the time, and so prefetches at a pace that memory can follow. */
static int end_of_head(const fk_hadamard_kernels *kernels, int end) {
    int beyond = end - kernels->lane_stages, radix = kernels->radix_stages;
    if (beyond <= kernels->head_stages) return end;
    if (kernels->deep_stages && beyond > kernels->deep_stages)
        return kernels->lane_stages + kernels->deep_stages;
    return end - count_sweeps(kernels, beyond - kernels->head_stages) * radix;
}

static fk_legs legs_along(fk_sheet sheet, ptrdiff_t leg, int stages) {
    return (fk_legs){sheet.data, .leg = leg, .line = leg << stages, .group = sheet.pitch};
}

void fk_sweep_along(const fk_sweeps *s, int first, int end) {
    const fk_hadamard_kernels *kernels = s->kernels;
    fk_sheet src = s->src;
    fk_fetch output = s->output, next_input = s->next_input;
    int done = first;
    if (first < kernels->lane_stages || first == end) {
        done = first == end ? end : end_of_head(kernels, end);
        bool last = done == end;
        bool fetches_both = last || done > kernels->lane_stages + kernels->head_stages;
        kernels->head(&(fk_head_job){last ? s->dst : s->stage,
                                     src,
                                     s->lines,
                                     s->width,
                                     first,
                                     done,
                                     last ? s->scale : 1,
                                     {output, fetches_both ? next_input : NO_FETCH}});
        src = s->stage;
        output = NO_FETCH;
        if (fetches_both) next_input = NO_FETCH;
    }
    while (done < end) {
        int stages = next_share(kernels, end - done);
        bool last = done + stages == end;
        ptrdiff_t leg = fk_pow2(done) * kernels->size;
        kernels->radix(&(fk_radix_job){legs_along(last ? s->dst : s->stage, leg, stages),
                                       legs_along(src, leg, stages), s->lines,
                                       s->width >> (done + stages), fk_pow2(done), stages,
                                       last ? s->scale : 1, last ? next_input : output});
        src = s->stage;
        output = NO_FETCH;
        done += stages;
    }
}

static fk_legs legs_across(fk_sheet sheet, int done, int stages) {
    ptrdiff_t leg = sheet.pitch * fk_pow2(done);
    return (fk_legs){sheet.data, .leg = leg, .line = sheet.pitch, .group = leg * fk_pow2(stages)};
}

void fk_sweep_across(const fk_sweeps *s, int end) {
    for (int done = 0, stages; done < end; done += stages) {
        stages = next_share(s->kernels, end - done);
        int left = end - done - stages;
        fk_fetch fetch = !left                              ? s->next_input
                         : left <= s->kernels->radix_stages ? s->output
                                                            : NO_FETCH;
        s->kernels->radix(&(fk_radix_job){legs_across(left ? s->stage : s->dst, done, stages),
                                          legs_across(done ? s->stage : s->src, done, stages),
                                          s->lines >> (done + stages), fk_pow2(done), s->width,
                                          stages, left ? 1 : s->scale, fetch});
    }
}
