#include "ops/hadamard/radix_plan.h"

#include "core/intmath.h"

static const fk_prefetch_range NO_PREFETCH = {0};

static int count_radix_steps(const fk_hadamard_kernels *kernels, int stages) {
    int steps = 0;
    for (; stages > 0; stages -= kernels->radix_stages) steps++;
    return steps;
}

/* Returns the stages of the next radix step, when `stages` are spread evenly over the fewest steps.
 */
static int stages_of_next_step(const fk_hadamard_kernels *kernels, int stages) {
    return stages <= kernels->radix_stages
               ? stages
               : (int)fk_ceil_div(stages, count_radix_steps(kernels, stages));
}

/* Returns the stage at which the in-register step ends. That step is the most expensive, so it
 * takes extra stages only to save a radix step. Its blocked form takes most of the total time, and
 * so prefetches at a rate that memory can follow. */
static int end_of_in_register_step(const fk_hadamard_kernels *kernels, int end) {
    int beyond = end - kernels->lane_stages, radix = kernels->radix_stages;
    if (beyond <= kernels->vector_stages) return end;
    if (kernels->blocked_stages && beyond > kernels->blocked_stages)
        return kernels->lane_stages + kernels->blocked_stages;
    return end - count_radix_steps(kernels, beyond - kernels->vector_stages) * radix;
}

static fk_strided3 points_along(fk_view2d view, ptrdiff_t point_stride, int stages) {
    return (fk_strided3){view.data, .point_stride = point_stride, .line = point_stride << stages,
                         .group = view.pitch};
}

void fk_run_stages_along(const fk_radix_steps *s, int first, int end) {
    const fk_hadamard_kernels *kernels = s->kernels;
    fk_view2d src = s->src;
    fk_prefetch_range output = s->output, next_input = s->next_input;
    int done = first;
    if (first < kernels->lane_stages || first == end) {
        done = first == end ? end : end_of_in_register_step(kernels, end);
        bool last = done == end;
        bool prefetches_both = last || done > kernels->lane_stages + kernels->vector_stages;
        kernels->in_register_stages(
            &(fk_in_register_job){last ? s->dst : s->buffer,
                                  src,
                                  s->lines,
                                  s->width,
                                  first,
                                  done,
                                  last ? s->scale : 1,
                                  {output, prefetches_both ? next_input : NO_PREFETCH}});
        src = s->buffer;
        output = NO_PREFETCH;
        if (prefetches_both) next_input = NO_PREFETCH;
    }
    while (done < end) {
        int stages = stages_of_next_step(kernels, end - done);
        bool last = done + stages == end;
        ptrdiff_t point_stride = fk_pow2(done) * kernels->size;
        kernels->radix(&(fk_radix_job){
            points_along(last ? s->dst : s->buffer, point_stride, stages),
            points_along(src, point_stride, stages), s->lines, s->width >> (done + stages),
            fk_pow2(done), stages, last ? s->scale : 1, last ? next_input : output});
        src = s->buffer;
        output = NO_PREFETCH;
        done += stages;
    }
}

static fk_strided3 points_across(fk_view2d view, int done, int stages) {
    ptrdiff_t point_stride = view.pitch * fk_pow2(done);
    return (fk_strided3){view.data, .point_stride = point_stride, .line = view.pitch,
                         .group = point_stride * fk_pow2(stages)};
}

void fk_run_stages_across(const fk_radix_steps *s, int end) {
    for (int done = 0, stages; done < end; done += stages) {
        stages = stages_of_next_step(s->kernels, end - done);
        int left = end - done - stages;
        fk_prefetch_range prefetch = !left                              ? s->next_input
                                     : left <= s->kernels->radix_stages ? s->output
                                                                        : NO_PREFETCH;
        const fk_view2d dst = left ? s->buffer : s->dst, src = done ? s->buffer : s->src;
        /* Adjacent lines without gaps are one line. */
        const int joined =
            dst.pitch == src.pitch && dst.pitch == s->width * s->kernels->size ? done : 0;
        s->kernels->radix(
            &(fk_radix_job){points_across(dst, done, stages), points_across(src, done, stages),
                            s->lines >> (done + stages), fk_pow2(done - joined), s->width << joined,
                            stages, left ? 1 : s->scale, prefetch});
    }
}
