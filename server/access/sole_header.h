/* For headers that decide access, where a proxy might have judged another copy than we do. */
#ifndef SACCADE_SERVER_ACCESS_SOLE_HEADER_H
#define SACCADE_SERVER_ACCESS_SOLE_HEADER_H

#include "proto/http/parser.h"

#include <strings.h>

/* NULL if it is missing or repeated. */
static inline const char *sole_header(const struct http_request *request, const char *name) {
    const char *value = NULL;
    for (int i = 0; i < request->header_count; i++) {
        if (strcasecmp(request->headers[i].name, name) != 0) continue;
        if (value) return NULL;
        value = request->headers[i].value;
    }
    return value;
}

#endif
