/* The first shader: it finds a step of a loop nest for the others.
 *
 * All keep to a plain subset of the language, which the tests can compile as C++ for OpenCL: no
 * double, bfloat, 64-bit shuffles, lambdas or static locals. */
struct Offsets {
    int64_t of[OPERANDS];
};

inline Offsets offsets_at(constant Loops &loops, uint index) {
    Offsets at = {{0, 0, 0}};
    for (uint i = 0; i < loops.count; i++) {
        const uint outer = index / loops.at[i].extent;
        const int64_t steps = index - outer * loops.at[i].extent;
        for (int k = 0; k < OPERANDS; k++) at.of[k] += steps * loops.at[i].strides[k];
        index = outer;
    }
    return at;
}

template <class Item> inline Item load_as(device const uchar *bytes, int64_t offset) {
    return *(device const Item *)(bytes + offset);
}

template <class Item> inline void store_as(device uchar *bytes, int64_t offset, Item value) {
    *(device Item *)(bytes + offset) = value;
}
