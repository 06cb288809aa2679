#include "proto/core/text.h"
#include "tests/unit/unit.h"

TEST(a_number_is_all_of_the_text_and_in_range) {
    static const char *const bad[] = {"",     " 1", "1 ",  "1x", "0x10", "nan",
                                      "inf",  "-",  "1,5", "11", "-1",   "99999999999999999999",
                                      "1e999"};
    int64_t integer;
    double real;
    for (int i = 0; i < LENGTH(bad); i++) {
        ck_assert_msg(!text_to_integer(bad[i], 0, 10, &integer), "'%s'", bad[i]);
        ck_assert_msg(!text_to_real(bad[i], 0, 10, &real), "'%s'", bad[i]);
    }
    ck_assert(text_to_integer("10", 0, 10, &integer) && integer == 10);
    ck_assert(text_to_real("5e-04", 0, 10, &real) && real == 0.0005);
    ck_assert(!text_to_integer("1.5", 0, 10, &integer));
}

TEST(whole_numbers_may_be_written_as_r_prints_them) {
    int64_t integer;
    ck_assert(text_to_integer("1e+05", 0, INT32_MAX, &integer) && integer == 100000);
    ck_assert(text_to_integer("1024.0", 0, INT32_MAX, &integer) && integer == 1024);
}

TEST(sizes_take_binary_units) {
    static const struct {
        const char *text;
        int64_t bytes;
    } cases[] = {{"7", 7},
                 {"7B", 7},
                 {"2k", 2048},
                 {"64M", 64 << 20},
                 {"64MB", 64 << 20},
                 {"64 MiB", 64 << 20},
                 {"512Mi", 512 << 20},
                 {"1.5G", 3 << 29}};
    int64_t bytes;
    for (int i = 0; i < LENGTH(cases); i++) {
        ck_assert_msg(text_to_bytes(cases[i].text, 0, INT32_MAX, &bytes), "%s", cases[i].text);
        ck_assert_int_eq(bytes, cases[i].bytes);
    }
    ck_assert(!text_to_bytes("M", 0, INT32_MAX, &bytes));
    ck_assert(!text_to_bytes("1MX", 0, INT32_MAX, &bytes));
    ck_assert(!text_to_bytes("2G", 0, INT32_MAX, &bytes));
}
