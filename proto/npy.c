#include "proto/npy.h"

#include "proto/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "wire formats assume little-endian");

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = 6, HEADER_ALIGNMENT = 64 };

struct header {
    char type[16];
    bool fortran_order;
    struct tensor layout;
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
        /* One axis is kept for the batch. */
        if (cursor->at == first || layout->rank == TENSOR_MAX_RANK - 1) return false;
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
        } else if (strcmp(key, "shape") == 0 && read_shape(&cursor, &header->layout)) {
            seen |= 2;
        } else if (strcmp(key, "fortran_order") == 0) {
            header->fortran_order = accept(&cursor, "True");
            if (!header->fortran_order && !accept(&cursor, "False")) return false;
            seen |= 4;
        } else {
            return false;
        }
        accept(&cursor, ",");
    }
    return seen == 7;
}

/* Returns the size of a stored element, or 0 for a type that is not supported. */
static size_t read_type(const char *type, enum dtype *dtype) {
    if (strlen(type) != 3 || !strchr("<>|=", type[0])) return 0;
    size_t size = (size_t)(type[2] - '0');
    size_t held = type[1] == 'f' && size == 2 ? 4 : size;
    for (*dtype = 0; *dtype < DT_COUNT; ++*dtype)
        if (dtype_kind(*dtype) == type[1] && dtype_size(*dtype) == held) return size;
    return 0;
}

static float half_to_float(unsigned half) {
    int exponent = (int)(half >> 10 & 31);
    float fraction = (float)(half & 1023);
    float magnitude = exponent == 0   ? ldexpf(fraction, -24)
                      : exponent < 31 ? ldexpf(fraction + 1024, exponent - 25)
                      : fraction == 0 ? INFINITY
                                      : NAN;
    return half >> 15 ? -magnitude : magnitude;
}

/* Walks the output in C order, and finds each element by its strides in the file. */
static void copy_elements(const struct header *header, const uint8_t *from, size_t stored_size,
                          const struct tensor *tensor) {
    size_t size = dtype_size(tensor->dtype);
    size_t count = tensor_count(tensor);
    bool swapped = header->type[0] == '>';
    if (!header->fortran_order && !swapped && stored_size == size) {
        memcpy(tensor->data, from, count * size);
        return;
    }
    size_t strides[TENSOR_MAX_RANK] = {0};
    size_t stride = stored_size;
    for (int i = 0; i < tensor->rank; i++) {
        int axis = header->fortran_order ? i : tensor->rank - 1 - i;
        strides[axis] = stride;
        stride *= (size_t)tensor->shape[axis];
    }
    int64_t index[TENSOR_MAX_RANK] = {0};
    size_t offset = 0;
    for (uint8_t *to = tensor->data; count > 0; count--, to += size) {
        for (size_t b = 0; b < stored_size; b++)
            to[b] = from[offset + (swapped ? stored_size - 1 - b : b)];
        if (stored_size != size) {
            float value = half_to_float(to[0] | (unsigned)to[1] << 8);
            memcpy(to, &value, sizeof value);
        }
        for (int axis = tensor->rank - 1; axis >= 0; axis--) {
            offset += strides[axis];
            if (++index[axis] < tensor->shape[axis]) break;
            offset -= strides[axis] * (size_t)index[axis];
            index[axis] = 0;
        }
    }
}

static enum status check_length(const struct tensor *layout, size_t stored_size, size_t available,
                                struct error *error) {
    char shape[TENSOR_TEXT_BYTES];
    size_t needed = stored_size;
    bool overflow = false;
    for (int axis = 0; axis < layout->rank; axis++)
        overflow |= __builtin_mul_overflow(needed, (size_t)layout->shape[axis], &needed);
    if (!overflow && needed == 0)
        return FAIL(error, ST_BAD_ARRAY, "the array, %s, is empty; send at least one value",
                    tensor_describe(layout, shape));
    if (overflow || needed != available)
        return FAIL(error, ST_BAD_ARRAY,
                    "the .npy file has %zu bytes of data, too %s for %s; send one whole array",
                    available, overflow || needed > available ? "few" : "many",
                    tensor_describe(layout, shape));
    return ST_OK;
}

bool npy_recognise(const uint8_t *data, size_t size) {
    return size >= MAGIC_BYTES && memcmp(data, MAGIC, MAGIC_BYTES) == 0;
}

enum status npy_read(const uint8_t *data, size_t size, struct allocator *allocator,
                     struct tensor *tensor, struct error *error) {
    *tensor = (struct tensor){0};
    uint32_t header_bytes = 0;
    size_t start = size > 12 && data[6] == 1 ? 10 : 12;
    if (size > start) memcpy(&header_bytes, data + 8, start - 8);
    if (size <= start || header_bytes > size - start)
        return FAIL(error, ST_BAD_ARRAY, "the .npy file is cut short; send the whole file");

    struct header header = {0};
    const uint8_t *values = data + start + header_bytes;
    if (data[6] < 1 || data[6] > 3 || !read_dict((struct cursor){data + start, values}, &header))
        return FAIL(error, ST_BAD_ARRAY,
                    "the .npy header does not describe a plain array of at most %d axes; write "
                    "one with numpy.save",
                    TENSOR_MAX_RANK - 1);
    size_t stored_size = read_type(header.type, &header.layout.dtype);
    if (!stored_size)
        return FAIL(error, ST_BAD_ARRAY,
                    "the array's type, '%s', is not supported; send booleans, integers or floats",
                    header.type);
    TRY(check_length(&header.layout, stored_size, size - start - header_bytes, error));
    *tensor = header.layout;
    TRY(tensor_allocate(tensor, allocator, error));
    copy_elements(&header, values, stored_size, tensor);
    return ST_OK;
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

void npy_write(struct buffer *out, const struct tensor *tensor) {
    write_header(out, dtype_kind(tensor->dtype), dtype_size(tensor->dtype), tensor->shape,
                 tensor->rank);
    buffer_append(out, tensor->data, tensor_bytes(tensor));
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
