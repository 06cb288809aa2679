/* Activations of values in memory. */
#include "runtime/cpu/simd/activations.h"

#include "runtime/cpu/simd/methods.h"

/* In whole groups of that many vectors, from `at` on. Returns where they end. */
INLINE size_t apply_gelu(size_t vectors, const float *input, float *output, size_t at,
                         size_t count) {
    for (; at + vectors * LANES <= count; at += vectors * LANES) {
        vec x[GELU_VECTORS];
        UNROLL
        for (size_t i = 0; i < vectors; i++) x[i] = vec_load(input + at + i * LANES);
        gelu_vectors((int)vectors, x);
        UNROLL
        for (size_t i = 0; i < vectors; i++) vec_store(output + at + i * LANES, x[i]);
    }
    return at;
}

INLINE void apply(enum activation_kind kind, struct conv_activation with, const float *input,
                  float *output, size_t count) {
    size_t at = 0;
    if (kind == ACT_GELU) {
        at = apply_gelu(GELU_VECTORS, input, output, at, count);
        at = apply_gelu(GELU_VECTORS / 3, input, output, at, count);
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
