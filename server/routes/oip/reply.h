/* The reply to an inference request, from its items' results. Any thread. */
#ifndef SACCADE_SERVER_ROUTES_OIP_REPLY_H
#define SACCADE_SERVER_ROUTES_OIP_REPLY_H

#include "proto/oip/request.h"
#include "server/request/batch_request.h"

#define OIP_JSON_LENGTH_HEADER "Inference-Header-Content-Length"

size_t oip_reply_cost(const struct batch_request *batch, const struct oip_request *request);
enum status oip_reply_write(struct batch_request *batch, const struct oip_request *request,
                            bool as_protobuf, struct error *error);

#endif
