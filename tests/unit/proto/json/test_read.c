#include "proto/json/read.h"
#include "proto/json/scan.h"
#include "tests/unit/unit.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static void assert_refused(const char *text, size_t size, const char *cause) {
    struct error error;
    ck_assert_ptr_null(json_read_object(text, size, ST_BAD_SETTING, &error));
    ck_assert_int_eq(error.status, ST_BAD_SETTING);
    ASSERT_HAS(error.message, cause);
}

static void assert_read(const char *text, size_t size, const char *expected) {
    struct error error = {0};
    cJSON *root = json_read_object(text, size, ST_BAD_SETTING, &error);
    ck_assert_msg(root, "%s", error.message);
    char *printed = cJSON_PrintUnformatted(root);
    ck_assert_str_eq(printed, expected);
    cJSON_free(printed);
    cJSON_Delete(root);
}

TEST(a_mistake_gets_its_place_and_a_hint) {
    static const char *const cases[][2] = {
        {"", "line 1, column 1: the text is empty"},
        {"```json\n{}\n```", "line 1, column 1: this is a Markdown fence"},
        {"{} junk", "line 1, column 4: nothing may follow"},
        {"{\"a\": 1,\n}", "line 1, column 8: JSON allows no comma"},
        {"{\"a\": [1, ]}", "line 1, column 9: JSON allows no comma"},
        {"{\r\n  // note\r\n}", "line 2, column 3: JSON has no comments"},
        {"{\r\"a\": 1 /* note */}", "line 2, column 8: JSON has no comments"},
        {"# note\n{}", "line 1, column 1: JSON has no comments"},
        {"{'a': 1}", "column 2: use double quotes"},
        {"{\"\u00e9\": \u201cb\u201d}", "column 7: use straight double quotes"},
        {"\ufeff{\u00a0}", "column 2: this is a non-breaking space"},
        {"{a: 1}", "column 2: a key in double quotes"},
        {"{\"a\" = 1}", "column 6: a colon"},
        {"{\r\n  \"a\": oops\r\n}", "line 2, column 8: put text in double quotes"},
        {"{\"a\": True}", "column 7: write true"},
        {"{\"a\": 1\n \"b\": 2}", "line 2, column 2: a comma or a } is missing"},
        {"{\"a\": [1}", "column 9: a comma or a ] is missing"},
        {"{\"a\": [1]", "column 10: the text ends before"},
        {"{\"a\": \"b,\n\"c\": 1}", "line 1, column 7: this string has no closing quote"},
        {"{\"a\": \"C:\\Models\"}", "column 10: write a backslash as \\\\"},
        {"{\"a\": \"C:\\users\"}", "write a backslash as \\\\"},
        {"{\"a\": \"x\\u0000y\"}", "column 9: a string may not hold a NUL"},
        {"{\"a\": \"\\ud83d!\"}", "column 8: this \\u is not"},
        {"{\"a\": \"\t\"}", "column 8: write a tab"},
        {"{\"a\": \"caf\xe9\"}", "column 11: the text is not UTF-8"},
        {"{\"a\": .5}", "column 7: write a number"},
        {"{\"a\": 01}", "column 7: write a number"},
        {"{\"a\": 1.}", "column 7: write a number"},
        {"{\"a\": 64M}", "column 7: write a number"},
        {"{\"a\": 127.0.0.1:80}", "column 7: write a number"},
        {"{\"a\": {\"b\": 1, \"c\": 1, \"\\u0062\": 2}}",
         "\"b\" twice, the second at line 1, column 24"},
        {"[1]", "must be a JSON object"},
    };
    for (int i = 0; i < LENGTH(cases); i++)
        assert_refused(cases[i][0], strlen(cases[i][0]), cases[i][1]);
}

TEST(every_kind_of_value_is_read) {
    assert_read(BYTES("{\"a\": [-0.5e1, 0, true, false, null, {}, []], \"A\": {\"a\": \"\"}}"),
                "{\"a\":[-5,0,true,false,null,{},[]],\"A\":{\"a\":\"\"}}");
    assert_read(BYTES("{\"\": \"\\\\u0000 \\/\\n \\u00e9\\u20AC\\ud83d\\ude00 \ufffd\"}"),
                "{\"\":\"\\\\u0000 /\\n \u00e9\u20ac\U0001f600 \ufffd\"}");
}

TEST(marks_line_endings_and_utf16_are_read) {
    const char *expected = "{\"\U0001f600\":1}";
    assert_read(BYTES("\ufeff{\r\n\"\U0001f600\": 1\r\n}\r\n"), expected);
    assert_read(BYTES("\xff\xfe{\0\"\0\x3d\xd8\0\xde\"\0:\0\x31\0}\0\r\0\n\0"), expected);
    assert_read(BYTES("\xfe\xff\0{\0\"\xd8\x3d\xde\0\0\"\0:\0\x31\0}"), expected);
    assert_refused(BYTES("\xff\xfe{\0\n\0 \0'\0"), "line 2, column 2: use double quotes");
    assert_refused(BYTES("\xff\xfe{\0}"), "save it as UTF-8");
    assert_refused(BYTES("{\0}\0"), "save it as UTF-8");
    assert_refused(BYTES("\xff\xfe\0\0{\0\0\0}\0\0\0"), "save it as UTF-8");
}

TEST(nesting_is_bounded) {
    char text[JSON_MAX_DEPTH + 1];
    memset(text, '[', sizeof text);
    assert_refused(text, sizeof text - 1, "the text ends before");
    assert_refused(text, sizeof text, "nested too deeply");
}

/* Comparing each key with every other would take far longer than a test is given. */
TEST(the_largest_document_is_checked_for_repeated_keys) {
    struct buffer text = {0};
    for (int i = 0; text.size < JSON_MAX_BYTES - 100; i++)
        buffer_printf(&text, "%c\"%d\":\"a label\"", i ? ',' : '{', i);
    buffer_append_text(&text, ",\n\"77\":1}");
    buffer_printf(&text, "%*s", (int)(JSON_MAX_BYTES - text.size), "");
    assert_refused(text.data, text.size, "\"77\" twice, the second at line 2, column 1");
    buffer_append_text(&text, " ");
    assert_refused(text.data, text.size, "limit of 16 MiB");
    buffer_free(&text);
}
