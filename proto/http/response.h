/* HTTP/1.1 responses to bytes. Any thread; no I/O. */
#ifndef SACCADE_PROTO_HTTP_RESPONSE_H
#define SACCADE_PROTO_HTTP_RESPONSE_H

#include "proto/core/parts.h"

#include <time.h>

/* How the client will know where the body ends. */
enum http_framing { HTTP_BY_LENGTH, HTTP_BY_CHUNKS, HTTP_BY_CLOSING };

struct http_response {
    int status;
    const char *media_type; /* NULL if there is no body */
    struct buffer headers;  /* any more of them, each ending in CR LF */
    struct buffer body;
    struct parts rest; /* of the body, after that */
    enum http_framing framing;
};

typedef void error_writer(struct buffer *out, const struct error *error);

/* A JSON error, with Retry-After on a 503. With no writer, it is our own. */
struct http_response http_error_response(const struct error *error, error_writer *write);

/* One header, with its CR LF. */
void http_write_header(struct buffer *out, const char *name, const char *value);

/* The headers that every version of HTTP has. */
void http_write_fields(struct buffer *out, const struct http_response *response, time_t now);

/* The status line and all headers, up to the blank line. */
void http_write_head(struct buffer *out, const struct http_response *response, bool keep_alive,
                     time_t now);

void http_response_free(struct http_response *response);

#endif
