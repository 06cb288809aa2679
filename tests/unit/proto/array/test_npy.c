/* Good files are checked against NumPy itself, in tests/e2e. */
#include "proto/array/npy.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static struct buffer make_file(const char *header, size_t data_bytes) {
    struct buffer file = {0};
    uint16_t length = (uint16_t)strlen(header);
    buffer_append(&file, "\x93NUMPY\1\0", 8);
    buffer_append(&file, &length, 2);
    buffer_append_text(&file, header);
    for (size_t i = 0; i < data_bytes; i++) buffer_append(&file, &i, 1);
    return file;
}

static enum status read_prefix(const struct buffer *file, size_t size, struct error *error) {
    uint8_t *exact = malloc(size);
    memcpy(exact, file->data, size);
    struct tensor tensor;
    enum status status = npy_read(exact, size, test_allocator, &tensor, error);
    tensor_free(&tensor);
    free(exact);
    return status;
}

#define HEADER(type, shape) "{'descr': " type ", 'fortran_order': False, 'shape': " shape ", }"

TEST(headers_from_other_writers_are_read) {
    struct buffer file =
        make_file("{\"shape\":(2L,3L),\"fortran_order\":True,\"descr\":\"|u1\"}\n", 6);
    struct tensor tensor;
    struct error error;
    ck_assert_int_eq(npy_read((uint8_t *)file.data, file.size, test_allocator, &tensor, &error),
                     ST_OK);
    ck_assert(tensor.rank == 2 && tensor.shape[0] == 2 && tensor.shape[1] == 3);
    ck_assert_mem_eq(tensor.data, "\0\2\4\1\3\5", 6);
    tensor_free(&tensor);
    buffer_free(&file);
}

TEST(bad_headers_are_refused_before_memory_is_taken) {
    static const char *const cases[][2] = {
        {HEADER("'<f4'", "(3,)"), "too few"},
        {HEADER("'<f4'", "(1,)"), "too many"},
        {HEADER("'<f4'", "(4611686018427387906,)"), "plain array"},
        {HEADER("'<f4'", "(4294967296, 4294967296, 2)"), "too few"},
        {HEADER("'<f4'", "(999999999999, 0)"), "other axes"},
        {HEADER("'<f4'", "(3, 0)"), "too many"},
        {HEADER("'<f4'", "(-2,)"), "plain array"},
        {HEADER("'<f4'", "(1,1,1,1,1,1,1,2)"), "7 axes"},
        {HEADER("'|O'", "(1,)"), "Python objects"},
        {HEADER("'<c8'", "(1,)"), "complex numbers"},
        {HEADER("''", "(1,)"), "not supported"},
        {HEADER("[('a', '<f4')]", "(2,)"), "structured"},
        {"{'descr': '<f4', 'shape': (2,)}", "plain array"},
    };
    fail_allocations_after(0);
    for (int i = 0; i < LENGTH(cases); i++) {
        struct buffer file = make_file(cases[i][0], 8);
        struct error error;
        ck_assert_int_eq(read_prefix(&file, file.size, &error), ST_BAD_ARRAY);
        ASSERT_HAS(error.message, cases[i][1]);
        buffer_free(&file);
    }
}

TEST(a_file_cut_anywhere_is_refused) {
    struct buffer file = make_file(HEADER("'>i2'", "(2, 2)"), 8);
    struct error error;
    ck_assert_int_eq(read_prefix(&file, file.size, &error), ST_OK);
    for (size_t size = 6; size < file.size; size++)
        ck_assert_int_eq(read_prefix(&file, size, &error), ST_BAD_ARRAY);
    buffer_free(&file);
}

TEST(random_damage_is_read_or_refused) {
    for (int round = 0; round < 5000; round++) {
        struct buffer file = make_file(HEADER("'>f2'", "(2, 3)"), 12);
        for (int i = 0; i < 2; i++)
            file.data[6 + random_bits() % (file.size - 6)] = (char)random_bits();
        struct error error;
        enum status status = read_prefix(&file, file.size, &error);
        ck_assert(status == ST_OK || status == ST_BAD_ARRAY);
        buffer_free(&file);
    }
}
