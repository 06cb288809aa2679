/* Reduces lines of a strided float32 tensor to one value each. It allocates nothing, and any thread
 * may call it. */
#ifndef SACCADE_RUNTIME_CPU_REDUCTION_H
#define SACCADE_RUNTIME_CPU_REDUCTION_H

#include "runtime/cpu/team.h"
#include "runtime/cpu/tier.h"

enum reduction_kind {
    REDUCE_SUM,
    REDUCE_MEAN,
    REDUCE_L2,
    REDUCE_MAXIMUM, /* or NaN if the line holds one */
    REDUCE_COUNT,
};

/* The shape is the output's. It is fast where the step is 1, or where some axis has the stride 1 in
 * both the input and the output. */
struct reduction {
    enum tier tier;
    enum reduction_kind kind;
    int64_t length, step; /* of each line */
    int rank;
    const int64_t *shape, *input_strides, *output_strides;
    const float *input;
    float *output;
    struct team team;
};

void reduction_run(const struct reduction *call);

#endif
