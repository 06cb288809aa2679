/* Arithmetic and an activation on each element of strided float32 tensors. It allocates nothing,
 * and any thread may call it. */
#ifndef SACCADE_RUNTIME_CPU_ELEMENTWISE_H
#define SACCADE_RUNTIME_CPU_ELEMENTWISE_H

#include "runtime/cpu/activation.h"
#include "runtime/cpu/team.h"
#include "runtime/cpu/tier.h"

enum arithmetic {
    ARITHMETIC_NONE, /* a */
    ARITHMETIC_ADD,  /* a + b */
    ARITHMETIC_SUBTRACT,
    ARITHMETIC_MULTIPLY,
    ARITHMETIC_DIVIDE,
    ARITHMETIC_PRELU,        /* a above zero, and a * b elsewhere */
    ARITHMETIC_MULTIPLY_ADD, /* a * b + c, rounded twice */
    ARITHMETIC_COUNT,
};

/* As copy_floats has them. It is fast where the axis along which the output's floats are adjacent
 * has the stride 0 or 1 in every input. */
struct elementwise {
    enum tier tier;
    enum arithmetic arithmetic;
    struct conv_activation activation;
    int rank;
    const int64_t *shape;
    const float *inputs[3];
    const int64_t *input_strides[3]; /* NULL for those that are not read */
    float *output;
    const int64_t *output_strides;
    struct team team;
};

void elementwise_run(const struct elementwise *call);

#endif
