/* HTTP/1.1 requests from bytes: llhttp, with the limits and the strictness that it lacks.
 * One thread at a time; no I/O. */
#ifndef SACCADE_PROTO_HTTP_PARSER_H
#define SACCADE_PROTO_HTTP_PARSER_H

#include "proto/core/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { HTTP_MAX_HEAD_BYTES = 65536, HTTP_MAX_HEADERS = 128 };

/* Its strings live in the parser until http_parser_reset. */
struct http_request {
    const char *method;
    const char *path;
    char *query; /* "" if there is none; writable, for query_parse */
    struct http_header {
        const char *name, *value;
    } headers[HTTP_MAX_HEADERS];
    int header_count;
    uint64_t content_length; /* 0 if chunked */
    bool chunked;            /* or in HTTP/2, with a body of no stated length */
    bool keep_alive, expects_continue, http_1_0, http_2;
    bool is_protobuf; /* it stands for a gRPC message, which is its body, and wants one back */
};

enum http_event {
    PARSED_PART,     /* all of the bytes were used */
    PARSED_HEAD,     /* the request line and headers are complete */
    PARSED_COMPLETE, /* so is the body; call http_parser_reset before feeding more */
    PARSED_ERROR,    /* answer and close: the parser cannot go on */
};

/* Takes a piece of the body. Anything but ST_OK, with error set, becomes PARSED_ERROR. */
typedef enum status http_body_fn(void *context, const char *data, size_t size, struct error *error);

struct http_parser;

struct http_parser *http_parser_create(http_body_fn *on_body, void *context);
void http_parser_destroy(struct http_parser *parser);
void http_parser_reset(struct http_parser *parser);

/* Reads up to the next event and sets *used. After PARSED_HEAD, call again even with no bytes. */
enum http_event http_parser_feed(struct http_parser *parser, const char *data, size_t size,
                                 size_t *used, struct error *error);

/* True once a request has begun, until it is reset. */
bool http_parser_started(const struct http_parser *parser);

/* Valid from PARSED_HEAD on. */
const struct http_request *http_parser_request(const struct http_parser *parser);

/* What HTTP/2's heads share with these. The first sets the path and the query, in place. */
void http_split_target(char *target, struct http_request *request);
enum status http_read_expect(struct http_request *request, struct error *error);
enum status http_refuse_header_count(struct error *error);
enum status http_refuse_head_size(struct error *error);

/* The first header of that name, in any case, or NULL. */
const char *http_header(const struct http_request *request, const char *name);

/* The q of the entry that begins here, in a list such as Accept; 1 if it has none. */
double http_entry_quality(const char *entry);

#endif
