/* Writes JSON values. Tensors are too large for cJSON, which also loses digits. Any thread. */
#ifndef SACCADE_PROTO_JSON_WRITE_H
#define SACCADE_PROTO_JSON_WRITE_H

#include "proto/core/buffer.h"
#include "proto/core/tensor.h"

/* Quoted, and escaped down to printable ASCII so that it is also safe in a header. */
void json_write_string(struct buffer *out, const char *text);

/* Nested arrays. */
void json_write_tensor(struct buffer *out, const struct tensor *tensor);

/* All of its values, with commas between them and no brackets. */
void json_write_flat(struct buffer *out, const struct tensor *tensor);

/* A little over what those two are likely to write, so that their buffer seldom grows. */
size_t json_likely_bytes(const struct tensor *tensor);
size_t json_likely_flat_bytes(const struct tensor *tensor, size_t times);

/* Rows of UTF-8, as in a named_tensor that is_text, become an array of strings. */
void json_write_text_rows(struct buffer *out, const struct tensor *rows);

/* {"error": sentence, "code": name} and a newline. */
void json_write_error(struct buffer *out, const struct error *error);

#endif
