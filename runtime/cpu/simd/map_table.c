/* This tier's kernels for operators other than convolution. */
#include "runtime/cpu/simd/map_methods.h"

const struct map_kernels TIERED(maps) = {
    .pool = TIERED(pool_task),
    .upsample = TIERED(upsample_task),
    .moments = TIERED(moments_task),
    .attention = TIERED(attention_task),
    .grid_sample = TIERED(grid_sample_task),
    .pack_descriptors = TIERED(pack_descriptors),
    .nearest = TIERED(nearest_task),
    .copy = TIERED(copy_block),
    .transpose = TIERED(transpose_block),
    .elementwise = TIERED(elementwise_block),
    .axis_norm = TIERED(axis_norm_block),
    .reduction = TIERED(reduction_block),
    .softmax = TIERED(softmax),
};
