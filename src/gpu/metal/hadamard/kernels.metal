/* The Hadamard transform. `butterflies` takes one digit of the position through threadgroup memory,
 * and `base_matmul` applies the base matrix. */

inline float read_float(device const uchar *bytes, int64_t offset, uint type) {
    if (type == TYPE_FLOAT32) return load_as<float>(bytes, offset);
    const ushort bits = load_as<ushort>(bytes, offset);
    return type == TYPE_FLOAT16 ? float(as_type<half>(bits)) : as_type<float>(uint(bits) << 16);
}

inline void write_float(device uchar *bytes, int64_t offset, uint type, float value) {
    if (type == TYPE_FLOAT32)
        store_as<float>(bytes, offset, value);
    else
        store_as<ushort>(bytes, offset,
                         type == TYPE_FLOAT16 ? as_type<ushort>(half(value))
                                              : ushort(fk_round_to_bfloat16(as_type<uint>(value))));
}

/* Returns the position in `order` of the coefficient whose natural index is `position`. */
inline uint permuted_index(uint position, uint bits, uint order) {
    if (order == FK_NATURAL || bits == 0) return position;
    const uint dyadic = reverse_bits(position) >> (32 - bits);
    return position >> bits << bits |
           (order == FK_SEQUENCY ? uint(fk_sequency_of_dyadic(dyadic, bits)) : dyadic);
}

inline Offsets batch_item_offsets(constant Pass &pass, Offsets outer, uint batch_item) {
    for (int k = 0; k < OPERANDS; k++) outer.of[k] += int64_t(batch_item) * pass.inner.strides[k];
    return outer;
}

inline float load_item(constant Pass &pass, device const uchar *src, device const float *signs,
                       Offsets at, uint digit) {
    const uint position = uint(at.of[POSITION]) + (digit << pass.done);
    const uint place = permuted_index(position, pass.length_bits, pass.src.order);
    const float value =
        place < pass.available
            ? read_float(src, pass.src.origin + at.of[SRC] + place * pass.src.step, pass.src.type)
            : 0.0f;
    return pass.src.has_signs ? value * signs[position % pass.signs_length] : value;
}

inline void store_item(constant Pass &pass, device uchar *dst, device const float *signs,
                       Offsets at, uint digit, float value) {
    const uint position = uint(at.of[POSITION]) + (digit << pass.done);
    const uint place = permuted_index(position, pass.length_bits, pass.dst.order);
    value *= pass.factor;
    if (pass.dst.has_signs) value *= signs[position % pass.signs_length];
    write_float(dst, pass.dst.origin + at.of[DST] + place * pass.dst.step, pass.dst.type, value);
}

/* STAGES stages of the tile from `bit` on, in registers. */
template <int STAGES>
inline void tile_stages(threadgroup float *tile, uint items, uint bit, uint first, uint threads) {
    for (uint set = first; set < items >> STAGES; set += threads) {
        const uint low = (set >> bit << (bit + STAGES)) + (set & ((1u << bit) - 1));
        float v[1 << STAGES];
        for (uint i = 0; i < 1 << STAGES; i++) v[i] = tile[low + (i << bit)];
        for (uint distance = 1; distance < 1 << STAGES; distance *= 2) {
            for (uint i = 0; i < 1 << STAGES; i++) {
                if (i & distance) continue;
                const float a = v[i], b = v[i | distance];
                v[i] = a + b;
                v[i | distance] = a - b;
            }
        }
        for (uint i = 0; i < 1 << STAGES; i++) tile[low + (i << bit)] = v[i];
    }
}

