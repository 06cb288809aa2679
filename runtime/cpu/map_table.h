/* What each tier supplies for operators other than convolution. Private to runtime/cpu. */
#ifndef SACCADE_RUNTIME_CPU_MAP_TABLE_H
#define SACCADE_RUNTIME_CPU_MAP_TABLE_H

#include "runtime/cpu/attention.h"
#include "runtime/cpu/elementwise.h"
#include "runtime/cpu/loops.h"
#include "runtime/cpu/norms.h"
#include "runtime/cpu/reduction.h"
#include "runtime/cpu/table.h"

enum {
    MOMENT_SPAN = 128,        /* pixels whose statistics one task of a group norm gathers */
    ATTENTION_KEY_BLOCK = 72, /* so that their scores stay in the first cache */
};

/* A few queries that would fill little of one more vector, as a class token's, are taken singly. */
static inline int attention_queries_in_lanes(const struct attention *call, int lanes) {
    int rest = call->queries % lanes;
    bool is_few = call->key.data && call->value.column_stride == 1 && call->queries > lanes &&
                  3 * rest <= lanes;
    return call->queries - (is_few ? rest : 0);
}

struct copy_plan {
    const float *from;
    float *to;
};

struct map_kernels {
    task_fn *pool, *upsample, *moments, *attention;
    loop_block_fn *copy, *transpose, *elementwise, *axis_norm, *reduction;
    task_fn *grid_sample, *pack_descriptors, *nearest;
    void (*softmax)(const float *logits, int length, float *shares);
};

static inline const struct map_kernels *map_kernels(enum tier tier) {
    return kernel_table(tier)->maps;
}

#endif
