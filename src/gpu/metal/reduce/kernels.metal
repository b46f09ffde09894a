/* Reductions compare integer keys, because Metal may flush subnormals. Merging is by (key,
 * position), so the answer does not depend on how the work was split. */

inline int64_t highest_key() { return int64_t(~uint64_t(0) >> 1); }

inline uint64_t read_bits(device const uchar *bytes, int64_t offset, uint size) {
    if (size == 4) return load_as<uint>(bytes, offset);
    if (size == 2) return load_as<ushort>(bytes, offset);
    return size == 1 ? load_as<uchar>(bytes, offset) : load_as<uint64_t>(bytes, offset);
}

/* Results may lie at any address. */
inline void write_bits(device uchar *bytes, int64_t offset, uint size, uint64_t bits) {
    for (uint i = 0; i < size; i++) bytes[offset + i] = uchar(bits >> 8 * i);
}

inline int64_t key_of(constant Reduction &job, uint64_t item) {
    uint64_t bits = job.is_bool ? uint64_t(item != 0) : item << (64 - 8 * job.item_bytes);
    if (job.is_magnitude && int64_t(bits) < 0) bits = ~bits + 1;
    bits = (bits & job.keep) ^ job.flip;
    if (job.max_non_nan == 0) return int64_t(bits + job.bias);
    const int64_t magnitude = int64_t(bits) & highest_key();
    if (magnitude > int64_t(job.max_non_nan)) return job.skips_nan ? ~highest_key() : highest_key();
    return int64_t(bits) < 0 ? -magnitude : magnitude;
}

/* Scalars, because a structure can be copied only within one address space. */
inline void merge(thread int64_t &key, thread uint &position, int64_t other_key,
                  uint other_position) {
    if (other_key > key || (other_key == key && other_position < position)) {
        key = other_key;
        position = other_position;
    }
}

inline void merge_across_simd_group(thread int64_t &key, thread uint &position, ushort mask) {
    const uint low = simd_shuffle_xor(uint(key), mask),
               high = simd_shuffle_xor(uint(uint64_t(key) >> 32), mask);
    merge(key, position, int64_t(uint64_t(high) << 32 | low), simd_shuffle_xor(position, mask));
}

inline int64_t offset_of_position(constant Loops &reduced, uint position) {
    int64_t offset = 0;
    for (uint i = 0; i < reduced.count; i++)
        offset += int64_t(position / uint(reduced.at[i].strides[FLAT]) % reduced.at[i].extent) *
                  reduced.at[i].strides[INPUT];
    return offset;
}

kernel void reduce_slices(constant Reduction &job [[buffer(0)]], device uchar *values [[buffer(1)]],
                          device uchar *second [[buffer(2)]],
                          device const uchar *third [[buffer(3)]],
                          device Partial *scratch [[buffer(4)]],
                          threadgroup Partial *exchanged [[threadgroup(0)]],
                          uint group_in_part [[threadgroup_position_in_grid]],
                          uint thread_index [[thread_position_in_threadgroup]],
                          uint threads [[threads_per_threadgroup]],
                          uint simd_width [[threads_per_simdgroup]]) {
    device uchar *indices = job.part.bound_at[1] == 1 ? values : second;
    device const uchar *input = third;
    if (job.part.bound_at[2] != 3) input = job.part.bound_at[2] == 1 ? values : second;
    const uint group = job.part.first_group + group_in_part;
    const uint output_threads = 1u << job.rank_bits, outputs = threads >> job.rank_bits,
               parts = job.merges_parts ? 1 : job.parts;
    const uint rank = thread_index >> job.first_rank_bit & (output_threads - 1),
               part = group % parts;
    const uint slice =
        group / parts * outputs +
        (job.first_rank_bit ? thread_index % outputs : thread_index >> job.rank_bits);
    const bool exists = slice < job.kept.size;
    const Offsets at = offsets_at(job.kept, exists ? slice : 0);
    const int64_t start = job.origins[INPUT] + at.of[INPUT];
    device Partial *partials = scratch + 1;

    int64_t key = ~highest_key();
    uint position = ~0u;
    for (uint i = rank; exists && job.merges_parts && i < job.parts; i += output_threads)
        merge(key, position, partials[i * job.kept.size + slice].key,
              partials[i * job.kept.size + slice].position);
    for (uint i = part * output_threads + rank; exists && !job.merges_parts && i < job.reduced.size;
         i += parts * output_threads) {
        const Offsets item = offsets_at(job.reduced, i);
        merge(key, position, key_of(job, read_bits(input, start + item.of[INPUT], job.item_bytes)),
              uint(item.of[FLAT]));
    }

    /* The threads of a slice merge by shuffles inside each SIMD-group, and then across groups in
     * threadgroup memory. */
    uint distance = 1u << job.first_rank_bit;
    const uint span = distance * output_threads;
    for (; distance < min(span, simd_width); distance *= 2)
        merge_across_simd_group(key, position, ushort(distance));
    exchanged[thread_index].key = key;
    exchanged[thread_index].position = position;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (rank != 0 || !exists) return;
    for (uint other = thread_index + distance; other < thread_index + span; other += distance)
        merge(key, position, exchanged[other].key, exchanged[other].position);

    if (parts > 1) {
        partials[part * job.kept.size + slice].key = key;
        partials[part * job.kept.size + slice].position = position;
        return;
    }
    const uint64_t winner =
        read_bits(input, start + offset_of_position(job.reduced, position), job.item_bytes);
    if (job.skips_nan && key == ~highest_key()) scratch[0].position = 1;
    /* Everything is then NaN or the worst infinity, and NumPy lets those tie. */
    if (job.nan_ties_infinity && key == -int64_t(job.max_non_nan)) position = 0;
    if (job.wants_values)
        write_bits(values, job.origins[VALUES] + at.of[VALUES], job.item_bytes,
                   job.is_bool ? uint64_t(winner != 0) : winner);
    write_bits(indices, job.origins[INDICES] + at.of[INDICES], job.index_bytes,
               job.index_is_bool ? uint(position != 0) : position);
}
