// Factors for the tensor cores. With PARTS 1 a value is a float16. With PARTS 2 it is two
// bfloat16s, high and low, and three products give nearly float32's accuracy.
#pragma once

#include "runtime/cuda/kernels/common.cuh"

// `low` means nothing with PARTS 1.
struct split_pair {
    unsigned high, low;
};

template <int PARTS> __device__ inline split_pair split(float first, float second) {
    unsigned high = narrow<PARTS>(first, second);
    return {high, narrow<PARTS>(first - __uint_as_float(high << 16),
                                second - __uint_as_float(high & 0xffff0000U))};
}

// Eight channels of a pixel. Their low parts go `stride` further on.
template <int PARTS>
__device__ inline void store_parts(uint4 *to, int stride, const float (&values)[8]) {
    split_pair pairs[4];
#pragma unroll
    for (int i = 0; i < 4; i++) pairs[i] = split<PARTS>(values[2 * i], values[2 * i + 1]);
    to[0] = make_uint4(pairs[0].high, pairs[1].high, pairs[2].high, pairs[3].high);
    if (PARTS == 2) to[stride] = make_uint4(pairs[0].low, pairs[1].low, pairs[2].low, pairs[3].low);
}

// Adds COUNT tiles of 16 pixels, from a[0] on, times the weights of 16 output channels, which are
// the 8-column tiles 2 * pair and the next. Small terms go first: low x high, high x low, and
// high x high.
template <int PARTS, int COUNT>
__device__ inline void multiply_pair(float (&sums)[COUNT][8][4], int pair,
                                     const unsigned (*a)[PARTS][4], const uint4 (&b)[PARTS]) {
#pragma unroll
    for (int term = 2 * PARTS - 2; term >= 0; term--) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const uint4 &weights = b[term % 2];
            multiply<PARTS>(sums[i][2 * pair], a[i][term / 2], weights.x, weights.y);
            multiply<PARTS>(sums[i][2 * pair + 1], a[i][term / 2], weights.z, weights.w);
        }
    }
}
