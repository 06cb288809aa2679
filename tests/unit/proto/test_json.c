#include "proto/json_read.h"
#include "proto/json_write.h"
#include "tests/unit/unit.h"

static void assert_written(struct buffer *out, const char *expected) {
    ck_assert_str_eq(buffer_text(out), expected);
    buffer_free(out);
}

static void assert_tensor(struct tensor tensor, const char *expected) {
    struct buffer out = {.allocator = test_allocator};
    json_write_tensor(&out, &tensor);
    assert_written(&out, expected);
}

TEST(strings_become_printable_ascii) {
    struct buffer out = {0};
    json_write_string(&out, "a\"\\\r\n\x7f \xc3\xa9 \xf0\x9f\x98\x80 \xff \xed\xa0\x80 \xe2\x82");
    assert_written(&out, "\"a\\\"\\\\\\u000d\\u000a\\u007f \\u00e9 \\ud83d\\ude00 \\ufffd "
                         "\\ufffd\\ufffd\\ufffd \\ufffd\\ufffd\"");
}

TEST(tensors_nest_by_their_shape) {
    int32_t values[] = {1, -2, 3, 4, 5, 6};
    assert_tensor((struct tensor){DT_INT32, 2, {2, 3}, values}, "[[1,-2,3],[4,5,6]]");
    assert_tensor((struct tensor){DT_INT32, 3, {3, 1, 2}, values}, "[[[1,-2]],[[3,4]],[[5,6]]]");
    assert_tensor((struct tensor){DT_INT32, 0, {0}, values}, "1");
    assert_tensor((struct tensor){DT_INT32, 2, {0, 2}, values}, "[]");
    assert_tensor((struct tensor){DT_INT32, 2, {2, 0}, values}, "[[],[]]");
    assert_tensor((struct tensor){DT_BOOL, 1, {2}, (uint8_t[]){1, 0}}, "[true,false]");
}

TEST(wide_integers_keep_every_digit) {
    assert_tensor((struct tensor){DT_INT64, 1, {2}, (int64_t[]){INT64_MIN, 5000000000000001}},
                  "[-9223372036854775808,5000000000000001]");
    assert_tensor((struct tensor){DT_UINT64, 1, {1}, (uint64_t[]){UINT64_MAX}},
                  "[18446744073709551615]");
}

TEST(every_byte_is_written_as_printf_would) {
    uint8_t values[300];
    struct buffer expected = {0};
    for (int i = 0; i < LENGTH(values); i++) {
        values[i] = (uint8_t)i;
        buffer_printf(&expected, "%s%d", i ? "," : "[", values[i]);
    }
    buffer_append_text(&expected, "]");
    assert_tensor((struct tensor){DT_UINT8, 1, {LENGTH(values)}, values}, buffer_text(&expected));
    buffer_free(&expected);
}

static void assert_refused(const char *text, const char *cause) {
    struct error error;
    ck_assert_ptr_null(json_read_object(text, strlen(text), ST_BAD_SETTING, &error));
    ck_assert_int_eq(error.status, ST_BAD_SETTING);
    ASSERT_HAS(error.message, cause);
}

TEST(what_cjson_lets_through_is_refused) {
    assert_refused("{} junk", "line 1, column 4");
    assert_refused("{\"a\": {\"b\": 1, \"b\": 2}}", "\"b\" twice");
    assert_refused("{\"a\": \"x\\u0000y\"}", "not valid");
    assert_refused("[1]", "must be a JSON object");
    assert_refused("{\r\n  \"a\": oops\r\n}", "line 2, column 8");
    assert_refused("", "line 1, column 1");
}

TEST(a_byte_order_mark_and_crlf_are_read) {
    struct error error;
    const char *text = "\xEF\xBB\xBF{\r\n\"a\": \"\\\\u0000\"\r\n}\r\n";
    cJSON *root = json_read_object(text, strlen(text), ST_BAD_SETTING, &error);
    ck_assert_ptr_nonnull(root);
    ck_assert_str_eq(root->child->valuestring, "\\u0000");
    cJSON_Delete(root);
}
