/* A growing run of bytes. One thread at a time.
 * A failed allocation is remembered and later writes are dropped, so a writer checks once. */
#ifndef SACCADE_PROTO_CORE_BUFFER_H
#define SACCADE_PROTO_CORE_BUFFER_H

#include "proto/core/allocator.h"
#include "proto/core/status.h"

#include <stdbool.h>
#include <stdint.h>

struct buffer {
    struct allocator *allocator; /* NULL for malloc */
    char *data;
    size_t size, capacity;
    bool failed;
};

/* Makes room for `bytes` more and returns where they go, or NULL. The caller adds to size. */
char *buffer_reserve(struct buffer *buffer, size_t bytes);

/* Raises the capacity to exactly this. False, with the buffer still usable, for lack of memory. */
bool buffer_enlarge(struct buffer *buffer, size_t capacity);

void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_append_text(struct buffer *buffer, const char *text);
/* In decimal, with zeros in front if need be. For where printf's time would show. */
void buffer_append_number(struct buffer *buffer, uint64_t number, int least_digits);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/* The contents with a NUL after them, or "" if the buffer has failed. */
const char *buffer_text(struct buffer *buffer);

/* Replaces the contents, and returns them as buffer_text does. */
const char *buffer_hold_text(struct buffer *buffer, const void *data, size_t size);

/* The same bytes, in a buffer that must not grow and whose buffer_free releases nothing. */
struct buffer buffer_borrow(const struct buffer *buffer);

/* Hands the contents to the caller. This and buffer_free leave the buffer empty and usable. */
struct buffer buffer_take(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

#endif
