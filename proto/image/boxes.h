/* Big-endian numbers, and the boxes that HEIF, AVIF and JPEG 2000 files are made of. Any thread. */
#ifndef SACCADE_PROTO_IMAGE_BOXES_H
#define SACCADE_PROTO_IMAGE_BOXES_H

#include "proto/core/byte_order.h"

#include <string.h>

/* Reading past its end gives zeros, and sets overrun. */
struct cursor {
    const uint8_t *at;
    size_t size;
    bool overrun;
};

struct box {
    const uint8_t *type;
    struct cursor body;
};

static inline struct cursor take_bytes(struct cursor *cursor, uint64_t bytes) {
    if (bytes > cursor->size) return *cursor = (struct cursor){.overrun = true};
    struct cursor taken = {cursor->at, bytes};
    if (bytes) cursor->at += bytes;
    cursor->size -= bytes;
    return taken;
}

static inline uint64_t take(struct cursor *cursor, size_t bytes) {
    struct cursor taken = take_bytes(cursor, bytes);
    return read_number(taken.at, taken.size, true);
}

static inline struct cursor skipping(struct cursor cursor, uint64_t bytes) {
    take_bytes(&cursor, bytes);
    return cursor;
}

static inline uint64_t number_at(struct cursor cursor, uint64_t offset, size_t bytes) {
    cursor = skipping(cursor, offset);
    return take(&cursor, bytes);
}

/* False at the end, and at a box that does not fit, which sets overrun. */
static inline bool next_box(struct cursor *cursor, struct box *box) {
    if (cursor->size == 0) return false;
    size_t available = cursor->size;
    uint64_t length = take(cursor, 4);
    box->type = take_bytes(cursor, 4).at;
    if (length == 1) length = take(cursor, 8);
    if (length == 0) length = available;
    size_t header_bytes = available - cursor->size;
    if (length < header_bytes || length > available) cursor->overrun = true;
    if (cursor->overrun) return false;
    box->body = take_bytes(cursor, length - header_bytes);
    return true;
}

static inline bool is_type(const struct box *box, const char *type) {
    return box->type && memcmp(box->type, type, 4) == 0;
}

/* Empty if there is none. */
static inline struct cursor find_box(struct cursor parent, const char *type) {
    for (struct box box; next_box(&parent, &box);)
        if (is_type(&box, type)) return box.body;
    return (struct cursor){0};
}

static inline size_t count_boxes(struct cursor parent, const char *type_or_null) {
    size_t count = 0;
    for (struct box box; next_box(&parent, &box);)
        count += !type_or_null || is_type(&box, type_or_null);
    return count;
}

#endif
