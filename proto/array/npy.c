#include "proto/array/npy.h"

#include "proto/array/stored_array.h"
#include "proto/core/text.h"

#include <inttypes.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = 6, HEADER_ALIGNMENT = 64 };

struct header {
    char type[16];
    bool has_fields;
    struct stored_array array;
};

/* The header is a Python dict literal. */
struct cursor {
    const uint8_t *at, *end;
};

static bool accept(struct cursor *cursor, const char *token) {
    while (cursor->at < cursor->end && *cursor->at <= ' ') cursor->at++;
    size_t length = strlen(token);
    if ((size_t)(cursor->end - cursor->at) < length || memcmp(cursor->at, token, length) != 0)
        return false;
    cursor->at += length;
    return true;
}

static bool read_string(struct cursor *cursor, char text[16]) {
    if (!accept(cursor, "'") && !accept(cursor, "\"")) return false;
    const uint8_t *close = memchr(cursor->at, cursor->at[-1], cursor->end - cursor->at);
    if (!close || close - cursor->at > 15) return false;
    memset(text, 0, 16);
    memcpy(text, cursor->at, close - cursor->at);
    cursor->at = close + 1;
    return true;
}

static bool read_shape(struct cursor *cursor, struct tensor *layout) {
    if (!accept(cursor, "(")) return false;
    for (layout->rank = 0; !accept(cursor, ")");) {
        const uint8_t *first = cursor->at;
        int64_t length = 0;
        for (; cursor->at < cursor->end && *cursor->at >= '0' && *cursor->at <= '9'; cursor->at++) {
            if (cursor->at - first == 18) return false;
            length = length * 10 + (*cursor->at - '0');
        }
        if (cursor->at == first || layout->rank == ARRAY_MAX_RANK) return false;
        layout->shape[layout->rank++] = length;
        accept(cursor, "L"); /* Python 2 */
        if (!accept(cursor, ",")) return accept(cursor, ")");
    }
    return true;
}

static bool read_dict(struct cursor cursor, struct header *header) {
    unsigned seen = 0;
    if (!accept(&cursor, "{")) return false;
    while (!accept(&cursor, "}")) {
        char key[16];
        if (!read_string(&cursor, key) || !accept(&cursor, ":")) return false;
        if (strcmp(key, "descr") == 0 && read_string(&cursor, header->type)) {
            seen |= 1;
        } else if (strcmp(key, "shape") == 0 && read_shape(&cursor, &header->array.layout)) {
            seen |= 2;
        } else if (strcmp(key, "fortran_order") == 0) {
            header->array.fortran_order = accept(&cursor, "True");
            if (!header->array.fortran_order && !accept(&cursor, "False")) return false;
            seen |= 4;
        } else {
            header->has_fields = strcmp(key, "descr") == 0 && accept(&cursor, "[");
            return false;
        }
        accept(&cursor, ",");
    }
    return seen == 7;
}

static enum status refuse_type(const char *type, char kind, struct error *error) {
    static const struct {
        const char *kinds, *contents, *remedy;
    } causes[] = {
        {"O", "pickled Python objects", "make it one block of numbers, as with numpy.stack"},
        {"US", "strings", "send booleans, integers or floats"},
        {"c", "complex numbers", "send the real and imaginary parts as floats"},
        {"Mm", "dates or durations", "convert it with astype('int64')"},
        {"V", "raw bytes, such as bfloat16", "convert it with astype('float32')"},
        {"", "values of a rare type", "convert it with astype('float64')"},
    };
    int i = 0;
    while (i < LENGTH(causes) - 1 && !(kind && strchr(causes[i].kinds, kind))) i++;
    return FAIL(error, ST_BAD_ARRAY, "the array holds %s ('%s'), which are not supported; %s",
                causes[i].contents, type, causes[i].remedy);
}

static enum status read_type(const char *type, struct stored_array *array, struct error *error) {
    const char *code = *type && strchr("<>|=", *type) ? type + 1 : type;
    array->big_endian = *type == '>';
    array->narrow = strcmp(code, "f2") == 0 ? NARROW_FLOAT16 : NARROW_NONE;
    if (array->narrow) code = "f4";
    for (enum dtype dtype = 0; dtype < DT_COUNT; dtype++) {
        array->layout.dtype = dtype;
        char known[] = {dtype_kind(dtype), (char)('0' + dtype_size(dtype)), '\0'};
        if (strcmp(code, known) == 0) return ST_OK;
    }
    return refuse_type(type, *code, error);
}

