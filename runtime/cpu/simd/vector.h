/* With bytes.h, the one place where tiers differ. The build compiles this folder once per tier,
 * with that tier's flags and with TIER_SUFFIX set to its name. */
#ifndef SACCADE_RUNTIME_CPU_SIMD_VECTOR_H
#define SACCADE_RUNTIME_CPU_SIMD_VECTOR_H

#include <stdint.h>

#define PASTE_EXPANDED(name, suffix) name##_##suffix
#define PASTE(name, suffix) PASTE_EXPANDED(name, suffix)
#define TIERED(name) PASTE(name, TIER_SUFFIX)

/* Arrays of vectors stay in registers only if every loop over them is unrolled. With a sanitizer's
 * checks in every copy, some files would take minutes to compile, so those get KEEP_LOOPS. */
#if defined(KEEP_LOOPS)
#define INLINE static inline
#define UNROLL
#define UNROLL_16
#define UNROLL_ALL
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")
#define UNROLL_16 _Pragma("GCC unroll 16")
#define UNROLL_ALL _Pragma("GCC unroll 24")
#endif

/* vec_fma is a * b + c. vec_max and vec_min give NaN if b is. */
#if defined(TIER_IS_avx512)
#include <immintrin.h>
enum { LANES = 16, PANEL_VECTORS = 4 }; /* 24 of 32 registers accumulate */
typedef __m512 vec;

INLINE vec vec_splat(float value) {
    return _mm512_set1_ps(value);
}
INLINE vec vec_max(vec a, vec b) {
    return _mm512_max_ps(a, b);
}
INLINE vec vec_min(vec a, vec b) {
    return _mm512_min_ps(a, b);
}
INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm512_fmadd_ps(a, b, c);
}
INLINE vec vec_load_part(const float *from, int count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}
INLINE void vec_store_part(float *to, vec value, int count) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), value);
}

#elif defined(TIER_IS_avx2)
#include <immintrin.h>
enum { LANES = 8, PANEL_VECTORS = 2 }; /* 12 of 16 registers accumulate */
typedef __m256 vec;

INLINE vec vec_splat(float value) {
    return _mm256_set1_ps(value);
}
INLINE vec vec_max(vec a, vec b) {
    return _mm256_max_ps(a, b);
}
INLINE vec vec_min(vec a, vec b) {
    return _mm256_min_ps(a, b);
}
INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm256_fmadd_ps(a, b, c);
}
INLINE __m256i first_lanes(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
INLINE vec vec_load_part(const float *from, int count) {
    return _mm256_maskload_ps(from, first_lanes(count));
}
INLINE void vec_store_part(float *to, vec value, int count) {
    _mm256_maskstore_ps(to, first_lanes(count), value);
}

#elif defined(TIER_IS_neon)
#include <arm_neon.h>
enum { LANES = 4, PANEL_VECTORS = 4 }; /* 24 of 32 registers accumulate */
typedef float32x4_t vec;

INLINE vec vec_splat(float value) {
    return vdupq_n_f32(value);
}
INLINE vec vec_max(vec a, vec b) {
    return vmaxq_f32(a, b);
}
INLINE vec vec_min(vec a, vec b) {
    return vminq_f32(a, b);
}
INLINE vec vec_fma(vec a, vec b, vec c) {
    return vfmaq_f32(c, a, b);
}

#else
enum { LANES = 4, PANEL_VECTORS = 2 };
typedef float vec __attribute__((vector_size(16)));
typedef int vec_mask __attribute__((vector_size(16)));

INLINE vec vec_splat(float value) {
    return (vec){value, value, value, value};
}
INLINE vec vec_max(vec a, vec b) {
    vec_mask greater = a > b;
    return (vec)(((vec_mask)a & greater) | ((vec_mask)b & ~greater));
}
INLINE vec vec_min(vec a, vec b) {
    vec_mask less = a < b;
    return (vec)(((vec_mask)a & less) | ((vec_mask)b & ~less));
}
INLINE vec vec_fma(vec a, vec b, vec c) {
    return a * b + c;
}
#endif

#if defined(TIER_IS_neon) || defined(TIER_IS_portable)
INLINE vec vec_load_part(const float *from, int count) {
    return (vec){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}
INLINE void vec_store_part(float *to, vec value, int count) {
    to[0] = value[0];
    if (count > 1) to[1] = value[1];
    if (count > 2) to[2] = value[2];
}
#endif

enum { PANEL_WIDTH = LANES * PANEL_VECTORS };

typedef float vec_unaligned __attribute__((vector_size(sizeof(vec)), aligned(4), may_alias));

typedef int32_t ivec __attribute__((vector_size(sizeof(vec))));

/* a where a comparison was true, and b elsewhere. */
INLINE vec vec_choose(ivec condition, vec a, vec b) {
    return (vec)(((ivec)a & condition) | ((ivec)b & ~condition));
}

/* Keeps it in a register. The compiler would otherwise load it again for each use. */
INLINE vec vec_held(vec value) {
#if defined(__AVX512F__) || defined(TIER_IS_avx2)
    __asm__("" : "+v"(value));
#endif
    return value;
}

/* vec_fma, in the sum's own register. With few to spare, the compiler would otherwise copy sums
 * from one register to another. */
INLINE vec vec_fma_in_place(vec a, vec b, vec sum) {
#if defined(TIER_IS_avx2)
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
#else
    return vec_fma(a, b, sum);
#endif
}

/* Hides how it was found. The compiler would otherwise spend a register on each offset from it. */
INLINE const float *pointer_held(const float *pointer) {
    __asm__("" : "+r"(pointer));
    return pointer;
}

/* Lane i of the result is lane from[i] of the value. */
INLINE vec vec_permute(vec value, ivec from) {
#if defined(__clang__)
    vec result;
    for (int i = 0; i < LANES; i++) result[i] = value[from[i]];
    return result;
#else
    return __builtin_shuffle(value, from);
#endif
}

INLINE vec vec_scale_add(float scale, vec a, vec b) {
    return vec_fma(vec_splat(scale), a, b);
}

INLINE vec vec_load(const float *from) {
    return *(const vec_unaligned *)from;
}

INLINE void vec_store(float *to, vec value) {
    *(vec_unaligned *)to = value;
}

/* These touch only the first count floats, where count is at least 1. */
INLINE vec vec_load_upto(const float *from, int count) {
    return count >= LANES ? vec_load(from) : vec_load_part(from, count);
}

INLINE void vec_store_upto(float *to, vec value, int count) {
    if (count >= LANES)
        vec_store(to, value);
    else
        vec_store_part(to, value, count);
}

#endif
