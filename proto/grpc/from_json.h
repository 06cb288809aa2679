/* A reply of the /v2 routes as the message that has the same names. Any thread. */
#ifndef SACCADE_PROTO_GRPC_FROM_JSON_H
#define SACCADE_PROTO_GRPC_FROM_JSON_H

#include "proto/grpc/message.h"

/* The JSON must be the daemon's own. It is the whole message, or else the value of the field that
 * is named. Members that the message lacks are skipped. */
void message_write_from_json(struct buffer *out, const ProtobufCMessageDescriptor *type,
                             const char *field, struct slice json);

#endif
