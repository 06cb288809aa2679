/* Protocol buffers: protobuf-c within a limit on memory, and single fields for the tensors that it
 * would copy. Any thread. */
#ifndef SACCADE_PROTO_GRPC_MESSAGE_H
#define SACCADE_PROTO_GRPC_MESSAGE_H

#include "proto/core/buffer.h"
#include "proto/core/slice.h"

#include <protobuf-c/protobuf-c.h>

/* What an unpacked message lives in. The owner sets the allocator, which may be NULL for malloc,
 * and zeroes the rest. */
struct message_arena {
    struct allocator *allocator;

    struct buffer block; /* which begins with the one before it */
    size_t bytes, max_bytes;
    bool is_refused;
};

/* Fails with ST_BAD_REQUEST, ST_BODY_TOO_LARGE or ST_OUT_OF_MEMORY. message_arena_free is due
 * whatever the outcome. */
enum status message_unpack(const ProtobufCMessageDescriptor *type, struct slice bytes,
                           struct message_arena *arena, ProtobufCMessage **message,
                           struct error *error);
void message_arena_free(struct message_arena *arena);

enum status message_refuse(const ProtobufCMessageDescriptor *type, struct error *error);

/* Messages that follow one another read as one, with the fields of all. */
void message_append(struct buffer *out, const ProtobufCMessage *message);

struct message_field {
    uint64_t number;
    bool has_bytes;
    struct slice bytes;
};

/* False, leaving the bytes as they were, unless they begin with a whole field. */
bool message_take_field(struct slice *bytes, struct message_field *field);

void message_write_number(struct buffer *out, uint32_t field, uint64_t number);
/* What goes before a string, some bytes or a message of that size. */
void message_write_key(struct buffer *out, uint32_t field, size_t bytes);
/* Whatever is not UTF-8 is replaced, or the reader would refuse the whole message. */
void message_write_text(struct buffer *out, uint32_t field, const char *text);

#endif
