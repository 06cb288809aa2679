/* HTTP/2's lists of fields: a request's as the head that HTTP/1.1 would have given, and a reply's
 * from its lines of headers. One thread at a time; no I/O. */
#ifndef SACCADE_PROTO_HTTP_FIELD_LIST_H
#define SACCADE_PROTO_HTTP_FIELD_LIST_H

#include "proto/core/buffer.h"
#include "proto/core/slice.h"
#include "proto/http/parser.h"

#include <nghttp2/nghttp2.h>

/* Zeroed is empty. */
struct field_list {
    struct buffer text; /* each name and value, with a NUL after it */
    size_t bytes;       /* including those that were past the limit, and were not kept */
    int count;
    bool is_read; /* Later fields are trailers, which only count. */
};

/* nghttp2 has checked the field. False once the list is so long that it should not be read on. */
bool field_list_add(struct field_list *list, struct slice name, struct slice value);

/* The request must be zeroed, and points into the list. After a failure it has a method and a path
 * still. */
enum status field_list_read(struct field_list *list, bool has_body, struct http_request *request,
                            struct error *error);

/* Gives up to `room` fields that point into the lines, and returns how many. */
int field_list_split(struct slice lines, nghttp2_nv *fields, int room);

#endif
