/* The activations and the exponential, of one vector. Each is within a few units in the last place
 * of its largest term. */
#ifndef SACCADE_RUNTIME_CPU_SIMD_ACTIVATIONS_H
#define SACCADE_RUNTIME_CPU_SIMD_ACTIVATIONS_H

#include "runtime/cpu/activation.h"
#include "runtime/cpu/simd/vector.h"

#include <math.h>
#include <stddef.h>

/* exp(x) = power * (1 + rest), for x from -87 to 88. Below that, power is 0. */
struct exponential {
    vec power, rest;
};

INLINE struct exponential exponential_of(vec x) {
    const vec rounder = vec_splat(0x1.8p23F); /* adding it leaves an integer in the low bits */
    x = vec_min(vec_splat(88), vec_max(vec_splat(-88), x));
    vec shifted = vec_scale_add((float)M_LOG2E, x, rounder);
    vec whole = shifted - rounder;
    /* log(2), as a short head whose multiples are exact, and the remainder. */
    vec r = vec_scale_add((float)(0x1.63p-1 - M_LN2), whole, vec_scale_add(-0x1.63p-1F, whole, x));
    static const float taylor[] = {1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2};
    vec series = vec_splat(1.F / 5040);
    UNROLL
    for (int i = 0; i < 5; i++) series = vec_fma(series, r, vec_splat(taylor[i]));
    ivec exponent = ((ivec)shifted + 127) & 255;
    return (struct exponential){(vec)(exponent << 23), vec_fma(series, r * r, r)};
}

INLINE vec vec_exp(vec x) {
    struct exponential e = exponential_of(x);
    return vec_fma(e.power, e.rest, e.power);
}

INLINE vec vec_expm1(vec x) {
    struct exponential e = exponential_of(x);
    return vec_fma(e.power, e.rest, e.power - 1.0F);
}

INLINE vec vec_sigmoid(vec x) {
    return 1.0F / (1.0F + vec_exp(-x));
}

INLINE vec vec_tanh(vec x) {
    vec grown = vec_expm1(x + x);
    return grown / (grown + 2.0F);
}

/* The normal distribution's function, by Abramowitz and Stegun's 7.1.26 for erfc. */
INLINE vec vec_normal_share(vec x) {
    static const float terms[] = {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F};
    vec distance = vec_max(-x, x) * (float)M_SQRT1_2;
    vec t = 1.0F / vec_scale_add(0.3275911F, distance, vec_splat(1));
    vec series = vec_splat(1.061405429F);
    UNROLL
    for (int i = 0; i < 4; i++) series = vec_fma(series, t, vec_splat(terms[i]));
    vec tail = 0.5F * series * t * vec_exp(-distance * distance);
    return vec_choose(x < 0.0F, tail, 1.0F - tail);
}

INLINE vec vec_hardsigmoid(vec x) {
    return vec_min(vec_splat(6), vec_max(vec_splat(0), x + 3.0F)) * (1.F / 6);
}

INLINE vec activation_kind_of(enum activation_kind kind, float a, float b, vec x) {
    switch (kind) {
    case ACT_CLAMP: return vec_min(vec_splat(b), vec_max(vec_splat(a), x));
    case ACT_LEAKY_RELU: return vec_choose(x > 0.0F, x, a * x);
    case ACT_ELU: return vec_choose(x > 0.0F, b * x, a * vec_expm1(x));
    case ACT_HARDSIGMOID: return vec_hardsigmoid(x);
    case ACT_HARDSWISH: return x * vec_hardsigmoid(x);
    case ACT_SIGMOID: return vec_sigmoid(x);
    case ACT_SILU: return x / (1.0F + vec_exp(-x));
    case ACT_TANH: return vec_tanh(x);
    case ACT_GELU: return x * vec_normal_share(x);
    case ACT_GELU_TANH:
        return x * vec_sigmoid((float)(M_2_SQRTPI * M_SQRT2) * vec_fma(0.044715F * x, x * x, x));
    default: return x;
    }
}

/* Of any kind. The output may be the input. */
void TIERED(activate)(struct conv_activation activation, const float *input, float *output,
                      size_t count);

#endif
