#include "proto/grpc/message.h"

#include "proto/core/text.h"

#include <stddef.h>

enum {
    /* A byte may stand for an int64. Two may stand for a whole struct, and those are refused. */
    UNPACKED_RATIO = 10,
    UNPACKED_SLACK_BYTES = 1 << 20,
    BLOCK_BYTES = 4096,
    ALIGNMENT = _Alignof(max_align_t),
    MAX_VARINT_BYTES = 10,
    TYPE_BITS = 3,
};

static size_t aligned(size_t bytes) {
    return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static bool add_block(struct message_arena *arena, size_t bytes) {
    struct buffer block = {arena->allocator};
    size_t capacity = aligned(sizeof block) + (bytes < BLOCK_BYTES ? BLOCK_BYTES : bytes);
    if ((arena->bytes += capacity) > arena->max_bytes) return false;
    arena->is_refused = !buffer_enlarge(&block, capacity);
    if (arena->is_refused) return false;
    memcpy(block.data, &arena->block, sizeof block);
    block.size = aligned(sizeof block);
    arena->block = block;
    return true;
}

static void *allocate(void *context, size_t bytes) {
    struct message_arena *arena = context;
    struct buffer *block = &arena->block;
    bytes = aligned(bytes);
    if ((!block->data || bytes > block->capacity - block->size) && !add_block(arena, bytes))
        return NULL;
    block->size += bytes;
    return block->data + block->size - bytes;
}

static void free_later(void *context, void *memory) {
    (void)context, (void)memory;
}

enum status message_refuse(const ProtobufCMessageDescriptor *type, struct error *error) {
    return FAIL(error, ST_BAD_REQUEST, "the message is not a valid %s", type->short_name);
}

enum status message_unpack(const ProtobufCMessageDescriptor *type, struct slice bytes,
                           struct message_arena *arena, ProtobufCMessage **message,
                           struct error *error) {
    arena->max_bytes = UNPACKED_SLACK_BYTES + UNPACKED_RATIO * bytes.size;
    *message = protobuf_c_message_unpack(type, &(ProtobufCAllocator){allocate, free_later, arena},
                                         bytes.size, (const uint8_t *)bytes.data);
    if (*message) return ST_OK;
    if (arena->is_refused) return FAIL_MEMORY(error);
    if (arena->bytes <= arena->max_bytes) return message_refuse(type, error);
    return FAIL(error, ST_BODY_TOO_LARGE,
                "the message has too many small fields; send tensors as raw_input_contents");
}

void message_arena_free(struct message_arena *arena) {
    while (arena->block.data) {
        struct buffer block = arena->block;
        memcpy(&arena->block, block.data, sizeof block);
        buffer_free(&block);
    }
}

void message_append(struct buffer *out, const ProtobufCMessage *message) {
    char *to = buffer_reserve(out, protobuf_c_message_get_packed_size(message));
    if (to) out->size += protobuf_c_message_pack(message, (uint8_t *)to);
}

static bool take_varint(struct slice *bytes, uint64_t *number) {
    *number = 0;
    for (int i = 0; i < MAX_VARINT_BYTES && bytes->size; i++) {
        uint8_t byte = *slice_take(bytes, 1).data;
        *number |= (uint64_t)(byte & 0x7f) << 7 * i;
        if (byte < 0x80) return true;
    }
    return false;
}

bool message_take_field(struct slice *bytes, struct message_field *field) {
    struct slice rest = *bytes;
    uint64_t key, size = 0, ignored;
    if (!take_varint(&rest, &key)) return false;
    switch (key & ((1 << TYPE_BITS) - 1)) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        if (!take_varint(&rest, &ignored)) return false;
        break;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        if (!take_varint(&rest, &size)) return false;
        break;
    case PROTOBUF_C_WIRE_TYPE_32BIT: size = sizeof(uint32_t); break;
    case PROTOBUF_C_WIRE_TYPE_64BIT: size = sizeof(uint64_t); break;
    default: return false;
    }
    if (size > rest.size) return false;
    *field = (struct message_field){
        key >> TYPE_BITS, (key & ((1 << TYPE_BITS) - 1)) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
        slice_take(&rest, size)};
    *bytes = rest;
    return true;
}

static void write_varint(struct buffer *out, uint64_t number) {
    uint8_t bytes[MAX_VARINT_BYTES];
    size_t count = 0;
    for (; number >= 0x80; number >>= 7) bytes[count++] = (uint8_t)(number | 0x80);
    bytes[count++] = (uint8_t)number;
    buffer_append(out, bytes, count);
}

void message_write_number(struct buffer *out, uint32_t field, uint64_t number) {
    write_varint(out, field << TYPE_BITS | PROTOBUF_C_WIRE_TYPE_VARINT);
    write_varint(out, number);
}

void message_write_key(struct buffer *out, uint32_t field, size_t bytes) {
    write_varint(out, field << TYPE_BITS | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    write_varint(out, bytes);
}

void message_write_text(struct buffer *out, uint32_t field, const char *text) {
    char character[4];
    size_t bytes = 0;
    for (const char *at = text; *at;)
        bytes += text_encode_character(text_next_character(&at), character);
    message_write_key(out, field, bytes);
    while (*text)
        buffer_append(out, character, text_encode_character(text_next_character(&text), character));
}
