/* The Hadamard transform. `butterflies` takes one digit of the position through threadgroup memory,
 * and `mix_rows` applies the base matrix. */

inline float read_float(device const uchar *bytes, int64_t offset, uint type) {
    if (type == TYPE_FLOAT32) return load_as<float>(bytes, offset);
    const ushort bits = load_as<ushort>(bytes, offset);
    return type == TYPE_FLOAT16 ? float(as_type<half>(bits)) : as_type<float>(uint(bits) << 16);
}

inline ushort round_to_bfloat16(float value) {
    const uint bits = as_type<uint>(value);
    if ((bits & 0x7fffffffu) > 0x7f800000u) return ushort(bits >> 16 | 0x40u);
    return ushort((bits + 0x7fffu + (bits >> 16 & 1u)) >> 16);
}

inline void write_float(device uchar *bytes, int64_t offset, uint type, float value) {
    if (type == TYPE_FLOAT32)
        store_as<float>(bytes, offset, value);
    else
        store_as<ushort>(bytes, offset,
                         type == TYPE_FLOAT16 ? as_type<ushort>(half(value))
                                              : round_to_bfloat16(value));
}

/* Where natural position `position` stands in `order`: the bits reversed, then a Gray code undone.
 */
inline uint place_of(uint position, uint bits, uint order) {
    if (order == ORDER_NATURAL || bits == 0) return position;
    uint rank = reverse_bits(position) >> (32 - bits);
    for (uint shift = 1; order == ORDER_SEQUENCY && shift < bits; shift *= 2) rank ^= rank >> shift;
    return position >> bits << bits | rank;
}

inline Offsets member_offsets(constant Pass &pass, Offsets outer, uint member) {
    for (int k = 0; k < OPERANDS; k++) outer.of[k] += int64_t(member) * pass.inner.strides[k];
    return outer;
}

inline float load_item(constant Pass &pass, device const uchar *from, device const float *signs,
                       Offsets at, uint digit) {
    const uint position = uint(at.of[POSITION]) + (digit << pass.done);
    const uint place = place_of(position, pass.length_bits, pass.from.order);
    const float value =
        place < pass.available
            ? read_float(from, pass.from.origin + at.of[FROM] + place * pass.from.step,
                         pass.from.type)
            : 0.0f;
    return pass.from.has_signs ? value * signs[position % pass.signs_length] : value;
}

inline void store_item(constant Pass &pass, device uchar *to, device const float *signs, Offsets at,
                       uint digit, float value) {
    const uint position = uint(at.of[POSITION]) + (digit << pass.done);
    const uint place = place_of(position, pass.length_bits, pass.to.order);
    value *= pass.factor;
    if (pass.to.has_signs) value *= signs[position % pass.signs_length];
    write_float(to, pass.to.origin + at.of[TO] + place * pass.to.step, pass.to.type, value);
}

/* STAGES stages of the tile from `bit` on, in registers. */
template <int STAGES>
inline void tile_stages(threadgroup float *tile, uint items, uint bit, uint first, uint threads) {
    for (uint set = first; set < items >> STAGES; set += threads) {
        const uint low = (set >> bit << (bit + STAGES)) + (set & ((1u << bit) - 1));
        float v[1 << STAGES];
        for (uint i = 0; i < 1 << STAGES; i++) v[i] = tile[low + (i << bit)];
        for (uint apart = 1; apart < 1 << STAGES; apart *= 2) {
            for (uint i = 0; i < 1 << STAGES; i++) {
                if (i & apart) continue;
                const float a = v[i], b = v[i | apart];
                v[i] = a + b;
                v[i | apart] = a - b;
            }
        }
        for (uint i = 0; i < 1 << STAGES; i++) tile[low + (i << bit)] = v[i];
    }
}

kernel void butterflies(constant Pass &pass [[buffer(0)]], device uchar *to [[buffer(1)]],
                        device const uchar *from [[buffer(2)]],
                        device const float *signs [[buffer(3)]],
                        threadgroup float *tile [[threadgroup(0)]],
                        uint group [[threadgroup_position_in_grid]],
                        uint first [[thread_position_in_threadgroup]],
                        uint threads [[threads_per_threadgroup]]) {
    const uint tiles = ((pass.inner.extent - 1) >> pass.member_bits) + 1;
    const uint first_member = group % tiles << pass.member_bits;
    const Offsets outer = offsets_at(pass.outer, group / tiles);
    const uint items = 1u << (pass.member_bits + pass.stages);
    /* Neighbouring threads take neighbouring memory, which lies along the digit or the members. */
    const uint digit_shift = pass.members_are_adjacent ? pass.member_bits : 0,
               member_shift = pass.members_are_adjacent ? 0 : pass.stages;
    const uint digit_mask = (1u << pass.stages) - 1, member_mask = (1u << pass.member_bits) - 1;

    for (uint i = first; i < items; i += threads) {
        const uint member = first_member + (i >> member_shift & member_mask);
        tile[i] = member < pass.inner.extent
                      ? load_item(pass, from, signs, member_offsets(pass, outer, member),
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
        const uint member = first_member + (i >> member_shift & member_mask);
        if (member < pass.inner.extent)
            store_item(pass, to, signs, member_offsets(pass, outer, member),
                       i >> digit_shift & digit_mask, tile[i]);
    }
}

/* A thread for each MIX_ROWS rows of each step of the batch. `quads` are an fk_base_matrix's. */
kernel void
mix_rows(constant Pass &pass [[buffer(0)]], device uchar *to [[buffer(1)]],
         device const uchar *from [[buffer(2)]], device const float *signs [[buffer(3)]],
         device const uchar *quads [[buffer(4)]], uint group [[threadgroup_position_in_grid]],
         uint first [[thread_position_in_threadgroup]], uint threads [[threads_per_threadgroup]]) {
    const uint order = pass.base_order, bands = (order + MIX_ROWS - 1) / MIX_ROWS,
               pitch = (order + 3) / 4;
    const uint index = group / bands * threads + first, first_row = group % bands * MIX_ROWS;
    if (index >= pass.inner.extent * pass.outer.size) return;
    const Offsets at = member_offsets(pass, offsets_at(pass.outer, index / pass.inner.extent),
                                      index % pass.inner.extent);
    float sums[MIX_ROWS] = {0.0f};
    for (uint column = 0; column < order; column++) {
        const float item = load_item(pass, from, signs, at, column);
        for (uint r = 0; r < MIX_ROWS; r++) {
            const uint quad = quads[min(first_row + r, order - 1) * pitch + column / 4];
            sums[r] += ((quad << 1 >> column % 4) ^ (quad >> 3)) & 1 ? -item : item;
        }
    }
    for (uint r = 0; r < MIX_ROWS && first_row + r < order; r++)
        store_item(pass, to, signs, at, first_row + r, sums[r]);
}
