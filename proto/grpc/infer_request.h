/* A ModelInferRequest, as the request that its JSON would have been. It knows no model. Any thread.
 */
#ifndef SACCADE_PROTO_GRPC_INFER_REQUEST_H
#define SACCADE_PROTO_GRPC_INFER_REQUEST_H

#include "proto/http/content_coding.h"
#include "proto/oip/request.h"

enum {
    /* Within which a message must name its model. Libraries write fields in the order of their
     * numbers, and those are the first. */
    INFER_NAMING_BYTES = 4096,
    INFER_START_BYTES = 2 * INFER_NAMING_BYTES,
};

/* What is needed before the rest of a message arrives. A part that is not known is empty. */
struct infer_start {
    struct slice model, version, id;
    char inflated[INFER_START_BYTES];
};

/* From the first INFER_START_BYTES of a message as it is sent, or all of a shorter one. The result
 * may point into those. */
enum status infer_request_peek(struct slice bytes, bool is_whole, enum content_coding coding,
                               struct infer_start *start, struct error *error);

/* About how many of its bytes are not raw contents. Takes little time whatever the message. */
size_t infer_request_parsed_bytes(struct slice message);

/* As oip_request_read. Every input is binary, and raw contents point into the message. */
enum status infer_request_read(struct slice message, struct allocator *allocator,
                               struct oip_request *request, struct error *error);

#endif
