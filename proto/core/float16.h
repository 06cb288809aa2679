/* IEEE half precision, which C11 lacks. */
#ifndef SACCADE_PROTO_CORE_FLOAT16_H
#define SACCADE_PROTO_CORE_FLOAT16_H

#include <math.h>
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

/* These round to the nearest, and a tie to the even one. */

static inline uint16_t narrow_bfloat16(float value) {
    uint32_t bits = float_bits(value);
    if (isnan(value)) return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static inline uint16_t narrow_float16(float value) {
    uint32_t sign = float_bits(value) >> 31 << 15;
    uint32_t bits = float_bits(fabsf(value));
    if (isnan(value)) return (uint16_t)(sign | 0x7E00 | (bits >> 13 & 0x1FF));
    if (fabsf(value) >= 65520) return (uint16_t)(sign | 0x7C00);
    if (fabsf(value) < 0x1p-14F) return (uint16_t)(sign | (uint32_t)lrintf(fabsf(value) * 0x1p24F));
    return (uint16_t)(sign | (bits - (112 << 23) + 0xFFF + (bits >> 13 & 1)) >> 13);
}

#endif
