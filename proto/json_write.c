#include "proto/json_write.h"

#include "proto/float_text.h"
#include "proto/text.h"

#include <string.h>

void json_write_string(struct buffer *out, const char *text) {
    buffer_append_text(out, "\"");
    while (*text) {
        uint32_t character = text_next_character(&text);
        if (character == '"' || character == '\\')
            buffer_printf(out, "\\%c", (char)character);
        else if (character >= ' ' && character <= '~')
            buffer_append(out, text - 1, 1);
        else if (character <= 0xFFFF)
            buffer_printf(out, "\\u%04x", character);
        else
            buffer_printf(out, "\\u%04x\\u%04x", 0xD7C0 + (character >> 10),
                          0xDC00 + (character & 0x3FF));
    }
    buffer_append_text(out, "\"");
}

static char *write_unsigned(char *to, uint64_t value) {
    char digits[20];
    char *first = digits + sizeof digits;
    do *--first = (char)('0' + value % 10);
    while (value /= 10);
    return mempcpy(to, first, digits + sizeof digits - first);
}

static char *write_signed(char *to, int64_t value) {
    if (value < 0) *to++ = '-';
    return write_unsigned(to, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

static char *write_element(char *to, const struct tensor *tensor, size_t index) {
    switch (tensor->dtype) {
    case DT_FLOAT32: return float_to_text(to, ((const float *)tensor->data)[index]);
    case DT_FLOAT64: return double_to_text(to, ((const double *)tensor->data)[index]);
    case DT_BOOL: return stpcpy(to, ((const uint8_t *)tensor->data)[index] ? "true" : "false");
    case DT_UINT64: return write_unsigned(to, ((const uint64_t *)tensor->data)[index]);
    case DT_INT64: return write_signed(to, ((const int64_t *)tensor->data)[index]);
    default: return write_signed(to, (int64_t)tensor_value(tensor, index));
    }
}

/* Room is made a little at a time, since a row's worst case is over twice its usual length. */
static void write_elements(struct buffer *out, const struct tensor *tensor, size_t first,
                           size_t count) {
    enum { STEP = 256 };
    for (size_t done = 0; done < count;) {
        size_t stop = count - done < STEP ? count : done + STEP;
        char *to = buffer_reserve(out, (stop - done) * (FLOAT_TEXT_BYTES + 1));
        if (!to) return;
        for (; done < stop; done++) {
            if (done) *to++ = ',';
            to = write_element(to, tensor, first + done);
        }
        out->size = to - out->data;
    }
}

/* Recurses once per axis, so at most TENSOR_MAX_RANK deep. */
static void write_axis(struct buffer *out, const struct tensor *tensor, int axis, size_t index) {
    size_t length = (size_t)tensor->shape[axis];
    buffer_append(out, "[", 1);
    if (axis == tensor->rank - 1) {
        write_elements(out, tensor, index * length, length);
    } else {
        for (size_t i = 0; i < length && !out->failed; i++) {
            if (i) buffer_append(out, ",", 1);
            write_axis(out, tensor, axis + 1, index * length + i);
        }
    }
    buffer_append(out, "]", 1);
}

void json_write_tensor(struct buffer *out, const struct tensor *tensor) {
    if (tensor->rank == 0)
        write_elements(out, tensor, 0, 1);
    else
        write_axis(out, tensor, 0, 0);
}

void json_write_error(struct buffer *out, const struct error *error) {
    buffer_append_text(out, "{\"error\":");
    json_write_string(out, error->message);
    buffer_printf(out, ",\"code\":\"%s\"}\n", status_code(error->status));
}
