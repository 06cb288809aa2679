#include "proto/core/crc32.h"
#include "tests/unit/unit.h"

#include <zlib.h>

TEST(the_checksum_is_zlibs_at_any_length_and_alignment) {
    static uint8_t data[60000];
    for (size_t i = 0; i < sizeof data; i++) data[i] = (uint8_t)random_bits();
    /* The shortest that is folded, and those that end a step. */
    static const size_t edges[] = {9, 4800, 2400 + 16384, 2400 + 2 * 16384, 59000};
    for (int i = 0; i < LENGTH(edges); i++)
        for (size_t size = edges[i] - 9; size <= edges[i] + 9; size++) {
            const uint8_t *start = data + random_bits() % 16;
            ck_assert_uint_eq(crc32_of(start, size), crc32_z(0, start, size));
            uint32_t before = random_bits();
            ck_assert_uint_eq(crc32_extend(before, start, size), crc32_z(before, start, size));
        }
}
