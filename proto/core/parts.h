/* A run of bytes in several blocks, so that a large tensor can join it with no copy. One thread at
 * a time. Writers append to `last`, which also remembers a failed allocation. */
#ifndef SACCADE_PROTO_CORE_PARTS_H
#define SACCADE_PROTO_CORE_PARTS_H

#include "proto/core/buffer.h"
#include "proto/core/tensor.h"

enum { SMALL_PART_BYTES = 64 << 10 }; /* Less is copied sooner than it is written by itself. */

/* Zeroed is empty. Each block goes back to its own allocator. */
struct parts {
    struct buffer last;
    struct buffer *earlier;
    int earlier_count;
    size_t earlier_size, earlier_capacity;
};

static inline int parts_count(const struct parts *parts) {
    return parts->earlier_count + 1;
}

/* In order. The last may be empty. */
static inline struct buffer *parts_at(struct parts *parts, int index) {
    return index < parts->earlier_count ? &parts->earlier[index] : &parts->last;
}

static inline size_t parts_size(const struct parts *parts) {
    return parts->earlier_size + parts->last.size;
}

/* The memory that it holds. */
static inline size_t parts_capacity(const struct parts *parts) {
    return parts->earlier_capacity + parts->last.capacity;
}

/* Makes room in `last` for `bytes` more, without moving more than a small part. */
void parts_reserve(struct parts *parts, size_t bytes);

/* Appends the values. If they are not small and the tensor owns them, the parts take them over and
 * the tensor is left borrowing them. Any others are copied, once. */
void parts_add_tensor(struct parts *parts, struct tensor *tensor);

/* These three leave the parts empty and usable. parts_join appends a copy of them to `out`. */
struct parts parts_take(struct parts *parts);
void parts_join(struct parts *parts, struct buffer *out);
void parts_free(struct parts *parts);

#endif
