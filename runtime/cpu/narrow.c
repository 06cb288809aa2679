/* The processor's own conversion gives the same bits as narrow_float16, so no tier is chosen. */
#include "runtime/cpu/narrow.h"

#include "proto/core/float16.h"

#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* narrow_vectors returns how many values it has done. */
#ifdef __x86_64__
__attribute__((target("f16c"))) static size_t narrow_f16c(const float *values, size_t count,
                                                          uint16_t *halves) {
    size_t done = 0;
    for (; done + 8 <= count; done += 8)
        _mm_storeu_si128((__m128i *)(halves + done), _mm256_cvtps_ph(_mm256_loadu_ps(values + done),
                                                                     _MM_FROUND_TO_NEAREST_INT));
    return done;
}

/* Older compilers cannot ask for F16C, which every processor with AVX2 has. */
static size_t narrow_vectors(const float *values, size_t count, uint16_t *halves) {
    return __builtin_cpu_supports("avx2") ? narrow_f16c(values, count, halves) : 0;
}
#elif defined(__aarch64__)
static size_t narrow_vectors(const float *values, size_t count, uint16_t *halves) {
    size_t done = 0;
    for (; done + 4 <= count; done += 4)
        vst1_u16(halves + done, vreinterpret_u16_f16(vcvt_f16_f32(vld1q_f32(values + done))));
    return done;
}
#else
#define narrow_vectors(values, count, halves) 0
#endif

static bool is_infinite(uint16_t half) {
    return (half & 0x7FFF) == 0x7C00;
}

static bool has_infinity(const uint16_t *halves, size_t count) {
    uint16_t found = 0; /* With no early exit the loop vectorises. */
    for (size_t i = 0; i < count; i++) found |= is_infinite(halves[i]);
    return found;
}

bool narrow_floats(const float *values, size_t count, uint16_t *halves) {
    for (size_t i = narrow_vectors(values, count, halves); i < count; i++)
        halves[i] = narrow_float16(values[i]);
    if (!has_infinity(halves, count)) return true;
    for (size_t i = 0; i < count; i++)
        if (is_infinite(halves[i]) && isfinite(values[i])) return false;
    return true;
}

/* Rounding to the nearest float could make a tie of a value that is beside one. Cutting it short,
 * with the last bit set if anything was lost, cannot. */
static float round_to_odd(double value) {
    const uint64_t last_bit = UINT64_C(1) << 29;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (bits % last_bit) bits = (bits - bits % last_bit) | last_bit;
    memcpy(&value, &bits, sizeof value);
    return (float)value;
}

bool narrow_doubles(const double *values, size_t count, uint16_t *halves) {
    bool fits = true;
    for (size_t i = 0; i < count; i++) {
        halves[i] = narrow_float16(round_to_odd(values[i]));
        if (is_infinite(halves[i]) && isfinite(values[i])) fits = false;
    }
    return fits;
}
