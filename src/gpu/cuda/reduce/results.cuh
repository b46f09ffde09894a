/* Writes the results of one slice. */
#pragma once

#include "gpu/cuda/reduce/keys.cuh"
#include "gpu/cuda/reduce/params.cuh"

template <class K>
__device__ __noinline__ void
write_unusual_results(const ReduceParams &job, const Extremum &extremum, char *value,
                      char *index_at, typename K::Key key, typename K::Bits winner, int64_t index) {
    if (key == K::LOWEST && job.all_nan) *job.all_nan = 1;
    if (key == K::LOWEST && job.marks_all_nan) index = -1;
    /* Everything is then NaN or the worst infinity, and NumPy lets those tie. */
    if (K::IS_FLOAT && extremum.rule.nan_ties_infinity &&
        key == -typename K::Key(K::top(extremum.rule.max_non_nan)))
        index = 0;
    if (extremum.values) store_bytes(value, K::result_of(winner, extremum.rule), sizeof winner);
    if (extremum.indices)
        store_bytes(index_at, extremum.index_type == FK_BOOL ? index != 0 : index,
                    extremum.index_size);
}

/* `value` and `index_at` are the slice's places in those of the extremum's outputs that exist. */
template <class K>
__device__ __forceinline__ void write_results(const ReduceParams &job, const Extremum &extremum,
                                              char *value, char *index_at, typename K::Key key,
                                              typename K::Bits winner, int64_t index) {
    const bool is_worst = K::IS_FLOAT ? key <= -typename K::Key(K::top(extremum.rule.max_non_nan))
                                      : sizeof winner == 8 && key == K::LOWEST;
    if (!job.has_usual_outputs || is_worst)
        return write_unusual_results<K>(job, extremum, value, index_at, key, winner, index);
    if (job.wants_values) as<typename K::Bits>(global(value)) = K::result_of(winner, extremum.rule);
    if (job.wants_index && extremum.index_size == 8) as<int64_t>(global(index_at)) = index;
    if (job.wants_index && extremum.index_size == 4) as<int32_t>(global(index_at)) = int32_t(index);
}

/* Selecting, unlike indexing, keeps the offsets in registers. */
__device__ inline int64_t offset_for(int which, const Offsets<KEPT_OPERANDS> &at, int output) {
    return which ? at.of[output + PER_EXTREMUM] : at.of[output];
}

template <class K>
__device__ __forceinline__ void write_results(const ReduceParams &job, int which,
                                              const Offsets<KEPT_OPERANDS> &at, typename K::Key key,
                                              typename K::Bits winner, int64_t index) {
    const Extremum &extremum = job.extrema[which];
    write_results<K>(job, extremum, extremum.values + offset_for(which, at, VALUES),
                     extremum.indices + offset_for(which, at, INDICES), key, winner, index);
}
