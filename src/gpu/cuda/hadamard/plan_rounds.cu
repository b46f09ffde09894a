/* Chooses which bits of a tile's index are registers in each round, and lays out shared memory. */
#include "gpu/cuda/hadamard/tile_bits.cuh"
#include "gpu/cuda/tile_load.cuh"

namespace {

struct RoundBits {
    int first_stage = 0, stages = 0;
    BitList registers, threads;
};

class Planner {
  public:
    Planner(TilePlan &plan, int work_bytes, const SideBits (&sides)[2])
        : pass(plan.pass), work_bytes(work_bytes), register_bits(register_bits_for(work_bytes)),
          bank_bits(std::min(floor_log2(WARP * 4 / work_bytes), pass.tile_bits - register_bits)),
          has_base(plan.has_base), may_skip_exchange(plan.has_usual_dtypes), sides(sides) {
        for (int bit = 0; bit < pass.axis_bits + pass.second_bits; bit++)
            if (!(row_mask() >> bit & 1)) stages.add(bit);
        std::fill_n(banks, MAX_TILE_BITS, NO_BANK);
    }

    void plan() {
        choose_vectors();
        choose_rounds();
        lay_out_shared_memory();
        for (int r = 0; r < count - 1; r++)
            for (int i = 0; i < pass.cluster_bits; i++)
                rounds[r].threads.add(pass.axis_bits - pass.cluster_bits + i);
        pass.round_count = count;
        for (int r = 0; r < count; r++) {
            Round &round = pass.rounds[r] = {rounds[r].first_stage, rounds[r].stages, {}, {}};
            for (int i = 0; i < rounds[r].threads.count; i++) {
                const uint32_t mask = 1u << rounds[r].threads.at[i];
                round.thread_masks[i] = mask << SHARED_MASK_BITS | shared_mask(mask);
            }
            for (int i = 0; i < register_bits; i++) {
                const uint32_t mask = 1u << rounds[r].registers.at[i],
                               rank = (mask & rank_mask()) >> (pass.axis_bits - pass.cluster_bits);
                round.register_masks[i] = rank << RANK_SHIFT | shared_mask(mask) * work_bytes;
            }
        }
        plan_steps(SRC, 0), plan_steps(DST, count - 1);
        pass.rounds[MAX_ROUNDS - 1] = pass.rounds[count - 1];
    }

  private:
    static constexpr int NO_BANK = -1;
    TilePass &pass;
    const int work_bytes, register_bits, bank_bits;
    const bool has_base, may_skip_exchange;
    const SideBits (&sides)[2];
    BitList stages; /* in the order in which they have to be done */
    int count = 0;
    RoundBits rounds[MAX_ROUNDS];
    int places[MAX_TILE_BITS],
        banks[MAX_TILE_BITS]; /* the two bits of shared memory that each bit flips */

    uint32_t row_mask() const {
        return bits_between(pass.axis_bits - pass.row_bits, pass.axis_bits);
    }

    /* The bits that choose a block of the cluster. */
    uint32_t rank_mask() const {
        return bits_between(pass.axis_bits - pass.cluster_bits, pass.axis_bits);
    }

    uint32_t vector_mask(int side) const {
        return sides[side].by_stride.mask_of_first(pass.sides[side].vector_bits);
    }

    /* The bits that may be registers where one side is read or written. After a vector's bits, a
     * warp's threads take those that move least in memory, as far as that leaves enough. */
    uint32_t register_candidates(int side) const {
        const uint32_t fixed = vector_mask(side) | (side == DST ? row_mask() : 0);
        uint32_t candidates =
            bits_between(0, pass.tile_bits - pass.flat_bits) & ~(side == SRC ? rank_mask() : 0);
        int lanes = 0;
        for (const int bit : sides[side].by_stride) {
            if (lanes == WARP_BITS || __builtin_popcount(candidates) == register_bits) break;
            if (!(fixed >> bit & 1)) candidates &= ~(1u << bit), lanes++;
        }
        return candidates;
    }

