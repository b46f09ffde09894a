/* A thread for each word, in the destination's order. */
kernel void copy_words(constant Copy &job [[buffer(0)]], device uchar *dst [[buffer(1)]],
                       device const uchar *other [[buffer(2)]],
                       uint group_in_part [[threadgroup_position_in_grid]],
                       uint thread_index [[thread_position_in_threadgroup]],
                       uint threads [[threads_per_threadgroup]]) {
    device const uchar *src = job.part.bound_at[1] == 1 ? (device const uchar *)dst : other;
    const uint index = (job.part.first_group + group_in_part) * threads + thread_index;
    if (index >= job.words.size) return;
    const Offsets at = offsets_at(job.words, index);
    const int64_t dst_offset = job.origins[DST] + at.of[DST],
                  src_offset = job.origins[SRC] + at.of[SRC];
    switch (job.word_bytes) {
    case 1: store_as<uchar>(dst, dst_offset, load_as<uchar>(src, src_offset)); break;
    case 2: store_as<ushort>(dst, dst_offset, load_as<ushort>(src, src_offset)); break;
    case 4: store_as<uint>(dst, dst_offset, load_as<uint>(src, src_offset)); break;
    case 8: store_as<uint2>(dst, dst_offset, load_as<uint2>(src, src_offset)); break;
    default: store_as<uint4>(dst, dst_offset, load_as<uint4>(src, src_offset));
    }
}
