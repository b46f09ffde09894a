/* A copy or cast through tiles, for any permutation and alignment.
 *
 * A block loads a tile of the source into shared memory as it is. In the destination, the tile is a
 * number of rows, each of which is one run of memory. A thread gathers the items of one aligned
 * vector of a row, casts them and stores them together. The few items at the ends of each row are
 * then stored one by one. Two tables give the place in shared memory of each row and each column.
 */
#pragma once

#include <optional>

#include "gpu/cuda/copy/cast.cuh"
#include "gpu/cuda/tile_load.cuh"

constexpr int TILE_THREADS = 256;

/* Longer rows would need a larger table, and would leave more threads without a row. */
constexpr int max_vectors(int dst_size) { return dst_size == 1 ? 32 : 64; }

/* The table of columns holds their offsets in shared memory, in pairs. A row whose first aligned
 * vector starts at column `head` finds the items i and i + 1 of its vector v in word 1 + v of line
 * 1 + head + i. With this length of a line, rows with different heads mostly read different banks.
 */
constexpr int column_line_bytes(int dst_size) { return (max_vectors(dst_size) + 8) * 4; }
constexpr int column_table_bytes(int dst_size) {
    return (2 * VECTOR_BYTES / dst_size + 1) * column_line_bytes(dst_size);
}

/* An entry of the table of rows. */
struct alignas(16) Row {
    char *first_vector;
    uint16_t shared, head; /* its address in shared memory, and the items before its first vector */
    uint32_t column_line;  /* the address of the word for its first two items in a vector */
};

/* Tiles gain nothing for a smaller array, or for aligned runs of this length in both arrays. */
constexpr int SMALL_BYTES = 16 << 10, LONG_RUN_BYTES = 256;

struct CopyTiles {
    char *dst;
    const char *src;
    Cast cast;
    TileLoad load;
    int tile_bytes;
    Pieces<2> grid;
    Pieces<2> rows; /* through the destination and shared memory */
    Digits<1> columns;
    int column_count;
    int column_bias;     /* makes the columns' offsets positive */
    int64_t column_step; /* in the destination */
    int row_count;
    /* A thread takes one vector of every `rows_apart`th row. These digits give the vector and the
     * first row. Neighbouring threads take a group of one row's vectors, and then that group of the
     * next. */
    int vectors, rows_apart, vector_threads;
    Digits<2> threads;
    /* Likewise for the items that are stored one by one. */
    Divisor single_items;
    int single_rows_apart, single_tasks;

    int shared_bytes() const {
        return tile_bytes + column_table_bytes(cast.to.size) + row_count * int(sizeof(Row));
    }
};

/* The items are real and aligned, and the loops are in the destination's order. Returns nothing if
 * the source's items are far apart, or if there are too many loops. */
std::optional<CopyTiles> plan_tiles(const DeviceProps &props, const Cast &cast, char *dst,
                                    const char *src, const Loops<2> &loops);

/* Returns false, with nothing queued, if there is no plan. */
bool try_tiles(const StreamGuard &stream, const Cast &cast, char *dst, const char *src,
               const Loops<2> &loops);

/* The accesses to shared memory in which the first warp gathers one item for each thread. */
int count_gather_accesses(const CopyTiles &job);
