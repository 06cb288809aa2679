/* This tier's row in the dispatch table. */
#include "runtime/cpu/simd/methods.h"

const struct kernel_table TIERED(kernels) = {
    .lanes = LANES,
    .panel_width = PANEL_WIDTH,
    .convolve = {[CONV_DIRECT] = TIERED(direct_task),
                 [CONV_DEPTHWISE] = TIERED(depthwise_task),
                 [CONV_STRASSEN] = TIERED(strassen_task),
                 [CONV_WINOGRAD_2] = TIERED(winograd_2_task),
                 [CONV_WINOGRAD_4] = TIERED(winograd_4_task),
                 [CONV_WINOGRAD_6] = TIERED(winograd_6_task)},
    .maps = &TIERED(maps),
    .resample = &TIERED(resample),
};
