/* Winograd's transforms along one axis, for outputs of side 2, 4 or 6. They evaluate at the first
 * side + 1 of the points 0, 1, -1, 2, -2, 1/2, -1/2, and at infinity. pack.c has the third. */
#ifndef SACCADE_RUNTIME_CPU_SIMD_TRANSFORMS_H
#define SACCADE_RUNTIME_CPU_SIMD_TRANSFORMS_H

#include "runtime/cpu/simd/vector.h"

/* The point that every output takes once, so that adding to it adds to them all. */
enum { POINT_ONE = 1 };

INLINE void transform_in_2(vec d[4]) {
    vec difference = d[2] - d[1];
    d[0] = d[0] - d[2];
    d[3] = d[3] - d[1];
    d[1] = d[1] + d[2];
    d[2] = difference;
}

INLINE void transform_in_4(vec d[6]) {
    vec even1 = vec_scale_add(-4, d[2], d[4]);
    vec odd1 = vec_scale_add(-4, d[1], d[3]);
    vec even2 = d[4] - d[2];
    vec odd2 = d[3] - d[1];
    d[0] = vec_scale_add(4, d[0] - d[2], even2);
    d[5] = vec_scale_add(-4, odd2, d[5] - d[3]);
    d[1] = even1 + odd1;
    d[2] = even1 - odd1;
    d[3] = vec_scale_add(2, odd2, even2);
    d[4] = vec_scale_add(-2, odd2, even2);
}

INLINE void transform_in_6(vec d[8]) {
    d[0] = vec_scale_add(5.25F, d[4] - d[2], d[0] - d[6]);
    d[7] = vec_scale_add(5.25F, d[3] - d[5], d[7] - d[1]);
    vec even1 = vec_scale_add(-4.25F, d[4], d[2] + d[6]);
    vec odd1 = vec_scale_add(-4.25F, d[3], d[1] + d[5]);
    vec even2 = vec_scale_add(-1.25F, d[4], vec_scale_add(0.25F, d[2], d[6]));
    vec odd2 = vec_scale_add(-1.25F, d[3], vec_scale_add(0.25F, d[1], d[5]));
    vec even3 = vec_scale_add(4, vec_scale_add(-1.25F, d[4], d[2]), d[6]);
    vec odd3 = vec_scale_add(-1.25F, d[3], vec_scale_add(0.25F, d[5], d[1]));
    d[1] = even1 + odd1;
    d[2] = even1 - odd1;
    d[3] = even2 + (odd2 + odd2);
    d[4] = even2 - (odd2 + odd2);
    d[5] = even3 + (odd3 + odd3);
    d[6] = even3 - (odd3 + odd3);
}

/* B' d, in place. */
INLINE void transform_in(int side, vec d[8]) {
    if (side == 2) transform_in_2(d);
    if (side == 4) transform_in_4(d);
    if (side == 6) transform_in_6(d);
}

INLINE void transform_out_2(vec m[4]) {
    m[0] = m[0] + m[1] + m[2];
    m[1] = m[1] - m[2] + m[3];
}

INLINE void transform_out_4(vec m[6]) {
    vec sum1 = m[1] + m[2];
    vec difference1 = m[1] - m[2];
    vec sum2 = m[3] + m[4];
    vec difference2 = m[3] - m[4];
    m[0] = m[0] + sum1 + sum2;
    m[1] = vec_scale_add(2, difference2, difference1);
    m[2] = vec_scale_add(4, sum2, sum1);
    m[3] = vec_scale_add(8, difference2, difference1) + m[5];
}

INLINE void transform_out_6(vec m[8]) {
    vec sum1 = m[1] + m[2];
    vec difference1 = m[1] - m[2];
    vec sum2 = m[3] + m[4];
    vec difference2 = m[3] - m[4];
    vec sum3 = m[5] + m[6];
    vec difference3 = m[5] - m[6];
    m[0] = (m[0] + sum1) + (sum2 + sum3);
    m[1] = vec_scale_add(1.F / 2, difference3, vec_scale_add(2, difference2, difference1));
    m[2] = vec_scale_add(1.F / 4, sum3, vec_scale_add(4, sum2, sum1));
    m[3] = vec_scale_add(1.F / 8, difference3, vec_scale_add(8, difference2, difference1));
    m[4] = vec_scale_add(1.F / 16, sum3, vec_scale_add(16, sum2, sum1));
    m[5] = vec_scale_add(1.F / 32, difference3, vec_scale_add(32, difference2, difference1)) + m[7];
}

/* A' m, into the first `side`. */
INLINE void transform_out(int side, vec m[8]) {
    if (side == 2) transform_out_2(m);
    if (side == 4) transform_out_4(m);
    if (side == 6) transform_out_6(m);
}

#endif
