#include "proto/archive/images.h"

enum { PIECE_BYTES = 64 << 10, KEPT_CAPACITY_BYTES = 1 << 20 };

static struct slice held_since(const struct images_reader *reader, uint64_t place) {
    struct slice held = {reader->held.data, reader->held.size};
    slice_take(&held, place - reader->held_from);
    return held;
}

/* Drops what is no longer needed. A large buffer goes too, as the first may hold many images. */
static bool hold(struct images_reader *reader, struct slice piece, uint64_t max_bytes) {
    const struct image_sequence *sequence = &reader->sequence;
    struct buffer *held = &reader->held;
    bool is_too_large = sequence->position - sequence->start > max_bytes;
    uint64_t from = is_too_large ? sequence->position : sequence->start;
    struct slice kept = held_since(reader, from);
    size_t needed = kept.size + piece.size;
    if (needed > held->capacity ||
        (kept.size < held->size && held->capacity > KEPT_CAPACITY_BYTES)) {
        struct buffer other = {held->allocator};
        if (!buffer_enlarge(&other, needed + needed / 2)) return false;
        buffer_append(&other, kept.data, kept.size);
        buffer_free(held);
        *held = other;
    } else if (kept.size < held->size) {
        memmove(held->data, kept.data, kept.size);
        held->size = kept.size;
    }
    reader->held_from = from;
    buffer_append(held, piece.data, piece.size);
    return true;
}

bool images_read(struct images_reader *reader, struct slice *input, bool is_last,
                 uint64_t max_bytes, struct member_event *event) {
    struct image_sequence *sequence = &reader->sequence;
    if (reader->is_giving) {
        reader->is_giving = reader->ungiven.size > 0;
        *event = (struct member_event){reader->is_giving ? MEMBER_DATA : MEMBER_ENDS,
                                       slice_take(&reader->ungiven, PIECE_BYTES)};
        return true;
    }
    for (;;) {
        struct slice unread = held_since(reader, sequence->position);
        if (image_sequence_next(sequence, &unread, is_last && !input->size)) break;
        *event = (struct member_event){MEMBER_NEEDS_INPUT};
        if (!input->size) return true;
        if (!hold(reader, *input, max_bytes)) return false;
        slice_take(input, input->size);
    }
    uint64_t bytes = sequence->position - sequence->start;
    if (bytes <= max_bytes)
        reader->ungiven = (struct slice){held_since(reader, sequence->start).data, bytes};
    reader->is_giving = true;
    *event = (struct member_event){MEMBER_BEGINS, .name = "", .claimed_bytes = bytes};
    return true;
}
