#include "gpu/cuda/copy/tiles.cuh"

namespace {

template <int DST_SIZE, int SRC_SIZE> class Tile {
    static constexpr int WIDTH = VECTOR_BYTES / DST_SIZE, LINE_BYTES = column_line_bytes(DST_SIZE),
                         TABLE_BYTES = column_table_bytes(DST_SIZE);

  public:
    __device__ explicit Tile(const CopyTiles &job)
        : job(job), columns(dynamic_shared_address() + job.tile_bytes),
          rows(columns + TABLE_BYTES) {}

    __device__ __forceinline__ void fill_tables(char *dst, const char *src) const {
        const int first_item =
            dynamic_shared_address() + job.load.first_item(src) - job.column_bias;
#pragma unroll 1
        for (int row = threadIdx.x; row < job.row_count; row += TILE_THREADS) {
            const Offsets<2> at = job.rows.offsets(row);
            char *const start = dst + at.of[DST];
            const uint32_t head =
                job.vectors ? -uint32_t(uintptr_t(start)) % VECTOR_BYTES / DST_SIZE : 0;
            shared_at<Row>(rows + row * sizeof(Row)) = {start + head * DST_SIZE,
                                                        uint16_t(first_item + at.of[SRC]),
                                                        uint16_t(head), pair_address(head, 0)};
        }
        /* These take the threads from the other end, which have fewer rows to do. */
#pragma unroll 1
        for (int column = TILE_THREADS - 1 - threadIdx.x; column < job.column_count;
             column += TILE_THREADS) {
            const uint16_t offset = uint16_t(job.columns.offsets(column).of[0] + job.column_bias);
            for (const uint32_t pair :
                 {column_address(column), column_address(column) + WIDTH * LINE_BYTES - 4})
                shared_at<uint16_t>(pair) = shared_at<uint16_t>(pair - LINE_BYTES + 2) = offset;
        }
    }

    __device__ __forceinline__ void store_vectors() const {
        const Offsets<2> own = job.threads.offsets(threadIdx.x);
        const uint32_t vector = uint32_t(own.of[0]), end = rows + job.row_count * sizeof(Row);
        const Swizzle swizzle_pair = {job.load.swizzle.shift, job.load.swizzle.mask * 0x10001};
        if (int(threadIdx.x) >= job.vector_threads || int(vector) >= job.vectors) return;
#pragma unroll 1
        for (uint32_t entry = rows + uint32_t(own.of[1]) * sizeof(Row); entry < end;
             entry += job.rows_apart * sizeof(Row)) {
            const uint4 words = shared_at<uint4>(entry);
            const Row row = reinterpret_cast<const Row &>(words);
            Unpacked<SRC_SIZE> in[WIDTH];
#pragma unroll
            for (int i = 0; i < WIDTH; i += 2) {
                const uint32_t pair = swizzle_pair(
                    shared_at<uint32_t>(row.column_line + vector * 4 + i * LINE_BYTES) +
                    row.shared * 0x10001u);
                in[i] = item_at(pair & 0xffff), in[i + 1] = item_at(pair >> 16);
            }
            cast_items<DST_SIZE, SRC_SIZE>(global(row.first_vector) + vector * VECTOR_BYTES, in,
                                           job.cast);
        }
    }

    /* A row's single items are those before its head, and those after its last vector. */
    __device__ __forceinline__ void store_single_items() const {
        const uint32_t end = rows + job.row_count * sizeof(Row);
#pragma unroll 1
        for (int task = threadIdx.x; task < job.single_tasks; task += TILE_THREADS) {
            uint32_t first_row = task;
            const int early = job.single_items.take_digit(first_row),
                      late = early + job.vectors * WIDTH;
            const uint32_t early_offset = shared_at<uint16_t>(column_address(early)),
                           late_offset = shared_at<uint16_t>(column_address(late));
#pragma unroll 1
            for (uint32_t entry = rows + first_row * sizeof(Row); entry < end;
                 entry += job.single_rows_apart * sizeof(Row)) {
                const uint4 words = shared_at<uint4>(entry);
                const Row row = reinterpret_cast<const Row &>(words);
                const bool is_early = early < row.head;
                const Unpacked<SRC_SIZE> in[] = {item_at(
                    job.load.swizzle(row.shared + (is_early ? early_offset : late_offset)))};
                cast_items<DST_SIZE, SRC_SIZE>(global(row.first_vector) +
                                                   ((is_early ? early : late) - row.head) *
                                                       job.column_step,
                                               in, job.cast);
            }
        }
    }

  private:
    const CopyTiles &job;
    const uint32_t columns, rows;

    __device__ static Unpacked<SRC_SIZE> item_at(uint32_t address) {
        return shared_at<BitsOf<SRC_SIZE>>(address);
    }

    __device__ uint32_t pair_address(uint32_t item, uint32_t vector) const {
        return columns + (1 + item) * LINE_BYTES + (1 + vector) * 4;
    }
    __device__ uint32_t column_address(uint32_t column) const {
        return pair_address(column % WIDTH, column / WIDTH);
    }
};

template <int DST_SIZE, int SRC_SIZE>
__global__ void __launch_bounds__(TILE_THREADS,
                                  blocks_that_fit(DST_SIZE == 1 ? 4 : 5, TILE_THREADS))
    copy_tiles(const __grid_constant__ CopyTiles job) {
    const Tile<DST_SIZE, SRC_SIZE> tile(job);
    const Offsets<2> origin = job.grid.offsets(blockIdx.x);
    job.load.start(job.src + origin.of[SRC]);
    tile.fill_tables(job.dst + origin.of[DST], job.src + origin.of[SRC]);
    TileLoad::wait();
    tile.store_vectors();
    tile.store_single_items();
}

} // namespace

bool try_tiles(const StreamGuard &stream, const Cast &cast, char *dst, const char *src,
               const Loops<2> &loops) {
    const std::optional<CopyTiles> job = plan_tiles(stream.props(), cast, dst, src, loops);
    if (!job) return false;
    with_sizes(cast, [&](auto dst_size, auto src_size) {
        stream.launch(copy_tiles<decltype(dst_size)::value, decltype(src_size)::value>,
                      job->grid.size, TILE_THREADS, job->shared_bytes(), *job);
    });
    return true;
}
