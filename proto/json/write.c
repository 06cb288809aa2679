#include "proto/json/write.h"

#include "proto/core/float16.h"
#include "proto/core/text.h"
#include "proto/json/float_text.h"

#include <string.h>

enum { RUN_VALUES = 256, MAX_VALUE_BYTES = FLOAT_TEXT_BYTES + 1 };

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
    char *end = to + 1;
    for (uint64_t rest = value; rest >= 10; rest /= 10) end++;
    for (char *digit = end; digit > to; value /= 10) *--digit = (char)('0' + value % 10);
    return end;
}

/* With no branch to mispredict, since a mask has millions of these. */
static char *write_byte(char *to, unsigned value) {
    *to = (char)('0' + value / 100);
    to += value >= 100;
    *to = (char)('0' + value / 10 % 10);
    to += value >= 10;
    *to = (char)('0' + value % 10);
    return to + 1;
}

static char *write_signed(char *to, int64_t value) {
    if (value < 0) *to++ = '-';
    return write_unsigned(to, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

#define WRITE_EACH(type, write)                                                                    \
    for (const type *at = (const type *)tensor->data + first, *end = at + count; at < end; at++) { \
        to = write(to, *at);                                                                       \
        *to++ = ',';                                                                               \
    }                                                                                              \
    return to

static char *write_bool(char *to, uint8_t value) {
    return value ? mempcpy(to, "true", 4) : mempcpy(to, "false", 5);
}

static char *write_half(char *to, uint16_t half) {
    return float_to_text(to, float16_value(half));
}

/* Writes a comma after each. */
static char *write_run(char *to, const struct tensor *tensor, size_t first, size_t count) {
    switch (tensor->dtype) {
    case DT_BOOL: WRITE_EACH(uint8_t, write_bool);
    case DT_UINT8: WRITE_EACH(uint8_t, write_byte);
    case DT_UINT16: WRITE_EACH(uint16_t, write_unsigned);
    case DT_UINT32: WRITE_EACH(uint32_t, write_unsigned);
    case DT_UINT64: WRITE_EACH(uint64_t, write_unsigned);
    case DT_INT8: WRITE_EACH(int8_t, write_signed);
    case DT_INT16: WRITE_EACH(int16_t, write_signed);
    case DT_INT32: WRITE_EACH(int32_t, write_signed);
    case DT_INT64: WRITE_EACH(int64_t, write_signed);
    case DT_FLOAT32: WRITE_EACH(float, float_to_text);
    case DT_FLOAT64: WRITE_EACH(double, double_to_text);
    case DT_FLOAT16: WRITE_EACH(uint16_t, write_half);
    case DT_COUNT: break;
    }
    return to;
}

/* Room is made a little at a time, since a row's worst case is over twice its usual length. */
static void write_elements(struct buffer *out, const struct tensor *tensor, size_t first,
                           size_t count) {
    for (size_t done = 0; done < count; done += RUN_VALUES) {
        size_t run = count - done < RUN_VALUES ? count - done : RUN_VALUES;
        char *to = buffer_reserve(out, run * MAX_VALUE_BYTES);
        if (!to) return;
        out->size = write_run(to, tensor, first + done, run) - out->data;
    }
    out->size -= count > 0; /* the last comma */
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

void json_write_flat(struct buffer *out, const struct tensor *tensor) {
    write_elements(out, tensor, 0, tensor_count(tensor));
}

/* An integer takes from 2 to 21 bytes, so some are tried. A large prime's multiples scatter them.
 */
static size_t likely_value_bytes(const struct tensor *tensor) {
    enum { USUAL_FLOAT32_BYTES = 13, USUAL_FLOAT64_BYTES = 22, SAMPLES = 1024 };
    size_t count = tensor_count(tensor);
    if (tensor->dtype == DT_FLOAT32) return count * USUAL_FLOAT32_BYTES;
    if (tensor->dtype == DT_FLOAT64 || count < SAMPLES) return count * USUAL_FLOAT64_BYTES;
    size_t sampled = 0;
    for (size_t i = 0; i < SAMPLES; i++) {
        char text[MAX_VALUE_BYTES];
        sampled += write_run(text, tensor, i * 2654435761U % count, 1) - text;
    }
    return (count / SAMPLES + 1) * (sampled + sampled / 8);
}

size_t json_likely_flat_bytes(const struct tensor *tensor, size_t times) {
    size_t run = tensor_count(tensor) < RUN_VALUES ? tensor_count(tensor) : RUN_VALUES;
    return times * likely_value_bytes(tensor) + run * MAX_VALUE_BYTES;
}

size_t json_likely_bytes(const struct tensor *tensor) {
    size_t bytes = json_likely_flat_bytes(tensor, 1);
    size_t arrays = 1;
    for (int axis = 0; axis < tensor->rank; arrays *= (size_t)tensor->shape[axis++])
        bytes += arrays * strlen("[],");
    return bytes;
}

void json_write_text_rows(struct buffer *out, const struct tensor *rows) {
    struct buffer row = {0};
    buffer_append_text(out, "[");
    for (int i = 0; i < rows->shape[0]; i++) {
        if (i) buffer_append_text(out, ",");
        json_write_string(out, buffer_hold_text(&row, tensor_row(rows, i).data, rows->shape[1]));
    }
    buffer_append_text(out, "]");
    out->failed |= row.failed;
    buffer_free(&row);
}

void json_write_error(struct buffer *out, const struct error *error) {
    buffer_append_text(out, "{\"error\":");
    json_write_string(out, error->message);
    buffer_printf(out, ",\"code\":\"%s\"}\n", status_code(error->status));
}
