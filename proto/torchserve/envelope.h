/* Files in JSON, as base64 or data URLs: KServe's {"instances": [...]}, a list, or one alone.
 * Any thread. */
#ifndef SACCADE_PROTO_TORCHSERVE_ENVELOPE_H
#define SACCADE_PROTO_TORCHSERVE_ENVELOPE_H

#include "proto/torchserve/request.h"

/* From its first bytes, since clients label JSON in any way or not at all. */
bool envelope_recognise(struct slice body);

/* As torchserve_unwrap. */
enum status envelope_unwrap(struct buffer *body, struct torchserve_request *request,
                            struct error *error);

#endif
