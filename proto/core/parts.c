#include "proto/core/parts.h"

#include <stdlib.h>

/* False if the caller keeps the block. */
static bool push(struct parts *parts, struct buffer block) {
    struct buffer *earlier = realloc(parts->earlier, (parts->earlier_count + 1) * sizeof *earlier);
    if (!earlier) {
        parts->last.failed = true;
        return false;
    }
    parts->earlier = earlier;
    earlier[parts->earlier_count++] = block;
    parts->earlier_size += block.size;
    parts->earlier_capacity += block.capacity;
    return true;
}

static void close_last(struct parts *parts) {
    if (parts->last.size && !parts->last.failed && push(parts, parts->last))
        buffer_take(&parts->last);
}

void parts_reserve(struct parts *parts, size_t bytes) {
    const struct buffer *last = &parts->last;
    if (bytes <= last->capacity - last->size) return;
    if (last->size >= SMALL_PART_BYTES) close_last(parts);
    buffer_reserve(&parts->last, bytes);
}

void parts_add_tensor(struct parts *parts, struct tensor *tensor) {
    size_t bytes = tensor_bytes(tensor);
    if (bytes < SMALL_PART_BYTES) {
        parts_reserve(parts, bytes);
        buffer_append(&parts->last, tensor->data, bytes);
        return;
    }
    close_last(parts);
    if (tensor->owner) {
        struct buffer block = {tensor->owner, tensor->data, bytes, tensor_held_bytes(tensor)};
        if (push(parts, block)) tensor->owner = NULL;
        return;
    }
    buffer_append(&parts->last, tensor->data, bytes);
    close_last(parts);
}

struct parts parts_take(struct parts *parts) {
    struct parts taken = *parts;
    *parts = (struct parts){.last.allocator = taken.last.allocator};
    return taken;
}

void parts_join(struct parts *parts, struct buffer *out) {
    out->failed |= parts->last.failed;
    if (parts_size(parts)) buffer_reserve(out, parts_size(parts));
    for (int i = 0; i < parts_count(parts); i++)
        buffer_append(out, parts_at(parts, i)->data, parts_at(parts, i)->size);
    parts_free(parts);
}

void parts_free(struct parts *parts) {
    struct parts taken = parts_take(parts);
    for (int i = 0; i < parts_count(&taken); i++) buffer_free(parts_at(&taken, i));
    free(taken.earlier);
}
