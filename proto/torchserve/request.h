/* The one file in a body that a TorchServe client sends: as it is, as base64, in a multipart form,
 * or as a URL-encoded form's "data" or "body". Any thread. */
#ifndef SACCADE_PROTO_TORCHSERVE_REQUEST_H
#define SACCADE_PROTO_TORCHSERVE_REQUEST_H

#include "proto/archive/multipart.h"
#include "proto/core/buffer.h"

/* Takes each of a form's other fields. */
typedef enum status form_field_fn(void *context, const char *name, const char *value,
                                  struct error *error);

/* From its first bytes. The boundary is the declared one, or "". */
bool torchserve_is_plain_file(struct slice body, const char *boundary);

/* Leaves only the file in the body. */
enum status torchserve_unwrap(struct buffer *body, const char *boundary, form_field_fn *set_field,
                              void *context, struct error *error);

#endif
