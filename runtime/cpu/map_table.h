/* What each tier supplies for operators other than convolution. Private to runtime/cpu. */
#ifndef SACCADE_RUNTIME_CPU_MAP_TABLE_H
#define SACCADE_RUNTIME_CPU_MAP_TABLE_H

#include "runtime/cpu/loops.h"
#include "runtime/cpu/table.h"

struct copy_plan {
    const float *from;
    float *to;
};

struct map_kernels {
    task_fn *max_pool, *upsample;
    loop_block_fn *copy, *transpose;
    void (*softmax)(const float *logits, size_t rows, int length, float *shares);
};

static inline const struct map_kernels *map_kernels(enum tier tier) {
    return kernel_table(tier)->maps;
}

#endif
