/* softmax(scale * query key^T + masks) value, in float32, with no matrix of scores in memory. An
 * output has the same bits whatever the batch and the thread count. It allocates nothing, and any
 * thread may call it. */
#ifndef SACCADE_RUNTIME_CPU_ATTENTION_H
#define SACCADE_RUNTIME_CPU_ATTENTION_H

#include "runtime/cpu/team.h"
#include "runtime/cpu/tier.h"

#include <stdbool.h>

enum { ATTENTION_MAX_MASKS = 2 };

/* A matrix for each head of each item. A stride may be 0. */
struct head_matrices {
    float *data;
    int items; /* which repeat to fill the batch, as the masks of a map's windows do */
    ptrdiff_t item_stride, head_stride, row_stride, column_stride;
};

/* Every length is at least 1. A column_stride is 1, but the value's may be any. A mask's may too,
 * and its row_stride is 0 or 1.
 *
 * With no key, the depth is 0 and the query is [queries][keys]: the
 * output is then just the product of the query and the value. */
struct attention {
    enum tier tier;
    int batch, heads, queries, keys, depth, value_depth;
    struct head_matrices query, key;                 /* [queries or keys][depth] */
    struct head_matrices value, output;              /* [keys or queries][value_depth] */
    struct head_matrices masks[ATTENTION_MAX_MASKS]; /* [queries][keys], or with no data */
    float scale;
    bool zero_if_masked; /* a query whose scores are all -infinity gives 0, and not NaN */
    struct team team;
    void *scratch; /* attention_scratch_bytes(call), aligned */
};

size_t attention_scratch_bytes(const struct attention *call);
void attention_run(const struct attention *call);

#endif
