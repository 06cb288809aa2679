/* What follows a layer's sums, applied while they are still in registers. */
#ifndef SACCADE_RUNTIME_CPU_SIMD_EPILOGUE_H
#define SACCADE_RUNTIME_CPU_SIMD_EPILOGUE_H

#include "runtime/cpu/simd/activations.h"
#include "runtime/cpu/simd/methods.h"

/* A copy, since any store might alias the filter. */
struct epilogue {
    struct conv_activation activation;
    bool has_high, adds_first, adds_last;
    const float *scale, *shift; /* may be NULL */
};

INLINE struct epilogue epilogue_of(const struct conv_filter *filter) {
    const struct conv_shape *shape = &filter->shape;
    const float *scale = filter->data + filter->padded_out;
    return (struct epilogue){.activation = shape->activation,
                             .has_high = shape->activation.b < INFINITY,
                             .adds_first = shape->adds && !shape->adds_last,
                             .adds_last = shape->adds_last,
                             .scale = shape->scales ? scale : NULL,
                             .shift = scale + filter->padded_out};
}

INLINE void epilogue_clamp(const struct epilogue *epilogue, int count, vec values[]) {
    if (epilogue->activation.kind != ACT_CLAMP) return;
    UNROLL_ALL
    for (int i = 0; i < count; i++)
        values[i] = vec_max(vec_splat(epilogue->activation.a), values[i]);
    if (!epilogue->has_high) return;
    UNROLL_ALL
    for (int i = 0; i < count; i++)
        values[i] = vec_min(vec_splat(epilogue->activation.b), values[i]);
}

/* Only the activations that follow short sums are worth their code here. */
INLINE void epilogue_activate(const struct epilogue *epilogue, int count, vec values[]) {
    enum activation_kind kind = epilogue->activation.kind;
    if (kind <= ACT_CLAMP) {
        epilogue_clamp(epilogue, count, values);
    } else if (kind == ACT_HARDSWISH) {
        UNROLL_ALL
        for (int i = 0; i < count; i++)
            values[i] = activation_kind_of(ACT_HARDSWISH, 0, 0, values[i]);
    } else if (kind == ACT_SILU) {
        UNROLL_ALL
        for (int i = 0; i < count; i++) values[i] = activation_kind_of(ACT_SILU, 0, 0, values[i]);
    } else {
        vec held[TILE_ROWS * PANEL_VECTORS];
        held[0] = values[0]; /* GCC cannot tell that there is one */
        UNROLL_ALL
        for (int i = 1; i < count; i++) held[i] = values[i];
        TIERED(activate)(epilogue->activation, (float *)held, (float *)held, (size_t)count * LANES);
        UNROLL_ALL
        for (int i = 0; i < count; i++) values[i] = held[i];
    }
}

/* The values are [rows][vectors], from that channel on. */
INLINE void epilogue_scale(const struct epilogue *epilogue, int channel, int rows, int vectors,
                           vec values[]) {
    if (!epilogue->scale) return;
    UNROLL_ALL
    for (int i = 0; i < rows * vectors; i++) {
        int at = channel + i % vectors * LANES;
        values[i] =
            vec_fma(values[i], vec_load(epilogue->scale + at), vec_load(epilogue->shift + at));
    }
}

#endif
