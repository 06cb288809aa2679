/* Borrowed bytes that a reader uses up from the front. */
#ifndef SACCADE_PROTO_CORE_SLICE_H
#define SACCADE_PROTO_CORE_SLICE_H

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct slice {
    const char *data;
    size_t size;
};

/* Takes up to `bytes` off the front. */
static inline struct slice slice_take(struct slice *slice, uint64_t bytes) {
    struct slice front = {slice->data, bytes < slice->size ? (size_t)bytes : slice->size};
    if (front.size) *slice = (struct slice){slice->data + front.size, slice->size - front.size};
    return front;
}

static inline bool slice_starts_with(struct slice slice, const char *bytes, size_t size) {
    return slice.size >= size && memcmp(slice.data, bytes, size) == 0;
}

/* Without the byte-order mark and the white space that editors and shells put before a text. */
static inline struct slice slice_without_lead(struct slice slice) {
    enum { MAX_SPACE_BYTES = 256 };
    if (slice_starts_with(slice, "\ufeff", 3)) slice_take(&slice, 3);
    for (int i = 0; i < MAX_SPACE_BYTES && slice.size && isspace((unsigned char)*slice.data); i++)
        slice_take(&slice, 1);
    return slice;
}

/* No control characters other than white space. */
static inline bool slice_is_text(struct slice slice) {
    for (size_t i = 0; i < slice.size; i++) {
        unsigned char byte = (unsigned char)slice.data[i];
        if (byte < '\t' || (byte > '\r' && byte < ' ')) return false;
    }
    return true;
}

#endif
