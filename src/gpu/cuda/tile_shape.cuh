/* The shape of a tile of a source array, which a planner grows one loop at a time. */
#pragma once

#include <functional>

#include "gpu/cuda/tile_load.cuh"

/* Memory is at full speed in runs of this length. */
constexpr int RUN_BYTES = 256;
/* Memory is read and written in sectors of this size, so a shorter gap is read anyway. */
constexpr int SECTOR_BYTES = 32;

class TileShape {
  public:
    struct Axis {
        int64_t extent, stride; /* in the source */
        int64_t piece = 1;      /* the tile's share of the extent */
        int64_t shared_stride = 0;

        bool is_whole() const { return piece == extent; }
    };

    /* The tile starts as one item. There are at most MAX_TILE_LOOPS loops. */
    TileShape(const char *data, int item_bytes, const Axis *loops, int count);

    /* Whether the items are near enough to each other that loading whole segments wastes nothing.
     */
    bool is_dense_enough() const;

    int64_t items() const;

    /* About doubles one loop's piece, or grows it as far as `fits` allows. Returns false, with
     * nothing changed, if it cannot grow. While memory is still read or written in short runs,
     * `is_urgent` accepts pieces that overlap more. */
    bool grow(int loop, bool is_urgent, const std::function<bool()> &fits);

    /* Returns the first loop in `order` that is not whole, or -1, and the items up to its piece. */
    std::pair<int, int64_t> find_run(const int *order) const;

    TileLoad plan_load(int threads) const;

    const int item_bytes, count;
    Axis at[MAX_TILE_LOOPS];
    int source_order[MAX_TILE_LOOPS]; /* the loops by their strides */
    int64_t shared_bytes;

  private:
    bool is_even(int loop, int64_t piece, bool is_urgent) const;
    void lay_out();

    const char *const data;
    int segment_loops; /* the first loops of source_order */
    int64_t segment_start, segment_bytes, padded_segment_bytes;
};
