/* Items move as the widest words that their alignment allows: by a tiled transpose, by a shuffle of
 * a few channels, or one by one in the destination's order. */
#include "gpu/cuda/convert.cuh"
#include "gpu/cuda/ops.cuh"

namespace {

enum { DST, SRC };
constexpr int THREADS = 256;

struct Copy {
    char *dst;
    const char *src;
    Loop<2> dst_inner, src_inner; /* for the kernels that treat those two apart */
    Loops<2> loops;
};

template <class Word> __device__ Word &word_at(const char *base, int64_t offset) {
    return *reinterpret_cast<Word *>(const_cast<char *>(base) + offset);
}

/* ---- Any layout ---- */

constexpr int WORDS_PER_THREAD = 4;

/* The outermost loop is cut into parts of `parts.extent` words, and a thread takes the same word of
 * each. So it finds one address by division, and the others by the parts' strides. */
template <class Word>
__global__ void copy_words(const __grid_constant__ Copy job, Loop<2> parts, int64_t count) {
    const int64_t index = int64_t{blockIdx.x} * THREADS + threadIdx.x;
    if (index >= parts.extent) return;
    const Offsets<2> at = job.loops.offsets(index);
    Word words[WORDS_PER_THREAD];
#pragma unroll
    for (int i = 0; i < WORDS_PER_THREAD; i++)
        if (index + i * parts.extent < count)
            words[i] = word_at<Word>(job.src, at.of[SRC] + i * parts.strides[SRC]);
#pragma unroll
    for (int i = 0; i < WORDS_PER_THREAD; i++)
        if (index + i * parts.extent < count)
            word_at<Word>(job.dst, at.of[DST] + i * parts.strides[DST]) = words[i];
}

/* ---- Transposes ---- */

/* A word holds PACK items, so that items narrower than four bytes still move four at a time. Each
 * thread transposes a square of PACK x PACK items in registers, and the block a tile of squares. */
template <class Item, int PACK>
constexpr int TILE_SIDE = sizeof(Item) * PACK * PACK <= 8 && sizeof(Item) < 8 ? 64 : 32;

template <class Item, int PACK> __global__ void transpose(const __grid_constant__ Copy job) {
    using Word = Packed<Item, PACK>;
    constexpr int SIDE = TILE_SIDE<Item, PACK>, ROWS = THREADS / SIDE, STEPS = SIDE / ROWS;
    __shared__ Word tile[PACK][SIDE][SIDE + 1];
    const int64_t across = job.dst_inner.extent / PACK, down = job.src_inner.extent / PACK;
    const unsigned tiles_across = ceil_div(across, SIDE), tiles_down = ceil_div(down, SIDE);
    const int64_t left = int64_t{blockIdx.x % tiles_across} * SIDE,
                  top = int64_t{blockIdx.x / tiles_across % tiles_down} * SIDE;
    const Offsets<2> batch = job.loops.offsets(blockIdx.x / tiles_across / tiles_down);
    const int x = threadIdx.x % SIDE, y = threadIdx.x / SIDE;

    const int64_t src_row = job.dst_inner.strides[SRC], dst_row = job.src_inner.strides[DST];
    const char *src =
        job.src + batch.of[SRC] + min(top + x, down - 1) * PACK * job.src_inner.strides[SRC];
    Word rows[STEPS][PACK];
#pragma unroll
    for (int step = 0; step < STEPS; step++)
        for (int i = 0; i < PACK; i++)
            rows[step][i] =
                word_at<Word>(src, (min(left + y + step * ROWS, across - 1) * PACK + i) * src_row);
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        for (int j = 0; j < PACK; j++) {
            Word column;
            for (int i = 0; i < PACK; i++) column.items[i] = rows[step][i].items[j];
            tile[j][x][y + step * ROWS] = column;
        }
    }
    __syncthreads();
    if (left + x >= across) return;
    char *dst = job.dst + batch.of[DST] + (left + x) * PACK * job.dst_inner.strides[DST];
#pragma unroll
    for (int step = 0; step < STEPS; step++)
        for (int j = 0; j < PACK; j++)
            if (top + y + step * ROWS < down)
                word_at<Word>(dst, ((top + y + step * ROWS) * PACK + j) * dst_row) =
                    tile[j][y + step * ROWS][x];
}

/* ---- A few channels ---- */

/* Each thread moves 16 bytes of every channel. The outer loops count such groups of pixels. */
template <class Item, int CHANNELS, bool DEINTERLEAVES>
__global__ void shuffle_channels(const __grid_constant__ Copy job, int64_t count) {
    constexpr int PIXELS = 16 / sizeof(Item);
    const int64_t index = int64_t{blockIdx.x} * THREADS + threadIdx.x;
    if (index >= count) return;
    const Offsets<2> at = job.loops.offsets(index);
    union {
        uint4 words[CHANNELS];
        Item items[CHANNELS * PIXELS];
    } loaded, stored;
#pragma unroll
    for (int c = 0; c < CHANNELS; c++)
        loaded.words[c] = word_at<uint4>(
            job.src, at.of[SRC] + c * (DEINTERLEAVES ? 16 : job.dst_inner.strides[SRC]));
#pragma unroll
    for (int interleaved = 0; interleaved < CHANNELS * PIXELS; interleaved++) {
        int planar = interleaved % CHANNELS * PIXELS + interleaved / CHANNELS;
        stored.items[DEINTERLEAVES ? planar : interleaved] =
            loaded.items[DEINTERLEAVES ? interleaved : planar];
    }
#pragma unroll
    for (int c = 0; c < CHANNELS; c++)
        word_at<uint4>(job.dst, at.of[DST] + c * (DEINTERLEAVES ? job.src_inner.strides[DST]
                                                                : 16)) = stored.words[c];
}

