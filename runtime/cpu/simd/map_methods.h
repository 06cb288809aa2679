/* This tier's entry points for operators other than convolution. */
#ifndef SACCADE_RUNTIME_CPU_SIMD_MAP_METHODS_H
#define SACCADE_RUNTIME_CPU_SIMD_MAP_METHODS_H

#include "runtime/cpu/map_table.h"
#include "runtime/cpu/simd/methods.h"

task_fn TIERED(pool_task), TIERED(upsample_task), TIERED(moments_task), TIERED(attention_task);
task_fn TIERED(grid_sample_task), TIERED(pack_descriptors), TIERED(nearest_task);
loop_block_fn TIERED(copy_block), TIERED(transpose_block);
loop_block_fn TIERED(elementwise_block), TIERED(axis_norm_block), TIERED(reduction_block);
void TIERED(softmax)(const float *logits, int length, float *shares);

#endif
