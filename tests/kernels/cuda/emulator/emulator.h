/* Runs a CUDA kernel's own source on the CPU, a block at a time, with a fibre for each thread.
 *
 * It is as unkind as a GPU may be. Warps and lanes resume in seeded random order. Shared memory
 * starts as NaN. An asynchronous copy spoils its target at once, and lands only at its wait. A
 * mistake prints "emulated CUDA: ..." and exits with status 1. One thread only. */
#ifndef SACCADE_TESTS_KERNELS_CUDA_EMULATOR_H
#define SACCADE_TESTS_KERNELS_CUDA_EMULATOR_H

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each thread calls kernel(arguments). Blocks are one-dimensional. */
void emulator_launch(const char *name, dim3 blocks, unsigned threads,
                     void (*kernel)(const void *arguments), const void *arguments);

__attribute__((noreturn)) void emulator_mistake(const char *what);

/* The rest is for a kernel's threads. */

extern dim3 threadIdx, blockIdx, blockDim;

void emulator_sync_block(void);
bool emulator_is_shared(const void *address);

/* Waits for the warp. Its last lane then calls `operate` once, with every lane's operands. */
void emulator_sync_warp(void (*operate)(void *operands[32]), void *operands);

void emulator_copy_async(void *to, const void *from, bool inside);
void emulator_wait_for_copies(void);

/* As in runtime/cuda/kernels/primitives.cuh. */
void emulator_load_matrices(unsigned a[4], const void *row);
void emulator_multiply(bool is_bfloat16, float c[4], const unsigned a[4], unsigned b0, unsigned b1);
unsigned emulator_narrow(bool is_bfloat16, float first, float second);
float emulator_shuffle_xor(float value, int mask);

#ifdef __cplusplus
}
#endif

#endif
