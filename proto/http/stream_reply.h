/* The reply to a stream: NDJSON, or for a binary format a tar with the same lines as JSON members.
 * Any thread; no I/O. */
#ifndef SACCADE_PROTO_HTTP_STREAM_REPLY_H
#define SACCADE_PROTO_HTTP_STREAM_REPLY_H

#include "proto/core/result.h"

#include <time.h>

/* The owner sets the first two, and may set the last three before each item. */
struct stream_reply {
    enum result_format format;
    time_t began;
    uint64_t items, failed;
    uint64_t skipped; /* items that have no line */
    bool has_time;
    double time_s; /* of the next item, if it has one */
};

/* A result goes out as `before`, its encoded bytes from `skipped_bytes` on, and `after`, so that a
 * large one is not copied. */
struct result_frame {
    struct buffer before, after;
    size_t skipped_bytes;
};

const char *stream_reply_media_type(const struct stream_reply *reply);

/* Each of these two writes the next item. */
struct result_frame stream_reply_frame(struct stream_reply *reply, const char *name,
                                       const struct result *result, size_t encoded_bytes);
void stream_reply_error(struct stream_reply *reply, const char *name, const struct error *error,
                        struct buffer *out);

/* The last line. Unless the outcome is ST_OK, it has that error and the index to send again
 * from: the first not served, or `first_doubtful` if that is less. */
void stream_reply_end(const struct stream_reply *reply, const struct error *outcome,
                      uint64_t first_doubtful, struct buffer *out);

#endif
