#include "proto/json/write.h"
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
