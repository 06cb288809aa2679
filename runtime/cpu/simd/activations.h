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

/* Adding it leaves a whole power of two's exponent field in the low bits. */
#define EXPONENT_ROUNDER (0x1.8p23F + 127)

INLINE vec power_of_two(vec rounded) {
    typedef uint32_t uvec __attribute__((vector_size(sizeof(vec))));
    return (vec)((uvec)rounded << 23);
}

/* The fractional power of two is a quotient, fitted to 4.4e-7, that shares the one division. */
INLINE vec vec_sigmoid(vec x) {
    x = vec_min(vec_splat(87), vec_max(vec_splat(-88), x));
    vec rounded = vec_scale_add(-(float)M_LOG2E, x, vec_splat(EXPONENT_ROUNDER));
    vec r = vec_scale_add(-(float)M_LOG2E, x, EXPONENT_ROUNDER - rounded);
    vec even = vec_fma(r, r, vec_splat(25.0391149F));
    vec above = vec_scale_add(8.67784167F, r, even), below = vec_scale_add(-8.67784167F, r, even);
    return below / vec_fma(power_of_two(rounded), above, below);
}

INLINE vec vec_tanh(vec x) {
    vec grown = vec_expm1(x + x);
    return grown / (grown + 2.0F);
}

enum { GELU_VECTORS = 6 };

/* Each step waits for the last, so it takes several vectors through them side by side. */
INLINE void polynomials(const float terms[], int degree, int count, const vec x[], vec sums[]) {
    UNROLL
    for (int i = 0; i < count; i++) sums[i] = vec_splat(terms[degree]);
    UNROLL
    for (int term = degree - 1; term >= 0; term--) {
        UNROLL
        for (int i = 0; i < count; i++) sums[i] = vec_fma(sums[i], x[i], vec_splat(terms[term]));
    }
}

/* max(x, 0) - |x| * tail, where the normal distribution's tail beyond |x| is a polynomial's eighth
 * power. The fit leaves 1.9e-7 in the result. */
INLINE void gelu_vectors(int count, vec x[]) {
    /* In -|x|. */
    static const float root[] = {0.917004108F,     0.0914601162F,   -0.0319081917F,
                                 0.000727728766F,  0.00157918141F,  1.86137786e-05F,
                                 -4.01235884e-05F, -3.59912269e-06F};
    vec below[GELU_VECTORS], tail[GELU_VECTORS];
    UNROLL
    for (int i = 0; i < count; i++)
        below[i] = vec_max(vec_splat(-6), (vec)((ivec)x[i] | INT32_MIN));
    polynomials(root, 7, count, below, tail);
    UNROLL
    for (int squaring = 0; squaring < 3; squaring++) {
        UNROLL
        for (int i = 0; i < count; i++) tail[i] *= tail[i];
    }
    UNROLL
    for (int i = 0; i < count; i++) x[i] = vec_fma(below[i], tail[i], vec_max(vec_splat(0), x[i]));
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
    case ACT_SILU: return x * vec_sigmoid(x);
    case ACT_TANH: return vec_tanh(x);
    case ACT_GELU: gelu_vectors(1, &x); return x;
    case ACT_GELU_TANH:
        return x * vec_sigmoid((float)(M_2_SQRTPI * M_SQRT2) * vec_fma(0.044715F * x, x * x, x));
    default: return x;
    }
}

/* Of any kind. The output may be the input. */
void TIERED(activate)(struct conv_activation activation, const float *input, float *output,
                      size_t count);

#endif
