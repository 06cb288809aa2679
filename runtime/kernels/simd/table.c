/* This tier's row in the dispatch table. */
#include "runtime/kernels/simd/methods.h"

const struct kernel_table TIERED(kernels) = {
    .lanes = LANES,
    .panel_width = PANEL_WIDTH,
    .task = {[CONV_POINTWISE] = TIERED(pointwise_task),
             [CONV_DIRECT] = TIERED(direct_task),
             [CONV_WINOGRAD] = TIERED(winograd_task)},
};
