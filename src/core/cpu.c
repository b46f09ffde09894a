#include "core/cpu.h"

enum { GUESSED_CACHE_BYTES = 16 << 20 };

#ifdef __x86_64__
#include <cpuid.h>

typedef struct {
    unsigned eax, ebx, ecx, edx;
} cpuid_leaf;

/* All zeros for a leaf that the processor lacks. */
static cpuid_leaf read_leaf(unsigned leaf, unsigned subleaf) {
    cpuid_leaf r = {0};
    __get_cpuid_count(leaf, subleaf, &r.eax, &r.ebx, &r.ecx, &r.edx);
    return r;
}

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

bool fk_cpu_has(fk_isa isa) {
    enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };
    if (isa == FK_SCALAR) return true;
    if (!has_all(read_leaf(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return false;
    unsigned saved, upper_half;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(upper_half) : "c"(0));
    unsigned features = read_leaf(7, 0).ebx;
    if (!has_all(saved, SAVES_YMM) || !has_all(features, bit_AVX2 | bit_BMI | bit_BMI2))
        return false;
    if (isa != FK_AVX512) return isa == FK_AVX2;
    return has_all(saved, SAVES_ZMM) &&
           has_all(features, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
}

/* 0 if there is none. Intel and AMD describe their caches in one format, under different leaves. */
static ptrdiff_t cache_bytes(unsigned level) {
    unsigned leaf = read_leaf(4, 0).eax ? 4 : 0x8000001d;
    for (unsigned index = 0; index < 8; index++) {
        cpuid_leaf r = read_leaf(leaf, index);
        ptrdiff_t ways = (r.ebx >> 22) + 1, partitions = (r.ebx >> 12 & 1023) + 1;
        ptrdiff_t line = (r.ebx & 4095) + 1, sets = (ptrdiff_t)r.ecx + 1;
        if ((r.eax >> 5 & 7) == level) return ways * partitions * line * sets;
    }
    return 0;
}

/* An L3 that dozens of cores share is so far away that only a few times L2 counts as near. */
ptrdiff_t fk_cpu_near_cache_bytes(void) {
    enum { LARGEST_NEAR_L3 = 48 << 20 };
    ptrdiff_t bytes = cache_bytes(3) <= LARGEST_NEAR_L3 ? cache_bytes(3) : 4 * cache_bytes(2);
    return bytes ? bytes : GUESSED_CACHE_BYTES;
}

/* Zen 4 doubled AMD's L2 to 1 MiB, and Zen 5 enlarged its L1. */
int fk_cpu_recent_zen(void) {
    if (read_leaf(0, 0).ebx != signature_AMD_ebx || cache_bytes(2) < 1 << 20) return 0;
    return cache_bytes(1) > 32 << 10 ? 5 : 4;
}

/* Cascade Lake and Cooper Lake have the same model number. */
bool fk_cpu_is_skylake_server(void) {
    enum { FAMILY_AND_MODEL = 0x0fff0ff0, SKYLAKE_SERVER = 0x50650 };
    return read_leaf(0, 0).ebx == signature_INTEL_ebx &&
           (read_leaf(1, 0).eax & FAMILY_AND_MODEL) == SKYLAKE_SERVER;
}

#else

#ifdef __aarch64__
bool fk_cpu_has(fk_isa isa) { return isa == FK_SCALAR || isa == FK_NEON; }
#else
bool fk_cpu_has(fk_isa isa) { return isa == FK_SCALAR; }
#endif

ptrdiff_t fk_cpu_near_cache_bytes(void) { return GUESSED_CACHE_BYTES; }

int fk_cpu_recent_zen(void) { return 0; }
bool fk_cpu_is_skylake_server(void) { return false; }

#endif