static enum status refuse_header(const struct header *header, struct error *error) {
    if (header->has_fields)
        return FAIL(error, ST_BAD_ARRAY,
                    "the array is structured, with named fields; send each field as a plain array "
                    "of its own, with numpy.savez");
    return FAIL(error, ST_BAD_ARRAY,
                "the .npy header does not describe a plain array of at most %d axes; write one "
                "with numpy.save",
                ARRAY_MAX_RANK);
}

bool npy_recognise(const uint8_t *data, size_t size) {
    return size >= MAGIC_BYTES && memcmp(data, MAGIC, MAGIC_BYTES) == 0;
}

static enum status find_array(const uint8_t *data, size_t size, struct stored_array *array,
                              struct error *error) {
    uint32_t header_bytes = 0;
    size_t start = size > 12 && data[6] == 1 ? 10 : 12;
    if (size > start) memcpy(&header_bytes, data + 8, start - 8);
    if (size <= start || header_bytes > size - start)
        return FAIL(error, ST_BAD_ARRAY, "the .npy file is cut short; send the whole file");

    const uint8_t *values = data + start + header_bytes;
    struct header header = {.array = {.values = values, .bytes = size - start - header_bytes}};
    if (data[6] < 1 || data[6] > 3 || !read_dict((struct cursor){data + start, values}, &header))
        return refuse_header(&header, error);
    TRY(read_type(header.type, &header.array, error));
    *array = header.array;
    return stored_array_check(array, error);
}

enum status npy_read(const uint8_t *data, size_t size, struct allocator *allocator,
                     struct tensor *tensor, struct error *error) {
    struct stored_array array;
    *tensor = (struct tensor){0};
    TRY(find_array(data, size, &array, error));
    return stored_array_load(&array, allocator, tensor, error);
}

bool npy_is_plain(const uint8_t *data, size_t size, struct tensor *view) {
    struct stored_array array = {0};
    struct error error;
    if (!npy_recognise(data, size) || find_array(data, size, &array, &error) != ST_OK) return false;
    return stored_array_view(&array, view);
}

static void write_header(struct buffer *out, char kind, size_t width, const int64_t *shape,
                         int rank) {
    size_t start = out->size;
    buffer_append(out, MAGIC "\1\0\0\0", MAGIC_BYTES + 4);
    buffer_printf(out, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
                  width == 1 && kind != 'U' ? '|' : '<', kind, width);
    for (int axis = 0; axis < rank; axis++)
        buffer_printf(out, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    buffer_append_text(out, rank == 1 ? ",), }" : "), }");
    int padding = HEADER_ALIGNMENT - 1 - (int)((out->size - start) % HEADER_ALIGNMENT);
    buffer_printf(out, "%*s\n", padding, "");
    if (out->failed) return;
    uint16_t header_bytes = (uint16_t)(out->size - start - (MAGIC_BYTES + 4));
    memcpy(out->data + start + MAGIC_BYTES + 2, &header_bytes, sizeof header_bytes);
}

void npy_write_header(struct buffer *out, const struct tensor *tensor) {
    write_header(out, dtype_kind(tensor->dtype), dtype_size(tensor->dtype), tensor->shape,
                 tensor->rank);
}

void npy_write_text(struct buffer *out, const struct tensor *rows) {
    struct buffer row = {0};
    size_t width = 1;
    for (int i = 0; i < rows->shape[0]; i++) {
        size_t length =
            text_count_characters(buffer_hold_text(&row, tensor_row(rows, i).data, rows->shape[1]));
        if (length > width) width = length;
    }
    write_header(out, 'U', width, rows->shape, 1);
    for (int i = 0; i < rows->shape[0]; i++) {
        const char *text = buffer_hold_text(&row, tensor_row(rows, i).data, rows->shape[1]);
        for (size_t column = 0; column < width; column++) {
            uint32_t character = *text ? text_next_character(&text) : 0;
            buffer_append(out, &character, sizeof character);
        }
    }
    out->failed |= row.failed;
    buffer_free(&row);
}
