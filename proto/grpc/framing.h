/* gRPC on HTTP/2: a call's headers, the prefix of each message, and the status in its trailers. Any
 * thread. */
#ifndef SACCADE_PROTO_GRPC_FRAMING_H
#define SACCADE_PROTO_GRPC_FRAMING_H

#include "proto/core/slice.h"
#include "proto/http/content_coding.h"

#define GRPC_MEDIA_TYPE "application/grpc"

enum { GRPC_PREFIX_BYTES = 5 };

bool grpc_is_call(const struct http_request *head);

struct grpc_head {
    enum content_coding coding; /* of the messages that are compressed */
    bool accepts_coding;        /* the same one, for replies */
    uint64_t timeout_ns;        /* 0 for none */
};

enum status grpc_read_head(const struct http_request *request, struct grpc_head *head,
                           struct error *error);

/* Gives the size of the message that follows, and how it is compressed. */
enum status grpc_read_prefix(const struct grpc_head *head, const uint8_t prefix[GRPC_PREFIX_BYTES],
                             size_t *bytes, enum content_coding *coding, struct error *error);
void grpc_write_prefix(struct buffer *out, bool is_compressed, uint32_t bytes);

/* As lines of trailers. A failure also gets its message, and its own code as saccade-code. */
void grpc_write_status(struct buffer *out, enum status status, const char *message);

#endif