    /* The stages that the first or the last round can do, of at most `most`. The registers of a
     * side in sequency order combine several bits, and so hold no stages. */
    RoundBits stages_at_side(int side, int most) const {
        const int vector_bits = pass.sides[side].vector_bits;
        RoundBits round;
        for (int i = 0; i < vector_bits; i++) round.registers.add(sides[side].by_stride.at[i]);
        if (pass.sides[side].order == FK_SEQUENCY || (side == DST && has_base)) return round;
        if (side == SRC && vector_bits && stages.count &&
            sides[SRC].by_stride.at[0] == stages.at[0])
            while (round.stages < std::min(vector_bits, most) &&
                   round.registers.at[round.stages] == stages.at[round.stages])
                round.stages++;
        else if (vector_bits <= MAX_PASSIVE_VECTOR_BITS)
            round.first_stage = vector_bits;
        const uint32_t candidates = register_candidates(side) & ~vector_mask(side);
        int added = 0;
        while (round.first_stage + round.stages == vector_bits && round.stages + added < most &&
               vector_bits + added < register_bits &&
               candidates >>
                       stages.at[side == SRC ? round.stages + added : stages.count - 1 - added] &
                   1)
            added++;
        for (int i = 0; i < added; i++)
            round.registers.add(stages.at[(side == SRC ? round.stages : stages.count - added) + i]);
        round.stages += added;
        return round;
    }

    /* Wide vectors save instructions, unless their bits leave stages for a further round. */
    void choose_vectors() {
        constexpr int ROUND_COST = 200, ITEMS_COST = 128;
        int least_cost = INT32_MAX, best[2] = {};
        int &read = pass.sides[SRC].vector_bits, &written = pass.sides[DST].vector_bits;
        for (read = 0; read <= sides[SRC].most_vector_bits; read++) {
            const int left = stages.count - stages_at_side(SRC, stages.count).stages;
            for (written = 0;
                 written <= std::min(sides[DST].most_vector_bits, register_bits - pass.row_bits);
                 written++) {
                const int last = stages_at_side(DST, left).stages,
                          between = int(ceil_div(left - last, register_bits));
                if (last < pass.cluster_bits) continue;
                const bool is_single = !left && !has_base && vector_mask(SRC) == vector_mask(DST);
                const int cost = (between - is_single) * ROUND_COST + (ITEMS_COST >> read) +
                                 (ITEMS_COST >> written);
                if (cost < least_cost) least_cost = cost, best[SRC] = read, best[DST] = written;
            }
        }
        read = best[SRC], written = best[DST];
    }

    /* The other registers take the bits that move furthest, and the rows of the base matrix come
     * last. */
    RoundBits round_at_side(int side, int most_stages) const {
        RoundBits round = stages_at_side(side, most_stages);
        const int row_bits = side == DST ? pass.row_bits : 0;
        const uint32_t candidates =
            register_candidates(side) & ~round.registers.mask() & ~(row_bits ? row_mask() : 0);
        for (int i = pass.tile_bits - 1; round.registers.count < register_bits - row_bits; i--)
            if (candidates >> sides[side].by_stride.at[i] & 1)
                round.registers.add(sides[side].by_stride.at[i]);
        for (int i = 0; i < row_bits; i++) round.registers.add(pass.axis_bits - row_bits + i);
        const uint32_t taken = round.registers.mask() | rank_mask();
        for (const int bit : sides[side].by_stride)
            if (!(taken >> bit & 1)) round.threads.add(bit);
        return round;
    }

    void choose_rounds() {
        const RoundBits first = rounds[count++] = round_at_side(SRC, stages.count),
                        last = round_at_side(DST, stages.count - first.stages);
        for (int done = first.stages; done < stages.count - last.stages; count++) {
            for (; rounds[count].stages < register_bits && done < stages.count - last.stages;
                 rounds[count].stages++)
                rounds[count].registers.add(stages.at[done++]);
        }
        const int vector_bits = pass.sides[DST].vector_bits;
        const bool one_round_does =
            may_skip_exchange && first.stages == stages.count && !has_base &&
            pass.sides[DST].order != FK_SEQUENCY && pass.sides[SRC].order != FK_SEQUENCY &&
            std::equal(last.registers.at, last.registers.at + vector_bits, first.registers.at) &&
            last.threads.mask_of_first(WARP_BITS) == first.threads.mask_of_first(WARP_BITS);
        if (!one_round_does) rounds[count++] = last;
    }

    /* Returns one of `candidates` that flips this bit of the bank, or that can be made to; or -1.
     */
    int find_bit_for_bank(int bank, uint32_t candidates) {
        for (const int wanted : {bank, int(NO_BANK)})
            for (int bit = 0; bit < pass.tile_bits; bit++)
                if (candidates >> bit & 1 && banks[bit] == wanted) return banks[bit] = bank, bit;
        return -1;
    }

