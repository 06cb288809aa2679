#include "proto/http/query.h"
#include "tests/unit/unit.h"

#include <stdio.h>

TEST(names_and_values_are_decoded) {
    char text[] = "a=1%2C2&&m%6fdel=two+words&flag&empty=";
    struct query query;
    struct error error;
    ck_assert_int_eq(query_parse(text, &query, &error), ST_OK);
    ck_assert_int_eq(query.count, 4);
    ck_assert_str_eq(query_get(&query, "a"), "1,2");
    ck_assert_str_eq(query_get(&query, "model"), "two words");
    ck_assert_str_eq(query_get(&query, "flag"), "");
    ck_assert_ptr_null(query_get(&query, "b"));
}

TEST(bad_escapes_and_repeats_name_the_parameter) {
    char texts[][16] = {"size=%", "size=%4", "size=%zz", "size=1%00", "size=1&size=1"};
    for (int i = 0; i < LENGTH(texts); i++) {
        struct query query;
        struct error error;
        ck_assert_int_eq(query_parse(texts[i], &query, &error), ST_BAD_PARAMETER);
        ASSERT_HAS(error.message, "'size'");
    }
}

TEST(the_number_of_parameters_is_limited) {
    for (int count = QUERY_MAX_PARAMETERS; count <= QUERY_MAX_PARAMETERS + 1; count++) {
        char text[512];
        struct query query;
        struct error error;
        for (int i = 0, used = 0; i < count; i++) used += snprintf(text + used, 8, "p%d&", i);
        ck_assert_int_eq(query_parse(text, &query, &error),
                         count > QUERY_MAX_PARAMETERS ? ST_BAD_PARAMETER : ST_OK);
    }
}
