/* What the readers of forms and of JSON share. Any thread. */
#ifndef SACCADE_PROTO_TORCHSERVE_FIELDS_H
#define SACCADE_PROTO_TORCHSERVE_FIELDS_H

#include "proto/torchserve/request.h"

#include <stdio.h>

/* The names under which TorchServe's handlers look for it. */
static inline bool names_the_file(const char *field) {
    return strcmp(field, "data") == 0 || strcmp(field, "body") == 0;
}

/* The value must be shorter than TORCHSERVE_MAX_FIELD_BYTES. */
static inline enum status give_field(struct torchserve_request *request, const char *name,
                                     struct slice value, struct error *error) {
    if (++request->field_count > TORCHSERVE_MAX_FIELDS)
        return FAIL(error, ST_BAD_PARAMETER, "the request has over %d fields; send fewer",
                    TORCHSERVE_MAX_FIELDS);
    char text[TORCHSERVE_MAX_FIELD_BYTES];
    snprintf(text, sizeof text, "%.*s", (int)value.size, value.size ? value.data : "");
    return request->set_field(request->context, name, text, error);
}

#endif
