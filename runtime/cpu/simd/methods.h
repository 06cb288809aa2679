/* This tier's entry points. */
#ifndef SACCADE_RUNTIME_CPU_SIMD_METHODS_H
#define SACCADE_RUNTIME_CPU_SIMD_METHODS_H

#include "runtime/cpu/layer.h"
#include "runtime/cpu/simd/vector.h"
#include "runtime/cpu/table.h"

task_fn TIERED(direct_task), TIERED(depthwise_task), TIERED(strassen_task);
task_fn TIERED(winograd_2_task), TIERED(winograd_4_task), TIERED(winograd_6_task);
extern const struct map_kernels TIERED(maps);
extern const struct resample_kernels TIERED(resample);

/* The stem's output for those rows and columns of one item, with row_stride between rows. */
void TIERED(stem_block)(const struct layer *layer, int item, struct range rows,
                        struct range columns, float *output, size_t row_stride);

#endif
