/* This tier's kernels for operators other than convolution. */
#include "runtime/cpu/simd/map_methods.h"

const struct map_kernels TIERED(maps) = {
    .max_pool = TIERED(max_pool_task),
    .upsample = TIERED(upsample_task),
    .copy = TIERED(copy_block),
    .transpose = TIERED(transpose_block),
    .softmax = TIERED(softmax),
};
