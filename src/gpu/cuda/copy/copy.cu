/* Plans a copy, and runs the copies that need no tiles. Items move as the widest words that their
 * alignment allows. */
#include "gpu/cuda/copy/runs.cuh"
#include "gpu/cuda/copy/tiles.cuh"
#include "gpu/cuda/memory.cuh"

namespace {

template <class Word>
__global__ void __launch_bounds__(RUN_THREADS) copy_words(const __grid_constant__ Runs job) {
    Word words[RUN_PARTS];
    job.run([&](int part, const char *src) { words[part] = *reinterpret_cast<const Word *>(src); },
            [&](int part, char *dst) { as<Word>(dst) = words[part]; });
}

/* The bytes that are contiguous in both arrays, and the loops over such runs. */
struct RunsOfBytes {
    int64_t bytes;
    Loops<2> loops;

    RunsOfBytes(const View &dst, const View &src) : bytes(dst.itemsize) {
        for (int axis = 0; axis < dst.ndim; axis++)
            loops.add({dst.shape[axis], {dst.strides[axis], src.strides[axis]}});
        loops.simplify();
        if (loops.count && loops.at[0].strides[DST] == bytes && loops.at[0].strides[SRC] == bytes)
            bytes *= loops.take(0).extent;
    }

    int64_t widest_word(const View &dst, const View &src) const {
        int64_t bits = intptr_t(dst.data) | intptr_t(src.data) | bytes | VECTOR_BYTES;
        for (int i = 0; i < loops.count; i++)
            bits |= loops.at[i].strides[DST] | loops.at[i].strides[SRC];
        return lowest_bit(bits);
    }

    Loops<2> in_words(int64_t word) const {
        Loops<2> all = loops;
        all.add({bytes / word, {word, word}});
        all.simplify();
        return all;
    }
};

void copy_no_overlap(const StreamGuard &stream, const View &dst, const View &src) {
    /* Below this, a kernel is queued in less time than the driver's copy. */
    constexpr int64_t DRIVER_BYTES = 1 << 20;
    const RunsOfBytes runs(dst, src);
    if (!runs.loops.count && runs.bytes >= DRIVER_BYTES && is_device_memory(dst.data) &&
        is_device_memory(src.data))
        return check(cudaMemcpyAsync(dst.data, src.data, runs.bytes, cudaMemcpyDeviceToDevice,
                                     stream.handle));
    const int64_t word = runs.widest_word(dst, src);
    if (runs.loops.size() * runs.bytes > SMALL_BYTES &&
        (word < VECTOR_BYTES || runs.bytes < LONG_RUN_BYTES)) {
        const int item = int(std::min<int64_t>(word, sizeof(uint64_t)));
        if (try_tiles(stream, plan_copy(item), dst.data, src.data, runs.in_words(item))) return;
    }
    void (*const kernels[])(Runs) = {copy_words<uint8_t>, copy_words<uint16_t>,
                                     copy_words<uint32_t>, copy_words<uint64_t>, copy_words<uint4>};
    const Runs job(dst.data, src.data, runs.in_words(word));
    stream.launch(kernels[floor_log2(word)], job.blocks(), RUN_THREADS, 0, job);
}

} // namespace

View temporary_copy(const StreamGuard &stream, DeviceBuffer &buffer, const View &view) {
    const View saved = temporary_like(buffer, view, view.dtype, view.itemsize);
    if (view.size()) copy_no_overlap(stream, saved, view);
    return saved;
}

void copy(const StreamGuard &stream, const View &dst, const View &src) {
    const fk_array in = src.array(), out = dst.array();
    const fk_aliasing aliasing = fk_aliasing_of(&in, &out);
    if (fk_array_bytes(&out) == 0 || aliasing == FK_IN_PLACE) return;
    DeviceBuffer buffer(stream);
    copy_no_overlap(stream, dst,
                    aliasing == FK_DISJOINT ? src : temporary_copy(stream, buffer, src));
    stream.note_write(dst.data);
}

fk_status run_copy(const StreamGuard &stream, const fk_call &call) {
    if (call.params.copy.is_cast)
        cast(stream, call.out[0], call.in[0], call.params.copy.saturates);
    else
        copy(stream, call.out[0], call.in[0]);
    return FK_OK;
}
