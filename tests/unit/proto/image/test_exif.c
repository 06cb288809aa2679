#include "proto/image/exif.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

/* Two entries: the camera's make, then orientation 6. */
static const uint8_t big[] = "MM\0*\0\0\0\x08\0\x02"
                             "\x01\x0f\0\x02\0\0\0\x02x\0\0\0"
                             "\x01\x12\0\x03\0\0\0\x01\0\x06\0";
static const uint8_t little[] = "II*\0\x08\0\0\0\x01\0"
                                "\x12\x01\x04\0\x01\0\0\0\x08\0\0";

TEST(both_byte_orders_and_both_integer_types_are_read) {
    ck_assert_int_eq(exif_orientation(big, sizeof big), 6);
    ck_assert_int_eq(exif_orientation(little, sizeof little), 8);
}

TEST(a_block_cut_anywhere_means_upright) {
    for (size_t size = 1; size < sizeof big; size++) {
        uint8_t *exact = malloc(size); /* so that a sanitizer sees any read past it */
        memcpy(exact, big, size);
        ck_assert_int_eq(exif_orientation(exact, size), 1);
        free(exact);
    }
}

TEST(any_damaged_byte_still_gives_an_orientation) {
    for (size_t at = 0; at < sizeof big; at++) {
        for (int byte = 0; byte < 256; byte += 5) {
            uint8_t damaged[sizeof big];
            memcpy(damaged, big, sizeof big);
            damaged[at] = (uint8_t)byte;
            int orientation = exif_orientation(damaged, sizeof damaged);
            ck_assert(orientation >= 1 && orientation <= 8);
        }
    }
}
