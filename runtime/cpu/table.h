/* What each tier supplies. Private to runtime/cpu. */
#ifndef SACCADE_RUNTIME_CPU_TABLE_H
#define SACCADE_RUNTIME_CPU_TABLE_H

#include "runtime/cpu/conv.h"
#include "runtime/cpu/resample.h"

struct kernel_table {
    int lanes;       /* floats in a vector */
    int panel_width; /* floats across the register tile */
    task_fn *convolve[CONV_METHOD_COUNT];
    const struct map_kernels *maps;
    const struct resample_kernels *resample;
};

/* The tier must be available. */
const struct kernel_table *kernel_table(enum tier tier);

#endif
