/* tests/e2e reads the same formats with NumPy and the safetensors package. */
#include "proto/core/result.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static enum status encode(struct named_tensor *outputs, int count, enum result_format format,
                          struct buffer *out) {
    struct error error;
    struct parts parts = {.last.allocator = test_allocator};
    struct result result = {"m", "1", "d", .outputs = outputs, .output_count = count};
    enum status status = result_encode(&result, format, &parts, &error);
    ck_assert_int_eq(parts_count(&parts), 1);
    *out = parts.last;
    return status;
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

enum { ROWS = 1024, KEPT_ROWS = 300, ROW_BYTES = 256 };

/* One large output, of which a head has dropped rows, between two small ones. */
static struct result make_trimmed_result(void) {
    struct result result = {"m", "1", "d"};
    struct error error;
    ck_assert_int_eq(result_reserve(&result, 3, &error), ST_OK);
    for (int i = 0; i < 3; i++) {
        struct named_tensor *output = &result.outputs[i];
        *output =
            (struct named_tensor){{(char)('a' + i)}, {DT_UINT8, 2, {ROWS, i == 1 ? ROW_BYTES : 2}}};
        ck_assert_int_eq(tensor_allocate(&output->tensor, test_allocator, &error), ST_OK);
        for (size_t at = 0; at < tensor_bytes(&output->tensor); at++)
            ((uint8_t *)output->tensor.data)[at] = (uint8_t)random_bits();
        output->tensor.shape[0] = KEPT_ROWS;
    }
    return result;
}

TEST(a_binary_reply_takes_over_a_large_output_and_counts_its_whole_block) {
    for (enum result_format format = RESULT_NPZ; format <= RESULT_SAFETENSORS; format++) {
        struct result result = make_trimmed_result();
        const void *values = result.outputs[1].tensor.data;
        struct parts taken = {0}, copied = {0};
        struct error error;
        ck_assert_int_eq(result_encode(&result, format, &taken, &error), ST_OK);
        ck_assert_ptr_eq(parts_at(&taken, 1)->data, values);
        ck_assert_uint_eq(parts_at(&taken, 1)->size, (size_t)KEPT_ROWS * ROW_BYTES);
        ck_assert_uint_gt(parts_capacity(&taken), (size_t)ROWS * ROW_BYTES);

        /* The result now only borrows it. */
        ck_assert_int_eq(result_encode(&result, format, &copied, &error), ST_OK);
        ck_assert_ptr_ne(parts_at(&copied, 1)->data, values);
        ck_assert_uint_lt(parts_capacity(&copied), (size_t)ROWS * ROW_BYTES / 2);
        result_free_outputs(&result);

        struct buffer first = {0}, second = {0};
        parts_join(&taken, &first);
        parts_join(&copied, &second);
        ck_assert_uint_eq(first.size, second.size);
        ck_assert_mem_eq(first.data, second.data, first.size);
        buffer_free(&first);
        buffer_free(&second);
    }
}

TEST(a_reply_in_parts_reports_a_lack_of_memory_at_any_point) {
    for (enum result_format format = RESULT_NPZ; format <= RESULT_SAFETENSORS; format++) {
        enum status status = ST_OUT_OF_MEMORY;
        int allowed = 0;
        for (; status == ST_OUT_OF_MEMORY; allowed++) {
            fail_allocations_after(-1);
            struct result result = make_trimmed_result();
            struct parts parts = {.last.allocator = test_allocator};
            struct error error;
            fail_allocations_after(allowed);
            status = result_encode(&result, format, &parts, &error);
            ck_assert_int_eq(parts.last.failed, status != ST_OK);
            result_free_outputs(&result);
            parts_free(&parts);
        }
        ck_assert(status == ST_OK && allowed > 2);
    }
}
