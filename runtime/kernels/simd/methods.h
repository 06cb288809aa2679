/* This tier's entry points. */
#ifndef SACCADE_RUNTIME_KERNELS_SIMD_METHODS_H
#define SACCADE_RUNTIME_KERNELS_SIMD_METHODS_H

#include "runtime/kernels/plan.h"
#include "runtime/kernels/simd/vector.h"

conv_task_fn TIERED(pointwise_task);
conv_task_fn TIERED(direct_task);
conv_task_fn TIERED(winograd_task);

/* Output pixels x to x + count of row y of a direct 3x3 convolution of one image. */
void TIERED(direct_span)(const struct conv_filter *filter, const float *image, int height,
                         int width, int y, int x, int count, float *output);

#endif
