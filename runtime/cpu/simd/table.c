/* This tier's row in the dispatch table. */
#include "runtime/cpu/simd/methods.h"

const struct kernel_table TIERED(kernels) = {
    .lanes = LANES,
    .panel_width = PANEL_WIDTH,
    .convolve = {[CONV_DIRECT] = TIERED(direct_task),
                 [CONV_DEPTHWISE] = TIERED(depthwise_task),
                 [CONV_WINOGRAD_2] = TIERED(winograd_2_task),
                 [CONV_WINOGRAD_4] = TIERED(winograd_4_task),
                 [CONV_WINOGRAD_6] = TIERED(winograd_6_task)},
    .max_pool = TIERED(max_pool_task),
    .upsample = TIERED(upsample_task),
    .to_planes = TIERED(planes_task),
    .softmax = TIERED(softmax),
    .resample = &TIERED(resample),
};
