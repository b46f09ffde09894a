/* A thread for each word, in the destination's order. */
kernel void copy_words(constant Copy &job [[buffer(0)]], device uchar *to [[buffer(1)]],
                       device const uchar *from [[buffer(2)]],
                       uint group [[threadgroup_position_in_grid]],
                       uint member [[thread_position_in_threadgroup]],
                       uint threads [[threads_per_threadgroup]]) {
    const uint index = group * threads + member;
    if (index >= job.words.size) return;
    const Offsets at = offsets_at(job.words, index);
    const int64_t dst = job.origins[TO] + at.of[TO], src = job.origins[FROM] + at.of[FROM];
    switch (job.word_bytes) {
    case 1: store_as<uchar>(to, dst, load_as<uchar>(from, src)); break;
    case 2: store_as<ushort>(to, dst, load_as<ushort>(from, src)); break;
    case 4: store_as<uint>(to, dst, load_as<uint>(from, src)); break;
    case 8: store_as<uint2>(to, dst, load_as<uint2>(from, src)); break;
    default: store_as<uint4>(to, dst, load_as<uint4>(from, src));
    }
}
