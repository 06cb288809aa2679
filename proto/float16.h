/* IEEE half precision, which C11 lacks. */
#ifndef SACCADE_PROTO_FLOAT16_H
#define SACCADE_PROTO_FLOAT16_H

#include <stdint.h>
#include <string.h>

static inline uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Gives a float's bits, so that a NaN keeps its own. */
static inline uint32_t widen_float16(uint32_t half) {
    uint32_t sign = half >> 15 << 31;
    uint32_t exponent = half >> 10 & 31;
    uint32_t fraction = half & 1023;
    if (exponent == 0) return sign | float_bits((float)fraction * 0x1p-24F);
    return sign | (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
}

static inline float float16_value(uint32_t half) {
    uint32_t bits = widen_float16(half);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#endif