kernel void butterflies(constant Pass &pass [[buffer(0)]], device uchar *dst [[buffer(1)]],
                        device const uchar *other [[buffer(2)]],
                        device const float *signs [[buffer(3)]],
                        threadgroup float *tile [[threadgroup(0)]],
                        uint group_in_part [[threadgroup_position_in_grid]],
                        uint first [[thread_position_in_threadgroup]],
                        uint threads [[threads_per_threadgroup]]) {
    device const uchar *src = pass.part.bound_at[1] == 1 ? (device const uchar *)dst : other;
    const uint group = pass.part.first_group + group_in_part;
    const uint tiles = ((pass.inner.extent - 1) >> pass.batch_bits) + 1;
    const uint first_batch_item = group % tiles << pass.batch_bits;
    const Offsets outer = offsets_at(pass.outer, group / tiles);
    const uint items = 1u << (pass.batch_bits + pass.stages);
    /* Neighbouring threads take neighbouring memory, which lies along the digit or the batch items.
     */
    const uint digit_shift = pass.batch_is_inner ? pass.batch_bits : 0,
               batch_shift = pass.batch_is_inner ? 0 : pass.stages;
    const uint digit_mask = (1u << pass.stages) - 1, batch_mask = (1u << pass.batch_bits) - 1;

    for (uint i = first; i < items; i += threads) {
        const uint batch_item = first_batch_item + (i >> batch_shift & batch_mask);
        tile[i] = batch_item < pass.inner.extent
                      ? load_item(pass, src, signs, batch_item_offsets(pass, outer, batch_item),
                                  i >> digit_shift & digit_mask)
                      : 0.0f;
    }
    for (uint stage = 0; stage < pass.stages; stage += 3) {
        threadgroup_barrier(mem_flags::mem_threadgroup);
        if (pass.stages - stage == 1)
            tile_stages<1>(tile, items, digit_shift + stage, first, threads);
        else if (pass.stages - stage == 2)
            tile_stages<2>(tile, items, digit_shift + stage, first, threads);
        else
            tile_stages<3>(tile, items, digit_shift + stage, first, threads);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    for (uint i = first; i < items; i += threads) {
        const uint batch_item = first_batch_item + (i >> batch_shift & batch_mask);
        if (batch_item < pass.inner.extent)
            store_item(pass, dst, signs, batch_item_offsets(pass, outer, batch_item),
                       i >> digit_shift & digit_mask, tile[i]);
    }
}

/* A thread for each MATMUL_ROWS rows of each step of the batch. `packed_signs` are an
 * fk_base_matrix's. */
kernel void base_matmul(constant Pass &pass [[buffer(0)]], device uchar *dst [[buffer(1)]],
                        device const uchar *other [[buffer(2)]],
                        device const float *signs [[buffer(3)]],
                        device const uchar *packed_signs [[buffer(4)]],
                        uint group_in_part [[threadgroup_position_in_grid]],
                        uint first [[thread_position_in_threadgroup]],
                        uint threads [[threads_per_threadgroup]]) {
    device const uchar *src = pass.part.bound_at[1] == 1 ? (device const uchar *)dst : other;
    const uint group = pass.part.first_group + group_in_part;
    const uint order = pass.base_order, row_groups = (order + MATMUL_ROWS - 1) / MATMUL_ROWS;
    const uint index = group / row_groups * threads + first,
               first_row = group % row_groups * MATMUL_ROWS;
    if (index >= pass.inner.extent * pass.outer.size) return;
    const Offsets at = batch_item_offsets(pass, offsets_at(pass.outer, index / pass.inner.extent),
                                          index % pass.inner.extent);
    float sums[MATMUL_ROWS] = {0.0f};
    for (uint column = 0; column < order; column++) {
        const float item = load_item(pass, src, signs, at, column);
        for (uint r = 0; r < MATMUL_ROWS; r++) {
            const uint packed =
                packed_signs[fk_packed_index(order, min(first_row + r, order - 1), column)];
            sums[r] += fk_packed_entry_is_negative(order, packed, column) ? -item : item;
        }
    }
    for (uint r = 0; r < MATMUL_ROWS && first_row + r < order; r++)
        store_item(pass, dst, signs, at, first_row + r, sums[r]);
}
