/* The source and the sink of a request whose body encodes its items, and whose reply encodes all of
 * their results, as other servers' protocols have it. A protocol gives only the codec. */
#ifndef SACCADE_SERVER_REQUEST_BATCH_REQUEST_H
#define SACCADE_SERVER_REQUEST_BATCH_REQUEST_H

#include "proto/http/content_coding.h"
#include "server/request/inference.h"

/* What a codec works on. It belongs to one thread at a time. */
struct batch_request {
    struct model *model;
    struct job_options options; /* of every item */
    struct allocator *allocator;
    void *state; /* the codec's own, zeroed at first */

    struct buffer body; /* decompressed */
    int count;
    size_t decoded_bytes; /* that the state holds beside the body */
    bool is_one_file;     /* the body is the only item, and `fill` is not called */

    struct result *results; /* one for each item */
    struct http_response response;
};

/* A cost is counted in bytes that could be copied in the same time. A step that costs little runs
 * on the loop thread, and any other elsewhere. */
enum { COST_OF_TEXT = 100 }; /* a byte that is parsed, or a byte of a number that is printed */

struct batch_codec {
    size_t state_bytes;
    /* These two run on the loop thread, before the body is read. The first is for each parameter in
     * the query, and the second keeps what it needs of the rest of the head. */
    enum status (*read_parameter)(struct batch_request *batch, const struct query *query, int index,
                                  struct error *error);
    enum status (*read_head)(struct batch_request *batch, const struct http_request *head,
                             struct error *error);
    size_t (*decode_cost)(const struct batch_request *batch);
    /* Sets the count, of 1 or more, and may change the options. */
    enum status (*decode)(struct batch_request *batch, struct error *error);
    /* On the loop thread: gives the job its given inputs, for which there is room. */
    void (*fill)(struct batch_request *batch, int index, struct job *job);
    size_t (*encode_cost)(const struct batch_request *batch);
    /* Writes the response's media type, body and any headers. The request's body is gone. */
    enum status (*encode)(struct batch_request *batch, struct error *error);
    void (*dispose)(struct batch_request *batch);
};

/* As inference_start. */
void batch_request_start(struct dispatcher *dispatcher, struct request *request,
                         const struct batch_codec *codec, const struct inference_target *target);

#endif
