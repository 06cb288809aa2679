/* Activations of values in memory. */
#include "runtime/cpu/simd/activations.h"

#include "runtime/cpu/simd/methods.h"

INLINE void apply(enum activation_kind kind, struct conv_activation with, const float *input,
                  float *output, size_t count) {
    const size_t step = (size_t)GELU_VECTORS * LANES;
    size_t at = 0;
    for (; kind == ACT_GELU && at + step <= count; at += step) {
        vec x[GELU_VECTORS];
        UNROLL
        for (size_t i = 0; i < GELU_VECTORS; i++) x[i] = vec_load(input + at + i * LANES);
        gelu_vectors(GELU_VECTORS, x);
        UNROLL
        for (size_t i = 0; i < GELU_VECTORS; i++) vec_store(output + at + i * LANES, x[i]);
    }
    for (; at < count; at += LANES) {
        int lanes = (int)min_size(count - at, LANES);
        vec x = vec_load_upto(input + at, lanes);
        vec_store_upto(output + at, activation_kind_of(kind, with.a, with.b, x), lanes);
    }
}

void TIERED(activate)(struct conv_activation activation, const float *input, float *output,
                      size_t count) {
#define CASE(kind)                                                                                 \
    case kind: apply(kind, activation, input, output, count); break
    switch (activation.kind) {
        CASE(ACT_NONE);
        CASE(ACT_CLAMP);
        CASE(ACT_LEAKY_RELU);
        CASE(ACT_ELU);
        CASE(ACT_HARDSIGMOID);
        CASE(ACT_HARDSWISH);
        CASE(ACT_SIGMOID);
        CASE(ACT_SILU);
        CASE(ACT_TANH);
        CASE(ACT_GELU);
        CASE(ACT_GELU_TANH);
    default: break;
    }
}
