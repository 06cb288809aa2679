/* Bytes, widened to a vector's lanes and narrowed again. As in vector.h, tiers differ here. */
#ifndef SACCADE_RUNTIME_CPU_SIMD_BYTES_H
#define SACCADE_RUNTIME_CPU_SIMD_BYTES_H

#include "runtime/cpu/simd/vector.h"

/* ivec_load_bytes reads LANES bytes. ivec_store_bytes clamps four vectors to 0..255. */
#if defined(TIER_IS_avx512)
INLINE ivec ivec_load_bytes(const uint8_t *from) {
    return (ivec)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)from));
}
INLINE void ivec_store_bytes(uint8_t *to, const ivec values[4]) {
    UNROLL
    for (int i = 0; i < 4; i++) {
        __m512i positive = _mm512_max_epi32((__m512i)values[i], _mm512_setzero_si512());
        _mm_storeu_si128((__m128i *)to + i, _mm512_cvtusepi32_epi8(positive));
    }
}

#elif defined(TIER_IS_avx2)
INLINE ivec ivec_load_bytes(const uint8_t *from) {
    return (ivec)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)from));
}
INLINE void ivec_store_bytes(uint8_t *to, const ivec values[4]) {
    __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32((__m256i)values[0], (__m256i)values[1]),
                                        _mm256_packs_epi32((__m256i)values[2], (__m256i)values[3]));
    /* The packs work on each half apart. */
    __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    _mm256_storeu_si256((__m256i *)to, _mm256_permutevar8x32_epi32(bytes, order));
}

#elif defined(TIER_IS_neon)
INLINE ivec ivec_load_bytes(const uint8_t *from) {
    uint32_t four;
    __builtin_memcpy(&four, from, sizeof four);
    return (ivec)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(four))));
}
INLINE uint8x8_t narrow_pair(const ivec values[2]) {
    return vqmovn_u16(
        vcombine_u16(vqmovun_s32((int32x4_t)values[0]), vqmovun_s32((int32x4_t)values[1])));
}
INLINE void ivec_store_bytes(uint8_t *to, const ivec values[4]) {
    vst1q_u8(to, vcombine_u8(narrow_pair(values), narrow_pair(values + 2)));
}

#else
INLINE ivec ivec_load_bytes(const uint8_t *from) {
    return (ivec){from[0], from[1], from[2], from[3]};
}
INLINE void ivec_store_bytes(uint8_t *to, const ivec values[4]) {
    for (int i = 0; i < 4 * LANES; i++) {
        int32_t value = values[i / LANES][i % LANES];
        to[i] = (uint8_t)(value < 0 ? 0 : value > 255 ? 255 : value);
    }
}
#endif

#endif
