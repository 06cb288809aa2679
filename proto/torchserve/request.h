/* The files in a body that a TorchServe client sends: one as it is, as base64 or a data URL, in a
 * multipart form or as a URL-encoded form's "data" or "body"; or any number in JSON. Any thread. */
#ifndef SACCADE_PROTO_TORCHSERVE_REQUEST_H
#define SACCADE_PROTO_TORCHSERVE_REQUEST_H

#include "proto/archive/multipart.h"
#include "proto/core/buffer.h"

enum {
    TORCHSERVE_MAX_FILES = 4096,
    TORCHSERVE_MAX_FIELDS = 1024,
    TORCHSERVE_MAX_FIELD_BYTES = 4096,
};

/* Takes each of the fields, or JSON's members, that is not a file. */
typedef enum status form_field_fn(void *context, const char *name, const char *value,
                                  struct error *error);

/* Set the first two, and zero the rest. */
struct torchserve_request {
    form_field_fn *set_field;
    void *context;
    int field_count;
    int file_count;
    size_t *ends; /* of each file in the body, if they came in JSON; the caller frees it */
};

/* From its first bytes. The boundary is the declared one, or "". */
bool torchserve_is_plain_file(struct slice body, const char *boundary);

/* Leaves only the files in the body, one after another. */
enum status torchserve_unwrap(struct buffer *body, const char *boundary,
                              struct torchserve_request *request, struct error *error);

struct slice torchserve_file(const struct torchserve_request *request, const struct buffer *body,
                             int index);

#endif
