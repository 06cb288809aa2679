// What CUDA adds to C++, as far as the kernels use it.
#pragma once

#include "tests/kernels/cuda/emulator/emulator.h"

// C's own header. The C++ one around it would be most of each file's compile time.
#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS
#include <math.h>

#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __noinline__
#define __shared__ static thread_local

// With a GPU's alignments, which the compiler checks at each access.
struct alignas(8) float2 {
    float x, y;
};

struct alignas(16) float4 {
    float x, y, z, w;
};

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

inline float2 make_float2(float x, float y) {
    return {x, y};
}

inline float4 make_float4(float x, float y, float z, float w) {
    return {x, y, z, w};
}

inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) {
    return {x, y, z, w};
}

inline int min(int a, int b) {
    return a < b ? a : b;
}

inline int max(int a, int b) {
    return a > b ? a : b;
}

inline float __uint_as_float(unsigned bits) {
    return __builtin_bit_cast(float, bits);
}

inline unsigned __float_as_uint(float value) {
    return __builtin_bit_cast(unsigned, value);
}

inline float __fdividef(float a, float b) {
    return a / b;
}

template <class Value> Value __ldg(const Value *from) {
    if (emulator_is_shared(from)) emulator_mistake("a global load from shared memory");
    return *from;
}

// No other thread runs meanwhile.
inline int atomicAdd(int *to, int value) {
    return (*to += value) - value;
}

inline void __syncthreads() {
    emulator_sync_block();
}

inline float __shfl_xor_sync(unsigned lanes, float value, int mask) {
    if (lanes != ~0U) emulator_mistake("a shuffle of part of a warp is not emulated");
    return emulator_shuffle_xor(value, mask);
}
