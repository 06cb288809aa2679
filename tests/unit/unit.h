/* What every unit test shares. A test needs no listing: TEST registers it, in its file's suite. */
#ifndef SACCADE_TESTS_UNIT_UNIT_H
#define SACCADE_TESTS_UNIT_UNIT_H

#include "proto/core/allocator.h"
#include "proto/core/status.h"

#include <check.h>
#include <stdint.h>
#include <string.h>

#define TEST(name)                                                                                 \
    static const TTest *name;                                                                      \
    __attribute__((constructor)) static void register_##name(void) {                               \
        unit_register(name);                                                                       \
    }                                                                                              \
    START_TEST(name)

#define ASSERT_HAS(text, part)                                                                     \
    ck_assert_msg(strstr(text, part), "\"%s\" lacks \"%s\"", (const char *)(text), part)

void unit_register(const TTest *test);

/* Counts its blocks, and a test fails if it ends with any held. */
extern struct allocator *const test_allocator;

/* After `successes` more allocations, all fail. -1 for never. */
void fail_allocations_after(int successes);

/* From the seed that the run prints; UNIT_SEED repeats one. */
uint32_t random_bits(void);

/* Writes a file, and its folders, in this test's own temporary folder. Returns its path, which
 * lasts until the next call. */
const char *write_test_file(const char *name, const char *text);
const char *test_folder(void);

#endif
