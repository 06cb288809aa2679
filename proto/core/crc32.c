/* The checksum's polynomial divides x^300 + x^155 + x^117 + x^89 + 1, and so also its 64th power,
 * which has the same terms with words in place of bits. Adding that clears one word and changes
 * four later ones, and leaves the checksum as it was. So exclusive-ors alone, which vectorise, turn
 * all but the last 300 words to zeros, and zlib does the rest. */
#include "proto/core/crc32.h"

#include <string.h>
#include <zlib.h>

enum { WORD = sizeof(uint64_t), SPAN = 300, STEP = 2048 };

/* `cleared` begins SPAN words before the data, and holds each word as it was when it was cleared.
 */
static inline void fold(uint64_t *to, const uint64_t *cleared, const uint8_t *data, size_t words) {
    for (size_t i = 0; i < words; i++) {
        uint64_t word;
        memcpy(&word, data + i * WORD, WORD);
        to[i] = word ^ cleared[i] ^ cleared[i + 89] ^ cleared[i + 117] ^ cleared[i + 155];
    }
}

uint32_t crc32_extend(uint32_t before, const void *data, size_t size) {
    if (!size) return before; /* Given NULL, zlib would start afresh. */
    const uint8_t *next = data;
    if (size / WORD < (size_t)2 * SPAN) return (uint32_t)crc32_z(before, next, size);
    uint64_t cleared[SPAN + STEP] = {~before}; /* which changes the first four bytes */
    for (size_t left = size / WORD - SPAN; left;) {
        size_t words = left < STEP ? left : STEP;
        fold(cleared + SPAN, cleared, next, words);
        memmove(cleared, cleared + words, SPAN * sizeof *cleared);
        next += words * WORD;
        left -= words;
    }
    uint64_t last[SPAN];
    memset(cleared + SPAN, 0, sizeof last);
    fold(last, cleared, next, SPAN);
    uLong crc = crc32_z(UINT32_MAX, (const uint8_t *)last, sizeof last);
    return (uint32_t)crc32_z(crc, next + sizeof last, size % WORD);
}

uint32_t crc32_of(const void *data, size_t size) {
    return crc32_extend(0, data, size);
}
