/* Scans that are written out bit by bit, with tables small enough to read. */
#include "proto/image/jpeg_scan.h"
#include "tests/unit/unit.h"

/* DC: 0 is a difference of zero. AC: 00 ends the block, 01 is a value of one bit, 100 is sixteen
 * zeros, and 101000000000000, which is too long for the quick table, is 14 zeros and such a value.
 */
static const uint8_t dc_counts[17] = {[1] = 1};
static const uint8_t ac_counts[17] = {[2] = 2, [3] = 1, [15] = 1};
#define EMPTY "0 00 "
#define ZEROS_48 "100 100 100 "
#define RUN_15 "101000000000000 1 "

/* Each of R, S and E pads with ones and is a marker: the first two restarts, and the end. */
static bool judge(bool (*check)(const struct jpeg_scan *), const char *text, uint32_t blocks,
                  uint32_t restart_blocks) {
    uint8_t bytes[256];
    size_t size = 0;
    unsigned pending = 1;
    for (; *text; text++) {
        bool is_marker = *text > '1';
        if (*text == ' ') continue;
        if (!is_marker) pending = pending * 2 + (*text - '0');
        while (is_marker && pending > 1 && pending < 256) pending = pending * 2 + 1;
        if (pending >= 256) bytes[size++] = (uint8_t)pending;
        if (pending == 511) bytes[size++] = 0;
        if (pending >= 256) pending = 1;
        if (is_marker) bytes[size++] = 0xFF;
        if (is_marker) bytes[size++] = *text == 'E' ? 0xD9 : 0xD0 + (*text - 'R');
    }
    struct scan_component gray = {1,
                                  {dc_counts, (const uint8_t[]){0}},
                                  {ac_counts, (const uint8_t[]){0x00, 0x01, 0xF0, 0xE1}}};
    uint8_t *exact = memcpy(test_allocator->allocate(test_allocator, size), bytes, size);
    bool verdict = check(&(struct jpeg_scan){exact, size, blocks, restart_blocks, 1, {gray}});
    test_allocator->release(test_allocator, exact);
    return verdict;
}

static bool is_exact(const char *text, uint32_t blocks, uint32_t restart_blocks) {
    return judge(jpeg_scan_is_exact, text, blocks, restart_blocks);
}

static bool is_out_of_step(const char *text, uint32_t blocks, uint32_t restart_blocks) {
    return judge(jpeg_scan_is_out_of_step, text, blocks, restart_blocks);
}

TEST(whole_blocks_left_over_are_damage_and_stray_bytes_are_not) {
    ck_assert(is_out_of_step(EMPTY EMPTY EMPTY EMPTY "E", 1, 0));
    ck_assert(is_out_of_step(EMPTY EMPTY EMPTY EMPTY "R" EMPTY "E", 2, 1));
    ck_assert(is_out_of_step("0 110 00 E", 1, 0));
    ck_assert(!is_out_of_step(EMPTY "E", 1, 0));
    ck_assert(!is_out_of_step(EMPTY "11111" EMPTY EMPTY "E", 1, 0));
    ck_assert(!is_out_of_step(EMPTY "00000 01101101 E", 1, 0));
    ck_assert(!is_out_of_step(EMPTY EMPTY EMPTY EMPTY "R" EMPTY "11111 01101101 E", 2, 1));
}

TEST(a_whole_scan_is_exact) {
    ck_assert(is_exact(EMPTY "E", 1, 0));
    ck_assert(is_exact(EMPTY "0 01 1 01 0 00" EMPTY "E", 3, 0));
    ck_assert(is_exact("0" ZEROS_48 RUN_15 "E", 1, 0)); /* a full block has no end code */
    ck_assert(is_exact(EMPTY EMPTY "R" EMPTY EMPTY "S" EMPTY "E", 5, 2));
}

TEST(a_scan_that_is_short_or_long_is_not) {
    ck_assert(!is_exact("E", 1, 0));
    ck_assert(!is_exact(EMPTY EMPTY "E", 3, 0));
    ck_assert(!is_exact(EMPTY "E", UINT32_MAX, 0));
    ck_assert(!is_exact(EMPTY EMPTY EMPTY EMPTY "E", 1, 0));
    ck_assert(!is_exact(EMPTY "R", 1, 0));
    ck_assert(!is_exact(EMPTY "E" EMPTY "E", 1, 0));
}

TEST(nor_is_what_libjpeg_passes_with_no_warning) {
    ck_assert(!is_exact("0 110 00 E", 1, 0));                       /* a code in no table */
    ck_assert(!is_exact("0 01 1" ZEROS_48 RUN_15 "E", 1, 0));       /* a run past the block */
    ck_assert(!is_exact(EMPTY "11111 00000000 R" EMPTY "E", 2, 1)); /* a stray byte */
}

TEST(restart_markers_must_be_in_their_place_and_order) {
    ck_assert(!is_exact(EMPTY "S" EMPTY "E", 2, 1));
    ck_assert(!is_exact(EMPTY EMPTY "E", 2, 1));
    ck_assert(!is_exact(EMPTY "R" EMPTY "E", 2, 0));
}
