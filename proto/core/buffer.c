#include "proto/core/buffer.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MIN_CAPACITY = 256,
    MAX_COPIED_BYTES = 8 << 20, /* a few milliseconds */
};

static void release_data(struct buffer *buffer) {
    if (buffer->allocator)
        buffer->allocator->release(buffer->allocator, buffer->data);
    else
        free(buffer->data);
}

static bool copy_to_new_block(struct buffer *buffer, size_t capacity) {
    struct allocator *allocator = buffer->allocator;
    char *data = allocator ? allocator->allocate(allocator, capacity) : malloc(capacity);
    if (!data) return false;
    if (buffer->data) memcpy(data, buffer->data, buffer->size);
    release_data(buffer);
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

bool buffer_enlarge(struct buffer *buffer, size_t capacity) {
    struct allocator *allocator = buffer->allocator;
    if (!allocator || !allocator->enlarge || buffer->size <= MAX_COPIED_BYTES)
        return copy_to_new_block(buffer, capacity);
    char *data = allocator->enlarge(allocator, buffer->data, capacity);
    if (!data) return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

char *buffer_reserve(struct buffer *buffer, size_t bytes) {
    if (bytes > SIZE_MAX / 4) buffer->failed = true;
    if (buffer->failed) return NULL;
    if (buffer->data && bytes <= buffer->capacity - buffer->size)
        return buffer->data + buffer->size;

    size_t capacity = buffer->data ? 2 * buffer->capacity : MIN_CAPACITY;
    if (capacity < buffer->size + bytes) capacity = buffer->size + bytes;
    buffer->failed = !copy_to_new_block(buffer, capacity);
    return buffer->failed ? NULL : buffer->data + buffer->size;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size) {
    char *to = size ? buffer_reserve(buffer, size) : NULL;
    if (!to) return;
    memcpy(to, data, size);
    buffer->size += size;
}

void buffer_append_text(struct buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text));
}

void buffer_append_number(struct buffer *buffer, uint64_t number, int least_digits) {
    char text[20];
    char *end = text + sizeof text, *first = end;
    for (; first > text && (number || end - first < least_digits); number /= 10)
        *--first = (char)('0' + number % 10);
    buffer_append(buffer, first, end - first);
}

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    char text[256]; /* most fit, and are then formatted only once */
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    char *to = buffer_reserve(buffer, length + 1);
    if (!to) return;
    va_start(arguments, format);
    if (length < sizeof text)
        memcpy(to, text, length + 1);
    else
        vsnprintf(to, length + 1, format, arguments);
    va_end(arguments);
    buffer->size += length;
}

const char *buffer_text(struct buffer *buffer) {
    char *end = buffer_reserve(buffer, 1);
    if (!end) return "";
    *end = '\0';
    return buffer->data;
}

const char *buffer_hold_text(struct buffer *buffer, const void *data, size_t size) {
    buffer->size = 0;
    buffer_append(buffer, data, size);
    return buffer_text(buffer);
}

static void release_nothing(struct allocator *allocator, void *memory) {
    (void)allocator;
    (void)memory;
}

struct buffer buffer_borrow(const struct buffer *buffer) {
    static struct allocator lender = {.release = release_nothing};
    return (struct buffer){&lender, buffer->data, buffer->size, buffer->capacity};
}

struct buffer buffer_take(struct buffer *buffer) {
    struct buffer taken = *buffer;
    *buffer = (struct buffer){.allocator = taken.allocator};
    return taken;
}

void buffer_free(struct buffer *buffer) {
    release_data(buffer);
    *buffer = (struct buffer){.allocator = buffer->allocator};
}
