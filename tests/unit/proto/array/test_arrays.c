/* Files from NumPy and the safetensors package are read in tests/e2e. */
#include "proto/array/arrays.h"
#include "proto/array/npy.h"
#include "proto/array/npz.h"
#include "proto/array/safetensors.h"
#include "proto/array/stored_array.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static struct error error;

static enum status read_prefix(const struct buffer *file, size_t size, uint64_t max_bytes) {
    uint8_t *exact = memcpy(malloc(size), file->data, size);
    struct arrays arrays;
    enum status status = arrays_read(
        &(struct arrays_request){exact, size, max_bytes, test_allocator}, &arrays, &error);
    arrays_free(&arrays);
    free(exact);
    return status;
}

/* Single quotes in the header stand for double ones. */
static enum status read_header(const char *header, size_t value_bytes) {
    struct buffer file = {0};
    buffer_append(&file, &(uint64_t){strlen(header)}, 8);
    for (; *header; header++) buffer_append(&file, *header == '\'' ? "\"" : header, 1);
    buffer_printf(&file, "%*s", (int)value_bytes, "");
    enum status status = read_prefix(&file, file.size, UINT64_MAX);
    buffer_free(&file);
    return status;
}

#define ENTRY(name, type, shape, offsets)                                                          \
    "'" name "':{'dtype':'" type "','shape':[" shape "],'data_offsets':[" offsets "]}"
#define ALONE(...) "{" ENTRY("x", __VA_ARGS__) "}"

TEST(bad_safetensors_headers_are_refused_before_memory_is_taken) {
    static const char *const cases[][2] = {
        {ALONE("F32", "3", "0,8"), "in 'x', the array has 8 bytes of data, too few"},
        {ALONE("F16", "2", "0,8"), "too many"},
        {ALONE("U8", "9", "0,9"), "past the file's 8 bytes"},
        {ALONE("U8", "8", "9007199254740993,9007199254741001"), "end at 9007199254741001"},
        {ALONE("U8", "8", "0,18446744073709551624"), "a start and an end"},
        {ALONE("U8", "8", "8,0"), "a start and an end"},
        {ALONE("U8", "8", "-1,7"), "a start and an end"},
        {ALONE("U8", "8", "0,8,8"), "a start and an end"},
        {ALONE("U8", "4", "4,8"), "4 bytes that belong to no array"},
        {ALONE("U8", "8.0", "0,8"), "the shape must be"},
        {ALONE("U8", "1,1,1,1,1,1,1,8", "0,8"), "at most 7"},
        {ALONE("U64", "2305843009213693953", "0,8"), "too few"},
        {ALONE("U8", "4294967296,4294967296,0", "0,0"), "other axes"},
        {ALONE("C64", "1", "0,8"), "real and imaginary"},
        {ALONE("F4", "16", "0,8"), "F4 is not supported"},
        {ALONE("U8", "8", "0,8") "x", "not valid JSON at its byte 53"},
        {ALONE("U8", "8,", "0,8"), "not valid JSON"},
        {"{" ENTRY("a", "U8", "5", "0,5") "," ENTRY("b", "U8", "3", "4,7") "}",
         "'a' and 'b' overlap"},
        {"{" ENTRY("a", "U8", "4", "0,4") "," ENTRY("\\u0061", "U8", "4", "4,8") "}",
         "two arrays named 'a'"},
        {"{" ENTRY("", "U8", "8", "0,8") "}", "name must be"},
        {"{'x':{'dtype':'U8','shape':[8]}}", "needs one each"},
        {"{'x':{'dtype':'U8','shape':[8],'data_offsets':[0,8],'dtype':[]}}", "needs one each"},
        {"{'x':{'dtype':'U8','shape':[8],'data_offsets':[0,8],'shape':[8]}}", "needs one each"},
        {"{'x':[]}", "needs one each"},
    };
    fail_allocations_after(0);
    for (int i = 0; i < LENGTH(cases); i++) {
        ck_assert_msg(read_header(cases[i][0], 8) == ST_BAD_ARRAY, "%s", cases[i][0]);
        ASSERT_HAS(error.message, cases[i][1]);
    }
    ck_assert_int_eq(read_header("{'__metadata__':{}}", 0), ST_BAD_ARRAY);
    ASSERT_HAS(error.message, "no arrays");
}

TEST(safetensors_headers_from_other_writers_are_read) {
    ck_assert_int_eq(read_header("{\n '__metadata__': null, 'x': {'data_offsets': [0, 8], "
                                 "'more': [{'a': 1}], 'shape': [], 'dtype': 'F64'}," ENTRY(
                                     "empty", "F32", "0", "4,4") "}\n  ",
                                 8),
                     ST_OK);
}

static struct buffer make_file(bool zipped, int count) {
    static struct named_tensor tensors[ARRAYS_MAX + 1];
    for (int i = 0; i < count; i++)
        tensors[i] = (struct named_tensor){{(char)('0' + i)}, {DT_INT16, 1, {2}, "abcd"}};
    struct parts parts = {0};
    struct buffer file = {0};
    ck_assert_int_eq((zipped ? npz_write : safetensors_write)(&parts, tensors, count, "", &error),
                     ST_OK);
    parts_join(&parts, &file);
    return file;
}

