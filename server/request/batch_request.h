/* A request whose body wraps its items, and whose reply wraps their results, as other servers'
 * protocols have it. Each item becomes a job like those of /infer. Loop thread only. */
#ifndef SACCADE_SERVER_REQUEST_BATCH_REQUEST_H
#define SACCADE_SERVER_REQUEST_BATCH_REQUEST_H

#include "proto/http/content_coding.h"
#include "server/http/connection.h"

/* What a wrapping works on. It belongs to one thread at a time. */
struct batch_request {
    struct model *model;
    struct job_options options; /* of every item */
    struct allocator *allocator;
    void *state; /* the wrapping's own, zeroed at first */

    struct buffer body; /* decompressed */
    int count;
    size_t unwrapped_bytes; /* that the state holds beside the body */

    struct result *results; /* one for each item */
    struct http_response response;
};

/* An effort is counted in bytes that could be copied in the same time. A step of little effort runs
 * on the loop thread, and any other elsewhere. */
enum { EFFORT_OF_TEXT = 100 }; /* a byte that is parsed, or a byte of a number that is printed */

struct wrapping {
    size_t state_bytes;
    /* Optional, on the loop thread: keeps what it needs of the request's head. */
    enum status (*read_head)(struct batch_request *batch, const struct http_request *request,
                             struct error *error);
    size_t (*unwrap_effort)(const struct batch_request *batch);
    /* Sets the count, of 1 or more, and may change the options. */
    enum status (*unwrap)(struct batch_request *batch, struct error *error);
    /* On the loop thread: gives the job its body or its given inputs, for which there is room. */
    void (*fill)(struct batch_request *batch, int index, struct job *job);
    size_t (*wrap_effort)(const struct batch_request *batch);
    /* Writes the response's media type, body and any headers. The request's body is gone. */
    enum status (*wrap)(struct batch_request *batch, struct error *error);
    void (*dispose)(struct batch_request *batch); /* optional */
};

/* Takes over the request, and its whole body as it was sent from pattern->body. The pattern also
 * gives the model, which must be held, and the options. */
void batch_request_start(struct service *service, struct connection *connection,
                         const struct http_request *request, const struct wrapping *wrapping,
                         struct job *pattern);

#endif
