/* tests/e2e reads the same formats with NumPy and the safetensors package. */
#include "proto/core/result.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static enum status encode(struct named_tensor *outputs, int count, enum result_format format,
                          struct buffer *out) {
    struct error error;
    *out = (struct buffer){.allocator = test_allocator};
    struct result result = {"m", "1", "d", .outputs = outputs, .output_count = count};
    return result_encode(&result, format, out, &error);
}

#define ASSERT_HOLDS(out, bytes)                                                                   \
    ck_assert_ptr_nonnull(memmem((out).data, (out).size, bytes, sizeof(bytes) - 1))

/* The first row fills its width, and the last ends in the middle of a character. */
static struct named_tensor labels = {
    "labels", {DT_UINT8, 2, {3, 4}, "\"\xc3\xa9z\0\0\0\0a\xe2\x82\0"}, .is_text = true};

TEST(text_is_strings_in_json_and_npz_and_bytes_in_safetensors) {
    struct buffer out;
    ck_assert_int_eq(encode(&labels, 1, RESULT_JSON, &out), ST_OK);
    ASSERT_HAS(buffer_text(&out), "{\"labels\":[\"\\\"\\u00e9z\",\"\",\"a\\ufffd\\ufffd\"]}");
    buffer_free(&out);

    ck_assert_int_eq(encode(&labels, 1, RESULT_NPZ, &out), ST_OK);
    ASSERT_HOLDS(out, "{'descr': '<U3', 'fortran_order': False, 'shape': (3,), }");
    static const uint32_t characters[] = {'"', 0xE9, 'z', 0, 0, 0, 'a', 0xFFFD, 0xFFFD};
    ck_assert_ptr_nonnull(memmem(out.data, out.size, characters, sizeof characters));
    buffer_free(&out);

    ck_assert_int_eq(encode(&labels, 1, RESULT_SAFETENSORS, &out), ST_OK);
    ASSERT_HOLDS(out, "{\"__metadata__\":{\"labels\":\"text\"},"
                      "\"labels\":{\"dtype\":\"U8\",\"shape\":[3,4],\"data_offsets\":[0,12]}}");
    ck_assert_mem_eq(out.data + out.size - 12, labels.tensor.data, 12);
    buffer_free(&out);
}

TEST(no_rows_of_text_are_an_empty_array_of_strings) {
    struct named_tensor none = {"labels", {DT_UINT8, 2, {0, 0}}, .is_text = true};
    struct buffer out;
    ck_assert_int_eq(encode(&none, 1, RESULT_JSON, &out), ST_OK);
    ASSERT_HAS(buffer_text(&out), "{\"labels\":[]}");
    buffer_free(&out);
    ck_assert_int_eq(encode(&none, 1, RESULT_NPZ, &out), ST_OK);
    ASSERT_HOLDS(out, "{'descr': '<U1', 'fortran_order': False, 'shape': (0,), }");
    buffer_free(&out);
}

TEST(safetensors_keeps_the_order_of_names_and_aligns_each_array) {
    struct named_tensor outputs[] = {{"a", {DT_UINT8, 1, {3}, "xyz"}},
                                     {"b", {DT_INT16, 0, {0}, "12"}},
                                     {"c", {DT_FLOAT64, 1, {1}, "ABCDEFGH"}}};
    struct buffer out;
    ck_assert_int_eq(encode(outputs, LENGTH(outputs), RESULT_SAFETENSORS, &out), ST_OK);
    ASSERT_HOLDS(out, "{\"a\":{\"dtype\":\"U8\",\"shape\":[3],\"data_offsets\":[10,13]},"
                      "\"b\":{\"dtype\":\"I16\",\"shape\":[],\"data_offsets\":[8,10]},"
                      "\"c\":{\"dtype\":\"F64\",\"shape\":[1],\"data_offsets\":[0,8]}}");
    uint64_t header_bytes;
    memcpy(&header_bytes, out.data, 8);
    ck_assert_uint_eq(header_bytes % 8, 0);
    ck_assert_str_eq(buffer_text(&out) + 8 + header_bytes, "ABCDEFGH12xyz");
    buffer_free(&out);

    struct named_tensor reserved = {"__metadata__", outputs[0].tensor};
    ck_assert_int_eq(encode(&reserved, 1, RESULT_SAFETENSORS, &out), ST_BAD_PARAMETER);
}

TEST(a_mask_in_json_takes_one_block_of_about_its_length) {
    enum { SIDE = 1024 };
    uint8_t *values = malloc((size_t)SIDE * SIDE);
    for (int most = 1; most <= 256; most *= 4) {
        for (int i = 0; i < SIDE * SIDE; i++) values[i] = i % SIDE ? random_bits() % most : 0;
        struct named_tensor mask = {"mask", {DT_UINT8, 2, {SIDE, SIDE}, values}};
        struct buffer out;
        fail_allocations_after(1);
        ck_assert_int_eq(encode(&mask, 1, RESULT_JSON, &out), ST_OK);
        ck_assert_uint_lt(out.capacity, out.size + out.size / 5);
        buffer_free(&out);
    }
    free(values);
}

TEST(each_format_reports_a_lack_of_memory) {
    for (enum result_format format = 0; format < RESULT_PNG; format++) {
        struct buffer out;
        fail_allocations_after(0);
        ck_assert_int_eq(encode(&labels, 1, format, &out), ST_OUT_OF_MEMORY);
        buffer_free(&out);
    }
}
