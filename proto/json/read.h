/* JSON documents that people write: manifests and settings. Any thread. */
#ifndef SACCADE_PROTO_JSON_READ_H
#define SACCADE_PROTO_JSON_READ_H

#include "proto/core/buffer.h"

#include <cJSON.h>

/* A value of two bytes takes about a hundred in the tree. */
enum { JSON_MAX_BYTES = 16 << 20, JSON_MAX_VALUES = 1 << 20 };

/* Appends the text as UTF-8 with no byte-order mark, from UTF-8 or from UTF-16 that has a mark.
 * Fails with `failure`. Whatever depends on a document's bytes, such as a hash, should use this. */
enum status json_normalise(const char *text, size_t size, struct buffer *out, enum status failure,
                           struct error *error);

/* Parses one object in either encoding, with no repeated keys and no NULs in its strings. Returns a
 * tree for cJSON_Delete, or NULL with error set to `failure`, with the line and column. */
cJSON *json_read_object(const char *text, size_t size, enum status failure, struct error *error);

#endif
