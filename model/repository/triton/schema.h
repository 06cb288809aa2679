/* Every key that Triton knows in a config.pbtxt, and what becomes of it here. Any thread. */
#ifndef SACCADE_MODEL_REPOSITORY_TRITON_SCHEMA_H
#define SACCADE_MODEL_REPOSITORY_TRITON_SCHEMA_H

#include "proto/core/buffer.h"
#include "proto/oip/pbtxt.h"

/* Each lists an enum's names in the order of their numbers, and ends in NULL. */
extern const char *const triton_data_types[], *const triton_formats[], *const triton_kinds[];
enum triton_format { FORMAT_NONE, FORMAT_NHWC, FORMAT_NCHW };
enum triton_kind { KIND_AUTO, KIND_GPU, KIND_CPU, KIND_MODEL };

#define FAIL_AT(error, field, format, ...)                                                         \
    FAIL(error, ST_BAD_MODEL, "line %d: " format, (field)->line, __VA_ARGS__)

/* Refuses unknown keys, values of the wrong type, and what saccade lacks. Appends the keys that
 * have no effect, with ", " between them. */
enum status schema_check(const struct pbtxt *root, struct buffer *ignored, struct error *error);

/* Adds to that list, unless it is there. */
void schema_note_ignored(struct buffer *ignored, const char *key);

/* The values of a message that has been checked. One that is absent is 0. */
int64_t schema_integer(const struct pbtxt *message, const char *key);
bool schema_bool(const struct pbtxt *message, const char *key);
int schema_choice(const struct pbtxt *message, const char *key, const char *const *names);

#endif