TEST(a_file_cut_anywhere_is_refused) {
    for (int zipped = 0; zipped < 2; zipped++) {
        struct buffer file = make_file(zipped, 2);
        for (size_t size = 10; size < file.size; size++) {
            ck_assert_int_eq(read_prefix(&file, size, UINT64_MAX), ST_BAD_ARRAY);
            ASSERT_HAS(error.message, "send the whole file");
        }
        buffer_free(&file);
    }
}

TEST(limits_hold_at_their_edges) {
    for (int zipped = 0; zipped < 2; zipped++) {
        struct buffer most = make_file(zipped, ARRAYS_MAX);
        struct buffer too_many = make_file(zipped, ARRAYS_MAX + 1);
        uint64_t bytes = (uint64_t)ARRAYS_MAX * (zipped ? 128 + 4 : 4);
        fail_allocations_after(-1);
        ck_assert_int_eq(read_prefix(&most, most.size, bytes), ST_OK);
        fail_allocations_after(0);
        ck_assert_int_eq(read_prefix(&most, most.size, bytes - 1), ST_BODY_TOO_LARGE);
        ASSERT_HAS(error.message, "--max-body");
        ck_assert_int_eq(read_prefix(&too_many, too_many.size, UINT64_MAX), ST_BAD_ARRAY);
        ASSERT_HAS(error.message, "more than 64 arrays");
        buffer_free(&most);
        buffer_free(&too_many);
    }
}

TEST(a_lack_of_memory_at_any_point_leaks_nothing) {
    for (int zipped = 0; zipped < 2; zipped++) {
        struct buffer file = make_file(zipped, 2);
        enum status status = ST_OUT_OF_MEMORY;
        int allowed = 0;
        for (; status == ST_OUT_OF_MEMORY; allowed++) {
            fail_allocations_after(allowed);
            status = read_prefix(&file, file.size, UINT64_MAX);
        }
        ck_assert(status == ST_OK && allowed > 2);
        buffer_free(&file);
    }
}

/* Whether the file's first array is a view, with the file that many bytes past an aligned address.
 */
static bool gives_view(const struct buffer *file, size_t shift, bool borrows) {
    uint8_t *block = malloc(shift + file->size);
    uint8_t *data = memcpy(block + shift, file->data, file->size);
    struct arrays_request request = {data, file->size, UINT64_MAX, test_allocator, borrows};
    struct arrays arrays;
    ck_assert_int_eq(arrays_read(&request, &arrays, &error), ST_OK);
    const struct tensor *tensor = &arrays.items->tensor;
    bool is_view = !tensor->owner;
    ck_assert_int_eq(is_view, tensor->data == memmem(data, file->size, "abcd", 4));
    ck_assert_uint_eq((uintptr_t)tensor->data % sizeof(int16_t), 0);
    ck_assert_mem_eq(tensor->data, "abcd", 4);
    arrays_free(&arrays);
    free(block);
    return is_view;
}

TEST(each_format_lends_its_values_if_asked_and_if_they_are_aligned) {
    struct buffer files[] = {make_file(false, 2), make_file(true, 2), {0}};
    npy_write_header(&files[2], &(struct tensor){DT_INT16, 1, {2}});
    buffer_append_text(&files[2], "abcd");
    for (int i = 0; i < LENGTH(files); i++) {
        size_t shift =
            ((char *)memmem(files[i].data, files[i].size, "abcd", 4) - files[i].data) % 2;
        ck_assert(gives_view(&files[i], shift, true));
        ck_assert(!gives_view(&files[i], shift + 1, true));
        ck_assert(!gives_view(&files[i], shift, false));
        buffer_free(&files[i]);
    }
}

TEST(a_damaged_member_is_not_lent) {
    struct buffer file = make_file(true, 1);
    *(char *)memmem(file.data, file.size, "abcd", 4) ^= 1;
    struct arrays_request request = {(uint8_t *)file.data, file.size, UINT64_MAX, test_allocator,
                                     .borrows = true};
    struct arrays arrays;
    ck_assert_int_eq(arrays_read(&request, &arrays, &error), ST_BAD_ARRAY);
    arrays_free(&arrays);
    buffer_free(&file);
}

TEST(values_that_loading_would_change_have_no_view) {
    static const uint32_t values[4];
    const struct stored_array plain = {{DT_FLOAT32, 2, {2, 2}}, .values = (const uint8_t *)values};
    struct stored_array others[] = {plain, plain, plain, plain};
    others[0].narrow = NARROW_FLOAT16;
    others[1].big_endian = true;
    others[2].fortran_order = true;
    others[3].layout.dtype = DT_BOOL;
    struct tensor view;
    ck_assert(stored_array_view(&plain, &view));
    for (int i = 0; i < LENGTH(others); i++) ck_assert(!stored_array_view(&others[i], &view));
}
