/* HTTP's compression of a whole body. Any thread; the last two take time. */
#ifndef SACCADE_PROTO_HTTP_CONTENT_CODING_H
#define SACCADE_PROTO_HTTP_CONTENT_CODING_H

#include "proto/core/buffer.h"
#include "proto/http/parser.h"

enum content_coding { CODING_IDENTITY, CODING_GZIP, CODING_DEFLATE, CODING_COUNT };

const char *content_coding_name(enum content_coding coding);

/* From Content-Encoding. ST_UNSUPPORTED_FORMAT for more than one, or for one after `last_taken`. */
enum status content_coding_of_body(const struct http_request *request,
                                   enum content_coding last_taken, enum content_coding *coding,
                                   struct error *error);

/* The one that Accept-Encoding ranks above both others. Compressing takes longer than a small model
 * does, so the "gzip, deflate" that libraries send unasked gets none. */
enum content_coding content_coding_for_reply(const struct http_request *request);

/* Each replaces the body, and leaves it as it was on failure. */
enum status content_decode(struct buffer *body, enum content_coding coding, uint64_t max_bytes,
                           struct error *error);
enum status content_encode(struct buffer *body, enum content_coding coding, struct error *error);

#endif
