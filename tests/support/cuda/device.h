/* What nvcc gives to device code, for a C++ compiler that builds the CUDA library for the host. The
 * code then takes the branches of a GPU that has no inline assembly and no clusters. */
#pragma once

#define __shared__ thread_local
#define __grid_constant__
#define __launch_bounds__(...)

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#define __noinline__ __attribute__((noinline))

extern thread_local uint3 threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();
void __syncwarp();
void gather_from_warp(uint64_t bits, uint64_t (&all)[32]);
int emulated_architecture();
cudaError_t run_grid(const cudaLaunchConfig_t &config, const std::function<void()> &thread);

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                               const Arguments &...arguments) {
    static_assert((sizeof(Parameters) + ...) <= 4096, "older drivers take no more");
    return run_grid(*config, [&] { kernel(arguments...); });
}

template <class Kernel> cudaError_t cudaFuncSetAttribute(Kernel *, cudaFuncAttribute, int) {
    return cudaSuccess;
}

template <class Kernel> cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *code, Kernel *) {
    return code->ptxVersion = emulated_architecture(), cudaSuccess;
}

using std::max, std::min;

template <class T> T __shfl_sync(unsigned, T value, int lane) {
    uint64_t bits = 0, all[32];
    memcpy(&bits, &value, sizeof value);
    gather_from_warp(bits, all);
    return memcpy(&value, &all[lane], sizeof value), value;
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, int lane_mask) {
    return __shfl_sync(mask, value, threadIdx.x % 32 ^ lane_mask);
}

template <class T> T __shfl_up_sync(unsigned mask, T value, int distance) {
    const int lane = threadIdx.x % 32;
    return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}

/* A thread is never interrupted. */
inline uint32_t atomicAdd(uint32_t *sum, uint32_t term) { return (*sum += term) - term; }
inline void atomicMax(int32_t *maximum, int32_t value) { *maximum = max(*maximum, value); }

inline bool __syncthreads_or(bool is_true) {
    static thread_local bool is_any_true;
    is_any_true = false, __syncthreads();
    is_any_true |= is_true, __syncthreads();
    const bool result = is_any_true;
    return __syncthreads(), result;
}

/* As on a GPU, a launch's shared memory does not start at address 0. */
constexpr size_t FIRST_SHARED_ADDRESS = 1024;
extern thread_local char dynamic_shared_bytes[];

inline size_t __cvta_generic_to_shared(const void *pointer) {
    return static_cast<const char *>(pointer) - dynamic_shared_bytes + FIRST_SHARED_ADDRESS;
}

inline void *__cvta_shared_to_generic(size_t address) {
    return dynamic_shared_bytes + (address - FIRST_SHARED_ADDRESS);
}

inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selector) {
    uint32_t result = 0;
    for (int i = 0; i < 4; i++)
        result |= uint32_t{uint8_t((uint64_t{high} << 32 | low) >> 8 * (selector >> 4 * i & 7))}
                  << 8 * i;
    return result;
}

inline uint32_t __float_as_uint(float value) { return __builtin_bit_cast(uint32_t, value); }
inline float __uint_as_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }
inline int64_t __double_as_longlong(double value) { return __builtin_bit_cast(int64_t, value); }
inline double __longlong_as_double(int64_t bits) { return __builtin_bit_cast(double, bits); }
inline int __ffs(uint32_t bits) { return __builtin_ffs(bits); }
inline int __clzll(uint64_t bits) { return bits ? __builtin_clzll(bits) : 64; }

inline int __float2int_rz(float value) {
    return value != value ? 0 : int(std::clamp<double>(value, INT32_MIN, INT32_MAX));
}

inline float __double2float_rz(double value) {
    const float nearest = float(value);
    return std::abs(nearest) > std::abs(value) ? std::nextafter(nearest, 0.f) : nearest;
}

inline float __saturatef(float value) { return value > 0 ? std::min(value, 1.f) : 0; }
inline uint32_t __vimin3_u32(uint32_t a, uint32_t b, uint32_t c) { return min(min(a, b), c); }

inline uint32_t __funnelshift_lc(uint32_t low, uint32_t high, uint32_t shift) {
    return uint32_t((uint64_t{high} << 32 | low) << min(shift, 32u) >> 32);
}

inline uint32_t __funnelshift_l(uint32_t low, uint32_t high, uint32_t shift) {
    return __funnelshift_lc(low, high, shift % 32);
}

inline uint32_t __brev(uint32_t bits) {
    uint32_t reversed = 0;
    for (int i = 0; i < 32; i++) reversed = reversed << 1 | (bits >> i & 1);
    return reversed;
}

inline bool __any_sync(unsigned, bool is_true) {
    uint64_t all[32];
    gather_from_warp(is_true, all);
    return *std::max_element(all, all + 32);
}

/* mma.sync.m16n8k16, with the operands shared among the lanes as the PTX manual gives them. */
template <class Item>
void emulate_product(float (&sums)[4], const uint32_t (&a)[4], uint32_t b_low, uint32_t b_high) {
    uint64_t a_rows[2][32], b[32];
    gather_from_warp(uint64_t{a[2]} << 32 | a[0], a_rows[0]);
    gather_from_warp(uint64_t{a[3]} << 32 | a[1], a_rows[1]);
    gather_from_warp(uint64_t{b_high} << 32 | b_low, b);
    auto item = [](const uint64_t *lanes, int line, int k) {
        const uint16_t bits = uint16_t(lanes[line * 4 + k % 8 / 2] >> (k % 2 + k / 8 * 2) * 16);
        return float(reinterpret_cast<const Item &>(bits));
    };
    const int lane = threadIdx.x % 32;
    for (int i = 0; i < 4; i++)
        for (int k = 0; k < 16; k++)
            sums[i] += item(a_rows[i / 2], lane / 4, k) * item(b, lane % 4 * 2 + i % 2, k);
}

/* ldmatrix.m8n8.x4.trans: eight lanes give the rows of each of four matrices. */
inline void emulate_transposed_load(uint32_t (&pairs)[4], uint32_t address) {
    uint64_t rows[32];
    gather_from_warp(address, rows);
    const int lane = threadIdx.x % 32;
    auto item = [&](int row) -> uint32_t {
        return static_cast<const uint16_t *>(__cvta_shared_to_generic(rows[row]))[lane / 4];
    };
    for (int i = 0; i < 4; i++)
        pairs[i] = item(8 * i + lane % 4 * 2) | item(8 * i + lane % 4 * 2 + 1) << 16;
}

inline uint32_t __vmaxs2(uint32_t a, uint32_t b) {
    return uint32_t(max(int16_t(a >> 16), int16_t(b >> 16))) << 16 |
           uint16_t(max(int16_t(a), int16_t(b)));
}
