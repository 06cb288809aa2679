#include "proto/core/suggest.h"
#include "tests/unit/unit.h"

#include <stdio.h>

#define KNOWN "color, max_batch, max_batch_pixels, max_body, threshold, top_k, rgb, x"

TEST(slips_lead_to_the_nearest_name) {
    static const char *const cases[][2] = {{"colour", "color"},
                                           {"MAX-BATCH", "max_batch"},
                                           {"maxBatch", "max_batch"},
                                           {"max_bacth", "max_batch"},
                                           {"max_bdy", "max_body"},
                                           {"max_batch_size", "max_batch"},
                                           {"thresh", "threshold"},
                                           {"topk", "top_k"},
                                           {"rbg", "rgb"},
                                           {"X", "x"},
                                           {"max_batch_pixel", "max_batch_pixels"}};
    for (int i = 0; i < LENGTH(cases); i++) {
        char text[SUGGESTION_BYTES];
        char expected[SUGGESTION_BYTES];
        snprintf(expected, sizeof expected, " (did you mean \"%s\"?)", cases[i][1]);
        ck_assert_str_eq(suggest_name(cases[i][0], KNOWN, text), expected);
    }
}

TEST(nothing_is_suggested_for_an_unrelated_name) {
    char text[SUGGESTION_BYTES];
    char long_name[1000] = "";
    memset(long_name, 'x', sizeof long_name - 1);
    const char *const names[] = {"", "y", "device", "cmyk", "\xc3\xa9\xff", long_name};
    for (int i = 0; i < LENGTH(names); i++)
        ck_assert_str_eq(suggest_name(names[i], KNOWN, text), "");
    ck_assert_str_eq(suggest_name("x", "", text), "");
    ck_assert_str_eq(suggest_name("xxx", long_name, text), "");
}
