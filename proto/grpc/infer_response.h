/* A ModelInferResponse, a few fields at a time. Its outputs are always raw. Any thread. */
#ifndef SACCADE_PROTO_GRPC_INFER_RESPONSE_H
#define SACCADE_PROTO_GRPC_INFER_RESPONSE_H

#include "proto/core/buffer.h"
#include "proto/core/slice.h"
#include "proto/oip/datatype.h"

/* id may be NULL. */
void infer_response_write_opening(struct buffer *out, const char *model, const char *version,
                                  const char *id);
void infer_response_write_parameter(struct buffer *out, const char *name, const char *value);
void infer_response_write_output(struct buffer *out, const char *name, enum datatype datatype,
                                 const int64_t *shape, int rank);

enum { INFER_CONTENTS_KEY_BYTES = 11 }; /* at most */

/* Each output's bytes follow this, in the outputs' order. */
void infer_response_begin_contents(struct buffer *out, size_t bytes);

/* What makes a response of that size, which follows, a ModelStreamInferResponse. */
void infer_response_begin_streamed(struct buffer *out, size_t bytes);
/* A whole one that tells of a failure. */
void infer_response_write_streamed_error(struct buffer *out, const char *id, const char *message);

#endif
