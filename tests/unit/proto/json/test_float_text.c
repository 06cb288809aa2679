#include "proto/json/float_text.h"
#include "tests/unit/unit.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

static const char *text_of(float value) {
    static char text[FLOAT_TEXT_BYTES + 1];
    *float_to_text(text, value) = '\0';
    return text;
}

/* Both as C reads it, and as Python and R do: through a double. */
static bool reads_back(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    if (!isfinite(value)) return strcmp(text_of(value), "null") == 0;
    const char *text = text_of(value);
    float read[2] = {strtof(text, NULL), (float)strtod(text, NULL)};
    uint32_t read_bits[2];
    memcpy(read_bits, read, sizeof read);
    return read_bits[0] == bits && read_bits[1] == bits;
}

TEST(familiar_values_print_as_people_write_them) {
    static const struct {
        float value;
        const char *text;
    } cases[] = {{312, "312.0"},
                 {0.61F, "0.61"},
                 {-0.072F, "-0.072"},
                 {0, "0.0"},
                 {-0.0F, "-0.0"},
                 {1, "1.0"},
                 {100, "100.0"},
                 {0.0001F, "0.0001"},
                 {1e-5F, "1e-5"},
                 {2.5e10F, "2.5e10"},
                 {16777216, "16777216.0"},
                 {1234.5F, "1234.5"},
                 {FLT_MAX, "3.4028235e38"},
                 {NAN, "null"},
                 {-INFINITY, "null"}};
    for (int i = 0; i < LENGTH(cases); i++)
        ck_assert_str_eq(text_of(cases[i].value), cases[i].text);
}

TEST(the_edges_of_every_binade_read_back) {
    for (uint32_t exponent = 0; exponent < 512; exponent++)
        for (uint32_t step = 0; step < 64; step++)
            ck_assert_msg(reads_back((exponent << 23) + step - 32), "exponent %u", exponent);
}

/* FLOAT_STRIDE=1 CK_RUN_SUITE=test_float_text.c CK_TIMEOUT_MULTIPLIER=20 tries them all. */
TEST(floats_across_the_whole_range_read_back) {
    const char *chosen = getenv("FLOAT_STRIDE");
    uint32_t stride = chosen ? (uint32_t)strtoul(chosen, NULL, 10) : 4093;
    for (uint64_t bits = random_bits() % stride; bits <= UINT32_MAX; bits += stride)
        if (!reads_back((uint32_t)bits)) ck_abort_msg("%08x", (uint32_t)bits);
}

TEST(doubles_keep_every_digit) {
    static const double values[] = {0.1, 1.0 / 3, 5000000000000001, -DBL_MAX, DBL_TRUE_MIN, 2};
    char text[FLOAT_TEXT_BYTES + 1];
    for (int i = 0; i < LENGTH(values); i++) {
        *double_to_text(text, values[i]) = '\0';
        ck_assert_double_eq(strtod(text, NULL), values[i]);
    }
    ck_assert_str_eq(text, "2.0");
}
