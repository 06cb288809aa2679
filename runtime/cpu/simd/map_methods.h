/* This tier's entry points for operators other than convolution. */
#ifndef SACCADE_RUNTIME_CPU_SIMD_MAP_METHODS_H
#define SACCADE_RUNTIME_CPU_SIMD_MAP_METHODS_H

#include "runtime/cpu/map_table.h"
#include "runtime/cpu/simd/methods.h"

task_fn TIERED(max_pool_task), TIERED(upsample_task);
loop_block_fn TIERED(copy_block), TIERED(transpose_block);
void TIERED(softmax)(const float *logits, size_t rows, int length, float *shares);

#endif