    /* A warp has no bank conflicts if its lowest thread bits all flip different bits of the bank.
     * The rounds at the two sides have their threads already, and the others choose theirs to suit.
     */
    void lay_out_shared_memory() {
        /* Another block's memory is fast only in whole lines, so the last round gets adjacent
         * places. */
        const RoundBits &last = rounds[count - 1];
        int next = 0;
        for (const BitList *list : {&last.threads, &last.registers})
            for (const int bit : *list)
                if (!(rank_mask() >> bit & 1)) places[bit] = next++;
        for (int bank = 0; bank < bank_bits; bank++) banks[last.threads.at[bank]] = bank;
        for (int bank = 0; bank < bank_bits; bank++)
            find_bit_for_bank(bank, rounds[0].threads.mask_of_first(bank_bits));
        for (RoundBits *round = rounds + 1; round < rounds + count - 1; round++) {
            uint32_t left =
                bits_between(0, pass.tile_bits) & ~round->registers.mask() & ~rank_mask();
            for (int bank = 0; bank < bank_bits; bank++)
                if (const int bit = find_bit_for_bank(bank, left); bit >= 0)
                    round->threads.add(bit), left ^= 1u << bit;
            for (; left; left &= left - 1)
                (round->registers.count < register_bits ? round->registers : round->threads)
                    .add(__builtin_ctz(left));
        }
    }

    uint32_t shared_mask(uint32_t index) const {
        uint32_t mask = 0;
        for (index &= ~rank_mask(); index; index &= index - 1) {
            const int bit = __builtin_ctz(index);
            mask ^= 1u << places[bit] | (banks[bit] == NO_BANK ? 0 : 1u << banks[bit]);
        }
        return mask;
    }

    RegisterStep step_of(int side, uint32_t index) const {
        const TileSide &array = pass.sides[side];
        const int64_t along = int64_t{index & bits_between(0, pass.axis_bits)} << pass.done;
        const uint32_t second = index >> pass.axis_bits & bits_between(0, pass.second_bits),
                       strided = index >> (pass.axis_bits + pass.second_bits);
        /* A bit beyond the strided loop's end leads to no item. */
        const int64_t steps = strided & ((int64_t{1} << ceil_log2(pass.strided.extent)) - 1);
        RegisterStep step = {steps * pass.strided.strides[side],
                             along + steps * pass.strided.strides[SIGN],
                             {place_in_order(along + steps * pass.strided.strides[POSITION],
                                             pass.length_bits, array.order),
                              place_in_order(second, pass.second_bits, array.order)},
                             strided};
        step.bytes +=
            step.places[0] * array.axis_strides[0] + step.places[1] * array.axis_strides[1];
        return step;
    }

    /* Signs lie in vectors too if a vector of items runs along the axis. */
    void plan_vectors(TileSide &array) const {
        int &bits = array.sign_vector_bits = 0;
        while (bits < array.vector_bits && array.steps[bits].sign == 1 << bits &&
               work_bytes << bits < VECTOR_BYTES &&
               uintptr_t(array.signs) % (2 * work_bytes << bits) == 0 &&
               bits < pass.axis_bits - pass.row_bits)
            bits++;
        for (int i = 0; i < register_bits; i++)
            array.last_safe -= std::max<int64_t>(array.steps[i].bytes, 0);
    }

    /* In sequency order, a bit of the index flips one bit of the place and all below it. Combined
     * with the register bit that flips the next fewer, it shares no bit of the place with any
     * other. */
    void plan_steps(int side, int r) {
        RegisterStep plain[MAX_REGISTER_BITS];
        for (int i = 0; i < register_bits; i++)
            pass.sides[side].steps[i] = plain[i] = step_of(side, 1u << rounds[r].registers.at[i]);
        plan_vectors(pass.sides[side]);
        for (int i = 0; i < register_bits && pass.sides[side].order == FK_SEQUENCY; i++) {
            const int axis = plain[i].places[1] != 0;
            int inner = -1;
            for (int k = 0; k < register_bits; k++) {
                const int64_t flipped = plain[k].places[axis];
                if (flipped & plain[i].places[axis] && flipped < plain[i].places[axis] &&
                    (inner < 0 || flipped > plain[inner].places[axis]))
                    inner = k;
            }
            if (inner < 0) continue;
            const uint32_t index =
                1u << rounds[r].registers.at[i] | 1u << rounds[r].registers.at[inner];
            pass.sides[side].steps[i] = step_of(side, index);
            pass.rounds[r].register_masks[i] = shared_mask(index) * work_bytes;
        }
    }
};

} // namespace

void plan_rounds(TilePlan &plan, int work_bytes, const SideBits (&sides)[2]) {
    Planner(plan, work_bytes, sides).plan();
}
