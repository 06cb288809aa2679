/* Transposition of a square that is 16 bytes wide, of bytes or of floats. */
#ifndef SACCADE_RUNTIME_CPU_SIMD_SQUARE_H
#define SACCADE_RUNTIME_CPU_SIMD_SQUARE_H

#include "runtime/cpu/simd/vector.h"

#include <string.h>

typedef uint8_t line16 __attribute__((vector_size(16)));
typedef uint32_t words16 __attribute__((vector_size(16)));

#ifdef __clang__
#define SHUFFLE(type, a, b, ...) (line16) __builtin_shufflevector((type)(a), (type)(b), __VA_ARGS__)
#else
#define SHUFFLE(type, a, b, ...)                                                                   \
    (line16) __builtin_shuffle((type)(a), (type)(b), (type){__VA_ARGS__})
#endif

INLINE void interleave(size_t bytes, line16 a, line16 b, line16 to[2]) {
    if (bytes == 1) {
        to[0] = SHUFFLE(line16, a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        to[1] = SHUFFLE(line16, a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    } else {
        to[0] = SHUFFLE(words16, a, b, 0, 4, 1, 5);
        to[1] = SHUFFLE(words16, a, b, 2, 6, 3, 7);
    }
}

/* Interleaving a square's upper half with its lower, log2(side) times over, transposes it. */
INLINE void transpose_square(size_t bytes, const char *from, size_t from_step, char *to,
                             size_t to_step) {
    size_t side = sizeof(line16) / bytes;
    size_t rounds = bytes == 1 ? 4 : 2;
    line16 lines[2][sizeof(line16)];
    UNROLL_16
    for (size_t i = 0; i < side; i++) memcpy(&lines[0][i], from + i * from_step, sizeof(line16));
    UNROLL
    for (size_t round = 0; round < rounds; round++) {
        const line16 *before = lines[round % 2];
        UNROLL
        for (size_t i = 0; i < side / 2; i++)
            interleave(bytes, before[i], before[i + side / 2], lines[(round + 1) % 2] + 2 * i);
    }
    UNROLL_16
    for (size_t i = 0; i < side; i++) memcpy(to + i * to_step, &lines[0][i], sizeof(line16));
}

#endif
