// What every file of kernels starts from.
#pragma once

#include "runtime/cuda/kernels/arguments.h"
#include "runtime/cuda/kernels/catalog.h"
#include "runtime/cuda/kernels/primitives.cuh"

// __grid_constant__ lets a function take the argument by reference with no copy to local memory.
#define KERNEL(file, name, ...)                                                                    \
    extern "C" __global__ void __launch_bounds__(__VA_ARGS__)                                      \
        name(const __grid_constant__ file##_arguments p)

constexpr unsigned ALL_LANES = ~0U;

// Along the grid's x, for blocks of BLOCK_THREADS.
__device__ inline unsigned thread_number() {
    return blockIdx.x * BLOCK_THREADS + threadIdx.x;
}

__device__ inline bool is_within(int position, int length) {
    return static_cast<unsigned>(position) < static_cast<unsigned>(length);
}