/* ---- The plan ---- */

/* The bits of every address that the outer loops reach. */
uintptr_t address_bits(const Copy &job) {
    uintptr_t bits = uintptr_t(job.dst) | uintptr_t(job.src);
    for (int i = 0; i < job.loops.count; i++)
        bits |= job.loops.at[i].strides[DST] | job.loops.at[i].strides[SRC];
    return bits;
}

template <class Item, bool DEINTERLEAVES> bool try_channels(const StreamGuard &stream, Copy job) {
    constexpr int64_t SIZE = sizeof(Item), PIXELS = 16 / SIZE;
    constexpr int INTERLEAVED = DEINTERLEAVES ? SRC : DST, PLANAR = DEINTERLEAVES ? DST : SRC;
    const Loop<2> channels = DEINTERLEAVES ? job.src_inner : job.dst_inner,
                  pixels = DEINTERLEAVES ? job.dst_inner : job.src_inner;
    if (channels.extent > 4 || pixels.extent % PIXELS ||
        (address_bits(job) | channels.strides[PLANAR]) % 16)
        return false;
    if (channels.strides[INTERLEAVED] != SIZE || pixels.strides[PLANAR] != SIZE ||
        pixels.strides[INTERLEAVED] != channels.extent * SIZE)
        return false;
    job.loops.add(
        {pixels.extent / PIXELS, {pixels.strides[DST] * PIXELS, pixels.strides[SRC] * PIXELS}});
    job.loops.simplify();
    auto kernel = channels.extent == 2   ? shuffle_channels<Item, 2, DEINTERLEAVES>
                  : channels.extent == 3 ? shuffle_channels<Item, 3, DEINTERLEAVES>
                                         : shuffle_channels<Item, 4, DEINTERLEAVES>;
    stream.launch(kernel, ceil_div(job.loops.size(), THREADS), THREADS, 0, job, job.loops.size());
    return true;
}

template <class Item, int PACK> void launch_transpose(const StreamGuard &stream, const Copy &job) {
    constexpr int ITEMS = TILE_SIDE<Item, PACK> * PACK;
    int64_t tiles = ceil_div(job.dst_inner.extent, ITEMS) * ceil_div(job.src_inner.extent, ITEMS);
    stream.launch(transpose<Item, PACK>, tiles * job.loops.size(), THREADS, 0, job);
}

template <class Item> bool try_transposing(const StreamGuard &stream, Copy job) {
    /* A narrower matrix leaves most of a tile empty, and its lines stay in L1 anyway. */
    constexpr int NARROWEST = 12, PACK = sizeof(Item) < 4 ? 4 / sizeof(Item) : 1;
    constexpr int64_t SIZE = sizeof(Item);
    int finest = 0;
    for (int i = 1; i < job.loops.count; i++) {
        int64_t stride = std::abs(job.loops.at[i].strides[SRC]);
        if (stride && stride < std::abs(job.loops.at[finest].strides[SRC])) finest = i;
    }
    if (finest == 0) return false;
    const Loop<2> down = job.src_inner = job.loops.take(finest),
                  across = job.dst_inner = job.loops.take(0);
    if constexpr (SIZE <= 4)
        if (try_channels<Item, true>(stream, job) || try_channels<Item, false>(stream, job))
            return true;
    if (std::min(down.extent, across.extent) < NARROWEST) return false;
    bool packs = down.strides[SRC] == SIZE && across.strides[DST] == SIZE &&
                 (down.extent | across.extent) % PACK == 0 &&
                 (address_bits(job) | down.strides[DST] | across.strides[SRC]) % 4 == 0;
    packs ? launch_transpose<Item, PACK>(stream, job) : launch_transpose<Item, 1>(stream, job);
    return true;
}

template <class Word> void copy_as(const StreamGuard &stream, Copy &job) {
    if (try_transposing<Word>(stream, job)) return;
    const int64_t count = job.loops.size();
    const Loop<2> outermost = job.loops.take(job.loops.count - 1);
    const int64_t part = ceil_div(outermost.extent, WORDS_PER_THREAD);
    job.loops.add({part, {outermost.strides[DST], outermost.strides[SRC]}});
    const Loop<2> parts = {job.loops.size(),
                           {part * outermost.strides[DST], part * outermost.strides[SRC]}};
    stream.launch(copy_words<Word>, ceil_div(parts.extent, THREADS), THREADS, 0, job, parts, count);
}

void copy_no_overlap(const StreamGuard &stream, const View &dst, const View &src) {
    Copy job;
    job.dst = dst.data, job.src = src.data;
    for (int axis = 0; axis < dst.ndim; axis++)
        job.loops.add({dst.shape[axis], {dst.strides[axis], src.strides[axis]}});
    job.loops.simplify();
    int64_t run = dst.itemsize;
    if (job.loops.count && job.loops.at[0].strides[DST] == run &&
        job.loops.at[0].strides[SRC] == run)
        run *= job.loops.take(0).extent;
    const int64_t word = int64_t{1} << __builtin_ctzll(address_bits(job) | run | 16);
    job.loops.add({run / word, {word, word}});
    job.loops.simplify();
    switch (word) {
    case 1: return copy_as<uint8_t>(stream, job);
    case 2: return copy_as<uint16_t>(stream, job);
    case 4: return copy_as<uint32_t>(stream, job);
    case 8: return copy_as<uint64_t>(stream, job);
    default: return copy_as<uint4>(stream, job);
    }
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
