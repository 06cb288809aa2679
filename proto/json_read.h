/* Small JSON documents that people write: manifests and settings. */
#ifndef SACCADE_PROTO_JSON_READ_H
#define SACCADE_PROTO_JSON_READ_H

#include "proto/status.h"

#include <cJSON.h>

enum { JSON_MAX_BYTES = 1 << 20 };

/* Parses one object, refusing the trailing text, repeated keys and NULs that cJSON lets through.
 * text[size] must be NUL. Returns a tree for cJSON_Delete, or NULL with error set to `failure`.
 * One thread at a time, because cJSON keeps a global error position. */
cJSON *json_read_object(const char *text, size_t size, enum status failure, struct error *error);

#endif
