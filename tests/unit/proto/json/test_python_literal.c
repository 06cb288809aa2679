#include "proto/json/python_literal.h"
#include "tests/unit/unit.h"

static void assert_respelled(const char *literal, const char *expected) {
    struct buffer json = {0};
    python_literal_to_json((struct slice){literal, strlen(literal)}, &json);
    ck_assert_str_eq(buffer_text(&json), expected);
    buffer_free(&json);
}

TEST(pythons_containers_and_constants_become_json) {
    assert_respelled("{0: (1,), 10: [True, False, None, -1e-05]}",
                     "{\"0\": [1], \"10\": [true, false, null, -1e-05]}");
}

TEST(pythons_strings_keep_their_text) {
    assert_respelled("['True: (1,)', \"it's\", '\"\\'', '\\x07\\t\\\\', '\\U000e0041']",
                     "[\"True: (1,)\", \"it's\", \"\\\"'\", \"\\u0007\\t\\\\\", "
                     "\"\\udb40\\udc41\"]");
}

TEST(a_literal_that_is_cut_is_not_completed) {
    assert_respelled("['a\\", "[\"a");
}
